//! One function for each parser. None may panic, hang or run out of memory, whatever its input.
//!
//! Checksums are made to fit, since a fuzzer would never get past them. The inputs that have found a fault
//! lie in `found/<target>/`, and the tests run them.

use std::borrow::Cow;
use std::ops::Range;

use shardpack_augment::{Program, Settings, Transform};
use shardpack_codec::{Format, Interpolation, Mode, Rewrite, Tiling};
use shardpack_format::foreign::{self, Names, Next};
use shardpack_format::index::{Body, Head, Index};
use shardpack_format::manifest::Manifest;
use shardpack_format::{Compression, Error, ShardFormat, ShardFormatExt, Summary, crc32, own_key};
use shardpack_runtime::parse_size;
use shardpack_source::{Options, discover, open_tree};
use shardpack_storage::{Scratch, Store, StoreExt};

/// A target's name, and its function.
pub type Target = (&'static str, fn(&[u8]));

/// All targets.
pub const TARGETS: [Target; 8] = [
    ("manifest", manifest),
    ("index", index),
    ("shard", shard),
    ("image", image),
    ("table", table),
    ("layout", layout),
    ("archive", archive),
    ("location", location),
];

/// Larger images only take longer.
const MAX_PIXELS: u64 = 1 << 16;

fn manifest(data: &[u8]) {
    let seal = format!("\"fingerprint\": \"{}\"\n}}\n", blake3::hash(data));
    if let Ok(manifest) = Manifest::parse(&[data, seal.as_bytes()].concat()) {
        assert_eq!(Summary::from(&manifest).splits.len(), manifest.splits.len());
    }
}

struct Unchecked(Vec<u8>);

impl Body for Unchecked {
    type Error = Error;

    fn bytes(&self, _: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>, Error> {
        Ok(self.0[range.start as usize..range.end as usize].into())
    }

    fn damaged(&self, error: Error) -> Error {
        error
    }
}

fn index(data: &[u8]) {
    const HEAD_BYTES: usize = 384;
    let Some((head, body)) = data.split_at_checked(HEAD_BYTES) else {
        return;
    };
    let Ok(head) = Head::parse(&[head, &crc32(head).to_le_bytes()].concat()) else {
        return;
    };
    if head.body_bytes() > body.len() as u64 {
        return;
    }
    let (samples, index) = (head.samples(), Index::new(head, Unchecked(body.to_vec())));
    for at in 0..=samples {
        let _ = (
            index.row(at),
            index.labels(at),
            index.fields(at),
            index.image(at),
            index.hashes(at),
            index.sources(at),
        );
        let _ = (
            index.key(at).and_then(|key| index.find(&key)),
            index.field_names(at, &mut Vec::new()),
        );
    }
}

fn shard(data: &[u8]) {
    // A frame may claim up to the limit of a sample, and rightly gets that much memory.
    if data.get(4).is_some_and(|descriptor| descriptor >> 7 == 0) {
        let _ = Compression::Zstd.decompress(data);
    }
    let _ = (
        own_key(&String::from_utf8_lossy(&data[..data.len().min(9)]), data),
        foreign::members(data),
    );
    let mut names = Names::default();
    for (name, field) in foreign::features(data)
        .unwrap_or_default()
        .into_keys()
        .zip(["image", "cls", "x", ""].into_iter().cycle())
    {
        names.insert(name, field);
    }
    for format in [ShardFormat::Tar, ShardFormat::TfRecord] {
        let _ = (format.fields(data), foreign::fields(format, &names, data));
    }
    let mut summed = data.to_vec();
    for header in summed
        .as_chunks_mut::<512>()
        .0
        .iter_mut()
        .filter(|header| header[257] == b'u')
    {
        header[148..156].fill(b' ');
        let sum = format!(
            "{:06o}\0 ",
            header.iter().map(|&byte| u32::from(byte)).sum::<u32>()
        );
        header[148..156].copy_from_slice(sum.as_bytes());
    }
    for (format, mut rest) in [
        (ShardFormat::Tar, &summed[..]),
        (ShardFormat::TfRecord, data),
    ] {
        while let Ok(next @ (Next::Sample { length, .. } | Next::Other(length, _))) =
            foreign::next(format, rest, true)
        {
            let Some(extent) = rest.split_off(..length) else {
                break;
            };
            assert!(length > 0);
            if format == ShardFormat::Tar && matches!(next, Next::Sample { .. }) {
                assert!(!foreign::fields(format, &names, extent).unwrap().is_empty());
            }
        }
    }
}

fn image(data: &[u8]) {
    let Ok(info) = shardpack_codec::probe(data) else {
        return;
    };
    if u64::from(info.width) * u64::from(info.height) > MAX_PIXELS {
        return;
    }
    let _ = (
        shardpack_codec::check(data),
        shardpack_codec::decode(data, Mode::Grey, true),
    );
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
    for masks in [&[][..], &[data]] {
        let _ = program.run_to_arrays(data, masks, crc32(data).into());
    }
    if info.format == Format::Jpeg
        && let Ok(Tiling::Done(tiled)) = shardpack_codec::tile_jpeg(data, &info)
    {
        assert_eq!(shardpack_codec::probe(&tiled), Ok(info));
    }
    let rewrite = Rewrite {
        max_side: Some(7),
        ..Rewrite::default()
    };
    for rewritten in [rewrite.image(data, &info), rewrite.paired(data, &info)]
        .into_iter()
        .flatten()
        .flatten()
    {
        assert!(
            shardpack_codec::probe(&rewritten).is_ok_and(|info| info.width.max(info.height) <= 7)
        );
    }
}

/// Discovers a tree of empty images and one more file.
fn discover_with(images: &[&str], (path, content): (&str, &[u8]), options: &Options) {
    let mut scratch = Scratch::new().unwrap();
    images.iter().for_each(|path| scratch.end_file(path));
    scratch.write(content).unwrap();
    scratch.end_file(path);
    if let Ok(source) = discover(
        &scratch.into_store(&Store::new("tree").unwrap()),
        options,
        0,
        1,
        &(),
    ) {
        let mut labels = source
            .splits
            .iter()
            .flat_map(|split| split.samples.iter())
            .flat_map(|sample| sample.labels);
        assert!(labels.all(|label| (label as usize) < source.classes.len()));
    }
}

fn table(data: &[u8]) {
    let Some((kind, content)) = data.split_first() else {
        return;
    };
    let (mut options, path) = (
        Options::default(),
        ["t.csv", "t.json", "t.lst", "list.txt", "classes.txt"][usize::from(kind % 5)],
    );
    *[&mut options.labels, &mut options.list, &mut options.classes]
        [usize::from((kind % 5).saturating_sub(2))] = Some(path.into());
    discover_with(
        &["cat/1.jpg", "cat/2.jpg", "dog/3.png"],
        (path, content),
        &options,
    );
}

fn layout(data: &[u8]) {
    let Some((kind, content)) = data.split_first() else {
        return;
    };
    let (images, path): (&[&str], _) = match kind % 4 {
        0 => (
            &["val2017/1.jpg", "val2017/2.jpg"],
            "annotations/instances_val2017.json",
        ),
        1 => (&["images/train/1.jpg", "labels/train/1.txt"], "data.yaml"),
        2 => (
            &["val/images/1.jpg", "val/images/2.jpg"],
            "val/val_annotations.txt",
        ),
        _ => (&["1.jpg"], "1.cls"),
    };
    discover_with(images, (path, content), &Options::default());
}

fn archive(data: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data).unwrap();
    let Ok(tree) = open_tree(&Store::new(file.path()).unwrap(), &()) else {
        return;
    };
    for entry in tree.walk(1, |_| true, &()).unwrap() {
        assert!(shardpack_format::names::is_inside(&entry.path));
        let _ = tree.read(&entry.path, 1 << 20);
    }
}

/// Making a store sends no request.
fn location(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let (url, setting) = text.split_once('\n').unwrap_or((&text, ""));
    if let Some(path) = std::env::var_os("SHARDPACK_FUZZ_PROFILE") {
        std::fs::write(path, setting).unwrap();
    }
    let options = (url.starts_with("az") && !setting.is_empty())
        .then_some(("connection_string", setting))
        .into_iter()
        .collect();
    let _ = (parse_size(url), Store::of_file(url, &options));
    if let Ok(store) = Store::with_options(url, &options) {
        assert!(!store.to_string().contains(char::is_control));
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn the_inputs_that_found_a_fault_pass() {
        let mut count = 0;
        for (name, target) in super::TARGETS {
            target(b"");
            for input in fs::read_dir(format!("{}/found/{name}", env!("CARGO_MANIFEST_DIR")))
                .into_iter()
                .flatten()
            {
                target(&fs::read(input.unwrap().path()).unwrap());
                count += 1;
            }
        }
        assert!(count > 0);
    }
}
