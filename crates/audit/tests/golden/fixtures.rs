//! The golden datasets, and copies of them that a test may change.

use std::fs;
use std::path::{Path, PathBuf};

use shardpack_audit::Store;
use shardpack_reader_core::Catalog;
use tempfile::TempDir;

pub fn golden(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    root.join("../../format-spec/golden").join(name)
}

pub fn store(path: impl AsRef<Path>) -> Store {
    Store::new(path.as_ref()).unwrap()
}

pub fn catalog(name: &str) -> Catalog {
    Catalog::open(store(golden(name))).unwrap()
}

pub fn copy_of(name: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    copy_tree(&golden(name), copy.path());
    copy
}

fn copy_tree(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap() {
        let entry = entry.unwrap();
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy_tree(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

pub fn edit(path: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}
