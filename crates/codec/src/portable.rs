//! Turns the vector kernels off, for tests.

use std::cell::Cell;

thread_local! {
    pub(crate) static PORTABLE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with the portable twins, so that a test can hold the two against each other.
pub fn portably<T>(work: impl FnOnce() -> T) -> T {
    let before = PORTABLE.replace(true);
    let result = work();
    PORTABLE.set(before);
    result
}
