//! What a sample's key is, and what its members or features are called as fields.

use std::sync::Mutex;

use shardpack_format::foreign::{self, FieldNames};
use shardpack_format::{Compression, Error as FormatError, ShardFormat, names, own_key};
use shardpack_runtime::{Error, ErrorExt, lock};
use shardpack_storage::Store;

use crate::features;
use crate::shards::ShardFile;
use crate::walk::{Extent, walk};

/// What a sample says of itself.
pub(crate) struct SampleNames {
    pub(crate) key: Option<String>,
    /// What it suggests as the names of its labels.
    pub(crate) classes: Vec<String>,
}

/// All shards must agree on the names of fields, but few samples bring a new name, so each thread
/// works with a copy.
pub(crate) struct Naming<'a> {
    shared: &'a Mutex<FieldNames>,
    local: FieldNames,
}

impl<'a> Naming<'a> {
    pub(crate) fn new(shared: &'a Mutex<FieldNames>) -> Self {
        Self {
            shared,
            local: FieldNames::default(),
        }
    }

    /// They cover each sample that [`Self::name_sample`] has seen.
    pub(crate) fn field_names(&self) -> &FieldNames {
        &self.local
    }

    pub(crate) fn name_sample(
        &mut self,
        format: ShardFormat,
        extent: &Extent<'_>,
    ) -> Result<SampleNames, FormatError> {
        if format == ShardFormat::Tar {
            self.name_members(extent)
        } else {
            self.name_features(extent)
        }
    }

    fn name_members(&mut self, extent: &Extent<'_>) -> Result<SampleNames, FormatError> {
        let mut with_capitals = Vec::new();
        for field in &foreign::fields(ShardFormat::Tar, &self.local, extent.bytes)? {
            if field.name.chars().any(char::is_uppercase) {
                with_capitals.push(field.name.to_owned());
            }
        }
        for stored in with_capitals {
            let field = stored.to_lowercase();
            self.local.insert(&stored, &field);
            lock(self.shared).insert(&stored, &field);
        }
        let key = tar_key(extent);
        let class = class_folder(&key).map(String::from);
        Ok(SampleNames {
            key: Some(key),
            classes: Vec::from_iter(class),
        })
    }

    fn name_features(&mut self, extent: &Extent<'_>) -> Result<SampleNames, FormatError> {
        let record = foreign::features(extent.bytes)?;
        if !record.keys().all(|name| self.local.contains(name)) {
            let mut shared = lock(self.shared);
            features::name_new(&record, &mut shared);
            self.local = shared.clone();
        }
        Ok(SampleNames {
            key: features::key(&record),
            classes: features::class_names(&record),
        })
    }
}

/// The stem, with its escapes undone if we wrote the sample.
fn tar_key(extent: &Extent<'_>) -> String {
    let stem = String::from_utf8_lossy(extent.stem.as_deref().unwrap_or_default());
    if stem.contains('%')
        && let Some(key) = own_key(&stem, extent.bytes)
    {
        return key;
    }
    stem.into_owned()
}

/// The folder that a sample lies in, unless that names no class.
fn class_folder(key: &str) -> Option<&str> {
    let folder = key.rsplit('/').nth(1)?;
    if folder == "." || names::is_split_word(folder.as_bytes()) {
        return None;
    }
    Some(folder)
}

/// The first record of each split has its say before the threads race for it.
pub(crate) fn initial_names(store: &Store, files: &[ShardFile], format: ShardFormat) -> FieldNames {
    let mut names = FieldNames::default();
    if format != ShardFormat::TfRecord {
        return names;
    }
    for split in files.chunk_by(|a, b| a.split == b.split) {
        let file = (split[0].path.as_str(), split[0].bytes);
        let visit_first = |extent: Extent<'_>| {
            if let Ok(record) = foreign::features(extent.bytes) {
                features::name_new(&record, &mut names);
            }
            Err(Error::data("one is enough"))
        };
        // A real failure comes again when the shard is scanned.
        let _ = walk(store, file, (format, Compression::None), &(), visit_first);
    }
    names
}
