//! A lock whose holder does the work of those who could not wait for it.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::sync::{AtomicU64, Mutex, fence};

/// No request is left behind: the thread that leaves it serves it, or the lock's holder does.
pub struct HandOver<T, Request> {
    value: Mutex<T>,
    requests: Mutex<Vec<Request>>,
    has_requests: AtomicU64,
}

impl<T, Request> HandOver<T, Request> {
    pub fn new(value: T) -> Self {
        Self {
            value: Mutex::new(value),
            requests: Mutex::new(Vec::new()),
            has_requests: AtomicU64::new(0),
        }
    }

    /// If the lock is free, serves `request` and then those that others have left.
    #[inline]
    pub fn try_serve(&self, request: Request, mut serve: impl FnMut(&mut T, Request)) -> bool {
        let was_free = self.locked(|value| serve(value, request));
        if was_free {
            self.serve_all(serve);
        }
        was_free
    }

    pub fn leave(&self, request: Request, serve: impl FnMut(&mut T, Request)) {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        requests.push(request);
        self.has_requests.store(1, Relaxed);
        drop(requests);
        self.serve_all(serve);
    }

    #[inline]
    fn locked(&self, work: impl FnOnce(&mut T)) -> bool {
        self.value.try_lock().map(|mut value| work(&mut value)).is_ok()
    }

    #[inline]
    fn serve_all(&self, mut serve: impl FnMut(&mut T, Request)) {
        loop {
            // Of one who unlocks and then looks for requests, and one who leaves a request and then
            // tries the lock, at least one sees what the other did.
            fence(SeqCst);
            if self.has_requests.load(Relaxed) == 0 {
                return;
            }
            let serve_some = |value: &mut T| {
                let mut left = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
                let requests = std::mem::take(&mut *left);
                self.has_requests.store(0, Relaxed);
                drop(left);
                requests.into_iter().for_each(|request| serve(value, request));
            };
            if !self.locked(serve_some) {
                return;
            }
        }
    }
}
