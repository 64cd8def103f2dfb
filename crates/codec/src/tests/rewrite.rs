use super::*;
use crate::decode::{ColourModel, Samples, Source};
use crate::{Format, Mode, Rewrite, decode, decode_values, probe};

const HALVE: Rewrite = Rewrite {
    max_side: Some(8),
    format: None,
    quality: None,
};

fn image(rewrite: Rewrite, bytes: &[u8]) -> Option<Vec<u8>> {
    rewrite.image(bytes, &probe(bytes).unwrap()).unwrap()
}

fn samples(bytes: &[u8]) -> Samples {
    Source::new(bytes, false).unwrap().samples().unwrap()
}

#[test]
fn sizes_are_rounded_and_never_enlarged_or_zero() {
    let size = |height, width| {
        HALVE.size(&probe(&ppm(height, width, &vec![0; 3 * height * width])).unwrap())
    };
    assert_eq!(
        [size(3, 5), size(11, 16), size(100, 1)],
        [[5, 3], [8, 6], [1, 8]]
    );
}

#[test]
fn files_are_left_alone_when_nothing_changes() {
    let jpeg = noisy_jpeg(8, 8, Subsampling::S420, |encoder| encoder);
    let as_jpeg = Rewrite {
        format: Some(Format::Jpeg),
        ..HALVE
    };
    assert_eq!(image(as_jpeg, &jpeg), None);
    let coarse = Rewrite {
        quality: Some(50),
        ..HALVE
    };
    assert!(image(coarse, &jpeg).is_some());
    assert_eq!(image(coarse, &ppm(1, 1, &[0; 3])), None);
    assert_eq!(coarse.paired(&jpeg, &probe(&jpeg).unwrap()), Ok(None));
}

#[test]
fn settings_out_of_range_are_refused() {
    let file = ppm(1, 1, &[0; 3]);
    for rewrite in [
        Rewrite {
            max_side: Some(0),
            ..HALVE
        },
        Rewrite {
            quality: Some(101),
            ..HALVE
        },
        Rewrite {
            format: Some(Format::Gif),
            ..HALVE
        },
    ] {
        assert!(matches!(
            rewrite.image(&file, &probe(&file).unwrap()),
            Err(Error::BadSetting { .. })
        ));
    }
}

#[test]
fn grey_and_orientation_are_carried_into_either_format() {
    let file = [b"P5 16 10 255\n", &noise(160, 1)[..]].concat();
    for (format, orientation) in [(Format::Jpeg, 6), (Format::Png, 3)] {
        let info = crate::Info {
            orientation,
            ..probe(&file).unwrap()
        };
        let rewrite = Rewrite {
            format: Some(format),
            ..HALVE
        };
        let out = rewrite.image(&file, &info).unwrap().unwrap();
        let expected = crate::Info {
            bits: 8,
            format,
            width: 8,
            height: 5,
            orientation,
        };
        assert_eq!(probe(&out), Ok(expected));
        assert_eq!(decode_values(&out).unwrap().channels, 1);
    }
}

#[test]
fn output_does_not_depend_on_our_kernels() {
    let jpeg = noisy_jpeg(70, 90, Subsampling::S420, |encoder| encoder);
    let rewrite = Rewrite {
        max_side: Some(41),
        ..HALVE
    };
    for twin in with_each_kernel_set(|| image(rewrite, &jpeg)) {
        assert_eq!(twin, image(rewrite, &jpeg));
    }
}

fn png(colour: png::ColorType, depth: png::BitDepth, transparency: &[u8], row: &[u8]) -> Vec<u8> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 16, 2);
    encoder.set_color(colour);
    encoder.set_depth(depth);
    if colour == png::ColorType::Indexed {
        encoder.set_palette(noise(12, 1));
    }
    if !transparency.is_empty() {
        encoder.set_trns(transparency);
    }
    encoder
        .write_header()
        .unwrap()
        .write_image_data(&row.repeat(2))
        .unwrap();
    file
}

#[test]
fn masks_keep_palettes_transparency_and_16_bits() {
    use png::{BitDepth::*, ColorType::*};
    for file in [
        png(Indexed, Two, &[0, 7], &noise(4, 2)),
        png(Grayscale, One, &[0, 1], &noise(2, 2)),
        png(Grayscale, Four, &[0, 3], &noise(8, 2)),
        png(Grayscale, Sixteen, &[1, 2], &noise(32, 2)),
        png(Rgb, Eight, &[0, 1, 0, 2, 0, 3], &noise(48, 2)),
        png(Rgba, Sixteen, &[], &noise(128, 2)),
    ] {
        let before = samples(&file);
        let odd = before
            .data
            .chunks(before.pixel_bytes())
            .skip(1)
            .step_by(2)
            .take(8);
        let expected = Samples {
            size: [1, 8],
            data: odd.flatten().copied().collect(),
            ..before
        };
        let halved = HALVE.paired(&file, &probe(&file).unwrap()).unwrap();
        assert_eq!(samples(&halved.unwrap()), expected);
        let smooth = samples(&image(HALVE, &file).unwrap());
        assert!(smooth.has_alpha() && smooth.model == ColourModel::Direct);
        assert_eq!(smooth.sample_bytes, expected.sample_bytes);
    }
}

#[test]
fn transparent_colours_do_not_bleed() {
    let row = [[255, 0, 0, 0], [0, 0, 200, 255]].as_flattened().repeat(8);
    let out = image(
        HALVE,
        &png(png::ColorType::Rgba, png::BitDepth::Eight, &[], &row),
    )
    .unwrap();
    assert_eq!(
        decode(&out, Mode::Rgb, false).unwrap().pixels,
        [0, 0, 200].repeat(8)
    );
}
