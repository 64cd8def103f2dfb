//! What the AVX2 kernels share: the test for the processor, and loads and stores that check their
//! bounds.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use crate::kernel_set::{KernelSet, WIDEST};

/// Proof that the processor has AVX2, and the instructions on bits that came with it. The kernels
/// are its methods.
#[derive(Clone, Copy)]
pub struct Avx2(());

impl Avx2 {
    /// `None` without it, and while a test runs the portable twins.
    #[inline]
    pub fn detect() -> Option<Self> {
        if WIDEST.get() < KernelSet::Avx2 {
            return None;
        }
        let has_bit_tricks = is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("movbe")
            && is_x86_feature_detected!("popcnt");
        (is_x86_feature_detected!("avx2") && has_bit_tricks).then_some(Self(()))
    }

    /// Runs `kernel`, which is compiled for AVX2 as far as it is inlined.
    #[inline(always)]
    pub(crate) fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,movbe,popcnt")]
        fn with_avx2<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: `self` proves that the processor has the features.
        unsafe { with_avx2(kernel) }
    }
}

/// The first 16 bytes.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn load_half(bytes: &[u8]) -> __m128i {
    // SAFETY: the slice has 16 bytes, and the load needs no alignment.
    unsafe { _mm_loadu_si128(bytes[..16].as_ptr().cast()) }
}

/// The first 32 bytes.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn load(bytes: &[u8]) -> __m256i {
    // SAFETY: the slice has 32 bytes, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes[..32].as_ptr().cast()) }
}

/// The first 8 numbers.
#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn load_words(words: &[i16]) -> __m128i {
    // SAFETY: the slice has 16 bytes, and the load needs no alignment.
    unsafe { _mm_loadu_si128(words[..8].as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn store_half(bytes: &mut [u8], vector: __m128i) {
    // SAFETY: the slice has 16 bytes, and the store needs no alignment.
    unsafe { _mm_storeu_si128(bytes[..16].as_mut_ptr().cast(), vector) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn store(bytes: &mut [u8], vector: __m256i) {
    // SAFETY: the slice has 32 bytes, and the store needs no alignment.
    unsafe { _mm256_storeu_si256(bytes[..32].as_mut_ptr().cast(), vector) }
}

/// Two factors side by side, as `_mm256_madd_epi16` takes them.
#[inline(always)]
pub(crate) const fn pair(first: i16, second: i16) -> i32 {
    (second as i32) << 16 | first as u16 as i32
}
