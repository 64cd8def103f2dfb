use std::fs;
use std::path::Path;

use shardpack_audit::{ErrorKind, Finding, Severity, ValidateOptions, Verdict, validate};

use crate::fixtures::{copy_of, edit, golden, store};

fn run(dataset: impl AsRef<Path>, configure: impl FnOnce(&mut ValidateOptions)) -> Verdict {
    let mut options = ValidateOptions::default();
    configure(&mut options);
    validate(&store(dataset), &options, &()).unwrap()
}

fn errors(verdict: &Verdict) -> Vec<&Finding> {
    let is_error = |finding: &&Finding| finding.severity == Severity::Error;
    verdict.findings.iter().filter(is_error).collect()
}

#[track_caller]
fn only_error(verdict: &Verdict) -> &Finding {
    let errors = errors(verdict);
    assert!(!verdict.ok && errors.len() == 1, "{errors:#?}");
    errors[0]
}

#[test]
fn sound_datasets_pass_with_every_check() {
    for name in ["tar", "tfrecord", "zstd"] {
        let verdict = run(golden(name), |options| {
            options.decode = true;
            options.source = Some(store(golden("source")));
        });
        assert!(verdict.ok, "{name}: {:#?}", verdict.findings);
        assert_eq!(verdict.samples, 9);
    }
}

#[test]
fn a_flipped_bit_is_traced_to_its_sample_unless_the_check_is_quick() {
    let copy = copy_of("tar");
    edit(copy.path().join("train-000001.tar"), |shard| shard[10] ^= 1);
    let verdict = run(&copy, |_| {});
    let error = only_error(&verdict);
    assert_eq!(error.code, "checksum");
    assert_eq!(error.shard.as_deref(), Some("train-000001.tar"));
    assert_eq!(error.key.as_deref(), Some("dog/indoors/犬"));
    assert!(run(&copy, |options| options.quick = true).ok);
}

#[test]
fn damage_outside_any_sample_shows_in_the_hash_of_the_shard() {
    let copy = copy_of("tar");
    edit(copy.path().join("val-000000.tar"), |shard| shard[6143] = 1);
    let verdict = run(&copy, |_| {});
    let error = only_error(&verdict);
    assert!(error.key.is_none() && error.message.starts_with("its BLAKE3 is "));
}

#[test]
fn a_shard_that_is_cut_short_names_the_first_lost_sample() {
    let copy = copy_of("tar");
    edit(copy.path().join("train-000000.tar"), |shard| {
        shard.truncate(3000)
    });
    let verdict = run(&copy, |_| {});
    let error = only_error(&verdict);
    assert_eq!(error.key.as_deref(), Some("dog/1.jpg"));
    let cause = "it has 3000 bytes where the manifest has 7168, so 2 samples from this one on";
    assert!(error.message.starts_with(cause), "{error}");
}

#[test]
fn all_damaged_files_are_found_in_one_run() {
    let copy = copy_of("tar");
    edit(copy.path().join("train-g1.index"), |index| index[2000] ^= 1);
    fs::remove_file(copy.path().join("val-000000.tar")).unwrap();
    let verdict = run(&copy, |_| {});
    let codes: Vec<_> = errors(&verdict).iter().map(|error| error.code).collect();
    assert_eq!(codes, ["index", "missing"]);
}

#[test]
fn a_damaged_manifest_is_a_finding() {
    let copy = copy_of("tar");
    edit(copy.path().join("manifest.json"), |json| {
        json.truncate(1000)
    });
    assert_eq!(only_error(&run(&copy, |_| {})).code, "manifest");
}

#[test]
fn a_shard_that_the_manifest_does_not_list_fails_only_a_strict_check() {
    let copy = copy_of("foreign-tar");
    for name in ["old.tar", "old.tar.idx", ".hidden.tar"] {
        fs::write(copy.path().join(name), "").unwrap();
    }
    let verdict = run(&copy, |_| {});
    let unlisted = verdict
        .findings
        .iter()
        .filter(|finding| finding.code == "stray-file");
    let names: Vec<_> = unlisted.map(|finding| finding.shard.as_deref()).collect();
    assert_eq!(names, [Some("old.tar")]);
    assert!(verdict.ok && !run(&copy, |options| options.strict = true).ok);
}

#[test]
fn images_that_do_not_decode_are_found_only_on_request() {
    assert!(run(golden("draws"), |_| {}).ok);
    let verdict = run(golden("draws"), |options| options.decode = true);
    assert!(!verdict.ok);
    for error in errors(&verdict) {
        assert_eq!(error.code, "decode");
        assert_eq!(error.split.as_deref(), Some("damaged"));
    }
}

#[test]
fn the_index_shows_what_may_spoil_training() {
    let verdict = run(golden("tar"), |options| options.quick = true);
    let lines: Vec<_> = verdict.findings.iter().map(Finding::to_string).collect();
    for expected in [
        "warning [exif-rotation] train-000000.tar, key \"dog/1.jpg\": its EXIF orientation is 6, \
         so it is upright only with exif=True",
        "warning [wrong-extension] train-000001.tar, key \"dog/indoors/犬\": its name ends in JPEG, \
         but it holds png",
    ] {
        assert!(lines.iter().any(|line| line == expected), "{lines:#?}");
    }
}

#[test]
fn the_source_is_compared_in_both_directions() {
    let source = copy_of("source");
    let path = |name| source.path().join(name);
    edit(path("train/cat/1.json"), |json| json[2] ^= 1);
    fs::rename(path("val/dog/2.png"), path("val/dog/3.png")).unwrap();
    let verdict = run(golden("tar"), |options| {
        options.source = Some(store(&source))
    });
    let messages: Vec<_> = errors(&verdict)
        .iter()
        .map(|error| error.message.split_once("; `pack --sync` ").unwrap().0)
        .collect();
    assert_eq!(
        messages,
        [
            "train/cat/1.json differs from what was packed",
            "val/dog/2.png is not in the source",
            "val/dog/3.png is in the source but not in the dataset",
        ]
    );

    let verdict = run(golden("tar"), |options| {
        options.source = Some(store(&source));
        options.split = Some("train".into());
    });
    assert_eq!(only_error(&verdict).code, "source-changed");
}

#[test]
fn a_quick_check_cannot_decode() {
    let mut options = ValidateOptions::default();
    options.quick = true;
    options.decode = true;
    let error = validate(&store(golden("tar")), &options, &()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
}
