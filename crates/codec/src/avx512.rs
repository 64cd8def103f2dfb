//! What the AVX-512 kernels share: the test for the processor, and loads and stores that check
//! their bounds.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

use crate::avx2::Avx2;
use crate::kernel_set::{KernelSet, WIDEST};

/// Proof that the processor has AVX-512 with permutations of bytes and with dot products, as all
/// from Ice Lake and Zen 4 on do. Earlier ones slow their clock for it. The kernels are its
/// methods.
#[derive(Clone, Copy)]
pub(crate) struct Avx512(());

impl Avx512 {
    #[inline]
    pub(crate) fn detect() -> Option<Self> {
        Avx2::detect()?;
        let is_usable = WIDEST.get() >= KernelSet::Avx512
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("avx512vnni");
        is_usable.then_some(Self(()))
    }
}

/// The first 64 bytes.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(crate) fn load(bytes: &[u8]) -> __m512i {
    // SAFETY: the slice has 64 bytes, and the load needs no alignment.
    unsafe { _mm512_loadu_si512(bytes[..64].as_ptr().cast()) }
}

/// The first 32 numbers.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(crate) fn load_words(words: &[i16]) -> __m512i {
    // SAFETY: the slice has 64 bytes, and the load needs no alignment.
    unsafe { _mm512_loadu_si512(words[..32].as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx512bw")]
pub(crate) fn store(bytes: &mut [u8], vector: __m512i) {
    // SAFETY: the slice has 64 bytes, and the store needs no alignment.
    unsafe { _mm512_storeu_si512(bytes[..64].as_mut_ptr().cast(), vector) }
}

/// Stores 64 bytes, or only 32 at the end of a row.
#[inline]
#[target_feature(enable = "avx512bw")]
pub(crate) fn store_in_row(rest: &mut [u8], vector: __m512i) {
    if rest.len() >= 64 {
        store(rest, vector);
    } else {
        crate::avx2::store(rest, _mm512_castsi512_si256(vector));
    }
}

/// Adds the products of two pairs of words to each sum, which must not overflow.
#[inline]
#[target_feature(enable = "avx512vnni")]
pub(crate) fn add_products(sums: __m512i, values: __m512i, factors: __m512i) -> __m512i {
    // The compiler would split the form that wraps into two instructions.
    _mm512_dpwssds_epi32(sums, values, factors)
}

#[inline]
#[target_feature(enable = "avx512bw")]
pub(crate) fn quarters(vector: __m512i) -> [__m128i; 4] {
    [
        _mm512_castsi512_si128(vector),
        _mm512_extracti32x4_epi32::<1>(vector),
        _mm512_extracti32x4_epi32::<2>(vector),
        _mm512_extracti32x4_epi32::<3>(vector),
    ]
}
