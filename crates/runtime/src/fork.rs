//! State that a forked child must not share with its parent.
//!
//! A child has its parent's memory but none of its threads, so an inherited lock may be held for
//! ever. Comparing process ids would cost a system call for each sample; a counter that a fork
//! handler raises costs one load.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A number that differs between a process and the children that it forks from now on.
#[inline]
pub fn epoch() -> u64 {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    // Racing threads may each add a handler, which does no harm; a lock could be inherited held.
    if !WATCHING.load(Ordering::Acquire) {
        watch();
        WATCHING.store(true, Ordering::Release);
    }
    FORKS.load(Ordering::Relaxed)
}

#[cfg(unix)]
fn watch() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    // SAFETY: the handler only touches an atomic, which is allowed in a child before `exec`.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
}

/// Only Unix forks.
#[cfg(not(unix))]
fn watch() {}

/// A value that each process makes for itself. What a child inherits is leaked, never touched.
pub struct PerProcess<T> {
    current: AtomicPtr<(u64, T)>,
    /// It owns a `T` that any thread may create through a shared reference, as a `OnceLock` does.
    owns: PhantomData<std::sync::OnceLock<T>>,
}

impl<T> PerProcess<T> {
    /// Holds nothing yet.
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(ptr::null_mut()),
            owns: PhantomData,
        }
    }

    /// This process's value, which `make` makes at the first call.
    #[inline]
    pub fn get_or(&self, make: impl FnOnce() -> T) -> &T {
        let epoch = epoch();
        let seen = self.current.load(Ordering::Acquire);
        // SAFETY: a pointer in `current` comes from a box that only `drop` frees.
        if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(made, _)| *made == epoch) {
            return value;
        }
        let fresh = Box::into_raw(Box::new((epoch, make())));
        match self
            .current
            .compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire)
        {
            // SAFETY: `fresh` is now in `current`, as above.
            Ok(_) => unsafe { &(*fresh).1 },
            // SAFETY: nobody else saw `fresh`, and another thread of this process put `won` in
            // `current`.
            Err(won) => unsafe {
                drop(Box::from_raw(fresh));
                &(*won).1
            },
        }
    }

    /// As [`Self::get_or`], for the sole owner.
    pub fn get_mut_or(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.get_or(make);
        self.get_mut().expect("this process has just made it")
    }

    fn get_mut(&mut self) -> Option<&mut T> {
        // SAFETY: the pointer is null or a live box, and `&mut self` excludes other references to
        // it.
        let (made, value) = unsafe { self.current.get_mut().as_mut() }?;
        (*made == epoch()).then_some(value)
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> std::fmt::Debug for PerProcess<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("PerProcess")
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.get_mut().is_some() {
            // SAFETY: this process made the box, and no reference to it outlives `self`.
            drop(unsafe { Box::from_raw(*self.current.get_mut()) });
        }
    }
}
