use shardpack_runtime::ErrorExt;

use super::{Tree, bad_files, first_json, samples};

#[track_caller]
fn check(tree: &Tree, layout: &str, expected: &[&str]) {
    let source = tree.discover();
    assert_eq!(source.layout, layout);
    assert_eq!(samples(&source), expected);
}

#[test]
fn folders_give_splits_and_classes() {
    let tree = Tree::of("train/dog/1.jpg train/cat/1.jpg val/cat/2.png .git/3.jpg");
    check(
        &tree,
        "folders",
        &["train cat/1=cat", "train dog/1=dog", "val cat/2=cat"],
    );
    assert_eq!(tree.discover().classes, ["cat", "dog"]);
}

#[test]
fn folders_that_could_be_splits_or_classes_need_the_classes_layout() {
    let tree = Tree::of("train/1.jpg test/1.jpg bus/1.jpg");
    let error = tree.discover_with(|_| {}).unwrap_err();
    assert_eq!(
        error.cause(),
        "its folders could be splits or classes: test, train, bus"
    );
    let source = tree.discover_with(|options| options.layout = Some("classes".into()));
    let expected = [
        "train bus/1=bus",
        "train test/1=test",
        "train train/1=train",
    ];
    assert_eq!(samples(&source.unwrap()), expected);
}

#[test]
fn captions_drop_the_repeats_from_folder_names() {
    let tree = Tree::of("10_dog/a.jpg 10_dog/a.txt 5_cat/b.jpg 5_cat/b.caption");
    check(
        &tree,
        "captions",
        &["train 10_dog/a=dog +txt", "train 5_cat/b=cat +caption"],
    );
}

#[test]
fn tiny_imagenet_labels_val_from_its_list() {
    let tree = Tree::of("train/n1/images/a.JPEG val/images/v.JPEG test/images/t.JPEG")
        .with("val/val_annotations.txt", "v.JPEG\tn1\t0\t0\t9\t9\n");
    let expected = ["test images/t", "train n1/images/a=n1", "val images/v=n1"];
    check(&tree, "tiny-imagenet", &expected);
}

#[test]
fn kaggle_imagenet_keeps_the_ids_of_absent_classes() {
    let tree = Tree::of("ILSVRC/Data/CLS-LOC/train/n2/a.JPEG ILSVRC/Data/CLS-LOC/val/v.JPEG")
        .with("LOC_synset_mapping.txt", "n1 tench\nn2 goldfish\n")
        .with(
            "LOC_val_solution.csv",
            "ImageId,PredictionString\nv,n2 1 2 3 4\n",
        );
    check(&tree, "kaggle-imagenet", &["train n2/a=n2", "val v=n2"]);
    assert_eq!(tree.discover().classes, ["n1", "n2"]);
}

#[test]
fn cub_joins_its_lists_by_number() {
    let tree = Tree::of("images/x/a.jpg images/y/b.jpg images/y/c.jpg")
        .with("images.txt", "1 x/a.jpg\n2 y/b.jpg\n")
        .with("image_class_labels.txt", "1 2\n2 1\n")
        .with("classes.txt", "1 Wren\n2 Auk\n")
        .with("train_test_split.txt", "1 1\n2 0\n");
    check(&tree, "cub", &["test y/b=Wren", "train x/a=Auk"]);
    let source = tree.discover();
    assert_eq!(source.classes, ["Wren", "Auk"]);
    assert_eq!(
        bad_files(&source),
        ["images/y/c.jpg: it has no line in images.txt"]
    );
}

#[test]
fn cityscapes_attaches_each_annotation() {
    let tree = Tree::of(
        "leftImg8bit/train/ulm/u_leftImg8bit.png leftImg8bit/test/bonn/b_leftImg8bit.png
         gtFine/train/ulm/u_gtFine_labelIds.png gtFine/train/ulm/u_gtFine_polygons.json",
    );
    let expected = [
        "test bonn/b_leftImg8bit",
        "train ulm/u_leftImg8bit +mask +json",
    ];
    check(&tree, "cityscapes", &expected);
}

#[test]
fn voc_takes_the_splits_of_its_masks_first() {
    let tree = Tree::of(
        "JPEGImages/a.jpg JPEGImages/b.jpg Annotations/a.xml Annotations/b.xml
         SegmentationClass/b.png",
    )
    .with("ImageSets/Main/train.txt", "a\nb\n")
    .with("ImageSets/Segmentation/val.txt", "b\n");
    check(&tree, "voc", &["train a +xml", "val b +xml +mask"]);
}

#[test]
fn coco_gives_each_image_its_annotations_as_they_were_written() {
    let json = r#"{"images": [{"id": 7, "file_name": "a.jpg"}],
        "annotations": [{"image_id": "7", "category_id": 9}, {"image_id": 7.0, "category_id": 2}],
        "categories": [{"id": 9, "name": "cat"}, {"id": 2, "name": "dog"}]}"#;
    let tree = Tree::of("train2017/a.jpg val2017/b.jpg")
        .with("annotations/instances_train2017.json", json);
    check(&tree, "coco", &["train a=dog,cat +json", "val b"]);
    let expected = concat!(
        r#"{"image":{"id": 7, "file_name": "a.jpg"},"annotations":["#,
        r#"{"image_id": "7", "category_id": 9},{"image_id": 7.0, "category_id": 2}]}"#
    );
    assert_eq!(first_json(&tree.discover()), expected);
}

#[test]
fn hugging_face_metadata_gives_labels_and_further_images() {
    let metadata = "file_name,label,depth_file_name,text\na.jpg,cat,d.png,a cat\n";
    let tree = Tree::of("train/a.jpg train/d.png").with("train/metadata.csv", metadata);
    check(&tree, "huggingface", &["train a=cat +depth +json"]);
}

#[test]
fn yolo_gives_an_image_without_boxes_an_empty_text() {
    let settings = "train: images/train\nval: images/val\nnames:\n  1: ant\n  0: bee\n";
    let tree = Tree::of("images/train/a.jpg labels/train/a.txt images/val/b.jpg")
        .with("data.yaml", settings);
    check(&tree, "yolo", &["train a +txt", "val b +txt"]);
    assert_eq!(tree.discover().classes, ["bee", "ant"]);
}

#[test]
fn masks_are_paired_by_stem_with_or_without_a_suffix() {
    let tree = Tree::of(
        "train/images/a.jpg train/images/b.jpg train/images/c.jpg test/images/t.jpg
         train/masks/a_mask.png train/masks/b.png",
    );
    check(
        &tree,
        "masks",
        &["test t", "train a +mask", "train b +mask"],
    );
    let expected = [
        "train/images/c.jpg: it has no mask in train/masks/; if it needs none, pass --optional mask",
    ];
    assert_eq!(bad_files(&tree.discover()), expected);
}
