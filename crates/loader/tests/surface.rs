//! Every item that this crate promises, with its exact type. A line may be added here, but never changed or removed.

use std::fmt::Debug;
use std::path::Path;

use shardpack_loader::{
    Applied, Batch, Batches, Bottleneck, Buffer, Dataset, Error, ErrorKind, ImageData, Images,
    Interpolation, Labels, Loader, MaskData, Masks, Mode, OnError, Options, Ranks, Result, Sample,
    Shuffle, Size, State, Stats, Transform,
};
use shardpack_loader::{AutoAugmentPolicy, Dtype, PaddingMode, View, f16};

fn is_shared<T: Debug + Send + Sync + 'static>() {}
fn is_value<T: Clone + Debug + PartialEq>() {}
fn yields_batches<T: Iterator<Item = Result<Batch, Error>> + Send>() {}

#[test]
fn the_promised_functions_and_fields_keep_their_types() {
    let _: fn(Dataset, Options) -> Result<Loader> = Loader::new;
    let _: fn(&Loader) -> Result<Batches> = Loader::iter;
    let _: fn(&Loader) -> Result<u64> = Loader::len;
    let _: fn(&Loader, u64) = Loader::set_epoch;
    let _: fn(&Loader) -> State = Loader::state;
    let _: fn(&Loader, &State) -> Result<()> = Loader::load_state;
    let _: fn(&Loader) -> Stats = Loader::stats;
    let _: fn(&State) -> String = State::to_json;
    let _: fn(&str) -> Result<State> = State::from_json;
    let _: fn(u32, u32) -> Result<Ranks> = Ranks::new;

    let _: fn(Batch) -> (Vec<Sample>, Labels) = |it| (it.samples, it.labels);
    let _: fn(Batch) -> (Option<Images>, Vec<Masks>) = |it| (it.images, it.masks);
    let _: fn(Batch) -> Vec<String> = |it| it.substitutions;
    let _: fn(Images) -> ([usize; 4], ImageData) = |it| (it.shape, it.data);
    let _: fn(Images) -> Vec<Applied> = |it| it.applied;
    let _: fn(Applied) -> ([i32; 4], [bool; 2]) = |it| (it.crop, it.flips);
    let _: fn(Masks) -> (String, [usize; 4], MaskData) = |it| (it.name, it.shape, it.data);
    let _: fn(Buffer<u8>) -> ImageData = ImageData::U8;
    let _: fn(Buffer<f32>) -> ImageData = ImageData::F32;
    let _: fn(&mut Buffer<u8>) -> &mut [u8] = |it| it;
    let _ = [MaskData::U8(vec![0u8]), MaskData::U16(vec![0u16])];
    let _ = [
        Labels::Classes(vec![0i64]),
        Labels::Flags(vec![0f32]),
        Labels::Targets(vec![0f32]),
    ];

    let _: fn(Stats) -> [u64; 4] = |it| [it.batches, it.samples, it.bytes, it.substituted];
    let _: fn(Stats) -> [f64; 4] = |it| {
        [
            it.seconds,
            it.storage_seconds,
            it.decode_seconds,
            it.user_seconds,
        ]
    };
    let _: fn(Stats) -> [f64; 2] = |it| [it.samples_per_second, it.bytes_per_second];
    let _: fn(Stats) -> (usize, Option<Bottleneck>) = |it| (it.threads, it.bottleneck);
    let _: fn(Stats) -> (String, Vec<String>) = |it| (it.verdict, it.substitutions);
    let _: fn(Stats) -> [u64; 3] = |it| [it.damaged, it.clipped, it.decoded_by_pillow];
    let _: fn(Stats) -> Vec<String> = |it| it.damages;
    let _: fn(Stats) -> [u64; 2] = |it| [it.pixel_cache_hits, it.pixel_cache_samples];
    let _: fn(Stats) -> [u64; 2] = |it| [it.pixel_cache_bytes, it.entry_point_bytes];
    let _: fn(Options) -> Option<u64> = |it| it.pixel_cache;
    let _ = Mode::Float;
    let _ = Shuffle::ForcedBlocks;
    let _ = [Bottleneck::Storage, Bottleneck::Decoding, Bottleneck::User];

    let _ = (
        [Shuffle::None, Shuffle::Blocks, Shuffle::Full],
        [OnError::Raise, OnError::Substitute],
    );
    let _ = (
        [Mode::Rgb, Mode::Grey],
        [Size::ShortSide(1u32), Size::Exact([1u32; 2])],
    );
    let _ = [
        Interpolation::Nearest,
        Interpolation::Bilinear,
        Interpolation::Bicubic,
        Interpolation::Lanczos,
    ];

    is_shared::<(Loader, Options, Batch, State, Stats)>();
    is_value::<(
        State,
        Transform,
        Labels,
        Applied,
        Ranks,
        Shuffle,
        OnError,
        Mode,
        Bottleneck,
        ErrorKind,
    )>();
    yields_batches::<Batches>();
}

