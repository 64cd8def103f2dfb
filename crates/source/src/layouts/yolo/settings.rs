//! The YAML file of a YOLO dataset, as Ultralytics reads it.

use shardpack_format::limits;
use shardpack_format::manifest::{CategoryId, Keypoints, ObjectTable};
use shardpack_objects::Format;
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{ScanError, Yaml, YamlLoader};

use crate::builder::{ClassIds, SourceBuilder, object_table};
use crate::paths::split_kind;
use crate::{SourceFile, text};

const MAX_BYTES: u64 = 16 << 20;
const MAX_DEPTH: usize = 64;

pub(super) struct Settings {
    pub(super) classes: Vec<String>,
    keypoints: Option<Keypoints>,
    /// What the places count from.
    pub(super) root: String,
    /// A split, and a folder or a list of its images.
    pub(super) places: Vec<(String, String)>,
}

impl Settings {
    pub(super) fn of_classes(classes: Vec<String>) -> Self {
        Self {
            classes,
            keypoints: None,
            root: String::new(),
            places: Vec::new(),
        }
    }

    pub(super) fn object_table(&self) -> ObjectTable {
        let ids = (0..).map(|number| Some(CategoryId::Number(number)));
        ObjectTable {
            keypoints: self.keypoints.clone(),
            ..object_table(Format::Yolo, ids.zip(&self.classes))
        }
    }

    /// Adds a place if its key names a split. Those of training come first, so that they keep an
    /// image that is listed twice.
    pub(super) fn add_place(&mut self, key: &str, place: &str) {
        let kind = split_kind(key.as_bytes());
        if kind.is_none() {
            return;
        }
        // Ultralytics renames this one key.
        let split = if key == "validation" { "val" } else { key };
        let is_not_later = |(other, _): &(String, String)| split_kind(other.as_bytes()) <= kind;
        let at = self.places.partition_point(is_not_later);
        self.places.insert(at, (split.to_lowercase(), place.into()));
    }
}

/// Gives `None` for a file that has no classes.
pub(super) fn read(builder: &mut SourceBuilder<'_>, file: &SourceFile) -> Result<Option<Settings>> {
    if file.bytes > MAX_BYTES {
        let cause = "it is larger than the limit of 16 MiB for YAML";
        return Err(Error::data(cause));
    }
    let yaml = parse(&builder.read_text(file)?)?;
    let Some(classes) = class_names(&yaml)? else {
        return Ok(None);
    };
    let mut settings = Settings::of_classes(classes);
    for (key, value) in yaml.as_hash().into_iter().flatten() {
        let values = match value {
            Yaml::Array(several) => several,
            one => std::slice::from_ref(one),
        };
        for place in values.iter().filter_map(Yaml::as_str) {
            settings.add_place(key.as_str().unwrap_or_default(), place);
        }
    }
    settings.root = yaml["path"].as_str().unwrap_or_default().into();
    let mut ignored = Vec::new();
    settings.keypoints = keypoints(&yaml, &mut ignored);
    for key in ignored {
        let path = printable(&file.path);
        let message = format!("the {key} of {path} does not describe keypoints, and is ignored");
        builder.warn("bad-keypoints", message);
    }
    Ok(Some(settings))
}

/// `ignored` gets the keys whose values make no sense.
fn keypoints(yaml: &Yaml, ignored: &mut Vec<&str>) -> Option<Keypoints> {
    if yaml["kpt_shape"].is_badvalue() {
        return None;
    }
    let mut keypoints = Keypoints::unnamed(0);
    if let Some(&[count, values]) = as_numbers(&yaml["kpt_shape"]).as_deref() {
        keypoints.count = count;
        keypoints.values = values;
    }
    if !keypoints.is_valid() {
        ignored.push("kpt_shape");
        return None;
    }
    keypoints.flip = as_numbers(&yaml["flip_idx"]).unwrap_or_default();
    if !yaml["flip_idx"].is_badvalue() && (keypoints.flip.is_empty() || !keypoints.is_valid()) {
        ignored.push("flip_idx");
        keypoints.flip.clear();
    }
    // There is a list of names for each class.
    if let Some(names) = yaml["kpt_names"][0].as_vec() {
        keypoints.names = names.iter().filter_map(as_word).collect();
    }
    if !keypoints.is_valid() {
        ignored.push("kpt_names");
        keypoints.names.clear();
    }
    Some(keypoints)
}

