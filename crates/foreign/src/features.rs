//! Which features of a TFRecord record are its key, its image and its label.

use std::collections::BTreeMap;

use shardpack_codec::{Format, probe};
use shardpack_format::LABEL_FIELD;
use shardpack_format::foreign::{Feature, FieldNames, IMAGE};

const OWN_KEY: &str = "key";
const OWN_IMAGE: &str = "image/encoded";
const OWN_LABEL: &str = "image/class/label";

// The usual names for each role, in the order in which they are tried.
const IMAGES: [&str; 9] = [
    OWN_IMAGE,
    "image",
    "image_raw",
    "img",
    "image_bytes",
    "image/data",
    "img_raw",
    "jpg",
    "png",
];
const LABELS: [&str; 7] = [
    OWN_LABEL,
    "label",
    "class",
    "labels",
    "image/label",
    "target",
    "cls",
];
const KEYS: [&str; 2] = [OWN_KEY, "__key__"];
const FILE_NAMES: [&str; 5] = [
    "image/filename",
    "file_name",
    "filename",
    "image_name",
    "image/source_id",
];
const CLASS_NAMES: [&str; 2] = ["image/class/synset", "image/class/text"];

/// With a key beside them, they are what we write, and say nothing that the index does not.
const REDUNDANT: [&str; 6] = [
    OWN_KEY,
    "image/format",
    "image/filename",
    "image/height",
    "image/width",
    "image/class/text",
];

type Features<'a> = BTreeMap<&'a str, Feature<'a>>;

/// Says what the features that are new in this record are. The first record to have a likely image
/// or label settles which it is.
pub(crate) fn name_new(features: &Features<'_>, names: &mut FieldNames) {
    if features.keys().all(|name| names.contains(name)) {
        return;
    }
    let known = names.to_map();
    let is_open = |role: &str| known.values().all(|field| field != role);
    let image = if is_open(IMAGE) {
        find_image(features)
    } else {
        None
    };
    let label = if is_open(LABEL_FIELD) {
        find_label(features)
    } else {
        None
    };
    let is_ours = is_ours(features);
    for &name in features.keys() {
        if known.contains_key(name) {
            continue;
        }
        if Some(name) == image {
            names.insert(name, IMAGE);
        } else if Some(name) == label {
            names.insert(name, LABEL_FIELD);
        } else if is_ours && REDUNDANT.contains(&name) {
            names.insert(name, "");
        } else if matches!(name, IMAGE | LABEL_FIELD | "") {
            // As fields, these names would give the feature a role.
            names.insert(name, &format!("{name}_"));
        } else {
            names.insert(name, name);
        }
    }
}

/// The record's own key, or else its file's name without the extension.
pub(crate) fn key(features: &Features<'_>) -> Option<String> {
    if let Some(key) = first_text(features, &KEYS) {
        return Some(key.into());
    }
    let file_name = first_text(features, &FILE_NAMES)?;
    let is_extension = |end| Format::from_extension(end).is_some_and(Format::is_native);
    match file_name.rsplit_once('.') {
        Some((stem, end)) if is_extension(end) => Some(stem.into()),
        _ => Some(file_name.into()),
    }
}

/// The name of each label, where the record has one for each.
pub(crate) fn class_names(features: &Features<'_>) -> Vec<String> {
    for feature in CLASS_NAMES {
        if let Some(Feature::Bytes(names)) = features.get(feature) {
            let texts = names.iter().map(|name| String::from_utf8_lossy(name));
            return texts.map(String::from).collect();
        }
    }
    Vec::new()
}

/// A feature with a usual name, or else the first that holds an image.
fn find_image<'a>(features: &Features<'a>) -> Option<&'a str> {
    let is_present = |name: &&str| single_value(features, name).is_some();
    let holds_image = |name: &&str| {
        let info = single_value(features, name).and_then(|bytes| probe(bytes).ok());
        info.is_some_and(|info| info.format.is_native())
    };
    let by_name = IMAGES.into_iter().find(is_present);
    by_name.or_else(|| features.keys().copied().find(holds_image))
}

fn find_label(features: &Features<'_>) -> Option<&'static str> {
    LABELS
        .into_iter()
        .find(|name| matches!(features.get(name), Some(Feature::Integers(_))))
}

/// Whether we could have written the record. Of the features that we write, fields have no slash.
fn is_ours(features: &Features<'_>) -> bool {
    let is_own = |name: &str| {
        !name.contains('/') || REDUNDANT.contains(&name) || matches!(name, OWN_IMAGE | OWN_LABEL)
    };
    features.contains_key(OWN_KEY) && features.keys().copied().all(is_own)
}

/// The first of these features that is one text, and not an empty one.
fn first_text<'a>(features: &Features<'a>, names: &[&str]) -> Option<&'a str> {
    names
        .iter()
        .filter_map(|name| single_value(features, name))
        .filter_map(|bytes| str::from_utf8(bytes).ok())
        .find(|text| !text.is_empty())
}

/// The value of a feature that is one run of bytes.
fn single_value<'a>(features: &Features<'a>, name: &str) -> Option<&'a [u8]> {
    match features.get(name)? {
        Feature::Bytes(values) if values.len() == 1 => Some(values[0]),
        _ => None,
    }
}
