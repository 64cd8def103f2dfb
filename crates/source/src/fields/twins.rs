//! Files that lie beside an image and add an ending to its stem, as `1_mask.png` does to `1.jpg`.

use std::collections::{BTreeMap, HashSet};

use crate::builder::SourceBuilder;
use crate::paths::{MASK_WORDS, file_name, folder, is_one_of, without_extension};

const SEPARATORS: &[u8] = b"_-. ";
/// An image may have an ending of its own, as `1_sat.jpg` has beside `1_mask.png`.
const IMAGE_WORDS: [&str; 8] = [
    "sat", "img", "image", "rgb", "input", "raw", "orig", "original",
];
/// An ending that is not a mask's is looked for in so many runs of so many images.
const SAMPLED_RUNS: usize = 32;
const RUN_IMAGES: usize = 12;
/// So many of the files that begin with a stem are looked at.
const MAX_NEIGHBOURS: usize = 8;

/// The images that have one ending.
pub(crate) struct Twins<'a> {
    pub(crate) ending: &'a [u8],
    /// Those that go with another image.
    pub(crate) images: Vec<usize>,
}

/// What a file's path is without the ending, which may or may not take in its extension.
pub(super) fn base<'p>(path: &'p [u8], ending: &[u8]) -> Option<&'p [u8]> {
    let base = without_extension(path).strip_suffix(ending);
    base.or(path.strip_suffix(ending))
}

/// The stems that an image's twins may begin with, the likelier first.
pub(super) fn bases_of(image_path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let stem = without_extension(image_path);
    let own_ending = last_word(stem).filter(|ending| is_one_of(&IMAGE_WORDS, &ending[1..]));
    let shorter = own_ending.map(|ending| &stem[..stem.len() - ending.len()]);
    std::iter::once(stem).chain(shorter)
}

/// The last word of a stem with the separator before it, if it has a letter.
fn last_word(stem: &[u8]) -> Option<&[u8]> {
    let name = file_name(stem);
    let ending = &name[name.iter().rposition(|byte| SEPARATORS.contains(byte))?..];
    ending.iter().any(u8::is_ascii_alphabetic).then_some(ending)
}

fn mask_ending(stem: &[u8]) -> Option<&[u8]> {
    let ending = last_word(stem)?;
    if is_one_of(&MASK_WORDS, &ending[1..]) {
        return Some(ending);
    }
    let longer = &stem[stem.len().checked_sub("_ground_truth".len())?..];
    longer
        .eq_ignore_ascii_case(b"_ground_truth")
        .then_some(longer)
}

pub(crate) fn without_mask_ending(stem: &[u8]) -> &[u8] {
    &stem[..stem.len() - mask_ending(stem).map_or(0, <[u8]>::len)]
}

/// The most images that have one mask's ending, among those that pass a test.
pub(crate) fn masks<'a>(
    builder: &SourceBuilder<'a>,
    test: &dyn Fn(usize) -> bool,
) -> Option<Twins<'a>> {
    let images = (0..builder.image_count()).filter(|&image| test(image));
    commonest(builder, images, mask_ending)
}

/// The endings of an image's further masks, such as `_mask_1`, by their numbers.
pub(crate) fn numbered_endings(
    builder: &SourceBuilder<'_>,
    ending: &[u8],
) -> BTreeMap<char, Vec<u8>> {
    let mut endings = BTreeMap::new();
    for image in builder.unassigned(b"") {
        let stem = without_extension(builder.path(image));
        if let [start @ .., b'_', number @ b'0'..=b'9'] = stem
            && let Some(base) = start.strip_suffix(ending)
            && has_image(builder, base, image)
        {
            endings.insert(char::from(*number), stem[base.len()..].to_vec());
        }
    }
    endings
}

/// An ending that a fifth or more of the samples add to another image's stem.
pub(crate) fn usual_ending<'a>(builder: &SourceBuilder<'a>) -> Option<Twins<'a>> {
    let count = builder.image_count();
    let mut sampled = Vec::new();
    for start in (0..count).step_by(RUN_IMAGES.max(count / SAMPLED_RUNS)) {
        sampled.extend(start..count.min(start + RUN_IMAGES));
    }
    sampled.retain(|&image| builder.sample(image).is_some());
    let twins = commonest(builder, sampled.iter().copied(), last_word)?;
    (twins.images.len() > 1 && 5 * twins.images.len() >= sampled.len()).then_some(twins)
}

fn commonest<'a>(
    builder: &SourceBuilder<'a>,
    images: impl Iterator<Item = usize>,
    ending_of: fn(&[u8]) -> Option<&[u8]>,
) -> Option<Twins<'a>> {
    let mut by_ending: BTreeMap<&[u8], Vec<usize>> = BTreeMap::new();
    for image in images {
        let stem = without_extension(builder.path(image));
        if let Some(ending) = ending_of(stem)
            && has_image(builder, &stem[..stem.len() - ending.len()], image)
        {
            by_ending.entry(ending).or_default().push(image);
        }
    }
    let (ending, images) = by_ending
        .into_iter()
        .max_by_key(|(_, images)| images.len())?;
    Some(Twins { ending, images })
}

/// Whether there is an image, other than the twin, that goes with files which begin so.
fn has_image(builder: &SourceBuilder<'_>, base: &[u8], twin: usize) -> bool {
    let is_its_image =
        |image| image != twin && bases_of(builder.path(image)).any(|own| own == base);
    SEPARATORS.iter().any(|&separator| {
        let near = builder.listing.images_under(&[base, &[separator]].concat());
        near.take(MAX_NEIGHBOURS).any(is_its_image)
    })
}

impl Twins<'_> {
    /// Whether at least half of the other images in their folders have one.
    pub(crate) fn are_usual(&self, builder: &SourceBuilder<'_>) -> bool {
        let folder_of = |image| folder(builder.path(image));
        let folders: HashSet<&[u8]> = self.images.iter().map(|&image| folder_of(image)).collect();
        let near = (0..builder.image_count()).filter(|&image| folders.contains(folder_of(image)));
        3 * self.images.len() >= near.count()
    }
}
