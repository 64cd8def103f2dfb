//! Chooses between a kernel's vector forms and its portable twin.

#[cfg(target_arch = "x86_64")]
pub use crate::avx2::Avx2;
pub use crate::kernel_set::with_each_kernel_set;

/// Runs a kernel that is written as plain loops, with AVX2 if the processor has it.
///
/// The compiler makes both twins from it, and they give the same bits. Only what is inlined gets
/// the wide vectors, so the closure and the functions that it calls need `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(kernel: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Avx2::detect() {
        return avx2.run(kernel);
    }
    run_portably(kernel)
}

/// Each portable twin stays a function of its own, which `tests/rigs/check-arm` finds by its name.
#[inline(never)]
fn run_portably<T>(kernel: impl FnOnce() -> T) -> T {
    kernel()
}
