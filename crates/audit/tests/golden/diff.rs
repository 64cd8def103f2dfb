use std::fs;

use shardpack_audit::{Change, diff, open_any};

use crate::fixtures::{catalog, copy_of, edit, golden, store};

fn lines(changes: &[Change]) -> Vec<String> {
    let line = |change: &Change| format!("{} {}: {}", change.split, change.key, change.detail);
    changes.iter().map(line).collect()
}

#[test]
fn format_and_compression_make_no_difference() {
    for other in ["tfrecord", "zstd"] {
        let difference = diff(&catalog("tar"), &catalog(other), None).unwrap();
        assert!(difference.same && !difference.renumbered);
        assert_eq!(difference.unchanged_samples, 9);
    }
}

#[test]
fn a_split_that_only_one_has_is_removed_or_added() {
    let forwards = diff(&catalog("tar"), &catalog("appended"), None).unwrap();
    assert!(!forwards.same && forwards.added.is_empty());
    assert_eq!(lines(&forwards.removed), ["val cat/1: ", "val dog/2: "]);
    let backwards = diff(&catalog("appended"), &catalog("tar"), None).unwrap();
    assert_eq!(backwards.added, forwards.removed);
}

#[test]
fn other_class_numbers_are_a_difference_but_relabel_no_sample() {
    let difference = diff(&catalog("tar"), &catalog("appended"), Some("train")).unwrap();
    assert!(!difference.same && difference.renumbered);
    assert_eq!(difference.unchanged_samples, 7);
}

#[test]
fn a_change_says_which_part_of_the_sample_differs() {
    // Without a manifest the shards are indexed anew, so the hashes are those of the edited bytes.
    let original = copy_of("tar");
    let edited = copy_of("tar");
    for copy in [&original, &edited] {
        for name in ["manifest.json", "train-g1.index", "val-g1.index"] {
            fs::remove_file(copy.path().join(name)).unwrap();
        }
    }
    let json = fs::read(golden("source/val/dog/2.json")).unwrap();
    edit(edited.path().join("val-000000.tar"), |shard| {
        let start = shard.windows(json.len()).position(|bytes| bytes == json);
        shard[start.unwrap() + 2] ^= 1;
    });
    let [before, after] = [&original, &edited].map(|copy| open_any(&store(copy), &()).unwrap());
    let difference = diff(&before.catalog, &after.catalog, None).unwrap();
    assert_eq!(lines(&difference.changed), ["val dog/2: other fields"]);
    assert_eq!(difference.unchanged_samples, 8);

    let relabelled = diff(&catalog("tar"), &after.catalog, Some("val")).unwrap();
    assert_eq!(
        lines(&relabelled.relabelled),
        ["val cat/1: cat -> 0", "val dog/2: dog -> 1"]
    );
}

#[test]
fn a_split_that_neither_has_is_an_error() {
    assert!(diff(&catalog("tar"), &catalog("zstd"), Some("test")).is_err());
}
