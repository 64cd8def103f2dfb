//! Files that go with images one by one, and that are unused or have become samples themselves.

use std::collections::{BTreeMap, HashSet};

use shardpack_format::names::field_name;
use shardpack_runtime::printable;

use super::hint::{Flag, Unused};
use crate::SourceFile;
use crate::builder::SourceBuilder;
use crate::fields::twins;
use crate::file_kinds::is_image;
use crate::paths::{
    MASK_WORDS, as_text, examples, extension, file_name, folder, folders, is_for_annotations,
    is_one_of, stem, with_slash, without_extension,
};

/// Also returns the unused files that go with no one image.
pub(super) fn find<'a>(builder: &SourceBuilder<'a>) -> (Vec<Unused>, Vec<&'a SourceFile>) {
    let (mut found, others) = with_stems_of_images(builder);
    let as_samples = twins_as_samples(builder).or_else(|| masks_as_class(builder));
    found.extend(as_samples.or_else(|| masks_as_samples(builder)));
    found.extend(other_images(builder, &others));
    (found, others)
}

/// The options for a field, which may be one that not every image has.
fn hints(field: &str, place: String) -> Vec<Vec<Flag>> {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let field = field_name(&String::from_iter(
        field.to_lowercase().chars().map(plain).take(32),
    ));
    let with = Flag::With(field.clone(), place);
    vec![vec![with.clone()], vec![with, Flag::Optional(field)]]
}

fn with_stems_of_images<'a>(builder: &SourceBuilder<'a>) -> (Vec<Unused>, Vec<&'a SourceFile>) {
    let images = &builder.listing.images;
    let unused_images = builder
        .unassigned(b"")
        .into_iter()
        .map(|image| &images[image]);
    let files = Vec::from_iter(
        builder
            .unused_files()
            .filter(|file| !is_image(&file.path))
            .chain(unused_images),
    );
    // The files are as a rule the fewer, so it is their stems that are held.
    let stems: HashSet<&[u8]> = files.iter().map(|file| stem(&file.path)).collect();
    let mut shared_stems = HashSet::new();
    let mut shared_paths = HashSet::new();
    for (image, _) in builder.samples().take_while(|_| !stems.is_empty()) {
        let path = builder.path(image);
        if stems.contains(stem(path)) {
            shared_stems.insert(stem(path));
            shared_paths.insert(without_extension(path));
        }
    }

    // By the ending of those that lie beside their images, and else by their folder.
    let mut groups: BTreeMap<Vec<u8>, Vec<&SourceFile>> = BTreeMap::new();
    let mut others = Vec::new();
    for file in files {
        let path = &file.path;
        if !shared_stems.contains(stem(path)) || extension(path).is_empty() {
            others.push(file);
        } else if shared_paths.contains(without_extension(path)) || folder(path).is_empty() {
            groups
                .entry([b"*.", extension(path)].concat())
                .or_default()
                .push(file);
        } else {
            groups
                .entry(annotation_folder(path).to_vec())
                .or_default()
                .push(file);
        }
    }
    let mut found = Vec::new();
    for (mut place, files) in groups {
        // The folder may hold the masks too, in another of its folders.
        let mut inside = builder.listing.images_under(&with_slash(&place));
        let own = folder(&files[0].path);
        if inside.any(|image| builder.states[image].is_for_field())
            && files.iter().all(|file| folder(&file.path) == own)
        {
            place = own.strip_suffix(b"/").unwrap_or(own).to_vec();
        }
        let name = match place.strip_prefix(b"*.") {
            Some(extension) => as_text(extension),
            None if files.iter().all(|file| {
                images
                    .binary_search_by(|image| image.path.cmp(&file.path))
                    .is_ok()
            }) =>
            {
                "mask".into()
            }
            None => as_text(file_name(&place)),
        };
        found.push(Unused {
            name: examples(files.iter().map(|file| &file.path)),
            finding: "may go with the images of the same stems, and are not used".into(),
            hints: hints(&name, printable(place)),
        });
    }
    (found, others)
}

