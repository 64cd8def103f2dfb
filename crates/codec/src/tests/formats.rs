use png::{BitDepth, ColorType, Filter};

use super::*;
use crate::{ValueData, check, decode, decode_values};

fn png(
    width: u32,
    height: u32,
    colour: ColorType,
    depth: BitDepth,
    filter: Filter,
    data: &[u8],
) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    encoder.set_filter(filter);
    if colour == ColorType::Indexed {
        encoder.set_palette(vec![1, 2, 3, 4, 5, 6]);
    }
    encoder
        .write_header()
        .unwrap()
        .write_image_data(data)
        .unwrap();
    file
}

/// 3 by 2 pixels, with a palette of two colours.
fn bmp(bits: u32, compression: u32, data: &[u8]) -> Vec<u8> {
    let file_header = [0, 0, 62];
    let size_and_coding = [40, 3, 2, bits << 16 | 1, compression];
    let rest_of_header = [0, 0, 0, 2, 0];
    let palette = [0x010203, 0x040506];
    let words = [
        &file_header[..],
        &size_and_coding,
        &rest_of_header,
        &palette,
    ]
    .concat();
    let mut file = b"BM".to_vec();
    file.extend(words.into_iter().flat_map(u32::to_le_bytes));
    file.extend(data);
    file
}

/// The same 3 by 2 picture in every lossless format.
fn pictures() -> (Vec<u8>, Vec<Vec<u8>>) {
    let indices = [0, 1, 1, 1, 0, 0];
    let rgb: Vec<u8> = indices
        .iter()
        .flat_map(|index| [1, 2, 3].map(|level| level + 3 * index))
        .collect();
    let mut gif = Vec::new();
    let mut webp = Vec::new();
    let mut tiff = std::io::Cursor::new(Vec::new());
    let frame = gif::Frame::from_indexed_pixels(3, 2, indices, None);
    gif::Encoder::new(&mut gif, 3, 2, &[1, 2, 3, 4, 5, 6])
        .unwrap()
        .write_frame(&frame)
        .unwrap();
    image::codecs::webp::WebPEncoder::new_lossless(&mut webp)
        .encode(&rgb, 3, 2, image::ExtendedColorType::Rgb8)
        .unwrap();
    tiff::encoder::TiffEncoder::new(&mut tiff)
        .unwrap()
        .write_image::<tiff::encoder::colortype::RGB8>(3, 2, &rgb)
        .unwrap();
    let files = vec![
        gif,
        webp,
        tiff.into_inner(),
        ppm(2, 3, &rgb),
        b"P3 3 2 255 1 2 3 4 5 6 4 5 6 # a comment\n4 5 6 1 2 3 1 2 3".to_vec(),
        png(3, 2, ColorType::Rgb, BitDepth::Eight, Filter::Paeth, &rgb),
        png(
            3,
            2,
            ColorType::Indexed,
            BitDepth::One,
            Filter::NoFilter,
            &[0x60, 0x80],
        ),
        bmp(1, 0, &[0x80, 0, 0, 0, 0x60, 0, 0, 0]),
        bmp(8, 1, &[1, 1, 2, 0, 0, 0, 0, 3, 0, 1, 1, 0, 0, 1]),
        bmp(4, 2, &[2, 0x10, 1, 0, 0, 0, 0, 3, 0x01, 0x10, 0, 1]),
    ];
    (rgb, files)
}

#[test]
fn every_lossless_format_gives_the_same_picture() {
    let (rgb, files) = pictures();
    for file in files {
        assert_eq!(
            decode(&file, Mode::Rgb, false).unwrap().pixels,
            rgb,
            "{file:?}"
        );
    }
}

#[test]
fn small_pngs_undo_every_filter() {
    for filter in [
        Filter::NoFilter,
        Filter::Sub,
        Filter::Up,
        Filter::Avg,
        Filter::Paeth,
    ] {
        for (colour, mode) in [
            (ColorType::Grayscale, Mode::Grey),
            (ColorType::Rgb, Mode::Rgb),
        ] {
            for mask in [0xFF, 0x07] {
                let pixels: Vec<_> = noise(28 * 28 * mode.channels(), 3)
                    .iter()
                    .map(|byte| byte & mask)
                    .collect();
                let file = png(28, 28, colour, BitDepth::Eight, filter, &pixels);
                assert_eq!(decode(&file, mode, false).unwrap().pixels, pixels);
            }
        }
    }
}

