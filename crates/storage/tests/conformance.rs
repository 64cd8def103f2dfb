//! What every back end must do.
//!
//! The suite runs in a temporary folder, or below the location in `SHARDPACK_TEST_LOCATION`, with
//! the storage options in `SHARDPACK_TEST_OPTIONS` (one `key=value` a line). A location that can
//! only be read takes the tests of reading: `SHARDPACK_TEST_FOLDER` then names the folder that it
//! serves.

use std::env;
use std::hash::{BuildHasher, RandomState};

use shardpack_runtime::{ErrorKind, Result, parallel_map};
use shardpack_storage::{EntryKind, StorageOptions, Store, StoreExt};
use tempfile::TempDir;

/// A fresh folder.
struct Place {
    location: String,
    store: Store,
    /// The way to put files there, which for a web server is not the store itself.
    writer: Store,
    _folder: TempDir,
}

fn below(location: &str, name: &str) -> String {
    let (folder, query) = location.split_at(location.find('?').unwrap_or(location.len()));
    format!("{}/{name}{query}", folder.trim_end_matches('/'))
}

fn open(location: &str) -> Store {
    let options = env::var("SHARDPACK_TEST_OPTIONS").unwrap_or_default();
    let options: StorageOptions = options
        .lines()
        .filter_map(|line| line.split_once('='))
        .collect();
    Store::with_options(location, &options).unwrap()
}

fn readable() -> Place {
    let folder = tempfile::tempdir().unwrap();
    let root =
        env::var("SHARDPACK_TEST_LOCATION").unwrap_or_else(|_| folder.path().display().to_string());
    let name = format!("conformance-{:x}", RandomState::new().hash_one(()));
    let location = below(&root, &name);
    let store = open(&location);
    let writer = match store.check_writable() {
        Ok(()) => store.clone(),
        Err(_) => {
            let served = env::var("SHARDPACK_TEST_FOLDER")
                .expect("SHARDPACK_TEST_FOLDER names the served folder");
            open(&below(&served, &name))
        }
    };
    Place {
        location,
        store,
        writer,
        _folder: folder,
    }
}

/// `None` for a store that can only be read, which must then say so.
fn writable() -> Option<Place> {
    let place = readable();
    if place.store.check_writable().is_ok() {
        return Some(place);
    }
    assert_eq!(kind(place.store.write("a", b"")), ErrorKind::Usage);
    assert_eq!(kind(place.store.remove("a")), ErrorKind::Usage);
    assert_eq!(kind(place.store.names("")), ErrorKind::Usage);
    None
}

fn kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("it should fail").kind()
}

fn pattern(bytes: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..65_521_u32)
        .map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8)
        .collect();
    period.repeat(bytes / period.len() + 1)[..bytes].to_vec()
}

#[test]
fn reading_a_range_gives_exactly_its_bytes() {
    let Place { store, writer, .. } = &readable();
    let content = pattern(1_000_000);
    writer.write("a/b", &content).unwrap();
    let file = store.open("a/b", 1_000_000).unwrap();
    for (start, end) in [
        (0, 1),
        (5, 5),
        (17, 700_000),
        (999_999, 1_000_000),
        (0, 1_000_000),
    ] {
        let expected = &content[start as usize..end as usize];
        assert!(file.read(start..end).unwrap() == expected, "{start}..{end}");
    }
    assert_eq!(kind(file.read(999_999..1_000_001)), ErrorKind::Data);
}

#[test]
fn reading_whole_files_works_for_any_size() {
    let Place { store, writer, .. } = &readable();
    for bytes in [0, 1, 300_000] {
        let name = format!("file{bytes}");
        let content = pattern(bytes as usize);
        let mut out = vec![7];
        writer.write(&name, &content).unwrap();
        assert_eq!(store.size(&name).unwrap(), Some(bytes));
        assert!(store.read(&name, bytes).unwrap().unwrap() == content);
        store.read_into(&name, bytes, &mut out).unwrap();
        assert!(out[0] == 7 && out[1..] == content);
    }
}

