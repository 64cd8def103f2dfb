//! Drafts the manifest for a source: its classes among the dataset's, and the record of the run.

use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Source, new_warning};

use crate::destination::Destination;
use crate::draft::{ManifestDraft, WriteRequest};
use crate::options::{Mode, Options, check_split_name};
use crate::{edits, kept};

/// The recorded options that change how images look.
pub(super) const IMAGE_OPTIONS: [&str; 4] = ["max_side", "image_format", "quality", "tile_jpeg"];

/// The samples' labels become the dataset's, and the user's edits are made to them.
pub(super) fn for_source(
    destination: &Destination,
    found: &mut Source,
    options: &Options,
) -> Result<ManifestDraft> {
    let splits: Vec<&str> = found.splits.iter().map(|split| &*split.name).collect();
    for split in &splits {
        check_split_name(split)?;
    }
    let request = WriteRequest::new(options, &splits, found.multi_label);
    let mut draft = ManifestDraft::new(destination, &request)?;
    let ids = draft.add_classes(&found.classes, found.numbered)?;
    let keeps_numbers = ids.iter().copied().eq(0..ids.len() as u32);
    if !keeps_numbers {
        for split in &mut found.splits {
            let renumbered = split.samples.iter().map(|sample| renumber(sample, &ids));
            split.samples = renumbered.collect();
        }
    }

    if options.mode() == Mode::Append {
        edits::honour(&draft.kept, &mut draft.schema.classes, found);
    } else if destination.manifest.edits.len() > draft.kept.edits.len() {
        let message = "--overwrite undoes the edits that the dataset has; to keep them, use --sync";
        found
            .warnings
            .push(new_warning("edits-undone", message.into()));
    }

    let generation = &mut draft.generation;
    generation.options = options.recorded(&draft.schema);
    generation.objects = found.objects.clone();
    generation.inputs = kept::inputs_of(found);
    for folder in 1..=found.folders.len() {
        generation.outside.extend(folder_name(found, folder));
    }
    if let Some(name) = changed_image_option(&draft) {
        let flag = name.replace('_', "-");
        let message =
            format!("--{flag} is not what it was for the samples that the dataset has already");
        found.warnings.push(new_warning("other-options", message));
    }
    found
        .warnings
        .extend(draft.entry_point_warning(options.entry_points));
    Ok(draft)
}

/// Gives a sample the dataset's ids for its labels.
pub(super) fn renumber(mut sample: Sample, ids: &[u32]) -> Sample {
    for label in &mut sample.labels {
        *label = ids[*label as usize];
    }
    sample.labels.sort_unstable();
    sample
}

/// The name that paths begin with for a folder outside the source, if any file comes from there.
fn folder_name(source: &Source, folder: usize) -> Option<String> {
    let samples = source.splits.iter().flat_map(|split| split.samples.iter());
    let mut files = samples.flat_map(|sample| sample.files);
    let file = files.find(|file| usize::from(file.folder) == folder)?;
    file.path.split(|&byte| byte == b'/').next().map(printable)
}

fn changed_image_option(draft: &ManifestDraft) -> Option<&'static str> {
    let before = &draft.kept.generations.last()?.options;
    let now = &draft.generation.options;
    let has_changed = |&name: &&str| before.get(name) != now.get(name);
    IMAGE_OPTIONS.into_iter().find(has_changed)
}
