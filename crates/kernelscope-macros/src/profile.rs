//! `#[profile]`: a scope around a function's body.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{ItemFn, Macro, Result, ReturnType, Type, parse_quote};

pub fn expand(mut function: ItemFn, name: TokenStream) -> Result<ItemFn> {
    if function.sig.asyncness.is_none() {
        let scope = parse_quote!(let __kernelscope_scope = ::kernelscope::__private::timer(#name););
        function.block.stmts.insert(0, scope);
        return Ok(function);
    }
    TaskScopes.visit_block_mut(&mut function.block);
    let statements = &function.block.stmts;
    // An async block has no written type, so `return` and `?` would not convert their values.
    let result_type = match &function.sig.output {
        ReturnType::Type(_, result) if !has_impl_trait(result) => Some(quote! {
            if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#result> {
                return never;
            }
        }),
        _ => None,
    };
    // It borrows the arguments, which therefore are dropped as they would be without it.
    function.block = parse_quote!({
        ::kernelscope::__private::task(#name, async { #result_type #(#statements)* }).await
    });
    Ok(function)
}

pub fn has_impl_trait(written: &Type) -> bool {
    struct Finder(bool);
    impl syn::visit::Visit<'_> for Finder {
        fn visit_type_impl_trait(&mut self, _: &syn::TypeImplTrait) {
            self.0 = true;
        }
    }
    let mut finder = Finder(false);
    syn::visit::Visit::visit_type(&mut finder, written);
    finder.0
}

/// Lets the body's own `scope!`s stay open across an `.await`: the task carries them along.
struct TaskScopes;

impl VisitMut for TaskScopes {
    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let path: Vec<_> =
            call.path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if path == ["scope"] || path == ["kernelscope", "scope"] {
            let arguments = &call.tokens;
            call.tokens = quote!(@in_task #arguments);
        }
    }

    // These may run outside the task.
    fn visit_expr_async_mut(&mut self, _: &mut syn::ExprAsync) {}
    fn visit_expr_closure_mut(&mut self, _: &mut syn::ExprClosure) {}
    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}
