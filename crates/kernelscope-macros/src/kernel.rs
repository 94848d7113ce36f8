//! `#[kernel]`: the body moves into an inner function that `multiversion` compiles for each
//! instruction set, and the outer one records the call.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, GenericParam, Ident, ItemFn, Pat, Result, ReturnType, Signature, parse_quote,
};

use crate::closures;
use crate::profile::has_impl_trait;

/// The widest first. SSE2 and NEON are their targets' baselines, and are always compiled.
const TARGETS: [&str; 2] = [
    "x86_64+avx512f+avx512bw+avx512cd+avx512dq+avx512vl+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
];

pub fn expand(mut function: ItemFn, name: TokenStream) -> Result<ItemFn> {
    check(&function.sig)?;
    closures::inline_those_without_loops(&mut function.block);
    let inner =
        Signature { ident: format_ident!("__kernelscope_body"), abi: None, ..function.sig.clone() };
    let arguments = name_arguments(&mut function.sig);
    let generics = function.sig.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let mut call = quote!(__kernelscope_body::<#(#generics),*>(#(#arguments),*));
    if matches!(function.sig.safety, syn::Safety::Unsafe(_)) {
        call = quote!(unsafe { #call });
    }
    let (body, targets) = (&function.block, TARGETS);
    let [launch, result] = ["launch", "result"].map(|name| Ident::new(name, Span::mixed_site()));
    function.block = parse_quote!({
        #[::kernelscope::__private::multiversion(targets(#(#targets),*))]
        #inner #body

        let mut #launch = ::kernelscope::__private::Launch::begin(#name, || {
            #[allow(unused_imports)]
            use ::kernelscope::__private::{HasBytes as _, HasNoBytes as _};
            [#((&::kernelscope::__private::Probe(&#arguments)).bytes()),*]
        });
        let #result = #call;
        #launch.succeeded = {
            #[allow(unused_imports)]
            use ::kernelscope::__private::{CanFail as _, CannotFail as _};
            (&::kernelscope::__private::Probe(&#result)).is_success()
        };
        #result
    });
    Ok(function)
}

fn check(signature: &Signature) -> Result<()> {
    let refuse = |at: &dyn Spanned, message| Err(Error::new(at.span(), message));
    if let Some(asyncness) = &signature.asyncness {
        return refuse(asyncness, "a kernel runs to its end; remove `async`, or use #[profile]");
    }
    if let Some(receiver) = signature.receiver() {
        return refuse(
            receiver,
            "a kernel is a plain function; move the loop into one that takes slices",
        );
    }
    match &signature.output {
        ReturnType::Type(_, result) if has_impl_trait(result) => refuse(
            result,
            "a kernel is compiled several times, so it cannot return `impl Trait`; name the type",
        ),
        _ => Ok(()),
    }
}

/// Gives each argument a plain name, its own if it has one. Patterns stay with the body.
fn name_arguments(signature: &mut Signature) -> Vec<Ident> {
    let typed = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    let name = |(index, typed): (usize, &mut syn::PatType)| {
        let name = match &*typed.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument_{index}", span = Span::mixed_site()),
        };
        *typed.pat = parse_quote!(#name);
        name
    };
    typed.enumerate().map(name).collect()
}
