use std::fs;

use shardpack_audit::{ErrorKind, UnpackOptions, unpack};
use tempfile::TempDir;

use crate::fixtures::{catalog, golden, store};

#[test]
fn files_come_back_at_their_source_paths_and_a_second_run_keeps_them() {
    let folder = TempDir::new().unwrap();
    for _ in 0..2 {
        let unpacked = unpack(
            &catalog("tfrecord"),
            &store(&folder),
            &UnpackOptions::default(),
            &(),
        )
        .unwrap();
        assert_eq!(unpacked.samples, 9);
        for path in [
            "train/dog/indoors/犬.JPEG",
            "train/dog/1.cls",
            "val/dog/2.json",
        ] {
            let restored = fs::read(folder.path().join(path)).unwrap();
            assert_eq!(restored, fs::read(golden("source").join(path)).unwrap());
        }
    }
}

#[test]
fn a_sample_that_came_from_no_files_gets_one_for_each_field() {
    let folder = TempDir::new().unwrap();
    unpack(
        &catalog("written"),
        &store(&folder),
        &UnpackOptions::default(),
        &(),
    )
    .unwrap();
    let caption = fs::read_to_string(folder.path().join("both.txt")).unwrap();
    assert_eq!(caption, "a cat and a dog, indoors");
}

#[test]
fn nothing_is_written_if_another_file_is_in_the_way() {
    let folder = TempDir::new().unwrap();
    let other = folder.path().join("val/dog/2.png");
    fs::create_dir_all(other.parent().unwrap()).unwrap();
    fs::write(&other, "mine").unwrap();
    let error = unpack(
        &catalog("tar"),
        &store(&folder),
        &UnpackOptions::default(),
        &(),
    )
    .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read_to_string(other).unwrap(), "mine");
    assert!(!folder.path().join("train").exists());
}
