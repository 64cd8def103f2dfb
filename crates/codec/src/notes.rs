//! What happened to the images of a piece of work, short of an error.
//!
//! Decoding lies deep inside recipes, masks and rewrites. So it leaves its notes with the thread,
//! and whoever knows the file's name collects them.

#![cfg_attr(not(feature = "decode"), allow(dead_code))]

use std::cell::Cell;
use std::time::Duration;

/// What [`observe`] has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notes {
    /// A fault that a decoder got past, such as "its pixel data ends early".
    pub damage: Option<&'static str>,
    /// Whether that may have cost more than a quarter of the image.
    pub is_much_lost: bool,
    /// Whether greys that 8 bits cannot hold were clipped to them.
    pub is_clipped: bool,
    /// The time that the fallback took, if it has decoded anything.
    pub fallback: Option<Duration>,
}

impl Notes {
    /// Leaves them with this thread once more, for pixels that are used again. The fallback does
    /// not run for those.
    #[inline]
    pub fn repeat(mut self) {
        self.fallback = None;
        if self != Self::default() {
            add(self);
        }
    }
}

thread_local! {
    static NOTES: Cell<Notes> = const {
        Cell::new(Notes { damage: None, is_much_lost: false, is_clipped: false, fallback: None })
    };
}

/// Runs `work`, and says what probing and decoding have met on this thread meanwhile.
#[inline]
pub fn observe<T>(work: impl FnOnce() -> T) -> (T, Notes) {
    let outer = NOTES.take();
    let result = work();
    let notes = NOTES.replace(outer);
    if notes != Notes::default() {
        add(notes);
    }
    (result, notes)
}

#[cold]
pub(crate) fn add(new: Notes) {
    let old = NOTES.get();
    let times = [old.fallback, new.fallback].into_iter().flatten();
    NOTES.set(Notes {
        damage: old.damage.or(new.damage),
        is_much_lost: old.is_much_lost || new.is_much_lost,
        is_clipped: old.is_clipped || new.is_clipped,
        fallback: times.reduce(Duration::saturating_add),
    });
}

pub(crate) fn damage(fault: &'static str, is_much_lost: bool) {
    add(Notes {
        damage: Some(fault),
        is_much_lost,
        ..Notes::default()
    });
}
