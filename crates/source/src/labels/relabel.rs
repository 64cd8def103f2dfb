//! The options for labels, applied to samples that are packed already.

use shardpack_runtime::Result;
use shardpack_storage::Store;

use super::classes;
use crate::builder::{ClassIds, ClassOrder, ImageState, SourceBuilder};
use crate::listing::sort_by_path;
use crate::{Listing, Options, Sample, Source, SourceFile};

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

/// Returns the samples that have what the options ask of them, each with its position among the
/// `known`. `source` has their classes, and gets the new ones and what was left out.
pub fn relabel(
    store: &Store,
    known: &[PackedSample],
    options: &Options,
    source: &mut Source,
) -> Result<Vec<(usize, Sample)>> {
    options.check()?;
    let listing = listing_of(known);
    let mut builder = SourceBuilder::new(store, &listing, options, 1);
    builder.classes = ClassIds::new(order_of(&source.classes));
    if !options.no_labels {
        builder.classes.intern_all(&source.classes);
        builder.source.multi_label = source.multi_label;
    }
    for (image, file) in listing.images.iter().enumerate() {
        let sample = &known[file.stamp as usize];
        builder.add(image, Some(&sample.split), 0);
        for &label in &sample.labels {
            builder.label(image, &source.classes[label as usize]);
        }
        if sample.is_excluded {
            builder.states[image] = ImageState::Dropped;
        }
    }
    super::apply(&mut builder)?;
    classes::assign_ids(&mut builder)?;

    source.classes = builder.classes.names;
    source.numbered = builder.source.numbered;
    source.multi_label = builder.source.multi_label;
    source.skipped.extend(builder.source.skipped);
    source.warnings.extend(builder.source.warnings);
    let mut samples = Vec::new();
    for (state, file) in builder.states.into_iter().zip(&listing.images) {
        if let ImageState::Sample(sample) = state {
            samples.push((file.stamp as usize, sample.build(file.clone())));
        }
    }
    Ok(samples)
}

/// The samples as files. The stamp of each is its position among the `known`.
fn listing_of(known: &[PackedSample]) -> Listing {
    let mut images = Vec::with_capacity(known.len());
    for (at, sample) in (0..).zip(known) {
        let path = format!("{}/{}.{}", sample.split, sample.key, sample.extension);
        images.push(SourceFile::new(path.into(), 0, at));
    }
    sort_by_path(&mut images);
    Listing {
        images,
        ..Listing::default()
    }
}

fn order_of(classes: &[String]) -> ClassOrder {
    let is_own_id = |(id, name): (usize, &String)| *name == id.to_string();
    if classes.iter().enumerate().all(is_own_id) {
        ClassOrder::Numbers
    } else {
        ClassOrder::Given
    }
}