#[test]
fn reading_a_file_of_another_size_is_damage() {
    let Place { store, writer, .. } = &readable();
    writer.write("a", b"0123456789").unwrap();
    for (bytes, range) in [(9, 0..4), (11, 0..4), (11, 8..11), (20, 15..20)] {
        let error = store
            .open("a", bytes)
            .and_then(|file| file.read(range))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data, "{error}");
        let start = format!("{}: it has 10 bytes", store.describe("a"));
        assert!(error.to_string().starts_with(&start), "{error}");
        assert_eq!(
            kind(store.read_into("a", bytes, &mut Vec::new())),
            ErrorKind::Data
        );
    }
    assert_eq!(kind(store.read("a", 9)), ErrorKind::Data);
}

#[test]
fn reading_a_missing_file_says_so() {
    let Place { store, .. } = &readable();
    assert_eq!(store.size("a").unwrap(), None);
    assert_eq!(store.read("a", 9).unwrap(), None);
    assert_eq!(
        kind(store.open("a", 9).and_then(|file| file.read(0..4))),
        ErrorKind::NotFound
    );
}

#[test]
fn reading_keeps_odd_characters_in_names() {
    let Place { store, writer, .. } = &readable();
    let mut names = vec![
        "100%", "a%20b", "a b", "a+b", "#1", "[x]~", "why?", "a&b=c", "café", "it's",
    ];
    names.retain(|name| writer.naming().escape(name.as_bytes()) == name.as_bytes());
    for name in &names {
        writer.write(name, name.as_bytes()).unwrap();
        assert_eq!(
            store.read(name, 99).unwrap().as_deref(),
            Some(name.as_bytes()),
            "{name}"
        );
    }
    names.sort_unstable();
    assert_eq!(
        writer.names("").unwrap(),
        Vec::from_iter(names.iter().map(|name| name.as_bytes()))
    );
    for name in &names {
        writer.remove(name).unwrap();
    }
    assert!(writer.names("").unwrap().is_empty());
}

#[test]
fn a_store_contains_what_lies_below_it() {
    let Place {
        store, location, ..
    } = &readable();
    let a = open(&below(location, "a"));
    let ab = open(&below(location, "ab"));
    assert!(store.contains(store) && store.contains(&a));
    assert!(!a.contains(store) && !a.contains(&ab));
}

#[test]
fn names_are_the_direct_children() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    for path in ["a", "b/c", "b/d/e", "bb/f"] {
        store.write(path, b"x").unwrap();
    }
    assert_eq!(
        store.names("").unwrap(),
        ["a", "b", "bb"].map(str::as_bytes)
    );
    assert_eq!(store.names("b").unwrap(), [b"c", b"d"]);
    match store.names("none") {
        Ok(names) => assert!(names.is_empty()),
        Err(error) => assert_eq!(error.kind(), ErrorKind::NotFound),
    }
}

#[test]
fn a_walk_shows_folders_and_stops_at_what_is_not_wanted() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    for path in ["a/b/c/d/e/f", "a/b/c/d/no/g/h", "a/no", "no/i"] {
        store.write(path, b"xy").unwrap();
    }
    store.write("empty", b"").unwrap();
    let entries = store.walk(4, |path| !path.ends_with(b"no"), &()).unwrap();
    let shown = entries.iter().map(|entry| {
        let path = String::from_utf8_lossy(&entry.path);
        match &entry.kind {
            EntryKind::File { bytes, .. } => format!("{path}={bytes}"),
            EntryKind::Folder => format!("{path}/"),
            other => format!("{path}:{other:?}"),
        }
    });
    assert_eq!(
        shown.collect::<Vec<_>>().join(" "),
        "a/ a/b/ a/b/c/ a/b/c/d/ a/b/c/d/e/ a/b/c/d/e/f=2 a/b/c/d/no:Excluded \
         a/no:Excluded empty=0 no:Excluded"
    );
    assert_eq!(
        store.walk(4, |path| !path.ends_with(b"no"), &()).unwrap(),
        entries
    );
}

