//! Fits a source into its destination: the classes, and the record of the run.

use shardpack_format::manifest::Input;
use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Source, new_warning};

use crate::Options;
use crate::destination::Destination;
use crate::edition::{Edition, Wish};
use crate::options::check_split_name;

/// The samples' labels become the dataset's.
pub(super) fn edition(
    destination: &Destination,
    found: &mut Source,
    options: &Options,
) -> Result<Edition> {
    let splits: Vec<&str> = found
        .splits
        .iter()
        .map(|split| split.name.as_str())
        .collect();
    splits
        .iter()
        .try_for_each(|split| check_split_name(split))?;
    let wish = Wish::new(options, &splits, found.multi_label);
    let mut edition = Edition::new(destination, &wish)?;
    let ids = edition.add_classes(&found.classes, found.numbered)?;
    for split in found
        .splits
        .iter_mut()
        .filter(|_| !ids.iter().copied().eq(0..ids.len() as u32))
    {
        let renumbered = |mut sample| {
            renumber(&mut sample, &ids);
            sample
        };
        split.samples = split.samples.iter().map(renumbered).collect();
    }

    let generation = &mut edition.generation;
    generation.options = options.recorded(&edition.style);
    generation.inputs = found
        .inputs
        .iter()
        .map(|input| Input {
            path: printable(&input.path),
            hash: format!("{:032x}", input.hash),
        })
        .collect();
    let files = found
        .splits
        .iter()
        .flat_map(|split| split.samples.iter())
        .flat_map(|sample| sample.files);
    let folder_name = |number| {
        files
            .clone()
            .find(|file| usize::from(file.folder) == number)?
            .path
            .split(|&byte| byte == b'/')
            .next()
            .map(printable)
    };
    generation.outside = (1..=found.folders.len()).filter_map(folder_name).collect();
    let differs = |name: &&str| {
        edition
            .kept
            .generations
            .last()
            .is_some_and(|last| last.options.get(*name) != generation.options.get(*name))
    };
    if let Some(name) = ["max_side", "image_format", "quality", "tile_jpeg"]
        .into_iter()
        .find(differs)
    {
        let message = format!(
            "--{} is not what it was for the samples that the dataset has already",
            name.replace('_', "-")
        );
        found.warnings.push(new_warning("other-options", message));
    }
    Ok(edition)
}

pub(super) fn renumber(sample: &mut Sample, ids: &[u32]) {
    sample
        .labels
        .iter_mut()
        .for_each(|id| *id = ids[*id as usize]);
    sample.labels.sort_unstable();
}
