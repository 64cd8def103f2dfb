//! Gathers what COCO files say of each image, and makes samples of the images that they list.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use serde_json::value::RawValue;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Result, parallel_map, printable};

use super::schema::{Category, Id, Image, Links, parse_document, parse_record};
use super::table::TableBuilder;
use crate::builder::SourceBuilder;
use crate::finder::{Entry, ImageFinder};
use crate::paths::{
    file_name, folder, folders, is_container, parent, split_folder, split_in_name, stem, with_slash,
};
use crate::{Listing, SkipKind, SourceFile, text};

/// The members of a sample's JSON for the files whose names begin so.
const MEMBERS: [(&str, &str); 4] = [
    ("captions", "captions"),
    ("person_keypoints", "keypoints"),
    ("stuff", "stuff"),
    ("panoptic", "panoptic"),
];
/// The member for any other file. Only such files give classes.
const MAIN_MEMBER: &str = "annotations";
/// The members whose annotations are read as objects.
const OBJECT_MEMBERS: [&str; 2] = [MAIN_MEMBER, "keypoints"];

/// What all the files say.
#[derive(Default)]
pub(super) struct Annotations {
    images: BTreeMap<usize, ImageAnnotations>,
    categories: BTreeMap<Id, String>,
    table: TableBuilder,
}

/// What they say of one image.
#[derive(Default)]
struct ImageAnnotations {
    image: Bytes,
    by_member: BTreeMap<&'static str, Vec<Bytes>>,
    categories: BTreeSet<Id>,
}

struct CocoFile<'a> {
    file: &'a SourceFile,
    /// In UTF-8.
    json: Bytes,
    member: &'static str,
}

/// The image for each id in a file, unless it is not in the source.
type ImagesById = HashMap<Id, Option<usize>>;

impl Annotations {
    pub(super) fn read(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        file: &SourceFile,
    ) -> Result<()> {
        let coco = CocoFile {
            file,
            json: read_json(builder, file)?,
            member: member_for(file_name(&file.path)),
        };
        let document = parse_document(&coco.json)?;
        let skipped_before = builder.source.skipped.len();
        let images = self.add_images(builder, &coco, &document.images)?;
        // The annotations of all splits come in one download, and the images of each in another.
        if images.values().all(Option::is_none) {
            builder.source.skipped.truncate(skipped_before);
            let path = printable(&file.path);
            let message = format!("none of the images of {path} is in the source");
            builder.warn("no-images", message);
            return Ok(());
        }
        if OBJECT_MEMBERS.contains(&coco.member) {
            self.table.add_categories(&document.categories);
        }
        if coco.member == MAIN_MEMBER {
            self.add_categories(document.categories)?;
        }
        self.add_annotations(builder, &coco, &document.annotations, &images)
    }

    fn add_images(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        coco: &CocoFile<'_>,
        records: &[&RawValue],
    ) -> Result<ImagesById> {
        let name = file_name(&coco.file.path);
        // Such files overlap, and one is for images that belong in no split for training.
        let is_bare_list = name.starts_with(b"image_info");
        let own_split = split_in_name(name).or_else(|| is_bare_list.then(|| "unlabeled".into()));
        let root = image_folder(builder.listing, &coco.file.path);
        let finder = ImageFinder::new(builder, &root);
        let mut by_id = ImagesById::new();
        for (at, record) in records.iter().enumerate() {
            let listed: Image = parse_record(record, "image", at)?;
            let entry = Entry {
                path: &coco.file.path,
                unit: "image",
                number: at + 1,
                split: own_split.as_deref(),
            };
            let found = finder.find(builder, listed.path(), entry);
            let id = listed.id;
            if by_id.insert(id.clone(), found).is_some() {
                return Err(Error::data(format!("two of its images have the id {id}")));
            }
            let Some(image) = found else { continue };
            add_sample(builder, image, own_split.as_deref());
            let known = self.images.entry(image).or_default();
            known.image = coco.bytes_of(record);
            if !is_bare_list && known.by_member.insert(coco.member, Vec::new()).is_some() {
                let reason = "it is listed twice in the annotations; \
                              pack a tree with one file of them for it";
                builder.reject(image, SkipKind::BadLabel, reason);
            }
        }
        Ok(by_id)
    }

    fn add_categories(&mut self, categories: Vec<Category>) -> Result<()> {
        for category in categories {
            let name = category.name();
            let id = category.id;
            if let Some(other) = self.categories.insert(id.clone(), name.clone())
                && other != name
            {
                return Err(Error::data(format!(
                    "its category {id} is {name:?}, but is {other:?} earlier or in another file"
                )));
            }
        }
        Ok(())
    }

