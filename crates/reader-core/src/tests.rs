//! The ways of reading, held against each other on copies of the golden datasets.

use std::fs;
use std::path::Path;

use shardpack_runtime::{ErrorExt, ErrorKind};
use shardpack_storage::{CachePlace, Store};
use tempfile::TempDir;

use crate::{Catalog, Dataset, DatasetExt, Options, Sample, SampleExt};

const GOLDEN: [&str; 7] = [
    "tar",
    "tfrecord",
    "zstd",
    "appended",
    "written",
    "foreign-tar",
    "foreign-tfrecord",
];

fn copy_of(name: &str) -> TempDir {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden");
    let copy = TempDir::new().unwrap();
    for file in fs::read_dir(golden.join(name)).unwrap() {
        let file = file.unwrap();
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn contents(sample: &Sample) -> (usize, String, Vec<u8>) {
    (
        sample.index(),
        sample.key().unwrap(),
        sample.extent().to_vec(),
    )
}

fn flip_byte(file: &Path, offset: usize) {
    let mut bytes = fs::read(file).unwrap();
    bytes[offset] ^= 1;
    fs::write(file, bytes).unwrap();
}

#[test]
fn every_way_of_reading_gives_the_same_samples() {
    for name in GOLDEN {
        let folder = copy_of(name);
        let dataset = Dataset::open(folder.path()).unwrap();
        let in_sequence: Vec<Sample> = dataset.iter().map(Result::unwrap).collect();
        assert!(!in_sequence.is_empty() && in_sequence.len() == dataset.len());
        let backwards: Vec<usize> = (0..dataset.len()).rev().collect();
        let mut taken = dataset.take(&backwards).unwrap();
        for (index, sample) in in_sequence.iter().enumerate() {
            let expected = contents(sample);
            let by_key = dataset.get_by_key(&dataset.key(index).unwrap()).unwrap();
            assert_eq!(contents(&dataset.get(index).unwrap()), expected, "{name}");
            assert_eq!(contents(&by_key), expected, "{name}");
            assert_eq!(contents(&taken.pop().unwrap()), expected, "{name}");
        }
    }
}

#[test]
fn a_view_counts_within_itself() {
    let folder = copy_of("appended");
    let dataset = Dataset::open(folder.path()).unwrap();
    let last = dataset.len() - 1;
    let view = dataset
        .select(&[last, 0, 2])
        .unwrap()
        .select(&[2, 0])
        .unwrap();
    assert_eq!(view.selection(), Some(&[2, last as u64][..]));
    let labels = dataset.labels().unwrap();
    assert_eq!(view.labels().unwrap(), [labels[2], labels[last]]);
    assert_eq!(view.find(&dataset.key(last).unwrap()).unwrap(), Some(1));
    assert_eq!(view.find(&dataset.key(0).unwrap()).unwrap(), None);
    assert_eq!(view.get(2).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_damaged_sample_is_an_error_in_its_own_place() {
    let folder = copy_of("tar");
    flip_byte(&folder.path().join("train-000000.tar"), 0);
    let dataset = Dataset::open(folder.path()).unwrap();
    let mut samples = dataset.iter();
    let error = samples.next().unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert!(error.place().unwrap().contains("train-000000.tar, key "));
    assert!(error.message().ends_with("or run `pack --repair`"));
    assert_eq!(samples.map(Result::unwrap).count(), dataset.len() - 1);
    assert_eq!(
        dataset.take(&[1, 0]).unwrap_err().to_string(),
        error.to_string()
    );
}

#[test]
fn a_dataset_that_is_gone_or_replaced_is_not_taken_for_damage() {
    let folder = copy_of("tar");
    let manifest = folder.path().join("manifest.json");
    let dataset = Dataset::open(folder.path()).unwrap();
    fs::remove_file(folder.path().join("train-000000.tar")).unwrap();
    assert_eq!(dataset.get(0).unwrap_err().kind(), ErrorKind::Data);

    fs::copy(copy_of("zstd").path().join("manifest.json"), &manifest).unwrap();
    let replaced = dataset.get(0).unwrap_err();
    assert_eq!(
        replaced.cause(),
        "the dataset was replaced after it was opened"
    );

    fs::remove_file(&manifest).unwrap();
    assert_eq!(dataset.get(0).unwrap_err().kind(), ErrorKind::Storage);
}

#[test]
fn a_folder_with_no_manifest_is_told_apart_from_a_dataset_that_lost_it() {
    let folder = copy_of("tar");
    let kind = |path: &Path| Dataset::open(path).unwrap_err().kind();
    fs::remove_file(folder.path().join("manifest.json")).unwrap();
    assert_eq!(kind(folder.path()), ErrorKind::Data);
    assert_eq!(kind(TempDir::new().unwrap().path()), ErrorKind::Usage);
    assert_eq!(kind(&folder.path().join("nothing")), ErrorKind::NotFound);
}

#[test]
fn the_spare_manifest_serves_while_the_real_one_is_being_written() {
    let folder = copy_of("tar");
    let manifest = folder.path().join("manifest.json");
    let spare = folder.path().join(shardpack_format::names::SPARE_MANIFEST);
    fs::create_dir_all(spare.parent().unwrap()).unwrap();
    fs::copy(&manifest, spare).unwrap();
    fs::write(manifest, "{").unwrap();
    let catalog = Catalog::open(Store::new(folder.path()).unwrap()).unwrap();
    assert!(catalog.is_from_spare());
}

#[test]
fn a_mistyped_split_or_key_gets_a_suggestion() {
    let folder = copy_of("tar");
    let error = Dataset::open_split(folder.path(), "trian").unwrap_err();
    assert!(error.to_string().ends_with("did you mean \"train\"?"));
    let dataset = Dataset::open(folder.path()).unwrap();
    let error = dataset.get_by_key("train/cat/1.png").unwrap_err();
    assert!(error.to_string().ends_with("did you mean \"cat/1\"?"));
}

#[test]
fn a_snapshot_reopens_its_split_only_while_the_dataset_still_begins_so() {
    let folder = copy_of("appended");
    let dataset = Dataset::open(folder.path()).unwrap();
    let catalog = dataset.catalog();
    let mut before_append = catalog.manifest().clone();
    let split = before_append.splits.get_mut("train").unwrap();
    split.segments.truncate(1);
    let old_samples = split.segments[0].samples();
    let snapshot = crate::snapshot::of(&before_append, "train");

    let reopened = catalog.reopen("train", "old", Some(snapshot)).unwrap();
    assert_eq!(reopened.len() as u64, old_samples);
    assert_eq!(reopened.fingerprint(), "old");
    let another = Dataset::open(copy_of("tar").path()).unwrap().snapshot();
    assert!(catalog.reopen("train", "old", Some(another)).is_err());
    assert!(catalog.reopen("train", "old", None).is_err());
}

#[test]
fn a_cache_serves_samples_whose_shards_are_gone() {
    let folder = copy_of("tar");
    let cache = TempDir::new().unwrap();
    let options = Options {
        cache: Some(CachePlace::Folder(cache.path().into())),
        ..Options::default()
    };
    let read_all = || {
        let dataset = Dataset::open_with(folder.path(), &options).unwrap();
        Vec::from_iter(dataset.iter().map(|sample| contents(&sample.unwrap())))
    };
    let first = read_all();
    fs::remove_file(folder.path().join("train-000000.tar")).unwrap();
    assert_eq!(read_all(), first);
}
