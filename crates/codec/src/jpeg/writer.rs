//! Writes coefficients as a regular JPEG. It is decoded at once and never stored, so its codes are
//! the simplest that hold any value.

use super::frame::{Band, Block, Frame};
use super::segments::{END_OF_IMAGE, START_OF_SCAN};

/// A DC code is the size of its value.
const DC_CODE_BITS: u32 = 5;
/// An AC code is the position of its symbol in [`ac_symbols`].
const AC_CODE_BITS: u32 = 8;
const END_OF_BLOCK: u32 = 240;
const SIXTEEN_ZEROS: u32 = 241;
/// The greatest size of a value is 15 bits.
const MIN_VALUE: i16 = -i16::MAX;

#[derive(Default)]
pub(super) struct Writer {
    bytes: Vec<u8>,
    /// The bits that do not yet fill a byte are the lowest.
    pending: u32,
    pending_bits: u32,
    /// The last DC coefficient of each of the scan's components.
    dc: [i16; 4],
}

/// Each run of zeros with each size, and then the two symbols that have no value.
fn ac_symbols() -> impl Iterator<Item = u8> {
    let with_values = (0..=255).filter(|symbol| symbol & 15 != 0);
    with_values.chain([0x00, 0xF0])
}

/// The body of a segment that defines a code whose words all have one length.
fn code_definition(slot: u8, bits: u32, symbols: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut body = vec![0; 17];
    body.extend(symbols);
    body[0] = slot;
    body[bits as usize] = (body.len() - 17) as u8;
    body
}

impl Writer {
    /// `transform` is Adobe's number for the colours.
    pub fn headers(&mut self, frame: &Frame, transform: u8) {
        self.bytes.extend([0xFF, 0xD8]);
        self.segment(0xEE, &[b"Adobe\0\x64\0\0\0\0", &[transform][..]].concat());
        let mut header = vec![8];
        for side in frame.size {
            header.extend((side as u16).to_be_bytes());
        }
        header.push(frame.components.len() as u8);
        for (number, component) in (0..).zip(&frame.components) {
            let table = component.quant_table.unwrap_or(&[1; 64]);
            let precision = if table.len() == 64 { 0 } else { 0x10 };
            self.segment(0xDB, &[&[precision | number], table].concat());
            let [down, across] = component.sampling;
            header.extend([number + 1, (across << 4 | down) as u8, number]);
        }
        self.segment(if frame.is_progressive { 0xC2 } else { 0xC1 }, &header);
        self.segment(0xC4, &code_definition(0x00, DC_CODE_BITS, 0..16));
        self.segment(0xC4, &code_definition(0x10, AC_CODE_BITS, ac_symbols()));
    }

    /// Writes the blocks that several scans have added up to. A progressive file goes on lacking
    /// the bits that it lacked, since decoders smooth its blocks by that.
    pub fn stored_scans(&mut self, frame: &Frame) {
        for (position, component) in frame.components.iter().enumerate() {
            let bands = if frame.is_progressive {
                bands(&component.lacking_bits)
            } else {
                vec![Band::WHOLE]
            };
            let ([rows, columns], places) = frame.layout(&[position]).expect("one block fits");
            for band in bands {
                self.begin_scan(&[position], &band);
                for mcu in 0..rows * columns {
                    let index = places[0].index([mcu / columns, mcu % columns]);
                    self.block(0, &band, &component.blocks[index]);
                }
            }
        }
    }

    /// `members` are the positions of its components in the frame.
    pub fn begin_scan(&mut self, members: &[usize], band: &Band) {
        let mut header = vec![members.len() as u8];
        for &position in members {
            header.extend([position as u8 + 1, 0]);
        }
        let (first, last) = band.coefficients.clone().into_inner();
        header.extend([first as u8, last as u8, band.shift]);
        self.segment(START_OF_SCAN, &header);
        self.dc = [0; 4];
    }

    pub fn block(&mut self, member: usize, band: &Band, block: &Block) {
        let (first, last) = band.coefficients.clone().into_inner();
        if first == 0 {
            let value = block[0] >> band.shift;
            let difference = value.wrapping_sub(self.dc[member]).max(MIN_VALUE);
            self.dc[member] = self.dc[member].wrapping_add(difference);
            self.put(size_of_value(difference), DC_CODE_BITS);
            self.put_value(difference);
        }
        let mut zeros = 0;
        for coefficient in &block[first.max(1)..last + 1] {
            let value = (coefficient / (1 << band.shift)).max(MIN_VALUE);
            if value == 0 {
                zeros += 1;
                continue;
            }
            for _ in 0..zeros / 16 {
                self.put(SIXTEEN_ZEROS, AC_CODE_BITS);
            }
            self.put(zeros % 16 * 15 + size_of_value(value) - 1, AC_CODE_BITS);
            self.put_value(value);
            zeros = 0;
        }
        if zeros > 0 {
            self.put(END_OF_BLOCK, AC_CODE_BITS);
        }
    }

    /// Empty if nothing was written.
    pub fn finish(mut self) -> Vec<u8> {
        if !self.bytes.is_empty() {
            self.marker(END_OF_IMAGE);
        }
        self.bytes
    }

    fn marker(&mut self, marker: u8) {
        self.put(u32::MAX, (8 - self.pending_bits) % 8);
        self.bytes.extend([0xFF, marker]);
    }

    fn segment(&mut self, marker: u8, body: &[u8]) {
        self.marker(marker);
        self.bytes.extend((body.len() as u16 + 2).to_be_bytes());
        self.bytes.extend(body);
    }

    fn put_value(&mut self, value: i16) {
        let bits = i32::from(value) - i32::from(value < 0);
        self.put(bits as u32, size_of_value(value));
    }

    /// Writes the lowest `count` bits, which are at most 15.
    fn put(&mut self, bits: u32, count: u32) {
        self.pending = self.pending << count | bits & ((1 << count) - 1);
        self.pending_bits += count;
        while self.pending_bits >= 8 {
            self.pending_bits -= 8;
            let byte = (self.pending >> self.pending_bits) as u8;
            self.bytes.push(byte);
            if byte == 0xFF {
                self.bytes.push(0);
            }
        }
    }
}

fn size_of_value(value: i16) -> u32 {
    16 - value.unsigned_abs().leading_zeros()
}

/// The DC coefficient, and then each run of AC coefficients that lack the same bits.
fn bands(lacking_bits: &[Option<u8>; 64]) -> Vec<Band> {
    let band = |coefficients, shift| Band {
        coefficients,
        shift,
        is_refining: false,
    };
    let mut bands = vec![band(0..=0, lacking_bits[0].unwrap_or(0))];
    let mut first = 1;
    for run in lacking_bits[1..].chunk_by(PartialEq::eq) {
        if let Some(shift) = run[0] {
            bands.push(band(first..=first + run.len() - 1, shift));
        }
        first += run.len();
    }
    bands
}
