//! What lets another process open a split as it was, although samples, classes and splits have
//! been added since.
//!
//! Segments and classes are only ever added at the end, so the split is known by how many it had,
//! and by their hash.

use shardpack_format::content_hash;
use shardpack_format::manifest::{Manifest, Split};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::catalog::Catalog;
use crate::dataset::Dataset;

/// How many segments and classes there were, whether samples had lists of labels, and the hash of
/// those segments and classes. Pickles hold it as this tuple, so its meaning must not change.
pub(crate) type Snapshot = (usize, usize, bool, String);

pub(crate) fn of(manifest: &Manifest, split: &str) -> Snapshot {
    let split = &manifest.splits[split];
    let classes = &manifest.classes;
    let hash = digest(split, classes);
    (
        split.segments.len(),
        classes.len(),
        manifest.multi_label,
        hash,
    )
}

impl Catalog {
    /// Opens a split as it was when the dataset had this fingerprint. Fails if the dataset no
    /// longer has all of that split, or, where there is no snapshot, if it has changed at all.
    pub fn reopen(
        &self,
        split: &str,
        fingerprint: &str,
        snapshot: Option<Snapshot>,
    ) -> Result<Dataset> {
        let current = &self.manifest().fingerprint;
        if current == fingerprint {
            return self.dataset(Some(split));
        }
        let earlier = snapshot.and_then(|snapshot| rewind(self.manifest(), split, snapshot));
        let Some(mut earlier) = earlier else {
            let cause = format!(
                "the dataset was replaced: its fingerprint is {current:.16}, \
                 but was {fingerprint:.16} when it was pickled"
            );
            return Err(Error::data(cause)
                .at(self.store().to_string())
                .remedy("open it again"));
        };
        earlier.fingerprint = fingerprint.into();
        self.with_manifest(earlier).dataset(Some(split))
    }
}

/// The manifest with this split alone, as the snapshot has it, if it still begins so.
fn rewind(current: &Manifest, name: &str, snapshot: Snapshot) -> Option<Manifest> {
    let (segment_count, class_count, multi_label, expected) = snapshot;
    let segments = &current.splits.get(name)?.segments;
    let segments = segments.get(..segment_count)?.to_vec();
    let split = Split { segments };
    let classes = current.classes.get(..class_count)?.to_vec();
    if digest(&split, &classes) != expected {
        return None;
    }
    let splits = [(name.to_owned(), split)].into();
    Some(Manifest {
        classes,
        multi_label,
        splits,
        ..current.clone()
    })
}

/// It covers all that decides the samples and their order, and no file's name.
fn digest(split: &Split, classes: &[String]) -> String {
    let mut words: Vec<&str> = classes.iter().map(String::as_str).collect();
    for segment in &split.segments {
        words.push(if segment.mixed { "mixed" } else { "in order" });
        words.extend(segment.stored_files().map(|file| file.blake3));
        for (name, meaning) in &segment.fields {
            words.extend([name.as_str(), meaning.as_str()]);
        }
    }
    let mut bytes = Vec::new();
    for word in words {
        bytes.extend((word.len() as u64).to_le_bytes());
        bytes.extend(word.as_bytes());
    }
    format!("{:032x}", content_hash(&bytes))
}
