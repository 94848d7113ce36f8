//! `#[kernel]`: the body moves into an inner function that `multiversion` compiles for each
//! instruction set, and the outer one records the call.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Error, GenericParam, Ident, ItemFn, Result, ReturnType, Signature, parse_quote};

use crate::arguments::{Argument, name_plainly};
use crate::profile::has_impl_trait;
use crate::{closures, parts};

/// The widest first. SSE2 and NEON are their targets' baselines, and are always compiled.
const TARGETS: [&str; 2] = [
    "x86_64+avx512f+avx512bw+avx512cd+avx512dq+avx512vl+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt",
];

pub fn expand(mut function: ItemFn, name: TokenStream) -> Result<ItemFn> {
    check(&function)?;
    let sampled = format_ident!("__KERNELSCOPE_SAMPLED");
    closures::inline_those_without_loops(&mut function.block);
    parts::mark(&mut function.block, &sampled);
    let inner =
        Signature { ident: format_ident!("__kernelscope_body"), abi: None, ..function.sig.clone() };
    let arguments: Vec<_> =
        name_plainly(&mut function.sig).into_iter().map(|argument| argument.name).collect();
    let generics = function.sig.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let mut call = quote!(__kernelscope_body::<#(#generics),*>(#(#arguments),*));
    if matches!(function.sig.safety, syn::Safety::Unsafe(_)) {
        call = quote!(unsafe { #call });
    }
    let (body, targets, ranges) = (&function.block, TARGETS, ranges_of(&arguments));
    let [launch, result] = ["launch", "result"].map(|name| Ident::new(name, Span::mixed_site()));
    function.block = parse_quote!({
        #[::kernelscope::__private::multiversion(targets(#(#targets),*))]
        #inner #body

        static #sampled: ::kernelscope::__private::Sampled = ::kernelscope::__private::Sampled::new();
        let mut #launch = ::kernelscope::__private::Launch::begin(#name, &#sampled, || #ranges);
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

/// An expression for the memory that each of these variables stands for.
pub fn ranges_of(variables: &[Ident]) -> TokenStream {
    quote!({
        #[allow(unused_imports)]
        use ::kernelscope::__private::{HasBytes as _, IsSend as _};
        [#((&&&::kernelscope::__private::Probe(&#variables)).bytes(
            (&&::kernelscope::__private::Probe(&#variables)).is_send()
        )),*]
    })
}

fn check(function: &ItemFn) -> Result<()> {
    let signature = &function.sig;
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
    let arguments = name_plainly(&mut signature.clone());
    if let Some(condition) = arguments.iter().flat_map(Argument::conditions).next() {
        return refuse(
            condition,
            "a kernel's arguments cannot be conditional; put #[cfg] on the function",
        );
    }
    let mut own_type = OwnType(None);
    own_type.visit_item_fn(function);
    if let OwnType(Some(at)) = own_type {
        return refuse(&at, "a kernel is a plain function, which has no `Self`; name the type");
    }
    match &signature.output {
        ReturnType::Type(_, result) if has_impl_trait(result) => refuse(
            result,
            "a kernel is compiled several times, so it cannot return `impl Trait`; name the type",
        ),
        _ => Ok(()),
    }
}

/// The first use of `Self` that does not belong to an item inside the body.
struct OwnType(Option<Span>);

impl Visit<'_> for OwnType {
    fn visit_ident(&mut self, name: &Ident) {
        self.0 = self.0.or((name == "Self").then(|| name.span()));
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}
