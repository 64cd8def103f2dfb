use shardpack_runtime::Result;
use shardpack_storage::Store;

use super::{Tree, samples};
use crate::{Options, Source, discover, open_tree};

fn tar_of(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(path, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, path, content).unwrap();
    }
    builder.into_inner().unwrap()
}

fn discover_in(archive: &[u8]) -> Result<Source> {
    let tree = Tree::of("").with("archive", archive);
    let store = open_tree(&Store::new(tree.0.path().join("archive"))?, &())?;
    discover(&store, &Options::default(), 0, 1, &())
}

#[test]
fn a_top_folder_that_holds_everything_is_dropped() {
    let tar = tar_of(&[("pets/cat/a.jpg", b""), ("pets/dog/b.jpg", b"")]);
    let source = discover_in(&tar).unwrap();
    assert_eq!(samples(&source), ["train cat/a=cat", "train dog/b=dog"]);
}

#[test]
fn tars_within_a_tar_are_folders() {
    let inner = tar_of(&[("a.jpg", b"")]);
    let source = discover_in(&tar_of(&[("n1.tar", &inner), ("n2.tar", &inner)])).unwrap();
    assert_eq!(samples(&source), ["train n1/a=n1", "train n2/a=n2"]);
}

#[test]
fn a_tar_that_ends_between_two_members_is_refused() {
    let tar = tar_of(&[("a.jpg", b""), ("b.jpg", b"")]);
    let error = discover_in(&tar[..512]).unwrap_err();
    assert!(error.to_string().ends_with("; download or make it again"));
}
