use std::cell::Cell;

use super::*;
use crate::{EntryPoints, find_entry_points};

/// A row has more MCUs than a lane holds.
const SIZE: [usize; 2] = [75, 523];

/// Noise that fades from left to right, so that blocks are full, empty and all between.
fn fading(channels: usize) -> Vec<u8> {
    let mut pixels = noise(SIZE[0] * SIZE[1] * channels, 3);
    for (at, pixel) in pixels.iter_mut().enumerate() {
        let x = at / channels % SIZE[1];
        *pixel = (x / 3) as u8 / 2 + (*pixel >> (1 + x / 80));
    }
    pixels
}

fn files() -> Vec<Vec<u8>> {
    let (colours, greys) = (fading(3), fading(1));
    let encoder = |pixels, format| Encoder::new(pixels, SIZE[1], SIZE[0], format);
    let mut files = vec![encoder(&greys, PixelFormat::Grayscale).quality(100)];
    for (subsampling, quality, is_optimised) in [
        (Subsampling::S444, 100, false),
        (Subsampling::S444, 90, true),
        (Subsampling::S422, 95, false),
        (Subsampling::S440, 98, true),
        (Subsampling::S420, 97, true),
    ] {
        let colour = encoder(&colours, PixelFormat::Rgb).subsampling(subsampling);
        files.push(colour.quality(quality).optimize_huffman(is_optimised));
    }
    files.iter().map(|file| file.encode().unwrap()).collect()
}

fn areas() -> impl Iterator<Item = Area> {
    let some = (0..12).map(|seed| some_area(SIZE, [3 + seed * 6, 1 + seed * 139 % 523], seed));
    some.chain([[0..SIZE[0], 0..SIZE[1]], [70..75, 500..523]])
}

fn read_with(file: &[u8], points: EntryPoints, reduction: u32, area: &Area) -> Vec<u8> {
    let source = Source::new(file, false).unwrap().with_entry_points(points);
    read_source(&source.reduced(reduction), area).unwrap()
}

fn sealed(file: &[u8], points: &[u8]) -> Vec<u8> {
    let checksum = crc32fast::hash(&[file, points].concat());
    [points, &checksum.to_le_bytes()].concat()
}

#[test]
fn every_area_finds_the_same_points_and_has_libjpegs_pixels_with_them() {
    for file in files() {
        let whole = libjpeg_turbo_rs::decompress_to(&file, PixelFormat::Rgb).unwrap();
        let points = find_entry_points(&file);
        assert!((30..=file.len() / 100).contains(&points.len()));
        for area in areas() {
            let expected = cropped(&whole.data, SIZE[1], &area);
            let found = Cell::default();
            let known = EntryPoints::Known(&points);
            assert!(read_with(&file, EntryPoints::Wanted(&found), 1, &area) == expected);
            assert_eq!(found.take(), points);
            assert!(read_with(&file, known, 1, &area) == expected, "{area:?}");
            let read = || read_with(&file, EntryPoints::Known(&points), 1, &area);
            let twins = with_each_kernel_set(read);
            assert!(twins.iter().all(|pixels| *pixels == expected));
        }
    }
}

#[test]
fn a_reduced_decode_is_the_same_with_them() {
    for file in files() {
        let points = find_entry_points(&file);
        for reduction in [2, 4, 8] {
            let area = [3..9, 11..60];
            assert_eq!(
                read_with(&file, EntryPoints::Known(&points), reduction, &area),
                read_with(&file, EntryPoints::Unwanted, reduction, &area)
            );
        }
    }
}

#[test]
fn what_lies_above_an_area_is_not_read() {
    let file = &files()[1];
    let points = find_entry_points(file);
    let mut damaged = file.clone();
    let at = (1000..).find(|&at| !file[at - 1..at + 40].contains(&0xFF));
    damaged[at.unwrap()..][..40].fill(0);
    let points = sealed(&damaged, &points[..points.len() - 4]);
    let area = [40..70, 100..300];
    let sound = read(file, &area).unwrap();
    assert!(read_with(&damaged, EntryPoints::Known(&points), 1, &area) == sound);
    assert!(read(&damaged, &area).unwrap() != sound);
}

#[test]
fn damaged_points_and_those_of_another_file_change_no_pixel() {
    let files = files();
    let area = [50..70, 200..230];
    for (file, other) in files.iter().zip(files.iter().rev()) {
        let points = find_entry_points(file);
        let mut wrong = vec![find_entry_points(other), vec![], vec![0; 4]];
        for at in (0..points.len()).step_by(7) {
            let mut flipped = points.clone();
            flipped[at] ^= 1 << (at % 8);
            wrong.extend([flipped, points[..at].to_vec()]);
        }
        let expected = read(file, &area).unwrap();
        for points in wrong {
            assert!(read_with(file, EntryPoints::Known(&points), 1, &area) == expected);
        }
    }
}

#[test]
fn nonsense_with_a_right_checksum_neither_panics_nor_hangs() {
    let file = &files()[5];
    for seed in 0..200 {
        let mut points = noise(5 * (1 + seed % 20), seed as u64);
        let kept_bits = [0x7F, 0x0F, 0xFF, 0x9F][seed % 4];
        points.iter_mut().for_each(|byte| *byte &= kept_bits);
        let points = sealed(file, &points);
        let area = some_area(SIZE, [30, 100], seed);
        let pixels = read_with(file, EntryPoints::Known(&points), 1, &area);
        assert_eq!(pixels.len(), 30 * 100 * 3);
    }
}

#[test]
fn files_that_gain_nothing_or_are_damaged_have_none() {
    let noisy = |side, set: fn(Encoder) -> Encoder| noisy_jpeg(side, side, Subsampling::S444, set);
    let sound = noisy(200, |encoder| encoder);
    assert!(!find_entry_points(&sound).is_empty());
    for file in [
        noisy(32, |encoder| encoder),
        noisy(200, |encoder| encoder.progressive(true)),
        noisy(200, |encoder| encoder.restart_blocks(7)),
        [&sound[..sound.len() / 2], b"\xFF\xD9"].concat(),
        ppm(100, 100, &noise(30_000, 1)),
        vec![],
    ] {
        assert_eq!(find_entry_points(&file), []);
    }
}
