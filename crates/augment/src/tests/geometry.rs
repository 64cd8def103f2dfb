use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};
use shardpack_codec::Interpolation::{self, Bicubic, Bilinear, Lanczos, Nearest};
use shardpack_codec::{Mode, decode};

use super::*;
use crate::Size;

fn resize(size: Size, interpolation: Interpolation) -> Transform {
    Transform::Resize {
        size,
        max_size: None,
        interpolation,
    }
}

#[test]
fn reported_crops_and_flips_say_what_was_done_in_any_order() {
    let pixels = noise(9 * 13 * 3, 1);
    let mut transforms = [
        Transform::RandomHorizontalFlip { p: 0.5 },
        Transform::RandomVerticalFlip { p: 0.5 },
        random_crop([11, 5], 6),
    ];
    for seed in 0..200 {
        transforms.rotate_left(1);
        let (out, applied) = run(&ppm(9, 13, &pixels), &transforms, seed).unwrap();
        assert_eq!(out, replay(&pixels, 13, applied));
    }
}

#[test]
fn centre_crops_round_and_pad_as_torchvision_does() {
    let file = ppm(7, 7, &[1; 147]);
    let crop = |size| {
        let (_, applied) = run(&file, &[Transform::CenterCrop { size }], 0).unwrap();
        applied.crop
    };
    assert_eq!(crop([2, 4]), [2, 2, 2, 4]);
    assert_eq!(crop([8, 10]), [0, -1, 8, 10]);
}

#[test]
fn shrinking_averages_as_pillow_does() {
    let (pixels, _) = run(
        b"P5 4 1 255\n\0\0\xFF\xFF",
        &[resize(Size::Exact([1, 2]), Bilinear)],
        0,
    )
    .unwrap();
    assert_eq!(pixels, [36, 36, 36, 219, 219, 219]);
}

#[test]
fn both_sets_of_kernels_resize_alike_and_a_later_crop_changes_no_pixel() {
    let file = ppm(37, 150, &noise(37 * 150 * 3, 2));
    for interpolation in [Nearest, Bilinear, Bicubic, Lanczos] {
        for size in [[1, 1], [3, 7], [37, 31], [20, 33], [50, 150], [9, 200]] {
            let crop = Transform::CenterCrop { size: [2, 5] };
            let steps = [resize(Size::Exact(size), interpolation), crop];
            let pixels = |file: &[u8], steps: &[Transform]| run(file, steps, 0).unwrap().0;
            let whole = pixels(&file, &steps[..1]);
            for twin in with_each_kernel_set(|| pixels(&file, &steps[..1])) {
                assert_eq!(twin, whole);
            }
            let resized = ppm(size[0] as usize, size[1] as usize, &whole);
            assert_eq!(pixels(&file, &steps), pixels(&resized, &steps[1..]));
        }
    }
}

#[test]
fn random_resized_crops_keep_to_their_ranges_or_fall_back_to_the_middle() {
    let crop = [Transform::RandomResizedCrop {
        size: [2, 2],
        scale: [0.25, 0.5],
        ratio: [0.5, 2.0],
        interpolation: Nearest,
    }];
    let file = ppm(60, 60, &[0; 60 * 60 * 3]);
    let mut total_area = 0;
    for seed in 0..400 {
        let [top, left, height, width] = run(&file, &crop, seed).unwrap().1.crop;
        assert!(top >= 0 && left >= 0 && top + height <= 60 && left + width <= 60);
        assert!((850..1860).contains(&(height * width)));
        total_area += height * width;
    }
    assert!((1300..1400).contains(&(total_area / 400)));
    assert_eq!(
        run(&ppm(1, 100, &[0; 300]), &crop, 0).unwrap().1.crop,
        [0, 49, 1, 2]
    );
}

#[test]
fn the_size_is_fixed_once_a_transform_states_it() {
    let short_side = || resize(Size::ShortSide(8), Bilinear);
    let crop = Transform::CenterCrop { size: [2, 3] };
    let size = |steps: &[Transform]| program(steps).unwrap().outlines()[0].size;
    assert_eq!(size(&[short_side()]), None);
    assert_eq!(size(&[crop, short_side()]), Some([8, 12]));
}

#[test]
fn a_resize_past_the_pixel_limit_is_refused() {
    let steps = [resize(Size::ShortSide(2000), Bilinear)];
    let error = run(&ppm(1, 100, &[0; 300]), &steps, 0).unwrap_err();
    assert!(error.to_string().contains("200000x2000 is too large"));
}

#[test]
fn senseless_transforms_are_refused_by_name() {
    let normalise = |std: &[f32]| Transform::Normalize {
        mean: vec![0.0],
        std: std.to_vec(),
    };
    for (transforms, words) in [
        (
            vec![resize(Size::ShortSide(0), Bilinear)],
            "Resize: size must be at least 1",
        ),
        (
            vec![Transform::RandomVerticalFlip { p: f64::NAN }],
            "RandomVerticalFlip: p must be",
        ),
        (vec![normalise(&[1.0, 1.0])], "Normalize: std has 2 values"),
        (vec![normalise(&[0.0])], "Normalize: std must not be 0"),
        (
            vec![Transform::CutMix {
                alpha: 1.0,
                num_classes: None,
            }],
            "CutMix: it works on a whole batch",
        ),
    ] {
        let message = program(&transforms).unwrap_err().to_string();
        assert!(message.starts_with(words), "{words}");
    }
}

#[test]
fn a_reduced_decode_is_close_to_a_whole_one_with_each_set_of_kernels() {
    let pixels = noise(515 * 517 * 3, 1);
    for subsampling in [
        Subsampling::S444,
        Subsampling::S422,
        Subsampling::S420,
        Subsampling::S440,
        Subsampling::S411,
    ] {
        let file = Encoder::new(&pixels, 517, 515, PixelFormat::Rgb)
            .subsampling(subsampling)
            .encode()
            .unwrap();
        let whole = ppm(515, 517, &decode(&file, Mode::Rgb, false).unwrap().pixels);
        for side in [128, 64, 32] {
            let size = Size::Exact([side; 2]);
            let resize = [Transform::Resize {
                size,
                max_size: None,
                interpolation: Interpolation::Bilinear,
            }];
            let [reduced, expected] = [&file, &whole].map(|file| run(file, &resize, 0).unwrap().0);
            let error: usize = reduced
                .iter()
                .zip(&expected)
                .map(|(a, b)| usize::from(a.abs_diff(*b)))
                .sum();
            // Noise is the worst case: all of it lies in the frequencies that are dropped, and much
            // is clipped.
            assert!(
                error < 3 * reduced.len(),
                "{error} over {} values",
                reduced.len()
            );
            for twin in with_each_kernel_set(|| run(&file, &resize, 0).unwrap().0) {
                assert_eq!(twin, reduced);
            }
        }
    }
}
