use super::*;
use crate::decode::baseline_restart_mcus;
use crate::{Tiling, check, decode, probe, tile_jpeg};

const SUBSAMPLINGS: [Subsampling; 5] = [
    Subsampling::S444,
    Subsampling::S422,
    Subsampling::S420,
    Subsampling::S440,
    Subsampling::S411,
];

fn variants(height: usize, width: usize) -> impl Iterator<Item = Vec<u8>> {
    SUBSAMPLINGS.into_iter().flat_map(move |subsampling| {
        [
            noisy_jpeg(height, width, subsampling, |encoder| encoder.quality(100)),
            noisy_jpeg(height, width, subsampling, |encoder| {
                encoder.quality(90).optimize_huffman(true)
            }),
            noisy_jpeg(height, width, subsampling, |encoder| {
                encoder.quality(20).restart_blocks(1)
            }),
            noisy_jpeg(height, width, subsampling, |encoder| {
                encoder.restart_blocks(5)
            }),
            noisy_jpeg(height, width, subsampling, |encoder| {
                encoder.progressive(true)
            }),
        ]
    })
}

#[test]
fn pixels_are_those_of_libjpeg_with_each_set_of_kernels() {
    let sizes = [(1, 1), (3, 5), (16, 32), (35, 70), (9, 120)].into_iter();
    for file in sizes.flat_map(|(height, width)| variants(height, width)) {
        let expected = libjpeg_turbo_rs::decompress(&file).unwrap().data;
        assert_eq!(decode(&file, Mode::Rgb, false).unwrap().pixels, expected);
        for image in with_each_kernel_set(|| decode(&file, Mode::Rgb, false)) {
            assert_eq!(image.unwrap().pixels, expected);
        }
        assert_eq!(check(&file), Ok(None));
    }
}

#[test]
fn a_cropped_decode_is_the_crop_of_a_whole_one() {
    let grey = Encoder::new(&noise(41 * 53, 2), 53, 41, PixelFormat::Grayscale)
        .encode()
        .unwrap();
    for file in variants(41, 53).chain([grey]) {
        let whole = decode(&file, Mode::Rgb, false).unwrap().pixels;
        for seed in 0..20 {
            let area = some_area([41, 53], [1 + seed * 2, 1 + seed * 7 % 53], seed);
            assert_eq!(
                read(&file, &area).unwrap(),
                cropped(&whole, 53, &area),
                "{area:?}"
            );
        }
    }
}

#[test]
fn stray_bytes_before_the_end_marker_decode_and_are_reported() {
    for file in variants(24, 24) {
        let stray = [&file[..file.len() - 2], b"ab\xFF\xD9"].concat();
        assert_eq!(
            decode(&stray, Mode::Rgb, false),
            decode(&file, Mode::Rgb, false)
        );
        assert!(check(&stray).unwrap().unwrap().contains("2 stray bytes"));
    }
}

#[test]
fn stray_bytes_before_any_restart_marker_are_counted_once() {
    // Rows have 12 MCUs, so these are read one row at a time or two, with intervals that span rows
    // or do not.
    for interval in [1, 2, 5, 12, 30] {
        for (height, width) in [(40, 96), (40, 104), (48, 96), (48, 104)] {
            let file = noisy_jpeg(height, width, Subsampling::S444, |encoder| {
                encoder.restart_blocks(interval)
            });
            let scan = file
                .windows(2)
                .position(|pair| pair == b"\xFF\xDA")
                .unwrap();
            let mut stray = file[..scan].to_vec();
            let mut markers = 0;
            for at in scan..file.len() {
                if matches!(file[at..], [0xFF, 0xD0..=0xD7 | 0xD9, ..]) {
                    // A fill byte does not count.
                    stray.extend(b"a\xFF");
                    markers += 1;
                }
                stray.push(file[at]);
            }
            for warning in with_each_kernel_set(|| check(&stray)) {
                let warning = warning.unwrap().unwrap();
                assert!(
                    warning.contains(&format!("has {markers} stray")),
                    "{interval}"
                );
            }
            let expected = libjpeg_turbo_rs::decompress(&file).unwrap().data;
            assert_eq!(decode(&stray, Mode::Rgb, false).unwrap().pixels, expected);
        }
    }
}

#[test]
fn a_file_that_fails_leaves_nothing_in_the_next() {
    for file in variants(48, 48) {
        let area = [0..48, 0..48];
        let expected = read(&file, &area).unwrap();
        let _ = read(&[&file[..file.len() - 30], b"\xFF\xD9"].concat(), &area);
        assert_eq!(read(&file, &area).unwrap(), expected);
    }
}

#[test]
fn short_pixel_data_before_an_end_marker_is_never_silent() {
    for file in variants(48, 48) {
        let short = [&file[..file.len() - 30], b"\xFF\xD9"].concat();
        assert_ne!(check(&short), Ok(None));
    }
}

#[test]
fn a_sound_file_is_repaired_to_its_own_pixels() {
    for file in variants(41, 53) {
        let (survey, repaired) = crate::jpeg::repair(&file).unwrap();
        assert_eq!((survey.damage, survey.stray_bytes), (None, 0));
        assert_eq!(check(&repaired), Ok(None));
        assert_eq!(
            decode(&repaired, Mode::Rgb, false),
            decode(&file, Mode::Rgb, false)
        );
    }
}

