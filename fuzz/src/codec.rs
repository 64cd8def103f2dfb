//! Probing, decoding, transforming and rewriting an image.

use shardpack_augment::{Program, Settings, Transform};
use shardpack_codec::{
    Decoder, EntryPoints, Format, Interpolation, Mode, Planes, Rewrite, Source, Tiling,
    find_entry_points, probe,
};
use shardpack_format::crc32;

/// Larger images only take longer.
const MAX_PIXELS: u64 = 1 << 16;

pub(crate) fn image(data: &[u8]) {
    let Ok(info) = probe(data) else {
        return;
    };
    if u64::from(info.width) * u64::from(info.height) > MAX_PIXELS {
        return;
    }
    let _ = shardpack_codec::check(data);
    let _ = shardpack_codec::decode(data, Mode::Grey, true);
    transform(data);
    enter(data);

    if info.format == Format::Jpeg
        && let Ok(Tiling::Done(tiled)) = shardpack_codec::tile_jpeg(data, &info)
    {
        assert_eq!(probe(&tiled), Ok(info));
    }

    let rewrite = Rewrite {
        max_side: Some(7),
        ..Rewrite::default()
    };
    for outcome in [rewrite.image(data, &info), rewrite.paired(data, &info)] {
        if let Ok(Some(rewritten)) = outcome {
            let small = probe(&rewritten).unwrap();
            assert!(small.width.max(small.height) <= 7);
        }
    }
}

/// Decodes the lower right quarter with entry points and without.
fn enter(data: &[u8]) {
    let points = find_entry_points(data);
    let (Ok(source), false) = (Source::new(data, false), points.is_empty()) else {
        return;
    };
    let area = source.size().map(|side| side as usize / 2..side as usize);
    let last_row = |points| {
        let mut out = Planes::default();
        let source = source.with_entry_points(points);
        let read = Decoder::default().read(&source, &area, Mode::Grey, &mut out);
        read.map(|()| out.row(0, out.height - 1).to_vec())
    };
    assert_eq!(
        last_row(EntryPoints::Known(&points)),
        last_row(EntryPoints::Unwanted)
    );
}

/// Runs a recipe on the image alone, and then with the same bytes as its mask.
fn transform(data: &[u8]) {
    let crop = Transform::RandomResizedCrop {
        size: [9, 17],
        scale: [0.05, 1.0],
        ratio: [0.5, 2.0],
        interpolation: Interpolation::Bilinear,
    };
    let augment = Transform::TrivialAugmentWide {
        num_magnitude_bins: 31,
        interpolation: Interpolation::Bicubic,
        fill: Vec::new(),
    };
    let program = Program::new(&[crop, augment], Settings::default()).unwrap();
    let seed = crc32(data).into();
    let _ = program.run_to_arrays(data, &[], seed);
    let _ = program.run_to_arrays(data, &[data], seed);
}
