//! Tells whether a sample of the source is what was packed of it, labels aside.
//!
//! Files are held against the index's hashes. The packed sample is read only where those cannot
//! tell.

use shardpack_format::index::{Hashes, Original};
use shardpack_format::{Field, content_hash, image_field};
use shardpack_objects::{Image, rescale};
use shardpack_reader_core::{Dataset, SegmentIndex};
use shardpack_runtime::{Progress, Result};
use shardpack_source::{Role, Sample, SourceFile};
use shardpack_storage::Store;

use crate::pack::append::made_fields;
use crate::shard::piece::is_label_field;

/// Compares the samples of one segment.
pub(super) struct Comparer<'a> {
    /// The source, and then the folders outside it.
    pub(super) stores: &'a [Store],
    /// The segment's split.
    pub(super) dataset: &'a Dataset,
    pub(super) index: &'a SegmentIndex,
    pub(super) trusts_sizes: bool,
    /// Whether the tables and the options are those that the segment's made fields came from.
    pub(super) has_same_inputs: bool,
    pub(super) progress: &'a dyn Progress,
}

impl Comparer<'_> {
    /// A file that cannot be read counts as changed, and is reported when it is to be packed.
    pub(super) fn is_same(&self, position: u64, sample: &Sample) -> Result<bool> {
        let sources = self.index.sources(position)?;
        let mut sizes = self.index.fields(position)?;
        let has_same_files = sources.len() == sample.files.len()
            && sources.iter().zip(&sample.files).all(|(source, file)| {
                source.path == file.path && source.bytes(&sizes) == Some(file.bytes)
            });
        sizes.retain(|(name, _)| !is_label_field(name));
        let is_made = |name: &&str| sources.iter().all(|source| source.field != *name);
        let stored_made = sizes.iter().map(|(name, _)| name.as_str()).filter(is_made);
        let mut made = made_fields(sample);
        if !has_same_files || !stored_made.eq(made.iter().map(|field| field.name)) {
            return Ok(false);
        }

        let image_name =
            image_field(sizes.iter().map(|(name, _)| name.as_str())).map(|at| &sizes[at].0);
        let hashes = self.index.hashes(position)?;
        // The fields besides the image that should be stored as they are here.
        let mut others = Vec::new();
        for (source, file) in sources.iter().zip(&sample.files) {
            self.progress.advance(file.bytes);
            let is_image = matches!(
                file.role,
                Role::Image | Role::Paired(_) | Role::Companion(_)
            );
            let is_main_file = file.path == sample.files[0].path;
            let is_label = file.role == Role::Label && source.original == Original::Same;
            if is_label || (self.trusts_sizes && (is_image || is_main_file)) {
                continue;
            }
            let Some(data) = self.read(file)? else {
                return Ok(false);
            };
            let is_same = match &source.original {
                Original::Rewritten { hash, .. } => content_hash(&data) == *hash,
                Original::Kept(kept) => data == *kept,
                _ if Some(&source.field) == image_name => content_hash(&data) == hashes.image(),
                _ => {
                    others.push(Field {
                        name: &source.field,
                        data: data.into(),
                    });
                    true
                }
            };
            if !is_same {
                return Ok(false);
            }
        }

        let is_rewritten = sources[0].original != Original::Same;
        let has_all_others =
            others.len() + made.len() + usize::from(image_name.is_some()) == sizes.len();
        if self.has_same_inputs && (is_rewritten || !has_all_others) {
            made.clear();
        } else if is_rewritten && !made.is_empty() && !self.rescale(&mut made, position, sample)? {
            return Ok(false);
        }
        others.extend(made);
        others.sort_unstable_by_key(|field| field.name);
        if others.len() + usize::from(image_name.is_some()) == sizes.len() {
            // A stand-in keeps a mask from being taken for the image.
            others.extend(image_name.map(|name| Field::new(name, b"")));
            others.sort_unstable_by_key(|field| field.name);
            return Ok(Hashes::of(&others).others() == hashes.others());
        }
        self.has_fields(position, &others)
    }

    fn read(&self, file: &SourceFile) -> Result<Option<Vec<u8>>> {
        let mut data = Vec::new();
        let read = file.read_into(&self.stores[usize::from(file.folder)], &mut data)?;
        Ok(read.ok().map(|()| data))
    }

    /// Makes annotations fit the stored image, as a pack would. False if that cannot be done.
    fn rescale(&self, fields: &mut [Field<'_>], position: u64, sample: &Sample) -> Result<bool> {
        let original = self.read(&sample.files[0])?;
        let Some(info) = original.and_then(|data| shardpack_codec::probe(&data).ok()) else {
            return Ok(false);
        };
        let before = Image {
            size: [info.height, info.width],
            orientation: info.orientation,
        };
        let size = Image::from(self.index.image(position)?).size;
        for field in fields.iter_mut().filter(|_| size != before.size) {
            match rescale(field, before, size) {
                Ok(Some(data)) => field.data = data.into(),
                Ok(None) => {}
                Err(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    fn has_fields(&self, position: u64, fields: &[Field<'_>]) -> Result<bool> {
        if fields.is_empty() {
            return Ok(true);
        }
        let packed = self.dataset.get_by_key(&self.index.key(position)?)?;
        Ok(fields.iter().all(|field| {
            packed
                .field(field.name)
                .is_ok_and(|stored| stored == field.data)
        }))
    }
}