/// The first folder that is named for annotations, or else the top one.
fn annotation_folder(path: &[u8]) -> &[u8] {
    let named = folders(path).find(|(name, _)| is_for_annotations(name));
    let (_, end) = named.or(folders(path).next()).unwrap_or((b"", 1));
    &path[..end - 1]
}

fn twins_as_samples(builder: &SourceBuilder<'_>) -> Option<Unused> {
    let masks = twins::masks(builder, &|image| builder.sample(image).is_some());
    let field = masks.is_some().then_some("mask");
    let twins = masks.or_else(|| twins::usual_ending(builder))?;
    let ending = printable(twins.ending);
    Some(Unused {
        name: format!(
            "images such as {}",
            printable(builder.path(twins.images[0]))
        ),
        finding: format!(
            "add {ending} to the names of others, and are packed as samples of their own"
        ),
        hints: hints(field.unwrap_or(&ending[1..]), format!("*{ending}")),
    })
}

/// The only class that is named for masks, if its images have the stems of others. Beside
/// `no_mask`, `mask` is a class like any other.
fn masks_as_class(builder: &SourceBuilder<'_>) -> Option<Unused> {
    let classes = &builder.classes.names;
    let mut named = (0..classes.len()).filter(|&at| {
        let last_word = classes[at]
            .rsplit(['_', '-', ' '])
            .next()
            .unwrap_or_default();
        is_for_annotations(classes[at].as_bytes()) || is_for_annotations(last_word.as_bytes())
    });
    let at = named.next().filter(|_| named.next().is_none())?;
    let mut inside = Vec::new();
    let mut stems_outside = HashSet::new();
    for (image, sample) in builder.samples() {
        if sample.labels().contains(&(at as u32)) {
            inside.push(builder.path(image));
        } else {
            stems_outside.insert(stem(builder.path(image)));
        }
    }
    let (_, end) = folders(inside.first()?).find(|(name, _)| *name == classes[at].as_bytes())?;
    let place = printable(&inside[0][..end - 1]);
    let has_image = |path: &&[u8]| {
        stems_outside.contains(stem(path))
            || stems_outside.contains(twins::without_mask_ending(stem(path)))
    };
    inside.iter().all(has_image).then(|| Unused {
        name: place.clone(),
        finding: "has images with the stems of others, and is packed as a class".into(),
        hints: hints("mask", place),
    })
}

/// Beside images and their masks, a third folder may hold the masks that are wanted.
fn other_images(builder: &SourceBuilder<'_>, unused: &[&SourceFile]) -> Option<Unused> {
    if builder.source.layout != "masks" {
        return None;
    }
    let first = unused.iter().find(|file| is_image(&file.path))?;
    Some(Unused {
        name: format!("images such as {}", printable(&first.path)),
        finding: "are packed neither as samples nor as masks".into(),
        hints: Vec::new(),
    })
}

/// Many samples that have no label and are named as masks, though no image is known for them.
fn masks_as_samples(builder: &SourceBuilder<'_>) -> Option<Unused> {
    if !builder.classes.names.is_empty() || builder.source.layout != "folders" {
        return None;
    }
    let is_mask_word =
        |word: &[u8]| is_one_of(&MASK_WORDS, word) || is_one_of(&["annotation"], word);
    let is_named_so = |path: &&[u8]| {
        stem(path)
            .split(|byte| !byte.is_ascii_alphabetic())
            .any(is_mask_word)
    };
    let mut named = builder
        .samples()
        .map(|(image, _)| builder.path(image))
        .filter(is_named_so);
    let first = named.next()?;
    (4 * (named.count() + 1) >= builder.samples().count()).then(|| Unused {
        name: format!("images such as {}", printable(first)),
        finding: "are named as masks, and are packed as samples of their own".into(),
        hints: Vec::new(),
    })
}
