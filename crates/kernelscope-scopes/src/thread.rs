//! The calling thread's scopes, and the ways in which one moves to another thread.

use std::cell::RefCell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

#[cfg(target_os = "linux")]
use kernelscope_wire::totals::Innermost;
use kernelscope_wire::totals::{ROOT, Subject};

use crate::heap::uncounted;
use crate::stack::{Ended, Frame, Leaving, Stack, Token};
use crate::{Name, Store};

struct Thread {
    active: Option<Stack>,
    /// The stacks of other stores, which the active one interrupted.
    shelved: Vec<Stack>,
}

/// Hands the thread's series on when it ends.
struct Farewell;

thread_local! {
    // With no destructor of its own, so that other destructors can still open scopes.
    static THREAD: ManuallyDrop<RefCell<Thread>> =
        const { ManuallyDrop::new(RefCell::new(Thread { active: None, shelved: Vec::new() })) };
    static FAREWELL: Farewell = const { Farewell };
}

impl Drop for Farewell {
    fn drop(&mut self) {
        with_thread(|thread| {
            mem::take(&mut thread.shelved)
                .into_iter()
                .chain(thread.active.take())
                .for_each(Stack::retire);
            Some(())
        });
    }
}

/// Does nothing if the thread is in here already, as under an allocator that opens scopes.
#[inline(always)]
fn with_thread<R>(work: impl FnOnce(&mut Thread) -> Option<R>) -> Option<R> {
    // Not inside `with`, which would then be too large to inline and cost an indirect call.
    let thread = THREAD.with(std::ptr::from_ref);
    #[allow(unsafe_code)]
    // SAFETY: it has no destructor, so it lasts as long as this thread, which alone can reach it.
    let thread = unsafe { &*thread };
    work(&mut *thread.try_borrow_mut().ok()?)
}

/// Runs `work` on the stack of `store`, or on the active one.
#[inline(always)]
pub fn with_stack<R>(
    store: Option<&Arc<Store>>,
    work: impl FnOnce(&mut Stack) -> Option<R>,
) -> Option<R> {
    with_thread(
        #[inline(always)]
        |thread| {
            let is_right =
                |stack: &Stack| store.is_none_or(|store| Arc::ptr_eq(store, &stack.store));
            if !thread.active.as_ref().is_some_and(is_right) {
                thread.switch_to(store)?;
            }
            let stack = thread.active.as_mut()?;
            let result = work(stack);
            if stack.is_guest {
                thread.dismiss_guests();
            }
            result
        },
    )
}

impl Thread {
    #[cold]
    fn switch_to(&mut self, store: Option<&Arc<Store>>) -> Option<()> {
        let global = Store::global();
        let store = Some(store.unwrap_or(global)).filter(|store| !store.is_inherited())?;
        uncounted(|| {
            let is_ending = FAREWELL.try_with(|_| ()).is_err();
            let is_guest = is_ending || self.active.is_some() || !Arc::ptr_eq(store, global);
            self.shelved.extend(self.active.replace(Stack::new(Arc::clone(store), is_guest)));
        });
        Some(())
    }

    #[cold]
    fn dismiss_guests(&mut self) {
        while let Some(guest) =
            self.active.take_if(|stack| stack.is_guest && stack.frames.is_empty())
        {
            uncounted(|| guest.retire());
            self.active = self.shelved.pop();
        }
    }

    /// Takes the frame of `token` off whichever stack has it.
    #[inline(never)]
    fn remove(&mut self, token: Token, leaving: Leaving) -> Option<(Frame, Ended)> {
        let mut stacks = self.active.iter_mut().chain(self.shelved.iter_mut().rev());
        let (index, stack) = stacks.find_map(|stack| Some((stack.position(token)?, stack)))?;
        let removed = stack.remove(index, stack.store.clock.now(), leaving);
        self.dismiss_guests();
        removed
    }
}

/// Opens a scope under the innermost one. `None` if it cannot be recorded.
#[inline(always)]
pub fn enter(name: Name) -> Option<Token> {
    with_stack(
        None,
        #[inline(always)]
        |stack| open_under(stack, stack.path(), name),
    )
}

#[inline(always)]
fn open_under(stack: &mut Stack, parent: u32, name: Name) -> Option<Token> {
    let branch = stack.branches.child(&stack.store, parent, Subject::Scope, name)?;
    stack.open(branch)
}

/// Ends a scope, in any order. `None` if this thread does not have it, as in a forked child.
#[inline(always)]
pub fn exit(token: Token) -> Option<Ended> {
    with_thread(
        #[inline(always)]
        |thread| {
            let stack = thread.active.as_mut()?;
            let now = stack.store.clock.now();
            let is_usual =
                !stack.is_guest && stack.frames.last().is_some_and(|top| top.token == token);
            if is_usual {
                return stack.pop(now, Leaving::Ends).map(|(_, ended)| ended);
            }
            thread.remove(token, Leaving::Ends).map(|(_, ended)| ended)
        },
    )
}

