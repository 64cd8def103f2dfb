//! The inverse DCT, with the constants and rounding of libjpeg's accurate integer method, which
//! Pillow uses.

/// Where each position in zigzag order lies in a block.
const ZIGZAG: [u8; 64] = {
    let mut order = [0; 64];
    let mut position = 0;
    let mut cell = 0;
    while position < 64 {
        let diagonal = cell / 8;
        let step = cell % 8;
        let row = if diagonal % 2 == 0 { 7 - step } else { step };
        if row <= diagonal && diagonal - row < 8 {
            order[position] = row * 8 + diagonal - row;
            position += 1;
        }
        cell += 1;
    }
    order
};

/// What coefficients 0, 2, 4 and 6 add to each of the first four samples, and to its mirror image.
pub(super) const EVEN: [[i16; 4]; 4] = [
    [8192, 10703, 8192, 4433],
    [8192, 4433, -8192, -10704],
    [8192, -4433, -8192, 10704],
    [8192, -10703, 8192, -4433],
];
/// What coefficients 1, 3, 5 and 7 add to each of the first four samples, and take from its mirror
/// image.
pub(super) const ODD: [[i16; 4]; 4] = [
    [11363, 9633, 6437, 2260],
    [9633, -2259, -11362, -6436],
    [6437, -11362, 2261, 9633],
    [2260, -6436, 9633, -11363],
];
/// The bits dropped after the pass over columns.
pub(super) const COLUMN_SHIFT: i32 = 11;
/// The bits dropped after the pass over rows.
pub(super) const ROW_SHIFT: i32 = 18;

/// The position in zigzag order of each place in a block.
pub(super) const POSITIONS: [u8; 64] = {
    let mut positions = [0; 64];
    let mut position = 0;
    while position < 64 {
        positions[ZIGZAG[position] as usize] = position as u8;
        position += 1;
    }
    positions
};

/// Coefficients in zigzag order. Shuffles put them in their places more cheaply than a look-up for
/// each would.
pub(super) type Block = [i16; 64];

/// The coefficient in row `y` and column `x`, times its quantiser's step.
#[inline(always)]
pub(super) fn coefficient(block: &Block, quant_table: &[i16; 64], y: usize, x: usize) -> i16 {
    let position = usize::from(POSITIONS[8 * y + x]);
    block[position].wrapping_mul(quant_table[position])
}

type Matrix = [[i16; 8]; 8];

/// What each coefficient adds to a sample, with a row for each sample.
const BY_SAMPLE: Matrix = {
    let mut factors = [[0; 8]; 8];
    let mut cell = 0;
    while cell < 16 {
        let sample = cell / 4;
        let at = cell % 4;
        factors[sample][2 * at] = EVEN[sample][at];
        factors[7 - sample][2 * at] = EVEN[sample][at];
        factors[sample][2 * at + 1] = ODD[sample][at];
        factors[7 - sample][2 * at + 1] = -ODD[sample][at];
        cell += 1;
    }
    factors
};

/// The same, with a row for each coefficient.
const BY_COEFFICIENT: Matrix = {
    let mut factors = [[0; 8]; 8];
    let mut cell = 0;
    while cell < 64 {
        factors[cell / 8][cell % 8] = BY_SAMPLE[cell % 8][cell / 8];
        cell += 1;
    }
    factors
};

/// Turns two neighbouring blocks into 8 rows of 16 samples.
///
/// As products of matrices, both passes work on whole rows and nothing is transposed, so they
/// compile to vectors.
pub(super) fn transform(
    blocks: [&Block; 2],
    quant_table: &[i16; 64],
    out: &mut [u8],
    stride: usize,
) {
    for (side, block) in blocks.iter().enumerate() {
        let mut coefficients = [[0; 8]; 8];
        for (y, row) in coefficients.iter_mut().enumerate() {
            for (x, value) in row.iter_mut().enumerate() {
                *value = coefficient(block, quant_table, y, x);
            }
        }
        let columns = product(&BY_SAMPLE, &coefficients, COLUMN_SHIFT);
        let rows = product(&columns, &BY_COEFFICIENT, ROW_SHIFT);
        let mut samples = [0; 64];
        for (sample, &value) in samples.iter_mut().zip(rows.as_flattened()) {
            *sample = (value.clamp(-128, 127) + 128) as u8;
        }
        for (y, row) in samples.as_chunks::<8>().0.iter().enumerate() {
            out[y * stride + 8 * side..][..8].copy_from_slice(row);
        }
    }
}

/// Sums wrap and results saturate, as in the vector kernel. Only damaged data goes so far.
#[inline(never)]
fn product(left: &Matrix, right: &Matrix, shift: i32) -> Matrix {
    let mut result = [[0; 8]; 8];
    for (out, factors) in result.iter_mut().zip(left) {
        let mut sums = [1_i32 << (shift - 1); 8];
        for (&factor, row) in factors.iter().zip(right) {
            for x in 0..8 {
                sums[x] = sums[x].wrapping_add(i32::from(factor) * i32::from(row[x]));
            }
        }
        for x in 0..8 {
            out[x] = (sums[x] >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        }
    }
    result
}
