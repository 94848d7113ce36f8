//! `#[profile]`: a scope around a function's body.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{Block, Expr, ExprAsync, ItemFn, Macro, Result, ReturnType, Stmt, Type, parse_quote};

use crate::arguments::{Argument, name_plainly};

pub fn expand(mut function: ItemFn, name: TokenStream) -> Result<ItemFn> {
    if function.sig.asyncness.is_some() {
        let body = async_body(&mut function);
        function.block = parse_quote!({ ::kernelscope::__private::task(#name, #body).await });
    } else if let Some(future) = boxed_future(&mut function.block) {
        if let Expr::Async(body) = future {
            TaskScopes.visit_block_mut(&mut body.block);
        }
        *future = parse_quote!(::kernelscope::__private::task(#name, #future));
    } else {
        let scope = parse_quote!(let __kernelscope_scope = ::kernelscope::__private::timer(#name););
        function.block.stmts.insert(0, scope);
    }
    Ok(function)
}

/// It takes the arguments whole and in their order, as an `async fn` does, so that it is `Send`
/// under the same conditions and drops them in the same order.
fn async_body(function: &mut ItemFn) -> ExprAsync {
    TaskScopes.visit_block_mut(&mut function.block);
    let receiver = function.sig.receiver().map(|receiver| receiver.self_token).into_iter();
    let arguments = name_plainly(&mut function.sig).into_iter().map(|argument| {
        let (Argument { name, pattern, attributes }, conditions) =
            (&argument, argument.conditions());
        quote! {
            #(#conditions)* #[allow(unused_mut, clippy::all)] let mut #name = #name;
            #(#attributes)* #[allow(clippy::all)] let #pattern = #name;
        }
    });
    // An async block has no written type, so `return` and `?` would not convert their values.
    let result_type = match &function.sig.output {
        ReturnType::Type(_, result)
            if !has_impl_trait(result) && !matches!(**result, Type::Never(_)) =>
        {
            Some(quote! {
                if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#result> {
                    return never;
                }
            })
        }
        _ => None,
    };
    let statements = &function.block.stmts;
    parse_quote!(async move { #result_type #(let _ = &#receiver;)* #(#arguments)* #(#statements)* })
}

/// The block in a final `Box::pin(async ...)`, which is what `#[async_trait]` makes of a method.
fn boxed_future(body: &mut Block) -> Option<&mut Expr> {
    let Stmt::Expr(Expr::Call(call), None) = body.stmts.last_mut()? else { return None };
    let Expr::Path(function) = &*call.func else { return None };
    let names =
        function.path.segments.iter().rev().take(2).map(|segment| segment.ident.to_string());
    call.args
        .first_mut()
        .filter(|future| matches!(future, Expr::Async(_)) && names.eq(["pin", "Box"]))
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