/// Drops the frame of a scope that [`Place::finish_call`] has ended from another thread.
pub fn discard(token: Token) {
    with_thread(|thread| thread.remove(token, Leaving::Discarded));
}

/// For a forked child: the open scopes are its parent's.
pub fn forget() {
    with_thread(|thread| {
        Some(ManuallyDrop::new(mem::replace(thread, Thread { active: None, shelved: Vec::new() })))
    });
}

/// The innermost stack that the collector can see.
#[cfg(target_os = "linux")]
fn with_visible<R>(work: impl FnOnce(&mut Stack) -> Option<R>) -> Option<R> {
    with_thread(|thread| {
        let mut stacks = thread.active.iter_mut().chain(thread.shelved.iter_mut().rev());
        work(stacks.find(|stack| !stack.is_guest || Arc::ptr_eq(&stack.store, Store::global()))?)
    })
}

#[cfg(target_os = "linux")]
pub extern "C" fn innermost() -> Innermost {
    let top = with_visible(|stack| stack.frames.last().copied());
    top.map(|top| Innermost { path: top.branch.path, since: top.start }).unwrap_or_default()
}

#[cfg(target_os = "linux")]
pub extern "C" fn add_child(ticks: u64) {
    with_visible(|stack| {
        stack.frames.last_mut()?.children_ns += stack.store.scale.duration_ns(ticks);
        Some(())
    });
}

/// A place in a store's call tree, which any thread can work under.
#[derive(Clone)]
pub struct Place {
    pub store: Arc<Store>,
    path: u32,
}

impl Place {
    pub fn root_of(store: Arc<Store>) -> Self {
        Self { store, path: ROOT }
    }

    /// That of the calling thread's innermost scope.
    pub fn current() -> Self {
        let place = |stack: &Stack| Self { store: Arc::clone(&stack.store), path: stack.path() };
        with_thread(|thread| thread.active.as_ref().map(place))
            .unwrap_or_else(|| Self::root_of(Arc::clone(Store::global())))
    }

    /// Puts this thread's work under this place, until [`exit`].
    pub fn borrow(&self) -> Option<Token> {
        with_stack(Some(&self.store), |stack| {
            let branch = stack.branches.of_path(&stack.store, Some(self.path))?;
            let token = stack.token();
            stack.make_room()?;
            stack.push(Frame { is_borrowed: true, ..Frame::new(token, branch) });
            Some(token)
        })
    }

    /// Opens a scope under this place.
    pub fn enter(&self, name: Name) -> Option<Token> {
        with_stack(Some(&self.store), |stack| open_under(stack, self.path, name))
    }

    /// Ends a call of this place that another thread opened, and must [`discard`].
    pub fn finish_call(&self, duration_ns: u64) {
        with_stack(Some(&self.store), |stack| stack.finish(self.path, duration_ns, 0));
    }
}

/// Open scopes that are on no thread, as those of a task between its polls.
#[derive(Default)]
pub struct Paused {
    store: Option<Arc<Store>>,
    /// The innermost first. Each `start` is the tick at which it was paused.
    frames: Vec<Frame>,
}

impl Paused {
    /// Takes the scope of `token` off this thread, and with it those above it if `with_inner`.
    pub fn pause(&mut self, token: Token, with_inner: bool) {
        with_thread(|thread| {
            let stack = thread.active.as_mut()?;
            let (index, now) = (stack.position(token)?, stack.store.clock.now());
            self.store.get_or_insert_with(|| Arc::clone(&stack.store));
            let end = if with_inner { stack.frames.len() } else { index + 1 };
            if self.frames.capacity() < end - index {
                uncounted(|| self.frames.reserve(end - index));
            }
            for index in (index..end).rev() {
                let (frame, ended) = stack.remove(index, now, Leaving::Pauses)?;
                self.frames.push(Frame {
                    start: now,
                    children_ns: 0,
                    earlier_ns: ended.duration_ns,
                    ..frame
                });
            }
            thread.dismiss_guests();
            Some(())
        });
    }

    /// Puts the scopes on this thread.
    pub fn resume(&mut self) {
        if self.frames.is_empty() {
            return;
        }
        with_stack(self.store.as_ref(), |stack| {
            while let Some(frame) = self.frames.pop() {
                let branch = stack.branches.of_path(&stack.store, Some(frame.branch.path))?;
                let away_ns = stack
                    .store
                    .scale
                    .duration_ns(stack.store.clock.now().saturating_sub(frame.start));
                let (earlier_ns, away_ns) = (frame.earlier_ns + away_ns, frame.away_ns + away_ns);
                stack.make_room()?;
                stack.push(Frame { branch, earlier_ns, away_ns, ..frame });
            }
            Some(())
        });
    }

    /// Ends the scopes as of the moment at which they were paused.
    pub fn finish(&mut self) {
        for frame in self.frames.drain(..).filter(|frame| !frame.is_borrowed) {
            let (path, store) = (frame.branch.path, self.store.as_ref());
            with_stack(store, |stack| stack.finish(path, frame.earlier_ns, frame.away_ns));
        }
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        uncounted(|| drop((self.store.take(), mem::take(&mut self.frames))));
    }
}
