//! Scopes of futures. Between polls they are on no thread, so that other tasks do not run under
//! them, and the next poll may be anywhere.

use std::borrow::Cow;
use std::cell::Cell;
use std::pin::Pin;
use std::task::{Context, Poll};

use kernelscope_scopes::{Name, Paused, Place, Token};

use crate::timer::{exit, timer};
use crate::{Parent, Timer};

/// Makes any future a scope.
pub trait InScope: Future + Sized {
    /// The scope lasts from the first poll until the future ends or is dropped. Its parent is the
    /// scope that polls it first; [`Parent::wrap`] chooses another.
    ///
    /// ```
    /// use kernelscope::InScope;
    /// use std::time::Duration;
    ///
    /// tokio::runtime::Runtime::new().unwrap().block_on(async {
    ///     tokio::time::sleep(Duration::from_millis(20)).in_scope("nap").await;
    /// });
    /// let report = kernelscope::report();
    /// let nap = report.scope("nap").unwrap();
    /// assert!(nap.polled_ms < nap.total_ms);
    /// ```
    fn in_scope(self, name: impl Into<Cow<'static, str>>) -> Scoped<Self> {
        match name.into() {
            Cow::Borrowed(name) => task(Name::Fixed(name), self),
            Cow::Owned(name) => Scoped::new(Opening::Made(name), self),
        }
    }
}

impl<F: Future> InScope for F {}

pin_project_lite::pin_project! {
    /// A future with a place in the call tree, from [`InScope::in_scope`] or [`Parent::wrap`].
    #[must_use = "a future does nothing until it is polled"]
    pub struct Scoped<F> {
        // An option, so that it can be dropped while its scopes are on the thread.
        #[pin]
        future: Option<F>,
        opening: Option<Opening>,
        token: Option<Token>,
        paused: Paused,
    }

    impl<F> PinnedDrop for Scoped<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(token) = this.token.take() {
                this.paused.resume();
                let _scope = Timer::of(Some(token));
                this.future.set(None);
            }
        }
    }
}

enum Opening {
    Static(Name<'static>),
    Made(String),
    Under(Parent),
}

impl Opening {
    fn open(&self) -> Option<Token> {
        match self {
            Self::Static(name) => timer(*name).take(),
            Self::Made(name) => Timer::start(name).take(),
            Self::Under(parent) => parent.0.as_ref().and_then(Place::borrow),
        }
    }
}

impl<F> Scoped<F> {
    fn new(opening: Opening, future: F) -> Self {
        Self {
            future: Some(future),
            opening: Some(opening),
            token: None,
            paused: Paused::default(),
        }
    }

    pub(crate) fn under(parent: Parent, future: F) -> Self {
        Self::new(Opening::Under(parent), future)
    }
}

thread_local! {
    /// Whether the task being polled will take its open scopes off the thread when it pauses.
    static IS_CARRYING: Cell<bool> = const { Cell::new(false) };
}

/// Puts back what the polling task had.
struct Carrying(bool);

impl Drop for Carrying {
    #[inline]
    fn drop(&mut self) {
        IS_CARRYING.set(self.0);
    }
}

impl<F: Future> Future for Scoped<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<F::Output> {
        let this = self.project();
        match this.opening.take() {
            Some(opening) => *this.token = opening.open(),
            None if this.token.is_some() => this.paused.resume(),
            // It began unrecorded, so it is no call, but the scopes in it still need carrying.
            None if crate::is_enabled() => *this.token = Place::current().borrow(),
            None => {}
        }
        let _outer = Carrying(IS_CARRYING.replace(this.token.is_some()));
        // It ends the scope if the poll is the last, or panics.
        let mut scope = Timer::of(this.token.take());
        let Some(future) = this.future.as_pin_mut() else { return Poll::Pending };
        let outcome = future.poll(context);
        if outcome.is_pending() {
            *this.token = scope.take().inspect(|token| this.paused.pause(*token, true));
        }
        outcome
    }
}

#[doc(hidden)]
pub fn task<F>(name: Name<'static>, future: F) -> Scoped<F> {
    Scoped::new(Opening::Static(name), future)
}

/// A [`Timer`] in the body of a [`Scoped`] future, which takes it along to other threads.
#[doc(hidden)]
pub struct TaskTimer(Option<Token>);

impl TaskTimer {
    pub const IDLE: Self = Self(None);

    #[inline]
    pub fn can_start() -> bool {
        crate::is_enabled() && IS_CARRYING.get()
    }
}

impl From<Timer> for TaskTimer {
    #[inline]
    fn from(mut timer: Timer) -> Self {
        Self(timer.take())
    }
}

impl Drop for TaskTimer {
    #[inline]
    fn drop(&mut self) {
        if let Some(token) = self.0 {
            exit(token);
        }
    }
}
