//! Arguments that are handed on to a body which has been moved.

use proc_macro2::Span;
use quote::format_ident;
use syn::{Attribute, FnArg, Ident, Pat, PatType, Signature, parse_quote};

pub struct Argument {
    pub name: Ident,
    /// As it was written.
    pub pattern: Pat,
    pub attributes: Vec<Attribute>,
}

impl Argument {
    pub fn conditions(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| attribute.path().is_ident("cfg"))
    }
}

/// Gives each argument but `self` a plain name, its own if it has one.
pub fn name_plainly(signature: &mut Signature) -> Vec<Argument> {
    let typed = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    let rename = |(index, typed): (usize, &mut PatType)| {
        let name = match &*typed.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}", span = Span::mixed_site()),
        };
        let pattern = std::mem::replace(&mut *typed.pat, parse_quote!(#name));
        Argument { name, pattern, attributes: typed.attrs.clone() }
    };
    typed.enumerate().map(rename).collect()
}
