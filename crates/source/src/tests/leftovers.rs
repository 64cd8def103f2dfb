//! Warnings of what goes unused, and their hints.

use super::{Tree, messages};

#[track_caller]
fn assert_says(tree: Tree, expected: &str) {
    let said = messages(&tree.discover());
    assert!(said.contains(expected), "{said}");
}

#[test]
fn ordinary_sources_get_no_warning() {
    let voc = Tree::of(
        "JPEGImages/0001.jpg JPEGImages/0002.jpg Annotations/0001.xml Annotations/0002.xml",
    );
    let lists = ["Main/trainval", "Main/cat_trainval", "Layout/trainval"];
    let voc = lists.iter().fold(voc, |tree, list| {
        tree.with(&format!("ImageSets/{list}.txt"), "0001 1\n0002 -1")
    });
    let with_sums = Tree::of("cat/1.jpg dog/2.jpg")
        .with("md5sums.txt", "0a cat/1.jpg\n0b dog/2.jpg")
        .with("ATTRIBUTION.txt", "Many");
    let classes = [
        "mask/1.jpg no_mask/1.jpg",
        "test_tube/1.jpg train_station/1.jpg",
    ]
    .map(Tree::of);
    for tree in [voc, with_sums].into_iter().chain(classes) {
        assert_eq!(messages(&tree.discover()), "");
    }
}

#[test]
fn a_hint_has_one_table_for_each_split_and_keeps_its_name() {
    let mut tree = Tree::of("cat/1.jpg cat/2.jpg cat/3.jpg cat/4.jpg");
    for fold in 1..=10 {
        tree = tree.with(&format!("train{fold}.txt"), "cat/1.jpg\ncat/2.jpg");
        tree = tree.with(&format!("val{fold}.txt"), "cat/3.jpg\ncat/4.jpg");
    }
    assert_says(tree, "pass --labels train=train1.txt --labels val=val1.txt");

    let tree = Tree::of("train/1.jpg test/1.jpg")
        .with("Training.csv", "file,label\n1.jpg,a")
        .with("Testing.csv", "file,label\n1.jpg,a");
    assert_says(
        tree,
        "pass --labels test=Testing.csv --labels train=Training.csv",
    );
}

#[test]
fn a_table_of_the_images_gets_the_option_and_what_it_takes() {
    let images = || Tree::of("1.jpg 2.jpg");
    assert_says(
        images().with("t.csv", "file,a,b\n1.jpg,x,y\n2.jpg,y,x"),
        "pass --labels t.csv --no-labels",
    );
    assert_says(
        images().with("t.csv", "file,label\n1.jpg,x\n1.jpg,y\n2.jpg,y"),
        "leaves out 1 of",
    );
    assert_says(
        images().with("categories.txt", "1.jpg x\n2.jpg y"),
        "pass --labels categories.txt",
    );
    assert_says(
        images().with("t.csv", "code,name\nx,y"),
        "are not used: t.csv",
    );
    assert_says(
        images().with("_annotations.csv", "filename,class\n"),
        "it has no rows",
    );
}

#[test]
fn masks_that_are_no_field_get_a_warning() {
    assert_says(
        Tree::of("Skin_Input/a1.jpg Skin_GroundTruth/a1_segmentation.png"),
        "pass --with mask=Skin_GroundTruth",
    );
    assert_says(
        Tree::of("images/1_eye.png mask/1_eye_mask.png manual/1_first.png"),
        "manual/1_first.png are packed neither",
    );
}

#[test]
fn a_hint_leaves_the_masks_as_they_are() {
    let tree = Tree::of("images/1.jpg annotations/trimaps/1.png annotations/xmls/1.xml");
    assert_says(tree, "pass --with xmls=annotations/xmls");
}
