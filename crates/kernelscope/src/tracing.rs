//! `tracing` spans as scopes.

use std::cell::RefCell;

use kernelscope_scopes::heap::uncounted;
use kernelscope_scopes::{Name, Paused, Place, Token, exit};
use tracing_core::Subscriber;
use tracing_core::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::is_enabled;

/// A layer that makes each span a scope of the span's name.
///
/// The scope lasts from the span's first entry to its last exit, and is recorded when the span
/// closes. Its parent is the span's own, or the scope in which the span was made.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let subscriber = tracing_subscriber::registry().with(kernelscope::TracingLayer);
/// tracing::subscriber::set_global_default(subscriber).unwrap();
///
/// #[tracing::instrument]
/// fn query(id: u32) {
///     kernelscope::scope!("decode");
/// }
///
/// query(7);
/// assert_eq!(kernelscope::report().scope("decode").unwrap().parents, ["query"]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct TracingLayer;

struct Span {
    parent: Place,
    /// Known from its first entry.
    own: Option<(Place, Token)>,
    /// Its scope, while no thread is in it.
    paused: Option<Paused>,
}

struct Entry {
    span: Id,
    token: Token,
    /// The span was entered already, here or on another thread.
    is_borrowed: bool,
}

thread_local! {
    static ENTERED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id).filter(|_| is_enabled()) else { return };
        let explicit = attributes.parent().and_then(|parent| {
            let parent = context.span(parent)?;
            let extensions = parent.extensions();
            let Span { parent, own, .. } = extensions.get()?;
            Some(own.as_ref().map_or(parent, |(place, _)| place).clone())
        });
        let mut parent = explicit.unwrap_or_else(Place::current);
        if attributes.is_root() {
            parent = Place::root_of(parent.store);
        }
        uncounted(|| span.extensions_mut().insert(Span { parent, own: None, paused: None }));
    }

    fn on_enter(&self, id: &Id, context: Context<S>) {
        let Some(span) = context.span(id) else { return };
        let mut extensions = span.extensions_mut();
        let Some(Span { parent, own, paused }) = extensions.get_mut() else { return };
        let (token, is_borrowed) = match (&*own, paused.take()) {
            (None, _) => {
                let token = parent.enter(Name::Fixed(span.name()));
                *own = token.map(|token| (Place::current(), token));
                (token, false)
            }
            (Some((_, token)), Some(mut paused)) => {
                paused.resume();
                (Some(*token), false)
            }
            (Some((place, _)), None) => (place.borrow(), true),
        };
        let entry = token.map(|token| Entry { span: id.clone(), token, is_borrowed });
        uncounted(|| _ = ENTERED.try_with(|entered| entered.borrow_mut().extend(entry)));
    }

    fn on_exit(&self, id: &Id, context: Context<S>) {
        let entry = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            entered.iter().rposition(|entry| entry.span == *id).map(|at| entered.remove(at))
        });
        match entry {
            Ok(Some(Entry { token, is_borrowed: true, .. })) => _ = exit(token),
            Ok(Some(Entry { token, .. })) => {
                let mut paused = Paused::default();
                paused.pause(token, false);
                if let Some(span) = context.span(id)
                    && let Some(span) = span.extensions_mut().get_mut::<Span>()
                {
                    span.paused = Some(paused);
                }
            }
            _ => {}
        }
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        uncounted(|| {
            let span = context.span(&id)?.extensions_mut().remove::<Span>()?;
            span.paused.map(|mut paused| paused.finish())
        });
    }
}
