//! The parsers of what lies beside a source's images, and of archives.

use shardpack_source::{Options, discover, open_tree};
use shardpack_storage::{Scratch, Store, StoreExt};

/// The first byte picks the kind of table, and the rest is its content.
pub(crate) fn table(data: &[u8]) {
    let Some((kind, content)) = data.split_first() else {
        return;
    };
    let mut options = Options::default();
    let (option, path) = match kind % 5 {
        0 => (&mut options.labels, "t.csv"),
        1 => (&mut options.labels, "t.json"),
        2 => (&mut options.labels, "t.lst"),
        3 => (&mut options.list, "list.txt"),
        _ => (&mut options.classes, "classes.txt"),
    };
    *option = Some(path.into());
    let images = ["cat/1.jpg", "cat/2.jpg", "dog/3.png"];
    discover_with(&images, path, content, &options);
}

/// The first byte picks the layout, and the rest is the content of its annotations.
pub(crate) fn layout(data: &[u8]) {
    let Some((kind, content)) = data.split_first() else {
        return;
    };
    let (images, path): (&[&str], _) = match kind % 9 {
        0 => (
            &["val2017/1.jpg", "val2017/2.jpg"],
            "annotations/instances_val2017.json",
        ),
        1 => (&["images/train/1.jpg", "labels/train/1.txt"], "data.yaml"),
        2 => (
            &["val/images/1.jpg", "val/images/2.jpg"],
            "val/val_annotations.txt",
        ),
        3 => (&["1.jpg"], "1.cls"),
        4 => (&["1.jpg", "2.jpg"], "annotations.xml"),
        5 => (&["1.jpg", "2.jpg"], "labels.json"),
        6 => (&["1.jpg", "2.jpg"], "_annotations.csv"),
        7 => (&["1.jpg", "1.txt", "obj.names"], "obj.data"),
        _ => (&["1.jpg", "1.txt"], "obj.names"),
    };
    discover_with(images, path, content, &Options::default());
}

pub(crate) fn archive(data: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, data).unwrap();
    let Ok(tree) = open_tree(&Store::new(file.path()).unwrap(), &()) else {
        return;
    };
    for entry in tree.walk(1, |_| true, &()).unwrap() {
        assert!(shardpack_format::names::is_inside(&entry.path));
        let _ = tree.read(&entry.path, 1 << 20);
    }
}

/// Discovers a tree of empty images and one more file.
fn discover_with(images: &[&str], path: &str, content: &[u8], options: &Options) {
    let mut scratch = Scratch::new().unwrap();
    for image in images {
        // Darknet's layout is known by a box beside an image.
        if *image == "1.txt" {
            scratch.write(b"0 .5 .5 .1 .1").unwrap();
        }
        scratch.end_file(image);
    }
    scratch.write(content).unwrap();
    scratch.end_file(path);
    let tree = scratch.into_store(&Store::new("tree").unwrap());

    let Ok(source) = discover(&tree, options, 0, 1, &()) else {
        return;
    };
    for split in &source.splits {
        for label in split.samples.iter().flat_map(|sample| sample.labels) {
            assert!((label as usize) < source.classes.len());
        }
    }
}