#[test]
fn a_listing_longer_than_a_page_of_s3_is_complete() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    let names: Vec<Vec<u8>> = (0..1010).map(|n| format!("{n:04}.txt").into()).collect();
    parallel_map(&names, 16, |name| store.write(name, b"x")).unwrap();
    assert_eq!(store.names("").unwrap(), names);
    assert_eq!(store.walk(4, |_| true, &()).unwrap().len(), names.len());
}

#[test]
fn creating_never_replaces() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    store.check_creatable("a").unwrap();
    store.write("a", b"first").unwrap();
    assert_eq!(kind(store.check_creatable("a")), ErrorKind::AlreadyExists);
    assert_eq!(kind(store.write("a", b"second")), ErrorKind::AlreadyExists);
    assert_eq!(
        kind(store.write("a", &pattern(9 << 20))),
        ErrorKind::AlreadyExists
    );
    assert_eq!(store.read("a", 99).unwrap().unwrap(), b"first");
}

#[test]
fn overwriting_takes_the_place_of_any_file() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    for content in [b"first".to_vec(), pattern(9 << 20), b"third".to_vec()] {
        let mut sink = store.overwrite("a").unwrap();
        sink.write(&content).unwrap();
        sink.finish().unwrap();
        assert!(store.read("a", 10 << 20).unwrap().unwrap() == content);
    }
}

#[test]
fn of_two_writers_of_a_large_file_only_one_succeeds() {
    let Some(Place {
        store, location, ..
    }) = &writable()
    else {
        return;
    };
    let mut large = store.create("a").unwrap();
    large.write(&pattern(9 << 20)).unwrap();
    let results = [store.write("a", b"small"), large.finish()];
    let failures: Vec<_> = results
        .into_iter()
        .filter_map(|result| Some(result.err()?.kind()))
        .collect();
    assert!(
        failures == [ErrorKind::AlreadyExists] || location.starts_with("gs:"),
        "{failures:?}"
    );
}

#[test]
fn a_large_file_arrives_whole() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    for bytes in [16 << 20, (17 << 20) + 3] {
        let name = bytes.to_string();
        let content = pattern(bytes);
        let mut sink = store.create(&name).unwrap();
        for piece in content.chunks(3_000_001) {
            sink.write(piece).unwrap();
        }
        sink.finish().unwrap();
        assert!(store.read(&name, u64::MAX).unwrap().unwrap() == content);
    }
}

#[test]
fn an_abandoned_file_can_be_written_again() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    store.create("a").unwrap().write(&pattern(9 << 20)).unwrap();
    assert!(store.local_path().is_some() || store.size("a").unwrap().is_none());
    store.remove("a").unwrap();
    store.write("a", b"whole").unwrap();
}

#[test]
fn replacing_needs_the_expected_content() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    store.write("work/other", b"").unwrap();
    let replace = |expected: Option<&str>, new: &str| {
        store.replace("a", expected.map(str::as_bytes), new.as_bytes(), "work/a")
    };
    assert_eq!(kind(replace(Some("one"), "two")), ErrorKind::AlreadyExists);
    replace(None, "one").unwrap();
    for wrong in [None, Some("own"), Some("o")] {
        assert_eq!(kind(replace(wrong, "two")), ErrorKind::AlreadyExists);
    }
    replace(Some("one"), "two").unwrap();
    assert_eq!(store.read("a", 9).unwrap().unwrap(), b"two");
}

#[test]
fn removing_takes_only_what_was_named() {
    let Some(Place { store, .. }) = &writable() else {
        return;
    };
    for path in ["a/b", "c"] {
        store.write(path, b"x").unwrap();
    }
    store.remove_folder("a").unwrap();
    assert_eq!(store.size("a/b").unwrap(), Some(1));
    for _ in 0..2 {
        store.remove("a/b").unwrap();
    }
    store.remove_folder("a").unwrap();
    assert_eq!(store.names("").unwrap(), [b"c"]);
}
