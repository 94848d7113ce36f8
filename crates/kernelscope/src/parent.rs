//! Handing a scope to other threads.

use kernelscope_scopes::Place;

use crate::{Scoped, Timer, is_enabled};

/// A place in the call tree, under which other threads and tasks can put their work.
///
/// Their scopes become its children, and their allocations and device work count as its own. Their
/// time is not taken out of its self time, since they run beside it.
///
/// ```
/// use rayon::prelude::*;
///
/// {
///     kernelscope::scope!("render");
///     let parent = kernelscope::Parent::current();
///     (0..100).into_par_iter().for_each(|_tile| {
///         parent.run(|| {
///             kernelscope::scope!("tile");
///         })
///     });
/// }
/// let report = kernelscope::report();
/// assert_eq!(report.scope("tile").unwrap().count, 100);
/// assert_eq!(report.scope("tile").unwrap().parents, ["render"]);
/// ```
#[derive(Clone)]
pub struct Parent(pub(crate) Option<Place>);

impl Parent {
    /// The calling thread's innermost scope. It stays valid after that scope has ended.
    pub fn current() -> Self {
        Self(is_enabled().then(Place::current))
    }

    /// Runs `work` under it, on the calling thread.
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        let _borrowed = Timer::of(self.0.as_ref().and_then(Place::borrow));
        work()
    }

    /// Puts a future under it, on whichever threads poll that.
    ///
    /// ```
    /// #[kernelscope::profile]
    /// async fn fetch() {}
    ///
    /// #[kernelscope::profile]
    /// async fn serve() {
    ///     let task = kernelscope::Parent::current().wrap(fetch());
    ///     tokio::spawn(task).await.unwrap();
    /// }
    ///
    /// tokio::runtime::Runtime::new().unwrap().block_on(serve());
    /// assert_eq!(kernelscope::report().scope("fetch").unwrap().parents, ["serve"]);
    /// ```
    pub fn wrap<F: Future>(&self, future: F) -> Scoped<F> {
        Scoped::under(self.clone(), future)
    }
}

impl std::fmt::Debug for Parent {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Parent").finish_non_exhaustive()
    }
}
