//! Paths of the form `<split>/<class>/<name>`. There is no I/O here.

use std::collections::HashSet;
use std::fmt::Write;

use shardpack_format::content_hash;

/// The folder of the samples that have no label, in a dataset that has classes.
const UNLABELLED: &str = "_unlabelled";
const MAX_NAME_BYTES: usize = 255;
const SUFFIX_BYTES: usize = "~1f3a9c".len();

/// Gives each class a folder, and each sample names of its own within one.
pub(super) struct LabelLayout {
    class_folders: Vec<Vec<u8>>,
    /// The hashes of the paths given out so far, with and without their endings.
    taken: HashSet<u128>,
}

impl LabelLayout {
    pub(super) fn new(classes: &[String]) -> Self {
        let mut layout = Self {
            class_folders: Vec::new(),
            taken: HashSet::from([content_hash(UNLABELLED.as_bytes())]),
        };
        for class in classes {
            let folder = layout.free_stem(b"", escape(class).as_bytes(), &[], class);
            layout.class_folders.push(folder);
        }
        layout
    }

    /// The folder of a label or of none, with a slash at its end.
    pub(super) fn folder(&self, split: &str, label: Option<u32>) -> Vec<u8> {
        let class = match label.and_then(|label| self.class_folders.get(label as usize)) {
            Some(folder) => folder,
            None if self.class_folders.is_empty() => return format!("{split}/").into(),
            None => UNLABELLED.as_bytes(),
        };
        [split.as_bytes(), b"/", class, b"/"].concat()
    }

    /// The path to which a sample's files add their endings. It is the folder and the stem, with a
    /// suffix that follows from the key if an earlier sample has those, or if a name is too long.
    pub(super) fn free_stem(
        &mut self,
        folder: &[u8],
        stem: &[u8],
        endings: &[Vec<u8>],
        key: &str,
    ) -> Vec<u8> {
        let longest_ending = endings.iter().map(Vec::len).max().unwrap_or(0);
        let room = MAX_NAME_BYTES.saturating_sub(longest_ending);
        let mut attempt = u32::from(stem.len() > room);
        loop {
            let mut path = folder.to_vec();
            if attempt == 0 {
                path.extend(stem);
            } else {
                let suffix = content_hash(format!("{attempt}/{key}").as_bytes()) & 0xFF_FFFF;
                path.extend(cut(stem, room.saturating_sub(SUFFIX_BYTES)));
                path.extend(format!("~{suffix:06x}").bytes());
            }
            let mut hashes = vec![content_hash(&path)];
            for ending in endings {
                hashes.push(content_hash(&[&path[..], ending].concat()));
            }
            if !hashes.iter().any(|hash| self.taken.contains(hash)) {
                self.taken.extend(hashes);
                return path;
            }
            attempt += 1;
        }
    }
}

/// A class's name as one visible part of a path.
fn escape(class: &str) -> String {
    if class.is_empty() {
        return "_".into();
    }
    let mut name = String::new();
    for (at, c) in class.char_indices() {
        if c == '/' || c.is_ascii_control() || (at == 0 && c == '.') {
            let _ = write!(name, "%{:02X}", u32::from(c));
        } else {
            name.push(c);
        }
    }
    name
}

/// The start of a name, with no character cut in two.
fn cut(name: &[u8], max_bytes: usize) -> &[u8] {
    match str::from_utf8(name) {
        Ok(text) => &name[..text.floor_char_boundary(max_bytes)],
        Err(_) => &name[..name.len().min(max_bytes)],
    }
}

#[cfg(test)]
mod tests {
    use shardpack_format::names::is_inside;

    use super::*;

    fn text(path: Vec<u8>) -> String {
        String::from_utf8(path).unwrap()
    }

    #[test]
    fn any_class_gets_one_folder_of_its_own() {
        let long = "長".repeat(100);
        let classes = ["cat", "a/b", "a%2Fb", "..", "", "x\0\n", UNLABELLED, &long];
        let layout = LabelLayout::new(&classes.map(String::from));
        let labels = (0..classes.len() as u32).map(Some).chain([None]);
        let folders = Vec::from_iter(labels.map(|label| text(layout.folder("val", label))));
        assert_eq!(folders[..2], ["val/cat/", "val/a%2Fb/"]);
        assert_eq!(folders[3..6], ["val/%2E./", "val/_/", "val/x%00%0A/"]);
        assert_eq!(HashSet::<_>::from_iter(&folders).len(), folders.len());
        for folder in &folders {
            let name = &folder["val/".len()..folder.len() - 1];
            assert!(is_inside(name.as_bytes()) && name.len() <= MAX_NAME_BYTES);
            assert!(!name.contains('/'));
        }
    }

    #[test]
    fn a_dataset_with_no_classes_has_no_folders_for_them() {
        assert_eq!(text(LabelLayout::new(&[]).folder("val", None)), "val/");
    }

    #[test]
    fn samples_share_neither_a_stem_nor_a_name() {
        let mut layout = LabelLayout::new(&[]);
        let mut stem = |stem: &str, endings: &[&str], key| {
            let endings = Vec::from_iter(endings.iter().map(|it| it.as_bytes().to_vec()));
            text(layout.free_stem(b"x/", stem.as_bytes(), &endings, key))
        };
        assert_eq!(stem("1", &[".jpg", ".mask.png"], "a/1"), "x/1");
        assert!(stem("1", &[".png"], "b/1").starts_with("x/1~"));
        assert!(stem("1.mask", &[".png"], "c/1").starts_with("x/1.mask~"));
        let long = stem(&"y".repeat(251), &[".png", ".mask.png"], "d");
        assert_eq!(long.len() - "x/".len() + ".mask.png".len(), MAX_NAME_BYTES);
    }
}
