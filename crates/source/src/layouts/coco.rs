//! COCO: JSON files of images, annotations and categories, beside or above the images' folders.
//!
//! A sample's `json` is `{"image": …, "annotations": […]}`, with each object as the file has it, and its
//! labels are its annotations' categories. Such files are hundreds of megabytes, so the objects are
//! never parsed into values or copied: a sample holds only where they lie.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Result, parallel_map};
use shardpack_storage::StoreExt;

use super::Layout;
use super::lists::Images;
use crate::draft::Draft;
use crate::paths::{
    above, file_name, folder, is_container, split_extension, split_in_name, split_in_path, stem,
};
use crate::table::cell_text;
use crate::{SkipKind, SourceFile, text};

pub(super) const LAYOUT: Layout = Layout {
    name: "coco",
    description: "COCO",
    needs: "a JSON file with images and annotations, such as annotations/instances_val2017.json",
    fits: |draft| Ok(!files(draft)?.is_empty()),
    arrange,
};

/// A tree with more loose JSON files than this has one for each image, not one for each split.
const MAX_CANDIDATES: usize = 64;
const PEEK_BYTES: u64 = 1 << 20;
/// The members of a sample's JSON for the files whose names begin so. Any other's are `annotations`.
const KINDS: [(&str, &str); 4] = [
    ("captions", "captions"),
    ("person_keypoints", "keypoints"),
    ("stuff", "stuff"),
    ("panoptic", "panoptic"),
];

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    images: Vec<&'a RawValue>,
    #[serde(borrow, default)]
    annotations: Vec<&'a RawValue>,
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Category {
    id: Id,
    name: String,
}

#[derive(Deserialize)]
struct Image {
    id: Id,
    file_name: String,
}

/// The two members of an annotation that tie it to the rest.
#[derive(Deserialize)]
struct Links {
    image_id: Id,
    category_id: Option<Id>,
}

/// Tools write the same id as `7`, `7.0` and `"7"`.
#[derive(Deserialize, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[serde(from = "Value")]
enum Id {
    Number(i64),
    Text(Box<str>),
}

impl From<Value> for Id {
    fn from(value: Value) -> Self {
        let number = value.as_i64().or_else(|| {
            let text = cell_text(&value);
            let whole = if value.is_number() {
                text::without_zero_fraction(&text)
            } else {
                Cow::Borrowed(&*text)
            };
            whole
                .parse()
                .ok()
                .filter(|number: &i64| number.to_string() == whole)
        });
        number.map_or_else(|| Self::Text(cell_text(&value).into()), Self::Number)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}

/// What the files say of one image.
#[derive(Default)]
struct Notes {
    image: Bytes,
    annotations: BTreeMap<&'static str, Vec<Bytes>>,
    categories: BTreeSet<Id>,
}

fn files<'a>(draft: &Draft<'a>) -> Result<Vec<&'a SourceFile>> {
    let is_loose_json = |file: &&SourceFile| {
        split_extension(&file.path).1.eq_ignore_ascii_case(b"json")
            && draft.listing.image_of(file).is_none()
    };
    let candidates: Vec<_> = draft
        .listing
        .others
        .iter()
        .filter(is_loose_json)
        .take(MAX_CANDIDATES + 1)
        .collect();
    if candidates.len() > MAX_CANDIDATES || draft.options.labels.is_some() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for file in candidates {
        let unreadable = |error: Error| {
            error.or_at(draft.store.describe(&file.path)).remedy(
                "it may hold annotations, so make it readable, or pass --layout folders to pack the images without it",
            )
        };
        if is_coco(draft, file).map_err(unreadable)? {
            found.push(file);
        }
    }
    Ok(found)
}

