mod fixtures;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::probe;
use crate::{Error, Format};
use fixtures::{HEIGHT, Tiff, WIDTH};

fn size(bytes: &[u8]) -> (u32, u32) {
    probe(bytes).map(|info| (info.width, info.height)).unwrap()
}

fn message(bytes: &[u8]) -> String {
    probe(bytes).unwrap_err().to_string()
}

/// The orientation found in each kind of file that can hold an EXIF block.
fn orientations(exif: &[u8]) -> [u8; 3] {
    [
        fixtures::jpeg(&fixtures::jpeg_exif(exif)),
        fixtures::png(&fixtures::png_chunk(b"eXIf", exif)),
        fixtures::webp_extended(exif),
    ]
    .map(|file| probe(&file).unwrap().orientation)
}

#[test]
fn format_and_size_come_from_the_content() {
    for (format, file) in fixtures::all() {
        let info = probe(&file).unwrap();
        assert_eq!(
            (info.format, info.width, info.height),
            (format, WIDTH.into(), HEIGHT.into())
        );
        assert_eq!(info.orientation, 1);
    }
}

#[test]
fn a_cut_at_any_byte_is_noticed() {
    const MAX_SIGNATURE_BYTES: usize = 18;
    for (format, file) in fixtures::all() {
        for length in 0..file.len() {
            match probe(&file[..length]) {
                Err(Error::Cut { format: named, .. } | Error::TooShort { format: named, .. }) => {
                    assert_eq!(named, format);
                }
                Err(_) if length < MAX_SIGNATURE_BYTES => {}
                other => panic!(
                    "{format} cut to {length} of {} bytes gave {other:?}",
                    file.len()
                ),
            }
        }
    }
}

#[test]
fn bytes_after_the_end_are_accepted() {
    for (_, file) in fixtures::all() {
        assert_eq!(
            probe(&[&file[..], b";\0\xFFtrailing"].concat()),
            probe(&file)
        );
    }
}

#[test]
fn a_short_file_is_told_how_long_it_should_be() {
    assert_eq!(
        message(b"P5 4 4 255\nabc"),
        "the PGM is cut short: it has 14 bytes and needs 27"
    );
}

#[test]
fn an_end_marker_inside_a_jpeg_segment_does_not_count() {
    let thumbnail = fixtures::jpeg_exif(&[fixtures::exif(1), fixtures::jpeg(&[])].concat());
    let file = fixtures::jpeg(&thumbnail);
    let cut = &file[..file.len() - 2];
    assert_eq!(message(cut), "the JPEG is cut short: it has no end marker");
    assert_eq!(
        message(&[cut, &thumbnail, b"more"].concat()),
        "the JPEG is cut short: it has no end marker"
    );
}

#[test]
fn fill_and_stray_bytes_between_jpeg_segments_are_accepted() {
    for extra in [&b"\xFF\xFF\xFF"[..], b"stray", b"\0\xFF\0", b"\xFF\xFE\0\0"] {
        assert_eq!(probe(&fixtures::jpeg(extra)), probe(&fixtures::jpeg(&[])));
    }
}

#[test]
fn a_gif_is_as_large_as_its_screen_or_first_frame() {
    assert_eq!(size(&fixtures::gif(300, 1)), (300, HEIGHT.into()));
    assert_eq!(size(&fixtures::gif(0, 0)), (WIDTH.into(), HEIGHT.into()));
}

#[test]
fn a_cut_in_a_later_gif_frame_is_noticed() {
    let file = [&fixtures::gif(WIDTH, HEIGHT)[..], b",\0\0"].concat();
    assert_eq!(
        message(&file),
        "the GIF is cut short: it ends inside a block"
    );
}

#[test]
fn orientation_is_read_from_every_format_that_has_one() {
    for orientation in 1..=8 {
        assert_eq!(
            orientations(&fixtures::exif(orientation.into())),
            [orientation; 3]
        );
        for dialect in [Tiff::INTEL, Tiff::MOTOROLA, Tiff::BIG] {
            let info = probe(&dialect.strips(orientation.into())).unwrap();
            assert_eq!((info.orientation, info.width), (orientation, WIDTH.into()));
        }
    }
}

#[test]
fn invalid_exif_means_upright() {
    for exif in [
        fixtures::exif(0),
        fixtures::exif(9),
        fixtures::exif(0x106),
        fixtures::exif(6)[..15].to_vec(),
        vec![],
    ] {
        assert_eq!(orientations(&exif), [1; 3]);
    }
}

#[test]
fn xmp_beside_exif_does_not_hide_the_orientation() {
    let xmp = fixtures::jpeg_segment(0xE1, b"<x:xmpmeta/>");
    let file = fixtures::jpeg(&[&xmp[..], &fixtures::jpeg_exif(&fixtures::exif(6)), &xmp].concat());
    assert_eq!(probe(&file).unwrap().orientation, 6);
}

