//! The attributes of the `kernelscope` crate, which documents them.

mod arguments;
mod closures;
mod kernel;
mod parts;
mod profile;

use proc_macro::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, ItemFn, LitStr, Result};

#[proc_macro_attribute]
pub fn profile(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand("profile", arguments, item, profile::expand)
}

#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand("kernel", arguments, item, kernel::expand)
}

/// `rewrite` gets the function, and an expression for its name.
fn expand(
    attribute: &str,
    arguments: TokenStream,
    item: TokenStream,
    rewrite: fn(ItemFn, proc_macro2::TokenStream) -> Result<ItemFn>,
) -> TokenStream {
    let rewritten = || {
        let function: ItemFn = syn::parse(item.clone()).map_err(|error| {
            Error::new(error.span(), format!("#[{attribute}] goes on a function with a body"))
        })?;
        if let Some(constness) = function.sig.constness {
            let message =
                format!("#[{attribute}] reads the clock, which a const fn cannot; remove `const`");
            return Err(Error::new(constness.span, message));
        }
        rewrite(function, name(arguments)?)
    };
    // The item stays beside an error, so that its uses do not raise more.
    let original = proc_macro2::TokenStream::from(item.clone());
    let failed = |error: Error| [error.into_compile_error(), original].into_iter().collect();
    rewritten().map_or_else(failed, |function| quote!(#function)).into()
}

fn name(arguments: TokenStream) -> Result<proc_macro2::TokenStream> {
    let mut name = None::<LitStr>;
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("name") {
            return Err(argument.error("the only argument is `name = \"...\"`"));
        }
        name = Some(argument.value()?.parse()?);
        Ok(())
    });
    parser.parse(arguments)?;
    Ok(match name {
        Some(name) => quote!(::kernelscope::__private::Name::Fixed(#name)),
        // An attribute cannot see the type that a method belongs to, but the compiler can.
        None => quote!({
            fn here() {}
            ::kernelscope::__private::Name::Function(::core::any::type_name_of_val(&here))
        }),
    })
}
