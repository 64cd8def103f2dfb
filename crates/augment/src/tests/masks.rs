use shardpack_codec::{Format, Interpolation, Rewrite, ValueData, probe};

use super::*;
use crate::Size;

#[test]
fn masks_follow_their_image_in_every_orientation() {
    let mask = ppm(9, 13, &noise(9 * 13 * 3, 1));
    let steps = |interpolation| {
        [
            Transform::RandomHorizontalFlip { p: 0.5 },
            Transform::Resize {
                size: Size::Exact([6, 20]),
                max_size: None,
                interpolation,
            },
            random_crop([11, 5], 6),
            Transform::RandomVerticalFlip { p: 0.5 },
            Transform::RandomResizedCrop {
                size: [7, 8],
                scale: [0.1, 1.0],
                ratio: [0.5, 2.0],
                interpolation,
            },
        ]
    };
    let settings = Settings {
        exif: true,
        ..Settings::default()
    };
    let as_png = Rewrite {
        format: Some(Format::Png),
        ..Rewrite::default()
    };
    for seed in 0..200 {
        let mut info = probe(&mask).unwrap();
        info.orientation = 1 + seed as u8 % 8;
        let image = as_png.image(&mask, &info).unwrap().unwrap();
        let view = |filter| {
            let program = Program::new(&steps(filter), settings).unwrap();
            let mut views = program.run_to_arrays(&image, &[&mask], seed).unwrap();
            views.remove(0)
        };
        let ArrayData::U8(pixels) = view(Interpolation::Nearest).image.data else {
            panic!("it has no floats")
        };
        assert_eq!(
            view(Interpolation::Bicubic).masks[0].data,
            ValueData::U8(pixels)
        );
    }
}

#[test]
fn a_mask_must_fit_the_stored_image_or_with_exif_the_upright_one() {
    let mut info = probe(&ppm(1, 2, &[0; 6])).unwrap();
    info.orientation = 6;
    let run = |exif, mask: &[u8]| {
        crate::mask::decode(mask, 0, &info, exif)
            .map(|values| values.data)
            .map_err(|error| error.to_string())
    };
    let upright = b"P5 1 2 65535\n\x01\x00\x00\x02";
    assert_eq!(run(true, upright), Ok(ValueData::U16(vec![256, 2])));
    assert!(run(false, upright).unwrap_err().contains("exif=True"));
    let message = run(true, b"P5 1 1 255\n\0").unwrap_err();
    assert!(message.contains("1x1, but its image is 2x1"));
}