fn is_coco(draft: &Draft<'_>, file: &SourceFile) -> Result<bool> {
    let open = draft.store.open(&file.path, file.bytes)?;
    // A file that is named as COCO's are, but is broken, must not be passed over.
    if file_name(&file.path).starts_with(b"instances_") || file.path.ends_with(b".coco.json") {
        return Ok(true);
    }
    if file.bytes == 0 {
        return Ok(false);
    }
    let start = open.read(0..file.bytes.min(PEEK_BYTES))?;
    let end = open.read(file.bytes.saturating_sub(PEEK_BYTES)..file.bytes)?;
    let (start, end) = (text::decode(&start), text::decode(&end));
    let has = |word: &str| start.contains(word) || end.contains(word);
    let has_members = has("\"image_id\"")
        || has("\"images\"") && (has("\"annotations\"") || has("\"categories\""));
    Ok(has_members && text::trim(&start).starts_with('{'))
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let (mut notes, mut categories) = (BTreeMap::<usize, Notes>::new(), BTreeMap::new());
    for file in files(draft)? {
        read(draft, file, &mut notes, &mut categories)
            .map_err(|error| error.or_at(draft.store.describe(&file.path)))?;
    }
    draft.give_classes(categories.values());
    draft.source.multi_label = !draft.classes.names.is_empty();
    for (
        image,
        Notes {
            image: record,
            annotations,
            categories: present,
        },
    ) in notes
    {
        let mut parts = vec![Bytes::from_static(b"{\"image\":"), record];
        for (member, annotations) in annotations {
            parts.push(format!(",\"{member}\":[").into());
            annotations.into_iter().enumerate().for_each(|(at, one)| {
                parts.extend(
                    (at > 0)
                        .then(|| Bytes::from_static(b","))
                        .into_iter()
                        .chain([one]),
                )
            });
            parts.push(Bytes::from_static(b"]"));
        }
        parts.push(Bytes::from_static(b"}"));
        draft.add_json(image, parts);
        present
            .iter()
            .filter_map(|id| categories.get(id))
            .for_each(|name| draft.label(image, name));
    }
    // A split that no file describes, such as test2017.
    let described: BTreeSet<_> = draft
        .entries()
        .map(|(_, entry)| entry.split.to_string())
        .collect();
    for image in draft.open_images(b"") {
        if let Some((split, end)) =
            split_in_path(draft.path(image)).filter(|(split, _)| !described.contains(split))
        {
            draft.add(image, Some(&split), end);
        }
    }
    Ok(())
}

/// The folder of a file's images: one with its split's name, its own, or failing those the tree above it.
fn image_folder(draft: &Draft<'_>, file: &SourceFile) -> Vec<u8> {
    let last_word = stem(&file.path)
        .rsplit(|&byte| byte == b'_')
        .next()
        .unwrap_or_default();
    let named = draft
        .listing
        .folders
        .iter()
        .filter(|path| file_name(path) == last_word && !is_container(last_word));
    let near = [folder(&file.path), above(folder(&file.path)), b""].map(<[u8]>::to_vec);
    let mut all = named.map(|path| [path, &b"/"[..]].concat()).chain(near);
    all.find(|folder| !draft.listing.images_under(folder).is_empty())
        .unwrap_or_default()
}

