use serde_json::{Value, json};
use shardpack_codec::Mode;

use super::*;
use crate::{BatchProgram, Pixels};

/// Any step for a sample, with arguments that reach their extremes.
pub(super) fn any_step(random: &mut Random) -> Value {
    let interpolation = *random.choose(&["nearest", "bilinear", "bicubic"]);
    let padding_mode = *random.choose(&["constant", "edge", "reflect", "symmetric"]);
    let fill = random
        .choose(&[json!([]), json!([0]), json!([300.5])])
        .clone();
    let size = [1 + random.up_to(70), 1 + random.up_to(70)];
    let factor: f64 = *random.choose(&[0.0, 0.5, 1.0, 3.0, 1e30]);
    let scale = *random.choose(&[1e-30, 0.3, 1.0, 4.0, 1e30]);
    let operation = |kind: &str| {
        json!({"kind": kind, "p": 1, "magnitude": {"up_to": 30}, "magnitude_max": 30, "translation": 0.45,
               "fill": fill, "interpolations": [interpolation]})
    };
    let operations = [
        "GaussianBlur",
        "SolarizeAdd",
        "TranslateXRel",
        "ShearX",
        "Posterize",
    ]
    .map(operation);
    let steps = [
        json!({"name": "Resize", "size": size, "interpolation": interpolation}),
        json!({"name": "CenterCrop", "size": size}),
        json!({"name": "PaddedRandomCrop", "size": size, "padding": [0, 9, 2, 0], "pad_if_needed": true,
               "fill": fill, "padding_mode": padding_mode}),
        json!({"name": "Pad", "padding": [3, 0, 40, 1], "fill": fill, "padding_mode": padding_mode}),
        json!({"name": "RandomHorizontalFlip", "p": 0.8}),
        json!({"name": "RandomVerticalFlip", "p": 0.8}),
        json!({"name": "RandomRotation", "degrees": [-180, 180], "interpolation": interpolation,
               "expand": random.chance(0.5), "fill": fill}),
        json!({"name": "RandomAffine", "degrees": [0, 9], "translate": [1, 0.1], "scale": [scale, scale],
               "shear": [-90, 90, 0, 90], "interpolation": interpolation, "fill": fill}),
        json!({"name": "RandomPerspective", "distortion_scale": 1, "p": 1, "interpolation": interpolation,
               "fill": fill}),
        json!({"name": "ColorJitter", "brightness": [0.5, 1.5], "contrast": [0, factor], "saturation": [0, 2],
               "hue": [-0.5, 0.5]}),
        json!({"name": "Grayscale", "num_output_channels": random.choose(&[1, 3])}),
        json!({"name": "GaussianBlur", "kernel_size": [random.choose(&[1, 9, 101]), 5], "sigma": [scale, scale]}),
        json!({"name": "GaussianNoise", "mean": 0.1, "sigma": factor.min(3.0), "clip": random.chance(0.5)}),
        json!({"name": "RandomAdjustSharpness", "sharpness_factor": factor, "p": 1}),
        json!({"name": "RandAugment", "num_ops": 3, "magnitude": 30, "num_magnitude_bins": 31,
               "interpolation": interpolation, "fill": fill}),
        json!({"name": "AutoAugment", "policy": "svhn", "interpolation": interpolation, "fill": fill}),
        json!({"name": "ScaleJitter", "target_size": size, "scale_range": [0.1, 2], "interpolation": interpolation}),
        json!({"name": "RandomShortestSize", "min_size": size, "max_size": 70, "interpolation": interpolation}),
        json!({"name": "RandomZoomOut", "fill": fill, "side_range": [1, 3], "p": 1}),
        json!({"name": "Letterbox", "size": size, "fill": fill, "interpolation": interpolation,
               "scale_up": random.chance(0.5), "center": random.chance(0.5)}),
        json!({"name": "RandomPhotometricDistort", "brightness": [0.5, 1.5], "contrast": [0, factor],
               "saturation": [0, 2], "hue": [-0.5, 0.5], "p": 0.8}),
        json!({"name": "RandomErasing", "p": 1, "scale": [0, 1], "ratio": [0.1, 9]}),
        json!({"name": "ToDtype", "dtype": random.choose(&["uint8", "float16", "float32"]), "scale": true}),
        json!({"name": "Normalize", "mean": [0.4], "std": [0.3]}),
        json!({"name": "Extension", "step": {"name": "ToForm", "form": "tensor"}}),
        json!({"name": "Extension", "step": {"name": "TimmAugMix", "operations": operations, "alpha": 1, "width": 2}}),
    ];
    random.choose(&steps).clone()
}

