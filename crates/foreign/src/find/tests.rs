use super::*;
use crate::fixtures::{Folder, codes, frame, tar};

fn paths(shards: &Shards) -> Vec<&str> {
    shards.files.iter().map(|file| &*file.path).collect()
}

fn splits_of(names: &[&str]) -> Vec<String> {
    let shard = tar(&[]);
    let files: Vec<_> = names.iter().map(|&name| (name, &shard[..])).collect();
    let shards = find(&Folder::new(&files).store(), &()).unwrap();
    let split_of = |name: &&str| {
        let file = shards.files.iter().find(|file| file.path == *name);
        file.unwrap().split.clone()
    };
    names.iter().map(split_of).collect()
}

#[test]
fn shards_come_in_the_order_of_their_numbers_without_the_files_beside_them() {
    let shard = tar(&[("a.txt", b"a")]);
    let folder = Folder::new(&[
        ("s-10.tar", &shard),
        ("s-9.tar", &shard),
        ("s-9.tar.idx", &shard),
        (".s-8.tar", &shard),
        ("s-9.parquet", b"PAR1"),
        ("README", b"some words"),
    ]);
    let shards = find(&folder.store(), &()).unwrap();
    assert_eq!(paths(&shards), ["s-9.tar", "s-10.tar"]);
    assert_eq!(shards.problems, []);
}

#[test]
fn a_shard_with_no_suffix_is_known_by_its_first_bytes() {
    let folder = Folder::new(&[("data", &frame(b"")), ("notes", b"\x1f\x8b")]);
    assert_eq!(paths(&find(&folder.store(), &()).unwrap()), ["data"]);
}

#[test]
fn a_folder_without_shards_is_empty() {
    let folder = Folder::new(&[("a.jpg", b"a")]);
    assert!(find(&folder.store(), &()).unwrap().is_empty());
}

#[test]
fn a_file_that_is_only_named_like_a_shard_is_reported_with_what_it_is() {
    let cases: [(&str, &[u8], &str); 4] = [
        ("a.tar", b"", "it is empty; download"),
        ("a.TAR.xz", b"\xfd7zXZ", "bzip2 or xz; decompress"),
        (
            "a.tfrecord-0-of-1",
            b"version https://git-lfs",
            "LFS pointer",
        ),
        ("a-0-of-1", b"<html>", "neither a tar header nor"),
    ];
    for (name, bytes, reason) in cases {
        let shards = find(&Folder::new(&[(name, bytes)]).store(), &()).unwrap();
        assert_eq!(codes(&shards.problems), [("not-a-shard", name)]);
        assert!(shards.problems[0].message.contains(reason), "{name}");
    }
}

#[test]
fn a_gap_counts_in_a_folder_but_not_among_chosen_shards() {
    let shard = tar(&[]);
    let folder = Folder::new(&[("s-0.tar", &shard), ("s-2.tar", &shard)]);
    let listed = find(&folder.store(), &()).unwrap();
    assert_eq!(codes(&listed.problems), [("missing", "s-1.tar")]);

    let chosen = find(&folder.location("s-{0,2}.tar"), &()).unwrap();
    assert_eq!(paths(&chosen), ["s-0.tar", "s-2.tar"]);
    assert_eq!(chosen.problems, []);
}

#[test]
fn a_location_may_name_one_shard_or_a_pattern_with_some_missing() {
    let folder = Folder::new(&[("s-0.bin", &tar(&[]))]);
    let one = find(&folder.location("s-0.bin"), &()).unwrap();
    assert_eq!(paths(&one), ["s-0.bin"]);

    let several = find(&folder.location("s-{0..1}.bin"), &()).unwrap();
    assert_eq!(paths(&several), ["s-0.bin"]);
    assert_eq!(codes(&several.problems), [("missing", "s-1.bin")]);
}

#[test]
fn splits_come_from_words_in_the_paths() {
    assert_eq!(splits_of(&["a-0.tar", "b-0.tar"]), ["train", "train"]);
    assert_eq!(
        splits_of(&[
            "x-Val-0.tar",
            "test/0.tar",
            "test/dev.tar",
            "extra-0.tar",
            "0.tar"
        ]),
        ["val", "test", "dev", "extra", "train"]
    );
}