#[test]
fn a_recipe_with_views_and_mixing_keeps_its_types() {
    let (p, size, range, fill) = (0.5f64, [4u32, 6], [0.5f64, 1.0], vec![9f32]);
    let (interpolation, padding_mode, center) = (
        Interpolation::Bilinear,
        PaddingMode::Reflect,
        Some([1f64; 2]),
    );
    let _ = [
        PaddingMode::Constant,
        PaddingMode::Edge,
        PaddingMode::Symmetric,
    ];
    let _ = [
        AutoAugmentPolicy::ImageNet,
        AutoAugmentPolicy::Cifar10,
        AutoAugmentPolicy::Svhn,
    ];
    let _ = [Dtype::U8, Dtype::F16, Dtype::F32];
    let _: fn(Buffer<f16>) -> ImageData = ImageData::F16;
    let _: fn(View) -> (Images, Vec<Masks>) = |it| (it.images, it.masks);

    let geometry = vec![
        Transform::Pad {
            padding: [1i32; 4],
            fill: fill.clone(),
            padding_mode,
        },
        Transform::RandomRotation {
            degrees: range,
            interpolation,
            expand: true,
            center,
            fill: fill.clone(),
        },
        Transform::RandomAffine {
            degrees: range,
            translate: range,
            scale: range,
            shear: [0f64; 4],
            interpolation,
            fill: fill.clone(),
            center,
        },
        Transform::RandomPerspective {
            distortion_scale: 0.5f64,
            p,
            interpolation,
            fill: fill.clone(),
        },
    ];
    let colours = vec![
        Transform::ColorJitter {
            brightness: Some(range),
            contrast: Some(range),
            saturation: Some(range),
            hue: Some([0f64; 2]),
        },
        Transform::RandomGrayscale { p },
        Transform::GaussianBlur {
            kernel_size: [3u32; 2],
            sigma: range,
        },
        Transform::GaussianNoise {
            mean: 0f64,
            sigma: 0.1f64,
            clip: true,
        },
        Transform::RandomSolarize {
            threshold: 128f64,
            p,
        },
        Transform::RandomPosterize { bits: 4u32, p },
        Transform::RandomInvert { p },
        Transform::RandomEqualize { p },
        Transform::RandomAutocontrast { p },
        Transform::RandomAdjustSharpness {
            sharpness_factor: 2f64,
            p,
        },
    ];
    let num_magnitude_bins = 31u32;
    let policies = vec![
        Transform::RandAugment {
            num_ops: 2u32,
            magnitude: 9u32,
            num_magnitude_bins,
            interpolation,
            fill: fill.clone(),
        },
        Transform::TrivialAugmentWide {
            num_magnitude_bins,
            interpolation,
            fill: fill.clone(),
        },
        Transform::AutoAugment {
            policy: AutoAugmentPolicy::default(),
            interpolation,
            fill: fill.clone(),
        },
    ];
    let erasing = Transform::RandomErasing {
        p,
        scale: range,
        ratio: range,
        value: Some(vec![0f32]),
    };
    let views = vec![
        vec![
            Transform::RandomOrder {
                transforms: colours,
            },
            Transform::ToTensor,
            erasing,
        ],
        vec![
            Transform::RandomChoice {
                transforms: policies,
                p: Some(vec![1f64; 3]),
            },
            Transform::Grayscale {
                num_output_channels: 1u32,
            },
            Transform::ToDtype {
                dtype: Dtype::F16,
                scale: true,
            },
        ],
    ];
    let mut options = Options::new(7);
    options.transform = Some(vec![
        Transform::RandomApply {
            transforms: geometry,
            p,
        },
        Transform::PaddedRandomCrop {
            size,
            padding: [1u32; 4],
            pad_if_needed: true,
            fill,
            padding_mode,
        },
        Transform::Views { views },
    ]);
    let (alpha, num_classes) = (1f64, Some(5u32));
    let transforms = vec![
        Transform::MixUp { alpha, num_classes },
        Transform::CutMix { alpha, num_classes },
    ];
    (options.batch_transform, options.mask_fill) =
        (vec![Transform::Compose { transforms }], 255u16);

    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden/tar");
    let loader = Loader::new(Dataset::open(golden).unwrap(), options).unwrap();
    let batch = loader.iter().unwrap().next().unwrap().unwrap();
    let shapes: Vec<_> = batch.views.iter().map(|view| view.images.shape).collect();
    assert_eq!(shapes, [[7, 4, 6, 3], [7, 4, 6, 1]]);
    assert!(batch.images.is_none() && matches!(batch.views[1].images.data, ImageData::F16(_)));
    let Labels::Soft(shares) = batch.labels else {
        panic!("the labels are not mixed")
    };
    assert!(shares.len() == 7 * 5 && (shares.iter().sum::<f32>() - 7.0).abs() < 1e-4);
}

