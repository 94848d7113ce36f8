//! Marking the closures that a kernel hands to rayon, so that the threads that run them are sampled.
//!
//! A mark would keep a closure over single elements from being vectorized. So only those are marked
//! that take a chunk, or have a loop of unknown length.

use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, ExprBlock, ExprClosure, Ident, Item, Stmt, parse_quote};

/// Their closures take an item of the iterator and nothing else, so its type is known.
const CONSUMERS: [&str; 3] = ["for_each", "try_for_each", "map"];

/// After any other adaptor, an item's type may not be known until the closure's body has been read.
const KEEP_ITEMS: [&str; 8] =
    ["zip", "zip_eq", "enumerate", "with_min_len", "with_max_len", "skip", "take", "rev"];

/// `sampled` names the kernel's static.
pub fn mark(body: &mut Block, sampled: &Ident) {
    Marker(sampled).visit_block_mut(body);
}

struct Marker<'a>(&'a Ident);

/// The methods of a chain of calls, the last first.
fn methods_of(mut chain: &Expr) -> Vec<String> {
    let mut methods = Vec::new();
    while let Expr::MethodCall(call) = chain {
        methods.push(call.method.to_string());
        chain = &call.receiver;
    }
    methods
}

impl Marker<'_> {
    fn mark(&self, closure: &mut ExprClosure, bytes: Expr) {
        let sampled = self.0;
        let mark: Stmt = parse_quote!(let __kernelscope_part = #sampled.part(#bytes););
        match &mut *closure.body {
            Expr::Block(body) if body.label.is_none() => body.block.stmts.insert(0, mark),
            // Not through its text, in which `unsafe { x } + 1` would be two statements.
            body => {
                let stmts = vec![mark, Stmt::Expr(body.clone(), None)];
                *body = Expr::Block(ExprBlock {
                    attrs: Vec::new(),
                    label: None,
                    block: Block { brace_token: Default::default(), stmts },
                });
            }
        }
    }
}

impl VisitMut for Marker<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        visit_mut::visit_expr_mut(self, expression);
        let (methods, arguments) = match expression {
            Expr::MethodCall(call) if CONSUMERS.iter().any(|name| call.method == name) => {
                (methods_of(&call.receiver), &mut call.args)
            }
            Expr::Call(call) if is_join(&call.func) => (vec!["par_join".into()], &mut call.args),
            _ => return,
        };
        let parallel: Vec<_> = methods
            .iter()
            .filter(|name| name.starts_with("par_") || *name == "into_par_iter")
            .collect();
        for argument in arguments.iter_mut().filter(|_| !parallel.is_empty()) {
            let Expr::Closure(closure) = argument else { continue };
            if parallel.iter().any(|name| name.contains("chunks")) {
                if !methods
                    .iter()
                    .take_while(|name| !name.contains("chunks"))
                    .all(|name| KEEP_ITEMS.contains(&name.as_str()))
                {
                    continue;
                }
                let mut names = Bindings(Vec::new());
                closure.inputs.iter().for_each(|pattern| names.visit_pat(pattern));
                let ranges = crate::kernel::ranges_of(&names.0);
                self.mark(closure, parse_quote!(::kernelscope::__private::largest(#ranges)));
            } else if closure.inputs.is_empty() || has_open_loop(&closure.body) {
                self.mark(closure, parse_quote!(::core::option::Option::None));
            }
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

fn is_join(function: &Expr) -> bool {
    matches!(function, Expr::Path(path) if path.path.segments.iter().map(|segment| segment.ident.to_string()).eq(["rayon", "join"]))
}

struct Bindings(Vec<Ident>);

impl Visit<'_> for Bindings {
    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.0.push(pattern.ident.clone());
    }
}

/// Whether it has a loop that the compiler cannot unroll, as it can one to a literal or a constant.
fn has_open_loop(body: &Expr) -> bool {
    fn is_constant(end: &Expr) -> bool {
        let is_capital = |name: &Ident| name.to_string().starts_with(char::is_uppercase);
        matches!(end, Expr::Lit(_))
            || matches!(end, Expr::Path(path) if path.path.segments.last().is_some_and(|last| is_capital(&last.ident)))
    }
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expression: &Expr) {
            self.0 |= match expression {
                Expr::ForLoop(each) => {
                    !matches!(&*each.expr, Expr::Range(range) if range.end.as_deref().is_some_and(is_constant))
                }
                Expr::While(_) | Expr::Loop(_) => true,
                _ => false,
            };
            visit::visit_expr(self, expression);
        }
    }
    let mut finder = Finder(false);
    finder.visit_expr(body);
    finder.0
}
