//! Small files of each format, built byte by byte. Headers are true; compressed pixel data is
//! filler.

use crate::Format;

pub const WIDTH: u16 = 5;
pub const HEIGHT: u16 = 3;

/// Every variant of every format, `WIDTH` by `HEIGHT`, without one byte that could be spared at its
/// end.
pub fn all() -> Vec<(Format, Vec<u8>)> {
    vec![
        (Format::Jpeg, jpeg(&[])),
        (
            Format::Jpeg,
            jpeg(&jpeg_exif(&[exif(1), jpeg(&[])].concat())),
        ),
        (Format::Png, png(&png_chunk(b"eXIf", &exif(1)))),
        (Format::Webp, webp(&[webp_lossy()])),
        (Format::Webp, webp(&[webp_lossless()])),
        (Format::Webp, webp_extended(&exif(1))),
        (Format::Bmp, bmp(HEIGHT.into(), 0)),
        (Format::Bmp, bmp(-i32::from(HEIGHT), 0)),
        (Format::Bmp, bmp(HEIGHT.into(), 1)),
        (Format::Bmp, bmp_os2()),
        (Format::Tiff, Tiff::INTEL.strips(1)),
        (Format::Tiff, Tiff::MOTOROLA.strips(1)),
        (Format::Tiff, Tiff::BIG.strips(1)),
        (Format::Tiff, Tiff::INTEL.tiles_then_tags()),
        (Format::Gif, gif(WIDTH, HEIGHT)),
        (Format::Pbm, pnm("P1 5 3\n", 15)),
        (Format::Pbm, pnm("P4 5 3\n", 3)),
        (Format::Pgm, pnm("P5\n# 640 480\n5 3\n255\n", 15)),
        (Format::Ppm, pnm("P6 5\t3 65535 ", 90)),
    ]
}

pub fn exif(orientation: u32) -> Vec<u8> {
    Tiff::MOTOROLA.file(&[], &[(274, &[orientation])])
}

pub fn jpeg_segment(marker: u8, body: &[u8]) -> Vec<u8> {
    [
        &[0xFF, marker],
        &(body.len() as u16 + 2).to_be_bytes(),
        body,
    ]
    .concat()
}

pub fn jpeg_exif(block: &[u8]) -> Vec<u8> {
    jpeg_segment(0xE1, &[b"Exif\0\0", block].concat())
}

/// `extra` goes before the frame header.
pub fn jpeg(extra: &[u8]) -> Vec<u8> {
    [
        &[0xFF, 0xD8][..],
        &jpeg_segment(0xE0, b"JFIF\0"),
        extra,
        &jpeg_segment(0xC2, &[8, 0, HEIGHT as u8, 0, WIDTH as u8, 1, 1, 0x11, 0]),
        &jpeg_segment(0xC4, &[0; 17]),
        &jpeg_segment(0xDA, &[1, 1, 0, 0, 0, 0]),
        &[0x12, 0xFF, 0x00, 0xD9, 0xFF, 0xD0, 0x34],
        &[0xFF, 0xD9],
    ]
    .concat()
}

pub fn png_chunk(kind: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_be_bytes(), kind, body, &[0; 4]].concat()
}

/// `extra` goes after the pixel data.
pub fn png(extra: &[u8]) -> Vec<u8> {
    let header = png_chunk(
        b"IHDR",
        &[0, 0, 0, WIDTH as u8, 0, 0, 0, HEIGHT as u8, 8, 0, 0, 0, 0],
    );
    let end = png_chunk(b"IEND", &[]);
    // Pixel data may hold any bytes, those of an IEND chunk included.
    [
        b"\x89PNG\r\n\x1a\n",
        &header[..],
        &png_chunk(b"IDAT", &end),
        extra,
        &end,
    ]
    .concat()
}

pub fn riff_chunk(kind: &[u8; 4], body: &[u8]) -> Vec<u8> {
    [
        kind,
        &(body.len() as u32).to_le_bytes(),
        body,
        &[0][..body.len() % 2],
    ]
    .concat()
}

pub fn webp(chunks: &[Vec<u8>]) -> Vec<u8> {
    riff_chunk(b"RIFF", &[b"WEBP", &chunks.concat()[..]].concat())
}

fn webp_lossy() -> Vec<u8> {
    // The top bits of each side ask for upscaling, and are not part of the size.
    let tag_and_start_code = [0, 0, 0, 0x9D, 0x01, 0x2A];
    let sides = [WIDTH as u8, 0x40, HEIGHT as u8, 0x80];
    riff_chunk(b"VP8 ", &[&tag_and_start_code[..], &sides, &[7]].concat())
}

fn webp_lossless() -> Vec<u8> {
    let sides = u32::from(WIDTH - 1) | (u32::from(HEIGHT - 1) << 14) | (1 << 28);
    riff_chunk(b"VP8L", &[&[0x2F][..], &sides.to_le_bytes()].concat())
}