fn read(
    draft: &mut Draft<'_>,
    file: &SourceFile,
    notes: &mut BTreeMap<usize, Notes>,
    categories: &mut BTreeMap<Id, String>,
) -> Result<()> {
    let raw = Bytes::from(draft.read(file)?);
    let bytes = match text::decode(&raw) {
        Cow::Borrowed(text) => raw.slice_ref(text::trim(text).as_bytes()),
        Cow::Owned(text) => text::trim(&text).to_owned().into(),
    };
    let document: Document<'_> = serde_json::from_slice(&bytes).map_err(invalid)?;
    let member = KINDS
        .iter()
        .find(|(start, _)| file_name(&file.path).starts_with(start.as_bytes()))
        .map_or("annotations", |(_, member)| member);
    let name = file_name(&file.path);
    // Such files overlap, and one is for images that belong in no split for training.
    let is_bare_list = name.starts_with(b"image_info");
    let own_split = split_in_name(name).or_else(|| is_bare_list.then(|| "unlabeled".into()));
    let root = image_folder(draft, file);
    let (images, mut by_id, reported) = (
        Images::under(draft, &root),
        HashMap::new(),
        draft.source.skipped.len(),
    );
    for (at, record) in document.images.iter().enumerate() {
        let Image { id, file_name } = parse_record(record, "image", at)?;
        let found = images.find(draft, &file_name, file, || format!("image {}", at + 1));
        if by_id.insert(id.clone(), found).is_some() {
            return Err(Error::data(format!("two of its images have the id {id}")));
        }
        let Some(image) = found else { continue };
        let (in_path, end) = split_in_path(draft.path(image)).unzip();
        let root_bytes = end.unwrap_or_else(|| {
            crate::paths::folders(draft.path(image))
                .filter(|(name, _)| is_container(name))
                .last()
                .map_or(0, |(_, end)| end)
        });
        draft.add(image, own_split.clone().or(in_path).as_deref(), root_bytes);
        let notes = notes.entry(image).or_default();
        notes.image = bytes.slice_ref(record.get().as_bytes());
        if !is_bare_list && notes.annotations.insert(member, Vec::new()).is_some() {
            draft.reject(
                image,
                SkipKind::BadLabel,
                "it is listed twice in the annotations; pack a tree with one file of them for it",
            );
        }
    }
    // The annotations of all splits come in one download, and the images of each in another.
    if by_id.values().all(Option::is_none) {
        draft.source.skipped.truncate(reported);
        draft.warn(
            "no-images",
            format!(
                "none of the images of {} is in the source",
                shardpack_runtime::printable(&file.path)
            ),
        );
        return Ok(());
    }
    for Category { id, name } in document
        .categories
        .into_iter()
        .filter(|_| member == "annotations")
    {
        let name = Some(text::trim(&name))
            .filter(|name| !name.is_empty())
            .map_or_else(|| id.to_string(), String::from);
        if let Some(other) = categories
            .insert(id.clone(), name.clone())
            .filter(|other| *other != name)
        {
            return Err(Error::data(format!(
                "its category {id} is {name:?}, but is {other:?} earlier or in another file"
            )));
        }
    }
    let positions = Vec::from_iter(0..document.annotations.len());
    let links = parallel_map(&positions, cores(), |&at| {
        parse_record::<Links>(document.annotations[at], "annotation", at)
    })?;
    for (
        at,
        (
            record,
            Links {
                image_id: image,
                category_id: category,
            },
        ),
    ) in document.annotations.iter().zip(links).enumerate()
    {
        let category = category.filter(|_| member == "annotations" && !categories.is_empty());
        match (
            by_id.get(&image),
            category.as_ref().filter(|id| !categories.contains_key(id)),
        ) {
            (None, _) => draft.report(
                &file.path,
                SkipKind::BadRow,
                format!(
                    "annotation {}: there is no image with the id {image}",
                    at + 1
                ),
            ),
            (Some(&Some(image)), Some(id)) => draft.reject(
                image,
                SkipKind::BadLabel,
                format!("its annotation has the category {id}, which is not listed"),
            ),
            (Some(&Some(image)), None) => {
                let notes = notes.entry(image).or_default();
                notes
                    .annotations
                    .entry(member)
                    .or_default()
                    .push(bytes.slice_ref(record.get().as_bytes()));
                notes.categories.extend(category);
            }
            (Some(None), _) => {}
        }
    }
    Ok(())
}

fn invalid(cause: impl fmt::Display) -> Error {
    Error::data(format!("it is not valid COCO: {cause}"))
        .remedy("to pack the images without it, pass --layout folders")
}

/// The parser counts lines from the record's start, so its error is told by the record's number instead.
fn parse_record<T: DeserializeOwned>(record: &RawValue, kind: &str, at: usize) -> Result<T> {
    serde_json::from_str(record.get()).map_err(|error| {
        let error = error.to_string();
        invalid(format!(
            "{kind} {}: {}",
            at + 1,
            error
                .rsplit_once(" at line ")
                .map_or(&*error, |(cause, _)| cause)
        ))
    })
}
