//! The options for labels, applied to samples that are packed already.

use shardpack_runtime::Result;
use shardpack_storage::Store;

use crate::class_ids::{ClassOrder, Classes};
use crate::draft::{Draft, Fate};
use crate::{Listing, Options, Role, Sample, Source, SourceFile, classes, labels};

/// A sample of a dataset. Tables and patterns know it as the file `<split>/<key>.<extension>`.
#[derive(Debug, Clone)]
pub struct PackedSample {
    /// Its split.
    pub split: String,
    /// Its key.
    pub key: String,
    /// That of the file that it came from, or else its field.
    pub extension: String,
    /// Positions in the classes so far.
    pub labels: Vec<u32>,
    /// Whether it is left out, so that it needs no label.
    pub is_excluded: bool,
}

/// Returns the samples that have what the options ask of them, each with its position among the `known`.
/// `source` has their classes, and gets the new ones and what was left out.
pub fn relabel(
    store: &Store,
    known: &[PackedSample],
    options: &Options,
    source: &mut Source,
) -> Result<Vec<(usize, Sample)>> {
    options.check()?;
    let file = |(
        at,
        PackedSample {
            split,
            key,
            extension,
            ..
        },
    ): (usize, &PackedSample)| SourceFile {
        path: format!("{split}/{key}.{extension}").into(),
        bytes: 0,
        stamp: at as u64,
        role: Role::Image,
        folder: 0,
    };
    let mut listing = Listing {
        images: known.iter().enumerate().map(file).collect(),
        ..Listing::default()
    };
    listing.images.sort_by(|a, b| a.path.cmp(&b.path));
    let mut draft = Draft::new(store, &listing, options, 1);
    let are_numbers = source
        .classes
        .iter()
        .enumerate()
        .all(|(id, name)| *name == id.to_string());
    draft.classes = Classes::new(if are_numbers {
        ClassOrder::Numbers
    } else {
        ClassOrder::Given
    });
    source
        .classes
        .iter()
        .filter(|_| !options.no_labels)
        .for_each(|name| _ = draft.classes.id(name));
    draft.source.multi_label = source.multi_label && !options.no_labels;
    for (image, sample) in listing
        .images
        .iter()
        .map(|file| &known[file.stamp as usize])
        .enumerate()
    {
        draft.add(image, Some(&sample.split), 0);
        sample
            .labels
            .iter()
            .for_each(|&label| draft.label(image, &source.classes[label as usize]));
        if sample.is_excluded {
            draft.fates[image] = Fate::Settled;
        }
    }
    labels::apply(&mut draft)?;
    classes::settle(&mut draft)?;
    (source.classes, source.numbered, source.multi_label) = (
        draft.classes.names,
        draft.source.numbered,
        draft.source.multi_label,
    );
    source.skipped.extend(draft.source.skipped);
    source.warnings.extend(draft.source.warnings);
    let samples = draft
        .fates
        .into_iter()
        .zip(&listing.images)
        .filter_map(|(fate, file)| {
            if let Fate::Sample(entry) = fate {
                Some(entry.sample.finish(file))
            } else {
                None
            }
        });
    Ok(samples
        .map(|sample| (sample.files[0].stamp as usize, sample))
        .collect())
}
