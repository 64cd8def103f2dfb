//! What a store in the file system does with links, loops and files that change.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;

use shardpack_storage::{EntryKind, ErrorKind, Store};

#[test]
fn a_walk_follows_links_and_names_those_that_lead_nowhere_or_round() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path().join("tree")).unwrap();
    store.write("a/1", b"12").unwrap();
    store.write(".git/x", b"").unwrap();
    Store::new(root.path()).unwrap().write("elsewhere/2", b"123").unwrap();
    for (target, link) in [("../elsewhere", "b"), ("..", "a/up"), ("gone", "broken"), ("self", "self")] {
        symlink(target, root.path().join("tree").join(link)).unwrap();
    }
    let entries = store.walk(4, |path| !path.starts_with(b"."), &()).unwrap();
    let shown = entries.iter().map(|entry| {
        let path = String::from_utf8_lossy(&entry.path);
        match &entry.kind {
            EntryKind::File { bytes, .. } => format!("{path}: {bytes}"),
            EntryKind::Unreadable(reason) => format!("{path}: {reason}"),
            other => format!("{path}: {other:?}"),
        }
    });
    let expected = [
        ".git: Excluded",
        "a: Folder",
        "a/1: 2",
        "a/up: it is a link to a folder above it, which makes a loop",
        "b: Folder",
        "b/2: 3",
        "broken: it is a broken link to gone",
        "self: it is a link in a loop of links",
    ];
    assert_eq!(shown.collect::<Vec<_>>(), expected);
}

#[test]
fn links_that_multiply_the_tree_are_refused() {
    let root = tempfile::tempdir().unwrap();
    for level in 0..40 {
        fs::create_dir(root.path().join(level.to_string())).unwrap();
        for name in ["a", "b"] {
            symlink(format!("../{}", level + 1), root.path().join(format!("{level}/{name}"))).unwrap();
        }
    }
    let error = Store::new(root.path().join("0")).unwrap().walk(4, |_| true, &()).unwrap_err();
    assert!(error.to_string().contains("through links"), "{error}");
}

#[test]
fn a_file_of_another_size_than_expected_is_an_error() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"12345").unwrap();
    for wrong in [0, 4, 6] {
        assert_eq!(store.read_into("f", wrong, &mut Vec::new()).unwrap_err().kind(), ErrorKind::Data);
        assert_eq!(store.open("f", wrong).err().unwrap().kind(), ErrorKind::Data);
    }
    let file = store.open("f", 5).unwrap();
    fs::write(root.path().join("f"), b"12").unwrap();
    assert!(file.read(0..5).unwrap_err().to_string().contains("cut short"));
}

#[test]
fn creating_replaces_nothing_and_follows_no_link() {
    let (root, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"first").unwrap();
    symlink(outside.path(), root.path().join("folder")).unwrap();
    symlink(outside.path().join("new"), root.path().join("file")).unwrap();
    for path in ["f", "f/below", "folder/new", "file"] {
        assert_eq!(store.write(path, b"second").unwrap_err().kind(), ErrorKind::AlreadyExists, "{path}");
    }
    assert_eq!(store.read("f", 10).unwrap().unwrap(), b"first");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}