pub fn webp_extended(exif: &[u8]) -> Vec<u8> {
    let header = riff_chunk(
        b"VP8X",
        &[8, 0, 0, 0, WIDTH as u8 - 1, 0, 0, HEIGHT as u8 - 1, 0, 0],
    );
    webp(&[
        header,
        riff_chunk(b"ANMF", &[0; 17]),
        riff_chunk(b"EXIF", exif),
    ])
}

/// Two padded rows and one bare row, at 24 bits a pixel.
const BMP_DATA: [u8; 47] = [7; 47];

pub fn bmp(height: i32, compression: i32) -> Vec<u8> {
    let file_header = [0, 0, 54];
    let size = [40, WIDTH.into(), height];
    let coding = [(24 << 16) | 1, compression, 47];
    let words = [&file_header[..], &size, &coding, &[0; 4]].concat();
    let mut file = b"BM".to_vec();
    file.extend(words.into_iter().flat_map(i32::to_le_bytes));
    file.extend(BMP_DATA);
    file
}

fn bmp_os2() -> Vec<u8> {
    let halves = [0, 0, 0, 0, 26, 0, 12, 0, WIDTH, HEIGHT, 1, 24];
    [
        b"BM",
        halves.map(u16::to_le_bytes).as_flattened(),
        &BMP_DATA,
    ]
    .concat()
}

/// One `WIDTH` by `HEIGHT` frame on a screen of the given size, with no trailer.
pub fn gif(screen_width: u16, screen_height: u16) -> Vec<u8> {
    [
        &b"GIF89a"[..],
        [screen_width, screen_height]
            .map(u16::to_le_bytes)
            .as_flattened(),
        b"\x80\0\0;;;;;;",
        b"!\xFE\x02;,\0",
        b",",
        [0, 0, WIDTH, HEIGHT].map(u16::to_le_bytes).as_flattened(),
        b"\x81;;;;;;;;;;;;",
        b"\x02\x03;\0;\x01;\0",
    ]
    .concat()
}

fn pnm(header: &str, data_bytes: usize) -> Vec<u8> {
    [header.as_bytes(), &vec![b'1'; data_bytes]].concat()
}

/// A dialect of TIFF.
#[derive(Clone, Copy)]
pub struct Tiff {
    /// The header, up to the first directory's offset.
    magic: &'static [u8],
}

impl Tiff {
    pub const INTEL: Self = Self { magic: b"II*\0" };
    pub const MOTOROLA: Self = Self { magic: b"MM\0*" };
    pub const BIG: Self = Self {
        magic: b"II+\0\x08\0\0\0",
    };

    /// Three strips that come after the tags.
    pub fn strips(self, orientation: u32) -> Vec<u8> {
        let size = [WIDTH.into(), HEIGHT.into()];
        let tags: [(u16, &[u32]); 5] = [
            (256, &size[..1]),
            (257, &size[1..]),
            (273, &[210, 200, 205]),
            (274, &[orientation]),
            (279, &[5; 3]),
        ];
        let mut file = self.file(&[], &tags);
        file.resize(215, 7);
        file
    }

    fn tiles_then_tags(self) -> Vec<u8> {
        let size = [WIDTH.into(), HEIGHT.into()];
        self.file(
            &[7; 16],
            &[
                (256, &size[..1]),
                (257, &size[1..]),
                (258, &[8; 3]),
                (324, &[8]),
                (325, &[16]),
            ],
        )
    }

    /// The header, `data`, a directory of 16-bit values, then the values that do not fit in their
    /// entries.
    pub fn file(self, data: &[u8], tags: &[(u16, &[u32])]) -> Vec<u8> {
        let word = self.magic.len();
        let number = |value: usize, width: usize| {
            let mut bytes = (value as u64).to_le_bytes()[..width].to_vec();
            if self.magic[0] == b'M' {
                bytes.reverse();
            }
            bytes
        };
        let mut file = [self.magic, &number(2 * word + data.len(), word), data].concat();
        file.extend(number(tags.len(), if word == 8 { 8 } else { 2 }));
        let overflow_offset = file.len() + tags.len() * (4 + 2 * word) + word;
        let mut overflow = Vec::new();
        for &(tag, values) in tags {
            let mut bytes: Vec<u8> = values
                .iter()
                .flat_map(|&value| number(value as usize, 2))
                .collect();
            if bytes.len() > word {
                let offset = overflow_offset + overflow.len();
                overflow.append(&mut bytes);
                bytes = number(offset, word);
            }
            bytes.resize(word, 0);
            file.extend(number(tag.into(), 2));
            file.extend(number(3, 2));
            file.extend(number(values.len(), word));
            file.extend(bytes);
        }
        [file, number(0, word), overflow].concat()
    }
}
