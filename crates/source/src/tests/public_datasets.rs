//! Trees and tables in the forms that public datasets have.

use super::{Tree, first_json, messages, samples};
use crate::Source;

fn with_table(table: &str) -> Source {
    let tree = Tree::of("1.jpg").with("t.txt", table);
    tree.discover_with(|options| options.labels = Some("t.txt".into()))
        .unwrap()
}

#[test]
fn folders_that_differ_only_in_a_split_are_no_classes() {
    let tree = Tree::of("seg_train/1.jpg seg_test/2.jpg seg_pred/3.jpg");
    let error = tree.discover_with(|_| {}).err().unwrap();
    assert!(error.to_string().contains("look like splits"));
}

#[test]
fn further_masks_have_their_numbers() {
    let tree = Tree::of("1.png 1_mask.png 1_mask_1.png 2.png 2_mask.png");
    assert_eq!(
        samples(&tree.discover()),
        ["train 1 +mask +mask_1", "train 2 +mask"]
    );
}

#[test]
fn masks_pair_beside_a_table_and_beside_xml() {
    let tree = Tree::of("1_sat.jpg 1_mask.png")
        .with("metadata.csv", "sat_path,mask_path\n1_sat.jpg,1_mask.png");
    assert_eq!(samples(&tree.discover()), ["train 1_sat +mask"]);
    let tree = Tree::of("images/1.jpg annotations/trimaps/1.png annotations/xmls/1.xml");
    assert_eq!(samples(&tree.discover()), ["train 1 +mask"]);
}

#[test]
fn vocs_own_lists_come_before_others_of_their_kind() {
    let tree = Tree::of("JPEGImages/1.jpg Annotations/1.xml")
        .with("ImageSets/Main/dev.txt", "1")
        .with("ImageSets/Main/val.txt", "1");
    assert_eq!(samples(&tree.discover()), ["val 1 +xml"]);
}

#[test]
fn boxes_are_found_in_less_usual_columns() {
    for table in [
        "cat,1,2,3,4,1.jpg,9,9",
        "Image,Finding,Bbox [x,y,w,h]\n1.jpg,cat,1,2,3,4",
    ] {
        let json = first_json(&with_table(table));
        assert!(
            json.contains(r#""bbox":[1,2,3,4]"#) && json.contains(r#""category_id":"cat""#),
            "{json}"
        );
    }
}

#[test]
fn where_a_box_comes_from_is_not_its_class() {
    let source = with_table("image,bbox,source\n1.jpg,\"[5, 5, 3, 4]\",farm");
    assert!(source.classes.is_empty());
    assert!(messages(&source).contains("columns source, name it with --label-column"));
}

#[test]
fn an_objects_class_is_known_in_any_unicode_form() {
    let source = with_table("image,class,x,y,w,h\n1.jpg,e\u{301},1,2,3,4");
    let id = source.objects.as_ref().unwrap().categories[0].id.clone();
    assert_eq!(id, Some(crate::builder::category_id("é")));
    assert!(first_json(&source).contains(r#""category_id":"é""#));
}

#[test]
fn a_users_own_object_stays_in_the_json() {
    for meta in [r#"{"category":"scan"}"#, r#"{"type":"scan"}"#, r#"{"x":1}"#] {
        let source = with_table(&format!(r#"{{"image":"1.jpg","meta":{meta}}}"#));
        assert_eq!(first_json(&source), format!(r#"{{"meta":{meta}}}"#));
    }
}

#[test]
fn the_summary_tells_of_vectors() {
    assert!(
        with_table("1.jpg 1 0 1")
            .description
            .ends_with("as flags for 3 classes")
    );
}