#[test]
fn no_damage_to_baseline_data_makes_success_or_pixels_depend_on_the_crop() {
    let baseline = variants(41, 53).filter(|file| baseline_restart_mcus(file).is_some());
    for (number, file) in baseline.enumerate() {
        let scan = file
            .windows(2)
            .position(|pair| pair == b"\xFF\xDA")
            .unwrap()
            + 14;
        for seed in 0..12 {
            let random = noise(4, (100 * number + seed) as u64);
            let place = usize::from(u16::from_be_bytes([random[0], random[1]]));
            let at = scan + place % (file.len() - 2 - scan);
            let inserted: &[u8] = match seed % 4 {
                0 => &random[2..],
                1 => &[0xFF, 0xD0 + random[2] % 8],
                2 => b"\xFF\x00\xFF\x00\xFF\x00",
                _ => b"\xFF\xD9",
            };
            let damaged = [&file[..at], inserted, &file[at + 1..]].concat();
            let (_, repaired) = crate::jpeg::repair(&damaged).unwrap();
            let whole = decode(&repaired, Mode::Rgb, false).unwrap().pixels;
            for size in [[41, 53], [5, 9], [20, 3], [9, 40]] {
                let area = some_area([41, 53], size, seed);
                assert_eq!(read(&damaged, &area).unwrap(), cropped(&whole, 53, &area));
            }
        }
    }
}

#[test]
fn only_a_whole_scan_needs_no_end_marker() {
    let file = noisy_jpeg(24, 24, Subsampling::S420, |encoder| {
        encoder.restart_blocks(1)
    });
    let padded = [&file[..file.len() - 2], &[0; 9]].concat();
    let (info, notes) = crate::observe(|| probe(&padded));
    assert_eq!(info, probe(&file));
    assert_eq!(notes.damage, Some("it has no end marker"));
    for length in 0..file.len() - 3 {
        assert!(probe(&file[..length]).is_err(), "{length}");
    }
}

#[test]
fn four_components_decode_however_they_are_subsampled() {
    let stored = [200, 100, 50, 255].repeat(19 * 21);
    for subsampling in [Subsampling::S444, Subsampling::S422, Subsampling::S420] {
        let file = Encoder::new(&stored, 21, 19, PixelFormat::Cmyk)
            .subsampling(subsampling)
            .quality(100)
            .encode()
            .unwrap();
        assert_eq!(
            decode(&file, Mode::Rgb, false).unwrap().pixels,
            [200, 100, 50].repeat(19 * 21)
        );
    }
}

#[test]
fn orientation_is_applied_only_on_request() {
    let file = noisy_jpeg(2, 4, Subsampling::S444, |encoder| encoder);
    let exif =
        b"\xFF\xE1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let file = [&file[..2], exif, &file[2..]].concat();
    let [stored, upright] = [false, true].map(|exif| decode(&file, Mode::Grey, exif).unwrap());
    assert_eq!((stored.width, upright.width), (4, 2));
    assert_eq!(
        upright.pixels,
        [4, 0, 5, 1, 6, 2, 7, 3].map(|at| stored.pixels[at])
    );
}

#[test]
fn tiles_keep_every_crop_for_every_subsampling() {
    for file in variants(41, 53) {
        let tiled = match tile_jpeg(&file, &probe(&file).unwrap()).unwrap() {
            Tiling::Done(tiled) => tiled,
            Tiling::Needless => continue,
            Tiling::Impossible => panic!("a regular file was left as it was"),
        };
        let whole = libjpeg_turbo_rs::decompress(&file).unwrap().data;
        for seed in 0..20 {
            let area = some_area([41, 53], [1 + seed * 2, 1 + seed * 7 % 53], seed);
            assert_eq!(
                read(&tiled, &area).unwrap(),
                cropped(&whole, 53, &area),
                "{area:?}"
            );
        }
    }
}

#[test]
fn regular_progressive_files_need_no_library() {
    for subsampling in &SUBSAMPLINGS[..4] {
        for (quality, size) in [(100, [41, 53]), (75, [17, 90]), (25, [64, 33])] {
            let file = noisy_jpeg(size[0], size[1], *subsampling, |encoder| {
                encoder.quality(quality).progressive(true)
            });
            let whole = libjpeg_turbo_rs::decompress(&file).unwrap().data;
            for seed in 0..8 {
                let area = some_area(size, [1 + seed * 9, 1 + seed * 13], seed);
                let pixels = read_progressive(&file, &area).unwrap();
                assert_eq!(pixels, cropped(&whole, size[1], &area));
            }
        }
    }
}

#[test]
fn a_damaged_progressive_file_is_refused_or_has_its_repaired_pixels() {
    let file = noisy_jpeg(41, 53, Subsampling::S420, |encoder| {
        encoder.quality(60).progressive(true)
    });
    let scan = file.windows(2).position(|pair| pair == b"\xFF\xDA");
    let mut taken = 0;
    for at in (scan.unwrap()..file.len()).step_by(3) {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        let area = some_area([41, 53], [20, 30], at);
        if let Some(pixels) = read_progressive(&damaged, &area) {
            let (_, repaired) = crate::jpeg::repair(&damaged).unwrap();
            let whole = libjpeg_turbo_rs::decompress(&repaired).unwrap().data;
            assert!(pixels == cropped(&whole, 53, &area), "{at}");
            taken += 1;
        }
    }
    assert!(taken > 50, "{taken}");
}

fn read_progressive(file: &[u8], area: &Area) -> Option<Vec<u8>> {
    with_planes(|decoder, planes, _| {
        decoder.jpeg.read_progressive(file, area, planes)?;
        let mut pixels = vec![0; area[0].len() * area[1].len() * 3];
        planes.interleave(3, [false; 2], &mut pixels);
        Some(pixels)
    })
}
