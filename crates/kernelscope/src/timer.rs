//! Scopes on one thread.

use std::cell::Cell;
use std::fmt::{self, Write};
use std::marker::PhantomData;
use std::time::Duration;

use kernelscope_scopes::heap::uncounted;
use kernelscope_scopes::{self as scopes, Ended, Name, Token};

use crate::is_enabled;

/// Opens a scope that lasts until the end of the block.
///
/// The name is a literal, a format string with its arguments, or anything that is `AsRef<str>`.
/// It is not worked out while recording is off. After 50,000 places in the call tree, further names
/// are counted together.
///
/// ```
/// for layer in 0..2 {
///     kernelscope::scope!("forward");
///     kernelscope::scope!("layer {layer}");
///     kernelscope::scope!(String::from("made at run time"));
/// }
/// let report = kernelscope::report();
/// assert_eq!(report.scope("forward").unwrap().count, 2);
/// assert_eq!(report.scope("made at run time").unwrap().parents, ["layer 0", "layer 1"]);
/// ```
///
/// A scope belongs to its thread, so it may be held across an `.await` only in the body of a
/// [`#[profile]`](macro@crate::profile) function, which carries it along. Elsewhere the future is
/// not `Send`; use [`InScope`](crate::InScope) there.
///
/// ```compile_fail
/// tokio::spawn(async {
///     kernelscope::scope!("wrong");
///     tokio::task::yield_now().await;
/// });
/// ```
#[macro_export]
macro_rules! scope {
    (@timer $format:literal $(, $($arguments:tt)*)?) => {
        if $crate::is_enabled() {
            $crate::__private::formatted_timer(::core::format_args!($format $(, $($arguments)*)?))
        } else {
            $crate::Timer::IDLE
        }
    };
    (@timer $name:expr $(,)?) => {
        if $crate::is_enabled() { $crate::Timer::start(&$name) } else { $crate::Timer::IDLE }
    };
    (@in_task $($name:tt)+) => {
        let _scope = match $crate::__private::TaskTimer::can_start() {
            true => $crate::__private::TaskTimer::from($crate::scope!(@timer $($name)+)),
            false => $crate::__private::TaskTimer::IDLE,
        };
    };
    ($($name:tt)+) => {
        let _scope = $crate::scope!(@timer $($name)+);
    };
}

/// A scope that is started and stopped by hand. Dropping it stops it too.
///
/// Timers may be stopped in any order. Scopes that begin while one runs are its children. For work
/// that begins on one thread and ends on another, see [`record_execution`](crate::record_execution).
///
/// ```
/// let timer = kernelscope::Timer::start("parse");
/// let numbers: Vec<u32> = "1 2 3".split(' ').flat_map(str::parse).collect();
/// let elapsed = timer.stop().unwrap();
///
/// let recorded = kernelscope::report().scope("parse").unwrap().total_ms.unwrap();
/// assert_eq!(recorded, elapsed.as_nanos() as f64 / 1e6);
/// ```
#[must_use = "it stops when it is dropped"]
#[derive(Debug)]
pub struct Timer {
    token: Option<Token>,
    on_its_thread: PhantomData<*const ()>,
}

impl Timer {
    /// One that records nothing.
    #[doc(hidden)]
    pub const IDLE: Self = Self::of(None);

    pub(crate) const fn of(token: Option<Token>) -> Self {
        Self { token, on_its_thread: PhantomData }
    }

    /// Opens a scope under the calling thread's innermost one.
    #[inline]
    pub fn start(name: impl AsRef<str>) -> Self {
        timer(Name::Made(name.as_ref()))
    }

    /// Ends the scope. Returns its duration, or `None` if recording was off when it began.
    #[inline]
    pub fn stop(mut self) -> Option<Duration> {
        self.end().map(|ended| Duration::from_nanos(ended.duration_ns))
    }

    #[inline(always)]
    pub(crate) fn end(&mut self) -> Option<Ended> {
        scopes::exit(self.take()?)
    }

    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<Token> {
        self.token.take()
    }

    #[inline(always)]
    pub(crate) fn is_running(&self) -> bool {
        self.token.is_some()
    }
}

impl Drop for Timer {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(token) = self.token {
            exit(token);
        }
    }
}

// Out of line, so that a call site is a test and a call.
#[inline(never)]
pub(crate) fn exit(token: Token) {
    scopes::exit(token);
}

#[inline(never)]
fn enter_fixed(name: &'static str) -> Option<Token> {
    scopes::enter(Name::Fixed(name))
}

#[inline(never)]
fn enter_function(item: &'static str) -> Option<Token> {
    scopes::enter(Name::Function(item))
}

#[inline(never)]
fn enter_made(name: &str) -> Option<Token> {
    scopes::enter(Name::Made(name))
}

#[doc(hidden)]
#[inline(always)]
pub fn timer(name: Name) -> Timer {
    Timer::of(match name {
        _ if !is_enabled() => None,
        Name::Fixed(name) => enter_fixed(name),
        Name::Function(item) => enter_function(item),
        Name::Made(name) => enter_made(name),
    })
}

#[doc(hidden)]
#[inline(always)]
pub fn formatted_timer(name: fmt::Arguments) -> Timer {
    Timer::of(name.as_str().map_or_else(|| enter_formatted(name), enter_fixed))
}

#[inline(never)]
fn enter_formatted(name: fmt::Arguments) -> Option<Token> {
    thread_local! {
        static SPARE: Cell<String> = const { Cell::new(String::new()) };
    }
    let text = uncounted(|| {
        let mut text = SPARE.try_with(Cell::take).unwrap_or_default();
        text.clear();
        // A `Display` that fails leaves the name as far as it got.
        let _ = text.write_fmt(name);
        text
    });
    let token = enter_made(&text);
    uncounted(|| _ = SPARE.try_with(|spare| spare.set(text)));
    token
}