#[test]
fn any_recipe_gives_the_same_with_each_set_of_kernels_and_whatever_ran_before() {
    let mut ran = 0;
    for seed in 0..3000 {
        let mut random = Random(seed);
        let steps: Vec<Value> = (0..=random.up_to(4))
            .map(|_| any_step(&mut random))
            .collect();
        let transforms: Vec<Transform> = serde_json::from_value(json!(steps)).unwrap();
        let mode = *random.choose(&[Mode::Rgb, Mode::Rgb, Mode::Grey]);
        let settings = Settings {
            mode,
            ..Settings::default()
        };
        // AugMix refuses floats.
        let Ok(program) = Program::new(&transforms, settings) else {
            continue;
        };
        let [height, width] = [(); 2].map(|()| *random.choose(&[1, 2, 3, 8, 31, 32, 33, 70]));
        let grey = [
            format!("P5 {width} {height} 255\n").into_bytes(),
            noise(height * width, seed),
        ]
        .concat();
        let file = if random.chance(0.3) {
            grey.clone()
        } else {
            ppm(height, width, &noise(height * width * 3, seed))
        };

        let run = || {
            program
                .run_to_arrays(&file, &[&grey], seed)
                .unwrap()
                .remove(0)
        };
        let view = run();
        for twin in with_each_kernel_set(run) {
            assert_eq!(format!("{view:?}"), format!("{twin:?}"), "{steps:#?}");
        }

        let shape = view.image.shape;
        let outline = program.outlines()[0];
        assert_eq!([view.masks[0].height, view.masks[0].width], shape.size);
        assert!(
            outline.size.is_none_or(|size| size == shape.size),
            "{steps:#?}"
        );
        assert_eq!(
            (outline.channels, outline.dtype),
            (Some(shape.channels), Some(shape.dtype))
        );
        ran += 1;
    }
    assert!(ran > 2900);
}

#[test]
fn normalising_scales_each_channel_in_either_layout() {
    let transforms = [
        Transform::Normalize {
            mean: vec![0.0, 0.5, 1.0],
            std: vec![0.5],
        },
        Transform::RandomHorizontalFlip { p: 1.0 },
    ];
    for (channels_first, expected) in [
        (false, [2.0, 1.0, 0.0, 0.0, -1.0, -2.0]),
        (true, [2.0, 0.0, 1.0, -1.0, 0.0, -2.0]),
    ] {
        let input = crate::Input {
            image: b"P5 2 1 255\n\0\xFF",
            masks: &[],
            objects: None,
            bucket: None,
            seed: 0,
            cache: None,
            entry_points: Default::default(),
        };
        let mut out = [9.0; 6];
        let write = &mut |_, image: &crate::Rendered| {
            image
                .write(&mut Pixels::F32(&mut out), channels_first)
                .unwrap()
        };
        program(&transforms)
            .unwrap()
            .run(input, &crate::NoHost, &mut crate::Times::default(), write)
            .unwrap();
        assert!(
            out.iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() < 1e-6),
            "{out:?}"
        );
    }
}

#[test]
fn a_share_from_beta_is_a_number_however_small_or_large_alpha_is() {
    for alpha in [1e-300, 1e-3, 1.0, 1e30] {
        let program = BatchProgram::new(&[Transform::MixUp {
            alpha,
            num_classes: None,
        }])
        .unwrap();
        for seed in 0..200 {
            let mut labels = [1.0, 0.0, 0.0, 1.0];
            program.mixers()[0]
                .unwrap()
                .draw(2, [1, 1], seed)
                .mix_labels(&mut labels);
            assert!(
                (labels[0] + labels[1] - 1.0).abs() < 1e-6 && labels[0] == labels[3],
                "{alpha}: {labels:?}"
            );
        }
    }
}

#[test]
fn large_images_of_floats_are_the_same_at_any_address_and_in_either_layout() {
    let normalise = json!({"name": "Normalize", "mean": [0.4, 0.5, 0.6], "std": [0.3]});
    let flips =
        ["RandomHorizontalFlip", "RandomVerticalFlip"].map(|name| json!({"name": name, "p": 0.5}));
    // Erasing leaves floats for the last pass, and otherwise it gets bytes.
    let erase = json!({"name": "RandomErasing", "p": 0.5, "scale": [0.1, 0.3], "ratio": [0.5, 2]});
    let steps = json!([flips[0], flips[1], normalise, erase]);
    let transforms: Vec<Transform> = serde_json::from_value(steps).unwrap();
    let program = program(&transforms).unwrap();
    for seed in 0..24 {
        let width = [2, 13, 160, 161, 566][seed as usize % 5];
        let height = 25_000 / width;
        let file = ppm(height, width, &noise(height * width * 3, seed));
        let input = crate::Input {
            image: &file,
            masks: &[],
            objects: None,
            bucket: None,
            seed,
            cache: None,
            entry_points: Default::default(),
        };
        let check = &mut |_, image: &crate::Rendered| {
            let ArrayData::F32(planes) = image.to_array(true).unwrap().data else {
                panic!("the recipe gives floats")
            };
            let before = vec![9.0; seed as usize % 4];
            let expected = [&before[..], &planes, &[9.0; 8]].concat();
            let mut found = vec![9.0; expected.len()];
            let out = &mut found[before.len()..][..planes.len()];
            image.write(&mut Pixels::F32(out), true).unwrap();
            assert!(found == expected, "seed {seed}");

            let mut pixels = vec![9.0; planes.len()];
            image.write(&mut Pixels::F32(&mut pixels), false).unwrap();
            for (at, &value) in pixels.iter().enumerate() {
                assert_eq!(
                    value,
                    planes[at % 3 * height * width + at / 3],
                    "seed {seed}"
                );
            }
        };
        let times = &mut crate::Times::default();
        program.run(input, &crate::NoHost, times, check).unwrap();
    }
}
