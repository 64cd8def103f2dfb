//! Turns the wider kernels off, so that a test can hold the twins against each other.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum KernelSet {
    Portable,
    Avx2,
    Avx512,
}

thread_local! {
    pub(crate) static WIDEST: Cell<KernelSet> = const { Cell::new(KernelSet::Avx512) };
}

/// Runs `work` once for each set of kernels. One that the processor lacks gives way to the next.
///
/// Each run has a new thread, in whose buffers no other has left its result.
pub fn with_each_kernel_set<T: Send>(work: impl Fn() -> T + Sync) -> [T; 3] {
    [KernelSet::Avx512, KernelSet::Avx2, KernelSet::Portable].map(|set| {
        let limited = || {
            WIDEST.set(set);
            work()
        };
        let result = std::thread::scope(|scope| scope.spawn(limited).join());
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
