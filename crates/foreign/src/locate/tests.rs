use super::*;
use crate::fixtures::{Folder, golden, tar};

fn refusal(location: &Store) -> Error {
    locate(location, LoneIndex::Refuse, &()).err().unwrap()
}

#[test]
fn a_manifest_makes_a_dataset() {
    let located = locate(&golden("foreign-tar"), LoneIndex::Refuse, &());
    assert!(matches!(located, Ok(Located::Dataset(_))));
}

#[test]
fn an_index_without_a_manifest_is_refused_or_ignored() {
    let folder = Folder::new(&[("train-0.tar", &tar(&[])), ("train-g1.index", b"")]);
    assert!(locate(&folder.store(), LoneIndex::Refuse, &()).is_err());
    let located = locate(&folder.store(), LoneIndex::Ignore, &());
    assert!(matches!(located, Ok(Located::Shards(_))));
}

#[test]
fn a_manifest_itself_and_a_folder_above_a_dataset_are_refused() {
    let manifest = golden("foreign-tar/manifest.json");
    assert_eq!(refusal(&manifest).cause(), "it is a manifest");

    let folder = Folder::new(&[("a/train-0.tar", &tar(&[])), ("a/train-g1.index", b"")]);
    assert_eq!(
        refusal(&folder.store()).cause(),
        "it is not a dataset, but has one below it"
    );
}