#[test]
fn values_keep_palette_indices_and_wide_greys() {
    let indexed = png(
        3,
        1,
        ColorType::Indexed,
        BitDepth::One,
        Filter::NoFilter,
        &[0x60],
    );
    assert_eq!(
        decode_values(&indexed).unwrap().data,
        ValueData::U8(vec![0, 1, 1])
    );
    let wide = png(
        2,
        1,
        ColorType::Grayscale,
        BitDepth::Sixteen,
        Filter::NoFilter,
        &[0, 7, 1, 0],
    );
    assert_eq!(
        decode_values(&wide).unwrap().data,
        ValueData::U16(vec![7, 256])
    );
    assert_eq!(decode(&wide, Mode::Grey, false).unwrap().pixels, [7, 255]);
}

fn values(file: &[u8]) -> ValueData {
    decode_values(file).unwrap().data
}

#[test]
fn pbm_values_are_0_for_black_and_1_for_white() {
    for file in [&b"P4 3 2\n\x60\x80"[..], b"P1 3 2\n011 # a comment\n1 0 0"] {
        assert_eq!(values(file), ValueData::U8(vec![1, 0, 0, 0, 1, 1]));
    }
}

#[test]
fn pgm_values_of_16_bits_keep_their_byte_order() {
    assert_eq!(
        values(b"P5 2 1 65535\n\x01\x02\xFF\0"),
        ValueData::U16(vec![0x0102, 0xFF00])
    );
}

#[test]
fn scaled_pnm_samples_round_halves_to_even_and_are_clipped() {
    for file in [&b"P5 3 1 6\n\x01\x03\x09"[..], b"P2 3 1 6\n1 3 99999"] {
        assert_eq!(values(file), ValueData::U8(vec![42, 128, 255]));
    }
}

#[test]
fn a_ppm_of_16_bits_is_scaled_to_8() {
    assert_eq!(
        values(b"P6 1 1 65535\n\0\xFF\x80\0\xFF\0"),
        ValueData::U8(vec![1, 128, 254])
    );
}

#[test]
fn bmp_values_are_palette_indices_at_any_depth_and_coding() {
    for file in [
        bmp(1, 0, &[0x80, 0, 0, 0, 0x60]),
        bmp(4, 0, &[0x10, 0, 0, 0, 0x01, 0x10]),
        bmp(8, 1, &[1, 1, 0, 0, 0, 2, 1, 0, 2, 1]),
    ] {
        assert_eq!(values(&file), ValueData::U8(vec![0, 1, 1, 1, 0, 0]));
    }
}

#[test]
fn bmp_channels_of_5_bits_are_truncated() {
    let file = bmp(16, 0, &[3, 0].repeat(8));
    assert_eq!(values(&file), ValueData::U8([0, 0, 24].repeat(6)));
}

#[test]
fn a_damaged_webp_is_explained_without_the_preamble_of_the_library() {
    let file = b"RIFF\x12\0\0\0WEBPVP8L\x06\0\0\0\x2F\0\0\0\xE0\0";
    let message = decode(file, Mode::Rgb, false).unwrap_err().to_string();
    assert_eq!(
        message,
        "the WebP does not decode: Invalid lossless version number: 7"
    );
}

#[test]
fn a_header_past_the_pixel_limit_is_refused() {
    let mut file = png(
        1,
        1,
        ColorType::Grayscale,
        BitDepth::Eight,
        Filter::NoFilter,
        &[0],
    );
    (file[17], file[21]) = (1, 1);
    assert_eq!(
        decode(&file, Mode::Rgb, false),
        Err(Error::TooLarge {
            width: 65537,
            height: 65537
        })
    );
}

#[test]
fn mutated_files_give_pixels_or_an_error_and_leave_no_trace() {
    let (_, mut files) = pictures();
    files.push(noisy_jpeg(20, 20, Subsampling::S420, |encoder| {
        encoder.restart_blocks(1)
    }));
    files.push(noisy_jpeg(9, 20, Subsampling::S444, |encoder| {
        encoder.optimize_huffman(true)
    }));
    files.push(noisy_jpeg(9, 9, Subsampling::S422, |encoder| {
        encoder.progressive(true)
    }));
    for file in files {
        let sound = decode(&file, Mode::Rgb, false);
        for (seed, &[high, low, value]) in noise(3 * 400, 4).as_chunks().0.iter().enumerate() {
            let mut mutated = file.clone();
            mutated[usize::from(u16::from_be_bytes([high, low])) % file.len()] = value;
            let Ok(info) = crate::probe(&mutated) else {
                continue;
            };
            let size = [info.height as usize, info.width as usize];
            if size[0] * size[1] < 1 << 16 {
                let errors = [
                    read(&mutated, &some_area(size, [4, 4], seed)).err(),
                    check(&mutated).err(),
                ];
                assert!(
                    !format!("{errors:?}").contains("broke the decoder"),
                    "{mutated:?}"
                );
            }
        }
        assert_eq!(decode(&file, Mode::Rgb, false), sound);
    }
}