    fn add_annotations(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        coco: &CocoFile<'_>,
        records: &[&RawValue],
        images: &ImagesById,
    ) -> Result<()> {
        let positions = Vec::from_iter(0..records.len());
        let parse = |&at: &usize| parse_record::<Links>(records[at], "annotation", at);
        let all_links = parallel_map(&positions, cores(), parse)?;
        let gives_labels = coco.member == MAIN_MEMBER && !self.categories.is_empty();
        let gives_objects = OBJECT_MEMBERS.contains(&coco.member);
        for (at, links) in all_links.into_iter().enumerate() {
            let Some(&found) = images.get(&links.image_id) else {
                let id = links.image_id;
                let reason = format!("annotation {}: there is no image with the id {id}", at + 1);
                builder.report(&coco.file.path, SkipKind::BadRow, reason);
                continue;
            };
            let Some(image) = found else { continue };
            if gives_objects {
                self.table.add_annotation(&links);
            }
            let category = links.category_id.filter(|_| gives_labels);
            if let Some(id) = &category
                && !self.categories.contains_key(id)
            {
                let reason = format!("its annotation has the category {id}, which is not listed");
                builder.reject(image, SkipKind::BadLabel, &reason);
                continue;
            }
            let known = self.images.entry(image).or_default();
            let annotations = known.by_member.entry(coco.member).or_default();
            annotations.push(coco.bytes_of(records[at]));
            known.categories.extend(category);
        }
        Ok(())
    }

    /// Gives the samples their JSON and their labels.
    pub(super) fn apply(self, builder: &mut SourceBuilder<'_>) {
        builder.set_classes(self.categories.values());
        builder.source.multi_label = !builder.classes.names.is_empty();
        builder.source.objects = self.table.build();
        for (image, known) in self.images {
            builder.add_json(image, json_parts(known.image, known.by_member));
            for id in &known.categories {
                if let Some(name) = self.categories.get(id) {
                    builder.label(image, name);
                }
            }
        }
    }
}

impl CocoFile<'_> {
    fn bytes_of(&self, record: &RawValue) -> Bytes {
        self.json.slice_ref(record.get().as_bytes())
    }
}

/// In UTF-8 and without the blanks around it. A file that is so already is not copied.
pub(super) fn read_json(builder: &mut SourceBuilder<'_>, file: &SourceFile) -> Result<Bytes> {
    let raw = Bytes::from(builder.read(file)?);
    let text = builder.decode(&file.path, &raw)?;
    Ok(match (&text, text::without_nan(text::trim(&text))) {
        (Cow::Borrowed(_), Cow::Borrowed(json)) => raw.slice_ref(json.as_bytes()),
        (_, json) => json.into_owned().into(),
    })
}

fn member_for(name: &[u8]) -> &'static str {
    for (start, member) in MEMBERS {
        if name.starts_with(start.as_bytes()) {
            return member;
        }
    }
    MAIN_MEMBER
}

/// The folder of a file's images: one with its split's name, its own, or failing those the tree
/// above it.
fn image_folder(listing: &Listing, path: &[u8]) -> Vec<u8> {
    let mut words = stem(path).rsplit(|&byte| byte == b'_');
    let last_word = words.next().unwrap_or_default();
    let mut candidates = Vec::new();
    if !is_container(last_word) {
        candidates.extend(listing.folders_named(last_word).map(with_slash));
    }
    candidates.push(folder(path).to_vec());
    candidates.push(parent(folder(path)).to_vec());
    let has_images = |folder: &Vec<u8>| !listing.images_under(folder).is_empty();
    candidates.into_iter().find(has_images).unwrap_or_default()
}

/// The split in the file's name wins over that in the image's path.
fn add_sample(builder: &mut SourceBuilder<'_>, image: usize, own_split: Option<&str>) {
    let path = builder.path(image);
    if let Some(found) = split_folder(path) {
        builder.add(image, own_split.or(Some(&found.split)), found.end);
    } else {
        let container = folders(path).filter(|(name, _)| is_container(name)).last();
        let root_bytes = container.map_or(0, |(_, end)| end);
        builder.add(image, own_split, root_bytes);
    }
}

fn json_parts(image: Bytes, by_member: BTreeMap<&str, Vec<Bytes>>) -> Vec<Bytes> {
    let mut parts = vec![Bytes::from_static(b"{\"image\":"), image];
    for (member, annotations) in by_member {
        parts.push(format!(",\"{member}\":[").into());
        for (at, annotation) in annotations.into_iter().enumerate() {
            if at > 0 {
                parts.push(Bytes::from_static(b","));
            }
            parts.push(annotation);
        }
        parts.push(Bytes::from_static(b"]"));
    }
    parts.push(Bytes::from_static(b"}"));
    parts
}
