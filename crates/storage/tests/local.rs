//! What a store in the file system does with links, loops and files that change.

use std::fs;
#[cfg(unix)]
use std::os::unix::fs::symlink;

use shardpack_runtime::ErrorKind;
use shardpack_storage::{Store, StoreExt};

#[test]
#[cfg(unix)]
fn a_walk_follows_links_and_names_those_that_lead_nowhere_or_round() {
    use shardpack_storage::EntryKind;

    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path().join("tree")).unwrap();
    store.write("a/1", b"12").unwrap();
    store.write(".git/x", b"").unwrap();
    let above = Store::new(root.path()).unwrap();
    above.write("elsewhere/2", b"123").unwrap();
    for (target, link) in [
        ("../elsewhere", "b"),
        ("..", "a/up"),
        ("gone", "broken"),
        ("self", "self"),
    ] {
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
#[cfg(unix)]
fn links_that_multiply_the_tree_are_refused() {
    let root = tempfile::tempdir().unwrap();
    for level in 0..40 {
        fs::create_dir(root.path().join(level.to_string())).unwrap();
        for name in ["a", "b"] {
            let link = root.path().join(format!("{level}/{name}"));
            symlink(format!("../{}", level + 1), link).unwrap();
        }
    }
    let store = Store::new(root.path().join("0")).unwrap();
    let error = store.walk(4, |_| true, &()).unwrap_err();
    assert!(error.to_string().contains("through links"), "{error}");
}

#[test]
fn a_file_of_another_size_than_expected_is_an_error() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"12345").unwrap();
    for wrong in [0, 4, 6] {
        let error = store.read_into("f", wrong, &mut Vec::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data);
        let error = store.open("f", wrong).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Data);
    }
    let file = store.open("f", 5).unwrap();
    fs::write(root.path().join("f"), b"12").unwrap();
    let error = file.read(0..5).unwrap_err();
    assert!(error.to_string().contains("cut short"));
}

#[test]
#[cfg(unix)]
fn creating_replaces_nothing_and_follows_no_link() {
    let root = tempfile::tempdir().unwrap();
    let outside = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"first").unwrap();
    symlink(outside.path(), root.path().join("folder")).unwrap();
    symlink(outside.path().join("new"), root.path().join("file")).unwrap();
    for path in ["f", "f/below", "folder/new", "file"] {
        assert_eq!(
            store.write(path, b"second").unwrap_err().kind(),
            ErrorKind::AlreadyExists,
            "{path}"
        );
    }
    assert_eq!(store.read("f", 10).unwrap().unwrap(), b"first");
    assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
}

#[test]
fn a_file_that_is_being_read_can_be_removed() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"first").unwrap();
    let file = store.open("f", 5).unwrap();
    let mapped = file.map();
    store.remove("f").unwrap();
    assert_eq!(file.read(0..5).unwrap(), "first");
    assert!(mapped.is_none_or(|bytes| bytes == "first"));
    drop(file);
    assert!(store.names("").unwrap().is_empty());
}

#[test]
fn replacing_leaves_neither_a_spare_nor_a_lock_behind() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("f", b"first").unwrap();
    store
        .replace("f", Some(b"first"), b"second", "spare")
        .unwrap();
    assert_eq!(store.names("").unwrap(), [b"f"]);
}

#[test]
fn a_file_url_names_the_same_files_as_its_path() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path()).unwrap();
    store.write("a b/c d", b"x").unwrap();
    let url = format!("file://{}/a%20b", root.path().display());
    assert_eq!(Store::new(&url).unwrap().names("").unwrap(), [b"c d"]);
    let (folder, name) = Store::of_file(format!("{url}/c%20d"), &Default::default()).unwrap();
    assert_eq!(folder.read(name, 9).unwrap().unwrap(), b"x");
}

#[test]
#[cfg(windows)]
fn no_path_leads_out_of_the_store_or_to_a_device() {
    let root = tempfile::tempdir().unwrap();
    let store = Store::new(root.path().join("store")).unwrap();
    for path in [
        r"..\out",
        "../out",
        "f:stream",
        root.path().join("out").to_str().unwrap(),
    ] {
        assert!(store.write(path, b"x").is_err(), "{path}");
    }
    assert!(!root.path().join("out").exists());
    for name in ["nul", "dot."] {
        store.write(name, b"x").unwrap();
        assert_eq!(store.names("").unwrap(), [name.as_bytes()]);
        store.remove(name).unwrap();
    }
}
