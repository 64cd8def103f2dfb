//! Which of a foreign sample's members or features are its key, its image and its labels.

use std::collections::BTreeMap;

use shardpack_format::foreign::{Feature, IMAGE, Names};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, limits};

/// In the order in which they are tried.
const IMAGES: [&str; 9] = [
    "image/encoded",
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
    "image/class/label",
    "label",
    "class",
    "labels",
    "image/label",
    "target",
    "cls",
];
const KEYS: [&str; 2] = ["key", "__key__"];
const FILE_NAMES: [&str; 5] = [
    "image/filename",
    "file_name",
    "filename",
    "image_name",
    "image/source_id",
];
const CLASS_NAMES: [&str; 2] = ["image/class/synset", "image/class/text"];
/// With a key beside them, they are what we write, and say nothing that the index does not.
const OWN: [&str; 6] = [
    "key",
    "image/format",
    "image/filename",
    "image/height",
    "image/width",
    "image/class/text",
];

type Features<'a> = BTreeMap<&'a str, Feature<'a>>;

/// Says what the features that are new in this record are. The first record to have a likely image or
/// label settles which it is.
pub(crate) fn name_features(features: &Features<'_>, names: &mut Names) {
    if features.keys().all(|name| names.knows(name)) {
        return;
    }
    let has_role = |role: &str| names.to_map().values().any(|field| field == role);
    let image = IMAGES
        .into_iter()
        .find(|name| one(features, name).is_some())
        .filter(|_| !has_role(IMAGE));
    let holds_image = |name: &&str| {
        one(features, name).is_some_and(|bytes| shardpack_codec::probe(bytes).is_ok())
    };
    let image = image.or_else(|| {
        features
            .keys()
            .copied()
            .find(holds_image)
            .filter(|_| !has_role(IMAGE))
    });
    let label = LABELS
        .into_iter()
        .find(|name| matches!(features.get(name), Some(Feature::Integers(_))))
        .filter(|_| !has_role(LABEL_FIELD));
    let is_ours = features.contains_key("key")
        && features.keys().all(|name| {
            !name.contains('/') || OWN.contains(name) || [IMAGES[0], LABELS[0]].contains(name)
        });
    for &name in features
        .keys()
        .filter(|name| !names.knows(name))
        .collect::<Vec<_>>()
    {
        match name {
            _ if Some(name) == image => names.insert(name, IMAGE),
            _ if Some(name) == label => names.insert(name, LABEL_FIELD),
            _ if is_ours && OWN.contains(&name) => names.insert(name, ""),
            IMAGE | LABEL_FIELD | "" => names.insert(name, &format!("{name}_")),
            _ => names.insert(name, name),
        }
    }
}

fn one<'a>(features: &Features<'a>, name: &str) -> Option<&'a [u8]> {
    if let Some(Feature::Bytes(all)) = features.get(name) {
        all.first().copied().filter(|_| all.len() == 1)
    } else {
        None
    }
}

fn text<'a>(features: &Features<'a>, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| {
        str::from_utf8(one(features, name)?)
            .ok()
            .filter(|text| !text.is_empty())
    })
}

pub(crate) fn key(features: &Features<'_>) -> Option<String> {
    let is_extension = |(_, extension): &(&str, &str)| {
        shardpack_codec::Format::from_extension(extension).is_some()
    };
    let file_name = || {
        text(features, &FILE_NAMES).map(|name| {
            name.rsplit_once('.')
                .filter(is_extension)
                .map_or(name, |(stem, _)| stem)
        })
    };
    text(features, &KEYS).or_else(file_name).map(String::from)
}

/// The name of each label, where the record has one for each.
pub(crate) fn class_names(features: &Features<'_>) -> Vec<String> {
    let all = CLASS_NAMES.iter().find_map(|name| {
        if let Some(Feature::Bytes(all)) = features.get(name) {
            Some(all)
        } else {
            None
        }
    });
    all.into_iter()
        .flatten()
        .map(|name| String::from_utf8_lossy(name).into())
        .collect()
}

/// A sample's labels, and whether they are a list; `None` if its `cls` is no class number.
pub(crate) fn labels(fields: &[Field<'_>]) -> Option<(Vec<u32>, bool)> {
    let field = |name| {
        fields
            .iter()
            .find(|field| field.name == name)
            .map(|field| &*field.data)
    };
    let (labels, is_list) = match (
        field(LABELS_FIELD).and_then(|data| serde_json::from_slice::<Vec<u32>>(data).ok()),
        field(LABEL_FIELD),
    ) {
        (Some(labels), _) => (labels, true),
        (None, Some(data)) if data.trim_ascii() != b"-1" => {
            (vec![str::from_utf8(data).ok()?.trim().parse().ok()?], false)
        }
        _ => (Vec::new(), false),
    };
    labels
        .iter()
        .all(|&label| (label as usize) < limits::CLASSES)
        .then_some((labels, is_list))
}

/// What samples suggest as the names of their classes. A name counts only if all agree, one to one.
#[derive(Default)]
pub(crate) struct ClassNames(BTreeMap<u32, Option<String>>);

impl ClassNames {
    pub(crate) fn add(&mut self, label: u32, name: Option<&str>) {
        let known = self
            .0
            .entry(label)
            .or_insert_with(|| name.map(String::from));
        known.take_if(|known| Some(known.as_str()) != name);
    }

    pub(crate) fn merge(&mut self, other: Self) {
        other
            .0
            .iter()
            .for_each(|(&label, name)| self.add(label, name.as_deref()));
    }

    pub(crate) fn least(&self) -> Option<u32> {
        self.0.keys().next().copied()
    }

    /// A name for each number up to the largest label: that of the samples, or else the number.
    pub(crate) fn list(&self) -> Vec<String> {
        let name = |label: u32| {
            self.0
                .get(&label)
                .cloned()
                .flatten()
                .unwrap_or_else(|| label.to_string())
        };
        let numbers = 0..self.0.keys().next_back().map_or(0, |most| most + 1);
        let names: Vec<String> = numbers.clone().map(name).collect();
        let is_sure = self.0.values().all(Option::is_some)
            && std::collections::HashSet::<&String>::from_iter(&names).len() == names.len();
        if is_sure {
            names
        } else {
            numbers.map(|label| label.to_string()).collect()
        }
    }
}
