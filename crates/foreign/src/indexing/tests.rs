use super::*;
use crate::find;
use crate::fixtures::List::{Bytes, Floats, Integers};
use crate::fixtures::{Folder, PGM, codes, fields, frame, golden, keys, record, tar};

fn folder_of(shard: &[u8]) -> Folder {
    Folder::new(&[("s.tar", shard)])
}

/// The shard is gone afterwards, so only the index can be read.
fn survey_of(shard: &[u8]) -> IndexedShards {
    folder_of(shard).index_shards()
}

#[test]
fn the_golden_shards_give_the_golden_indexes() {
    let options = IndexingOptions {
        generation: 1,
        ..IndexingOptions::default()
    };
    for name in ["foreign-tar", "foreign-tfrecord"] {
        let store = golden(name);
        let indexed = index_shards(find(&store, &()).unwrap(), &options, &()).unwrap();
        let expected = Catalog::open(store).unwrap();
        assert_eq!(indexed.manifest.splits, expected.manifest().splits);
        assert_eq!(indexed.manifest.classes, expected.manifest().classes);
    }
}

#[test]
fn members_become_fields_in_small_letters_and_folders_name_the_classes() {
    let folder = folder_of(&tar(&[
        ("dog/1.PGM", PGM),
        ("dog/1.cls", b"1\n"),
        ("cat/1.cls", b"0"),
        ("none.cls", b"-1"),
    ]));
    let indexed = folder.index_shards();
    assert_eq!(indexed.problems, []);
    assert_eq!(keys(&indexed), ["dog/1", "cat/1", "none"]);
    assert_eq!(fields(&indexed, 0), ["cls=1\n", "pgm=PGM"]);
    assert_eq!(indexed.manifest.classes, ["cat", "dog"]);
    let dataset = indexed.catalog().unwrap().dataset(None).unwrap();
    assert_eq!(dataset.labels().unwrap(), [1, 0, -1]);
}

#[test]
fn classes_are_numbers_unless_names_and_labels_agree_one_to_one() {
    let two_names = tar(&[("a/1.cls", b"0"), ("b/1.cls", b"0"), ("c/1.cls", b"1")]);
    let one_name = tar(&[("a/1.cls", b"0"), ("a/2.cls", b"1")]);
    let split_name = tar(&[("train/1.cls", b"0"), ("a/2.cls", b"1")]);
    for shard in [two_names, one_name, split_name] {
        assert_eq!(survey_of(&shard).manifest.classes, ["0", "1"]);
    }
}

#[test]
fn a_list_of_labels_wins_over_one_label() {
    let indexed = survey_of(&tar(&[("a.cls", b"7"), ("a.labels.json", b"[0, 2]")]));
    assert!(indexed.manifest.multi_label);
    assert_eq!(indexed.manifest.classes, ["0", "1", "2"]);
}

#[test]
fn what_loses_no_sample_is_a_warning_and_comes_once_for_a_shard() {
    let first = tar(&[
        ("a.cls", b"cat"),
        ("a.jpg", b"?"),
        ("README", b""),
        ("b.cls", b"2000000"),
    ]);
    let second = tar(&[("LICENSE", b""), ("c.cls", b"1")]);
    let indexed = survey_of(&[first, second].concat());
    assert_eq!(keys(&indexed), ["a", "b", "c"]);
    let found: Vec<_> = indexed
        .problems
        .iter()
        .map(|problem| problem.code)
        .collect();
    assert_eq!(
        found,
        [
            "bad-label",
            "bad-image",
            "stray-member",
            "early-end",
            "labels-from-one"
        ]
    );
    assert_eq!(indexed.problems[0].key.as_deref(), Some("a"));
    assert!(
        indexed.problems[2]
            .message
            .starts_with("2 of its members, such as README,")
    );
    assert!(indexed.problems[3].message.starts_with("at offset 3584:"));
    assert!(Problem::refuse_any(&indexed.problems, &indexed.store, "").is_ok());
}

#[test]
fn features_become_a_key_an_image_a_label_and_fields() {
    let folder = folder_of(&record(&[
        ("image/encoded", Bytes(&[PGM])),
        ("image/filename", Bytes(&[b"a.b.JPEG"])),
        ("image/class/label", Integers(&[0])),
        ("image/class/synset", Bytes(&[b"n01"])),
        ("image", Bytes(&[b"raw"])),
        ("box", Floats(&[0.1, f32::NAN])),
        ("tags", Bytes(&[b"x", b"\xff"])),
    ]));
    let indexed = folder.index_shards();
    assert_eq!(keys(&indexed), ["a.b"]);
    assert_eq!(indexed.manifest.classes, ["n01"]);
    assert_eq!(
        fields(&indexed, 0),
        [
            r#"box.json=[0.1,"NaN"]"#,
            "cls=0",
            "image/class/synset=n01",
            "image/filename=a.b.JPEG",
            "image_=raw",
            "pgm=PGM",
            r#"tags.json=["x",{"base64":"/w=="}]"#,
        ]
    );
}