#[test]
fn a_side_of_zero_is_an_error() {
    assert_eq!(
        message(b"P5 0 3 255\n"),
        "the PGM has no pixels: its size is 0x3"
    );
    assert_eq!(
        probe(&fixtures::bmp(0, 0)),
        Err(Error::ZeroSize {
            format: Format::Bmp,
            width: 5,
            height: 0
        })
    );
}

#[test]
fn enormous_sizes_do_not_overflow() {
    assert!(matches!(
        probe(b"P6 4294967295 4294967295 65535\n"),
        Err(Error::TooShort { .. })
    ));
    assert!(matches!(
        probe(&fixtures::bmp(i32::MIN, 0)),
        Err(Error::TooShort { .. })
    ));
}

#[test]
fn damaged_headers_are_explained() {
    let png = fixtures::png(&[]);
    let cases: [(&[u8], &str); 11] = [
        (
            b"\xFF\xD8\xFF\xDA\0\x02\xFF\xD9",
            "no frame header gives its size",
        ),
        (
            &[&png[..4], &png[5..]].concat(),
            "its signature is altered, as by a transfer in text mode",
        ),
        (
            &[&png[..8], &png[33..]].concat(),
            "it does not start with a whole IHDR chunk",
        ),
        (
            &[&png[..33], &png[png.len() - 12..]].concat(),
            "it has no pixel data",
        ),
        (&fixtures::webp(&[]), "it has no whole chunk of pixel data"),
        (
            &fixtures::webp(&[fixtures::riff_chunk(b"VP8 ", &[0; 10])]),
            "no frame header gives its size",
        ),
        (&fixtures::exif(1), "it has neither strips nor tiles"),
        (
            &Tiff::INTEL.file(&[], &[(273, &[0])]),
            "no tags give its size",
        ),
        (b"GIF87a\x01\0\x01\0\0\0\0;", "it has no pixel data"),
        (
            b"P5 1 1 0\nx",
            "its largest sample value is not from 1 to 65535",
        ),
        (
            b"P5 4294967296 1 255\n",
            "a number in its header is too large",
        ),
    ];
    for (file, expected) in cases {
        assert_eq!(
            message(file)
                .split_once(" is damaged: ")
                .map(|(_, reason)| reason),
            Some(expected)
        );
    }
}

#[test]
fn files_that_are_no_images_are_named() {
    let cases: [(&[u8], &str); 13] = [
        (b"", "the file is empty"),
        (
            b"\xEF\xBB\xBF\n<!DOCTYPE HTML>caf\xE9",
            "not an image: it looks like an HTML page",
        ),
        (
            b"<?xml version='1.0'?><Error>AccessDenied</Error>",
            "it looks like an XML document",
        ),
        (
            b"version https://git-lfs.github.com/spec/v1\n",
            "it looks like a Git LFS pointer",
        ),
        (
            b"BMW photos are in the other folder\n",
            "it looks like plain text",
        ),
        (
            &"\u{20AC}".repeat(1000).into_bytes(),
            "it looks like plain text",
        ),
        (&[0; 2000], "nothing but zeros"),
        (b"<?xml version='1.0'?><svg/>", "in SVG format"),
        (
            b"\0\0\0\x18ftypheic\0\0\0\0mif1heic",
            "the HEIC is cut short",
        ),
        (
            b"\0\0\0\x18ftypmif1\0\0\0\0mif1avif",
            "the AVIF is cut short",
        ),
        (b"\xFF\x0A\x01", "the JPEG XL is cut short"),
        (
            b"\0\0\0\x10ftypisom\0\0\0\0avif",
            "not an image: it does not start as",
        ),
        (b"\x01\x02\x03", "not an image: it does not start as"),
    ];
    for (file, expected) in cases {
        assert!(
            message(file).contains(expected),
            "{:?} lacks {expected:?}",
            message(file)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn mutated_and_cut_files_give_an_error_or_a_sane_answer(
        (_, mut file) in select(fixtures::all()),
        edits in vec((any::<Index>(), prop_oneof![Just(0), Just(0xFF), any::<u8>()], 1..9usize), 1..6),
        cut in any::<Index>(),
    ) {
        for (place, byte, run) in edits {
            let start = place.index(file.len());
            file[start..].iter_mut().take(run).for_each(|old| *old = byte);
        }
        for info in [probe(&file), probe(&file[..cut.index(file.len())])].into_iter().flatten() {
            prop_assert!(info.width > 0 && info.height > 0 && (1..=8).contains(&info.orientation));
        }
    }
}
