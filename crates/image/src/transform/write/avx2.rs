//! The last pass compiled for AVX2, whose shuffles let the compiler interleave and reverse in vectors.

#![allow(unsafe_code)]

use super::{Output, Pixels};
use crate::avx2::Avx2;
use crate::planes::Planes;

impl Avx2 {
    pub(super) fn write(self, output: &Output, image: &Planes, mirrored: [bool; 2], out: Pixels) {
        #[target_feature(enable = "avx2")]
        fn kernel(output: &Output, image: &Planes, mirrored: [bool; 2], out: Pixels) {
            output.write_portably(image, mirrored, out);
        }
        // SAFETY: `self` proves that the processor has the feature.
        unsafe { kernel(output, image, mirrored, out) }
    }
}