#[test]
fn an_image_is_found_by_its_content_and_records_without_keys_are_numbered() {
    let first = record(&[("photo", Bytes(&[PGM])), ("label", Integers(&[0, 2]))]);
    let second = record(&[("img", Bytes(&[b"raw"])), ("label", Integers(&[-1]))]);
    let folder = Folder::new(&[("a/s.tfrecord", &[first, second].concat())]);
    let indexed = folder.index_shards();
    assert_eq!(keys(&indexed), ["a/s/0", "a/s/1"]);
    assert_eq!(fields(&indexed, 0), ["labels.json=[0,2]", "pgm=PGM"]);
    assert_eq!(fields(&indexed, 1), ["img=raw"]);
}

#[test]
fn the_features_that_we_write_beside_an_image_are_no_fields() {
    let folder = folder_of(&record(&[
        ("key", Bytes(&[b"k"])),
        ("image/encoded", Bytes(&[PGM])),
        ("image/width", Integers(&[2])),
    ]));
    let indexed = folder.index_shards();
    assert_eq!(keys(&indexed), ["k"]);
    assert_eq!(fields(&indexed, 0), ["pgm=PGM"]);
}

#[test]
fn a_key_may_not_come_twice_in_a_split_unless_keys_are_numbered() {
    let shard = tar(&[("a.txt", b"")]);
    let folder = Folder::new(&[
        ("train-0.tar", &shard),
        ("train-1.tar", &shard),
        ("val-0.tar", &shard),
    ]);
    let problems = folder.index_shards().problems;
    assert_eq!(codes(&problems), [("repeated-key", "train-1.tar")]);
    assert_eq!(
        problems[0].message,
        "at offset 0: the key \"a\" is also that of the sample at offset 0 of train-0.tar; \
         --number-keys gives each sample a key of its own"
    );

    let options = IndexingOptions {
        generation: 1,
        number_keys: true,
        entry_points: false,
    };
    let numbered = index_shards(find(&folder.store(), &()).unwrap(), &options, &()).unwrap();
    assert_eq!(numbered.problems, []);
    assert_eq!(keys(&numbered), ["train-0/0", "train-1/0"]);
}

#[test]
fn members_that_lie_apart_are_told_from_a_repeated_key() {
    let apart = survey_of(&tar(&[("a.txt", b""), ("b.txt", b""), ("a.json", b"")]));
    assert_eq!(codes(&apart.problems), [("apart", "s.tar")]);
    assert_eq!(
        apart.problems[0].message,
        "at offset 1024: members of \"a\" lie apart from those at offset 0, so readers see two \
         samples; make it with `tar --sort=name`, or give it to `pack`"
    );

    let repeated = survey_of(&tar(&[("a.txt", b""), ("b.txt", b""), ("a.txt", b"")]));
    assert_eq!(codes(&repeated.problems), [("repeated-key", "s.tar")]);
}

#[test]
fn a_shard_that_cannot_be_used_is_left_out_and_the_others_are_kept() {
    let whole = tar(&[("a.txt", b"1")]);
    let folder = Folder::new(&[
        ("s-0.tar", &whole),
        ("s-1.tar", &whole[..1024]),
        ("s-2.tar", &tar(&[("b.txt", b""), ("b.txt", b"")])),
        ("s-3.tar", &tar(&[])),
        ("s-4.tar", &frame(b"")),
        ("s-5.tar", b"\x1f\x8b"),
    ]);
    let indexed = folder.index_shards();
    assert_eq!(keys(&indexed), ["a"]);
    assert_eq!(
        codes(&indexed.problems),
        [
            ("other-format", "s-4.tar"),
            ("compressed", "s-5.tar"),
            ("damaged", "s-1.tar"),
            ("damaged", "s-2.tar"),
            ("empty-shard", "s-3.tar"),
        ]
    );
    let refusal = Problem::refuse_any(&indexed.problems, &indexed.store, "mend them").unwrap_err();
    assert_eq!(refusal.to_string().lines().count(), 6);
    assert!(
        refusal
            .to_string()
            .ends_with("; download or write it again\nmend them")
    );
}

#[test]
fn a_record_that_is_no_example_is_damage() {
    assert_eq!(
        survey_of(&frame(b"text")).problems[0].message,
        "at offset 0: a record is not a tf.train.Example; download or write it again"
    );
}