#[test]
fn the_detection_steps_keep_their_types() {
    let (p, size, range, fill) = (0.5f64, [4u32, 6], [1f64, 2.0], vec![9f32]);
    let interpolation = Interpolation::Bilinear;
    let _ = Transform::RandomIoUCrop {
        min_scale: 0.3f64,
        max_scale: 1f64,
        min_aspect_ratio: 0.5f64,
        max_aspect_ratio: 2f64,
        sampler_options: vec![0f64],
        trials: 40u32,
    };
    let mut options = Options::new(7);
    options.transform = Some(vec![
        Transform::ScaleJitter {
            target_size: size,
            scale_range: range,
            interpolation,
        },
        Transform::RandomShortestSize {
            min_size: vec![5u32],
            max_size: Some(9u32),
            interpolation,
        },
        Transform::RandomZoomOut {
            fill: fill.clone(),
            side_range: range,
            p,
        },
        Transform::RandomPhotometricDistort {
            brightness: range,
            contrast: range,
            saturation: range,
            hue: [0f64; 2],
            p,
        },
        Transform::SanitizeBoundingBoxes {
            min_size: 1f64,
            min_area: 1f64,
        },
        Transform::Letterbox {
            size,
            fill,
            interpolation,
            scale_up: true,
            center: true,
        },
    ]);
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden/tar");
    let loader = Loader::new(Dataset::open(golden).unwrap(), options).unwrap();
    let batch = loader.iter().unwrap().next().unwrap().unwrap();
    assert_eq!(batch.images.unwrap().shape, [7, 4, 6, 3]);
}

#[test]
fn the_options_keep_their_types_and_take_effect() {
    let (size, interpolation) = ([4u32, 6], Interpolation::default());
    let mut options = Options::new(7usize);
    options.transform = Some(vec![
        Transform::Resize {
            size: Size::ShortSide(8),
            max_size: Some(99u32),
            interpolation,
        },
        Transform::CenterCrop { size },
        Transform::RandomCrop {
            size,
            padding: [1u32; 4],
            pad_if_needed: false,
        },
        Transform::RandomResizedCrop {
            size,
            scale: [0.5f64, 1.0],
            ratio: [1f64; 2],
            interpolation,
        },
        Transform::RandomHorizontalFlip { p: 0.5f64 },
        Transform::RandomVerticalFlip { p: 0.5f64 },
        Transform::Normalize {
            mean: vec![0f32],
            std: vec![1f32],
        },
    ]);
    (options.mode, options.exif, options.channels_first) = (Mode::Grey, true, true);
    (options.shuffle, options.seed, options.ranks) = (Shuffle::Full, 1u64, Ranks::default());
    (options.drop_last, options.threads, options.on_error) = (true, Some(1usize), OnError::Raise);
    (options.masks, options.target, options.weights) =
        (Vec::<String>::new(), None::<String>, Some(vec![1f64; 7]));

    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden/tar");
    let loader = Loader::new(Dataset::open(golden).unwrap(), options).unwrap();
    let shapes: Vec<_> = loader
        .iter()
        .unwrap()
        .map(|batch| batch.unwrap().images.unwrap().shape)
        .collect();
    assert_eq!(shapes, [[7, 1, 4, 6]]);
}
