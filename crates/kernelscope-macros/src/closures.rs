//! Choosing which of a kernel's closures are compiled for the wide instruction sets.
//!
//! A closure takes on its function's instruction set, and then cannot be inlined into code that
//! lacks it, such as rayon's loops or `collect`. For a closure with a loop of its own that is a
//! small price. One that handles a single element would become a call for each, and be slower than
//! without the attribute. `#[inline(always)]` keeps the instruction set off it, and it gets that of
//! whatever loop it ends up in.

use syn::visit::{self, Visit};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, parse_quote};

/// Methods that go through a whole slice or iterator.
const LOOPING_METHODS: &[&str] = &[
    "iter",
    "iter_mut",
    "into_iter",
    "chunks",
    "chunks_mut",
    "chunks_exact",
    "chunks_exact_mut",
    "windows",
    "fill",
    "for_each",
    "fold",
    "sum",
    "product",
    "reduce",
    "collect",
    "extend",
];

pub fn inline_those_without_loops(body: &mut Block) {
    Marker.visit_block_mut(body);
}

struct Marker;

impl VisitMut for Marker {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        visit_mut::visit_expr_mut(self, expression);
        // Stable Rust allows an attribute on a closure only where it is an argument.
        let arguments = match expression {
            Expr::Call(call) => &mut call.args,
            Expr::MethodCall(call) => &mut call.args,
            _ => return,
        };
        for argument in arguments {
            if let Expr::Closure(closure) = argument
                && closure.attrs.is_empty()
                && !may_loop(&closure.body)
            {
                closure.attrs.push(parse_quote!(#[inline(always)]));
            }
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

fn may_loop(body: &Expr) -> bool {
    struct Finder(bool);
    impl Visit<'_> for Finder {
        fn visit_expr(&mut self, expression: &Expr) {
            self.0 |= match expression {
                Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => true,
                Expr::MethodCall(call) => LOOPING_METHODS.iter().any(|name| call.method == name),
                _ => false,
            };
            visit::visit_expr(self, expression);
        }
    }
    let mut finder = Finder(false);
    finder.visit_expr(body);
    finder.0
}
