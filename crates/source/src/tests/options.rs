use super::{Tree, bad_files, samples, warning_codes};
use crate::Samples;

#[test]
fn patterns_and_lists_choose_the_images() {
    let tree = Tree::of("cat/1.jpg cat/2.png cat/3.jpg dog/1.jpg").with("some.txt", "cat/1\n2\n");
    let source = tree.discover_with(|options| {
        options.include = vec!["cat".into()];
        options.exclude = vec!["*.png".into()];
        options.list = Some("some.txt".into());
    });
    assert_eq!(samples(&source.unwrap()), ["train cat/1=cat"]);
}

#[test]
fn a_pattern_takes_labels_from_names() {
    let tree = Tree::of("cat.1.jpg cat.2.jpg dog.1.jpg other.jpg");
    assert_eq!(warning_codes(&tree.discover()), ["overlooked-labels"]);
    let pattern = r"^(\w+)\.\d";
    let source = tree.discover_with(|options| options.label_regex = Some(pattern.into()));
    let source = source.unwrap();
    assert_eq!(
        samples(&source),
        ["train cat.1=cat", "train cat.2=cat", "train dog.1=dog"]
    );
    assert_eq!(
        bad_files(&source),
        ["other.jpg: --label-regex does not match it"]
    );
}

#[test]
fn cls_files_number_the_folders() {
    let tree = Tree::of("cat/a.jpg dog/b.jpg")
        .with("cat/a.cls", "1")
        .with("dog/b.cls", "0");
    let source = tree.discover();
    assert_eq!(samples(&source), ["train cat/a=cat", "train dog/b=dog"]);
    assert_eq!(source.classes, ["dog", "cat"]);
}

#[test]
fn a_list_of_classes_gives_their_order_in_any_usual_form() {
    for list in [
        "dog\ncat\n",
        "1 cat\n0 dog\n",
        "cat,2\ndog,1\n",
        "dog a barker\ncat a purrer\n",
        "id,name\n1,cat\n0,dog\n",
        r#"["dog", "cat"]"#,
        r#"{"cat": 1, "dog": 0}"#,
    ] {
        let tree = Tree::of("cat/a.jpg dog/b.jpg").with("order.txt", list);
        let source = tree.discover_with(|options| options.classes = Some("order.txt".into()));
        assert_eq!(source.unwrap().classes, ["dog", "cat"], "{list}");
    }
}

#[test]
fn a_holdout_takes_its_share_of_each_class() {
    let tree = Tree::of("a/1.jpg a/2.jpg a/3.jpg a/4.jpg b/1.jpg b/2.jpg");
    let source = tree.discover_with(|options| options.holdout = vec!["val=50%".into()]);
    let val = &source.unwrap().splits[1];
    assert_eq!(val.name, "val");
    let labels: Vec<u32> = val.samples.iter().map(|sample| sample.labels[0]).collect();
    assert_eq!(labels, [0, 0, 1]);
}

#[test]
fn a_folder_outside_the_source_gives_a_field() {
    let depths = Tree::of("a.npy");
    let folder = depths.0.path().into();
    let source =
        Tree::of("a.jpg").discover_with(|options| options.with = vec![("depth".into(), folder)]);
    assert_eq!(samples(&source.unwrap()), ["train a +depth.npy"]);
}

#[test]
fn the_first_extension_makes_the_samples_and_the_others_their_fields() {
    let tree = Tree::of("a.wav a.mid b.mid");
    let source = tree.discover_with(|options| options.ext = vec![".WAV".into(), "mid".into()]);
    assert_eq!(
        samples(&source.unwrap()),
        ["train a +wav +mid", "train b +mid"]
    );
}

#[test]
fn samples_come_back_from_their_bytes() {
    let tree = Tree::of("a.jpg a.json").with("metadata.csv", "file_name,label,age\na.jpg,cat,3\n");
    let mut source = tree.discover();
    let bytes = source.splits[0].samples.to_bytes(0..1);
    let mut copy = Samples::default();
    assert_eq!(copy.extend_from_bytes(&bytes[..bytes.len() - 1]), None);
    copy.extend_from_bytes(&bytes).unwrap();
    source.splits[0].samples = copy;
    assert_eq!(samples(&source), ["train a=cat +json +meta.json"]);
}
