//! YOLO: each `…/images/…/x.jpg` has its boxes in `…/labels/…/x.txt`, unless it shows nothing.
//! A YAML file may give the class names and the splits.

use std::collections::HashSet;

use shardpack_format::limits;
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::StoreExt;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use super::Layout;
use crate::class_ids::Classes;
use crate::draft::Draft;
use crate::paths::{above, folder, folders, is_one_of, split_extension, split_in_path};
use crate::{MadeField, Role, SourceFile, choose, text};

pub(super) const LAYOUT: Layout = Layout {
    name: "yolo",
    description: "YOLO",
    needs: "a folder images, and a folder labels with a .txt file for an image",
    fits: |draft| {
        Ok(draft
            .listing
            .images
            .iter()
            .any(|image| boxes(draft, &image.path).is_some()))
    },
    arrange,
};

/// The keys of the settings that name a split, each with the name of that split.
const SPLITS: [(&str, &str); 4] = [
    ("train", "train"),
    ("val", "val"),
    ("validation", "val"),
    ("test", "test"),
];
const MAX_YAML_BYTES: u64 = 16 << 20;
const MAX_YAML_DEPTH: usize = 64;

/// The length of a path up to and including its last `images` folder.
fn images_end(path: &[u8]) -> Option<usize> {
    folders(path)
        .filter(|(name, _)| *name == b"images")
        .last()
        .map(|(_, end)| end)
}

fn boxes<'a>(draft: &Draft<'a>, image: &[u8]) -> Option<&'a SourceFile> {
    let end = images_end(image)?;
    let stem = [
        &image[..end - b"images/".len()],
        b"labels/",
        split_extension(&image[end..]).0,
    ]
    .concat();
    [b".txt", b".TXT"]
        .into_iter()
        .find_map(|extension| draft.listing.file(&[&stem, &extension[..]].concat()))
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let listed = read_settings(draft)?;
    // The split folders that the settings do not speak of are taken too, but not images that their lists leave out.
    let split_folder =
        |image: usize| split_in_path(draft.path(image)).map(|(_, end)| &draft.path(image)[..end]);
    let spoken_of: HashSet<_> = listed
        .iter()
        .filter_map(|&(image, _)| split_folder(image))
        .collect();
    let by_folder: Vec<_> = draft
        .open_images(b"")
        .into_iter()
        .filter(|&image| {
            listed.is_empty() || split_folder(image).is_some_and(|it| !spoken_of.contains(it))
        })
        .map(|image| {
            (
                image,
                split_in_path(draft.path(image)).map(|(split, _)| split),
            )
        })
        .collect();
    for (image, split) in listed.into_iter().chain(by_folder) {
        let path = draft.path(image);
        let Some(end) = images_end(path) else {
            continue;
        };
        let found = boxes(draft, path);
        let Some(sample) = draft.add(
            image,
            split.as_deref(),
            end.max(split_in_path(path).map_or(0, |(_, end)| end)),
        ) else {
            continue;
        };
        match found {
            Some(file) => draft.attach(image, file, Role::Field("txt".into())),
            None => sample.more().made.push(MadeField {
                name: "txt",
                parts: Vec::new(),
            }),
        }
    }
    Ok(())
}

/// Takes the classes from the first YAML file that has them, and returns the images of its splits.
fn read_settings(draft: &mut Draft<'_>) -> Result<Vec<(usize, Option<String>)>> {
    let is_yaml = |file: &&SourceFile| is_one_of(&["yaml", "yml"], split_extension(&file.path).1);
    for file in draft.listing.others.iter().filter(is_yaml) {
        let store = draft.store;
        let here = |error: Error| error.or_at(store.describe(&file.path));
        let settings = parse(draft, file).map_err(here)?;
        let Some(names) = class_names(&settings).map_err(here)? else {
            continue;
        };
        draft.give_classes(&names);
        let (root, mut images) = (settings["path"].as_str().unwrap_or_default(), Vec::new());
        for (key, split) in SPLITS {
            let places = settings[key]
                .as_vec()
                .map_or(std::slice::from_ref(&settings[key]), Vec::as_slice);
            for place in places.iter().filter_map(Yaml::as_str) {
                let found = images_at(draft, folder(&file.path), root, place)?;
                images.extend(
                    found
                        .into_iter()
                        .map(|image| (image, Some(split.to_owned()))),
                );
            }
        }
        return Ok(images);
    }
    Ok(Vec::new())
}

