//! The inverse DCT, with the constants and rounding of libjpeg's accurate integer method, which
//! Pillow uses.

/// Where each position in zigzag order lies in a block.
pub(super) const ZIGZAG: [u8; 64] = {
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
    block[usize::from(POSITIONS[8 * y + x])].wrapping_mul(quant_table[8 * y + x])
}

/// Turns two neighbouring blocks into 8 rows of 16 samples.
pub(super) fn transform(
    blocks: [&Block; 2],
    quant_table: &[i16; 64],
    out: &mut [u8],
    stride: usize,
) {
    for (side, block) in blocks.iter().enumerate() {
        let columns: [[i16; 8]; 8] = std::array::from_fn(|x| {
            pass(
                std::array::from_fn(|y| coefficient(block, quant_table, y, x)),
                COLUMN_SHIFT,
            )
        });
        for y in 0..8 {
            let row = pass(std::array::from_fn(|x| columns[x][y]), ROW_SHIFT);
            let samples = row.map(|sample| (sample.clamp(-128, 127) + 128) as u8);
            out[y * stride + 8 * side..][..8].copy_from_slice(&samples);
        }
    }
}

/// Sums wrap and results saturate, as in the vector kernel. Only damaged data goes so far.
#[inline(always)]
fn pass(coefficients: [i16; 8], shift: i32) -> [i16; 8] {
    let sum = |factors: [i16; 4], first: usize| {
        (0..4)
            .map(|at| i32::from(factors[at]) * i32::from(coefficients[first + 2 * at]))
            .fold(0, i32::wrapping_add)
    };
    let narrow = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
    let mut samples = [0; 8];
    for at in 0..4 {
        let even = sum(EVEN[at], 0).wrapping_add(1 << (shift - 1));
        let odd = sum(ODD[at], 1);
        samples[at] = narrow(even.wrapping_add(odd));
        samples[7 - at] = narrow(even.wrapping_sub(odd));
    }
    samples
}