/// `names` lists the classes, `nc` counts them, and either is enough.
fn class_names(yaml: &Yaml) -> Result<Option<Vec<String>>> {
    let count = as_number(&yaml["nc"]);
    let numbered = match (&yaml["names"], count) {
        (Yaml::Array(names), _) => (0..).map(Some).zip(names.iter().map(as_word)).collect(),
        (Yaml::Hash(names), _) => names
            .iter()
            .map(|(id, name)| (as_number(id), as_word(name)))
            .collect(),
        // A model's settings have `nc` too, but no split.
        (_, Some(count)) if !yaml["train"].is_badvalue() => {
            return numbers_as_names(count).map(Some);
        }
        _ => return Ok(None),
    };
    let names = in_order(numbered)?;
    if let Some(count) = count
        && count as usize != names.len()
    {
        let cause = format!("its nc is {count}, but it has {} names", names.len());
        return Err(Error::data(cause).remedy("mend one of them"));
    }
    Ok(Some(names))
}

fn numbers_as_names(count: u32) -> Result<Vec<String>> {
    if count as usize > limits::CLASSES {
        let cause = format!("its nc is above the limit of {} classes", limits::CLASSES);
        return Err(Error::data(cause));
    }
    Ok((0..count).map(|id| id.to_string()).collect())
}

/// Fails unless each id from 0 on has a name of its own.
fn in_order(mut numbered: Vec<(Option<u32>, Option<String>)>) -> Result<Vec<String>> {
    numbered.sort_unstable();
    let mut classes = ClassIds::default();
    for (expected, (id, name)) in (0..).zip(numbered) {
        if id != Some(expected) {
            return Err(Error::data(format!(
                "its names must be numbered from 0 with no gap or repeat, \
                 and class {expected} is not"
            )));
        }
        let name = name.unwrap_or_default();
        if name.is_empty() {
            return Err(Error::data(format!("its class {expected} has no name")));
        }
        if classes.intern(&name) != expected {
            return Err(Error::data(format!("it has the name {name:?} twice")));
        }
    }
    Ok(classes.names)
}

fn as_word(value: &Yaml) -> Option<String> {
    match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(word) => Some(word.to_string()),
        _ => None,
    }
}

fn as_number(value: &Yaml) -> Option<u32> {
    text::whole_number(&as_word(value)?)
}

fn as_numbers(list: &Yaml) -> Option<Vec<usize>> {
    let number = |value| Some(as_number(value)? as usize);
    list.as_vec()?.iter().map(number).collect()
}

fn parse(text: &str) -> Result<Yaml> {
    let text = text.trim_end_matches('\u{1a}');
    // Any other YAML file is none of our business, valid or not.
    let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
    let may_have_classes = text.contains("names") || (has_key("nc:") && has_key("train:"));
    if !may_have_classes {
        return Ok(Yaml::Null);
    }
    check_events(text)?;
    let documents = YamlLoader::load_from_str(text).map_err(invalid)?;
    Ok(documents.into_iter().next().unwrap_or(Yaml::Null))
}

/// Aliases can multiply a small file without end, so the events are looked at before anything is
/// built.
fn check_events(text: &str) -> Result<()> {
    let mut parser = Parser::new_from_str(text);
    let mut depth = 0;
    loop {
        let (event, _) = parser.next_token().map_err(invalid)?;
        match event {
            Event::StreamEnd => return Ok(()),
            Event::Alias(_) => {
                let cause = "it uses a YAML alias, which is not read";
                return Err(Error::data(cause).remedy("write the value out"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            let cause = format!("it nests deeper than the limit of {MAX_DEPTH}");
            return Err(Error::data(cause));
        }
    }
}

fn invalid(error: ScanError) -> Error {
    Error::data(format!("it is not valid YAML: {error}"))
}