/// As in Ultralytics, `names` lists the classes, `nc` counts them, and either is enough.
fn class_names(settings: &Yaml) -> Result<Option<Vec<String>>> {
    let word = |value: &Yaml| match value {
        Yaml::String(text) | Yaml::Real(text) => Some(text.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        Yaml::Boolean(word) => Some(word.to_string()),
        _ => None,
    };
    let number = |value: &Yaml| {
        text::without_zero_fraction(&word(value)?)
            .parse::<u32>()
            .ok()
    };
    let mut names: Vec<_> = match (&settings["names"], number(&settings["nc"])) {
        (Yaml::Array(names), _) => (0..).map(Some).zip(names.iter().map(word)).collect(),
        (Yaml::Hash(names), _) => names
            .iter()
            .map(|(id, name)| (number(id), word(name)))
            .collect(),
        // A model's settings have `nc` too, but no split.
        (_, Some(count)) if !settings["train"].is_badvalue() => {
            if count as usize > limits::CLASSES {
                return Err(Error::data(format!(
                    "its nc is above the limit of {} classes",
                    limits::CLASSES
                )));
            }
            return Ok(Some((0..count).map(|id| id.to_string()).collect()));
        }
        _ => return Ok(None),
    };
    names.sort();
    let mut classes = Classes::default();
    for (expected, (id, name)) in (0..).zip(names) {
        let cause = match name.filter(|name| !name.is_empty()) {
            _ if id != Some(expected) => {
                format!(
                    "its names must be numbered from 0 with no gap or repeat, and class {expected} is not"
                )
            }
            None => format!("its class {expected} has no name"),
            Some(name) if classes.id(&name) != expected => {
                format!("it has the name {name:?} twice")
            }
            Some(_) => continue,
        };
        return Err(Error::data(cause));
    }
    match number(&settings["nc"]).filter(|&count| count as usize != classes.names.len()) {
        Some(count) => Err(Error::data(format!(
            "its nc is {count}, but it has {} names",
            classes.names.len()
        ))
        .remedy("mend one of them")),
        None => Ok(Some(classes.names)),
    }
}

/// The images of a folder or list that the settings name below their `root`. Such paths are often from
/// another machine, so their first folders are dropped until the rest is beside the settings, or above them.
fn images_at(draft: &mut Draft<'_>, beside: &[u8], root: &str, place: &str) -> Result<Vec<usize>> {
    let parts = |path: &str| {
        path.split(['/', '\\'])
            .filter(|part| !matches!(*part, "" | "." | ".."))
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let own = parts(place);
    let all = [parts(root), own.clone()].concat();
    let endings = (0..all.len())
        .filter(|_| !own.is_empty())
        .map(|first| all[first..].join("/"));
    for path in endings
        .flat_map(|ending| [beside, above(beside)].map(|top| [top, ending.as_bytes()].concat()))
    {
        if let Some(list) = draft.listing.file(&path) {
            let bytes = draft.read(list)?;
            return Ok(choose::listed_images(draft, &path, &bytes));
        }
        let images = draft.listing.images_under(&[&path, &b"/"[..]].concat());
        if !images.is_empty() {
            return Ok(images.collect());
        }
    }
    draft.warn(
        "idle-pattern",
        format!(
            "the YOLO settings name {}, which is not in the source",
            printable(place)
        ),
    );
    Ok(Vec::new())
}

fn parse(draft: &mut Draft<'_>, file: &SourceFile) -> Result<Yaml> {
    if file.bytes > MAX_YAML_BYTES {
        return Err(Error::data(
            "it is larger than the limit of 16 MiB for YAML",
        ));
    }
    let bytes = draft.read(file)?;
    let (text, invalid) = (text::decode(&bytes), |error| {
        Error::data(format!("it is not valid YAML: {error}"))
    });
    let text = text.trim_end_matches('\u{1a}');
    // Any other YAML file is none of our business, valid or not.
    let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
    if !(text.contains("names") || has_key("nc:") && has_key("train:")) {
        return Ok(Yaml::Null);
    }
    // Aliases can multiply a small file without end, so the events are looked at before anything is built.
    let (mut parser, mut depth) = (Parser::new_from_str(text), 0);
    loop {
        match parser.next_token().map_err(invalid)?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => {
                return Err(Error::data("it uses a YAML alias, which is not read")
                    .remedy("write the value out"));
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => depth += 1,
            Event::SequenceEnd | Event::MappingEnd => depth -= 1,
            _ => {}
        }
        if depth > MAX_YAML_DEPTH {
            return Err(Error::data(format!(
                "it nests deeper than the limit of {MAX_YAML_DEPTH}"
            )));
        }
    }
    Ok(YamlLoader::load_from_str(text)
        .map_err(invalid)?
        .into_iter()
        .next()
        .unwrap_or(Yaml::Null))
}
