use super::*;
use crate::{Format, Info, Interpolation, Rewrite, Size, ValueData, probe};

#[test]
fn masks_follow_their_image_in_every_orientation() {
    let mask = ppm(9, 13, &noise(9 * 13 * 3, 1));
    let steps = |interpolation| {
        [
            Transform::RandomHorizontalFlip { p: 0.5 },
            Transform::Resize { size: Size::Exact([6, 20]), max_size: None, interpolation },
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
    let pipeline = |filter| Pipeline::new(&steps(filter), Settings { exif: true, ..Settings::default() });
    let as_png = Rewrite { format: Some(Format::Png), ..Rewrite::default() };
    for seed in 0..200 {
        let info = Info { orientation: 1 + seed as u8 % 8, ..probe(&mask).unwrap() };
        let image = as_png.image(&mask, &info).unwrap().unwrap();
        let mut pixels = vec![0; 7 * 8 * 3];
        pipeline(Interpolation::Nearest).unwrap().run(&image, seed, [7, 8], Pixels::U8(&mut pixels)).unwrap();
        let values = pipeline(Interpolation::Bicubic).unwrap().run_mask(&info, &mask, seed, [7, 8]).unwrap();
        assert_eq!(values.data, ValueData::U8(pixels));
    }
}

#[test]
fn a_mask_must_fit_the_stored_image_or_with_exif_the_upright_one() {
    let info = Info { format: Format::Jpeg, width: 2, height: 1, orientation: 6 };
    let run = |exif, mask: &[u8], size| {
        let pipeline = Pipeline::new(&[], Settings { exif, ..Settings::default() }).unwrap();
        pipeline.run_mask(&info, mask, 0, size).map(|values| values.data).map_err(|error| error.to_string())
    };
    let upright = b"P5 1 2 65535\n\x01\x00\x00\x02";
    assert_eq!(run(true, upright, [2, 1]), Ok(ValueData::U16(vec![256, 2])));
    assert!(run(false, upright, [1, 2]).unwrap_err().contains("exif=True"));
    assert!(run(true, b"P5 1 1 255\n\0", [2, 1]).unwrap_err().contains("1x1, but its image is 2x1"));
}
