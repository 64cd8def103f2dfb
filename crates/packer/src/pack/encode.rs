//! Reads a run of samples from the source and turns them into a piece of a shard.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{Field, LABEL_FIELD, MAIN_IMAGE_STEM, content_hash, image_field};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt};
use shardpack_source::{Role, Sample, Skip, SkipKind};
use shardpack_storage::{Store, StoreExt};

use super::plan::PackPlan;
use crate::options::Options;
use crate::plan::{PIECE_BYTES, Partition, Plan, PlannedShard};
use crate::shard::images::{ProcessedImage, Rejection};
use crate::shard::piece::{Item, Piece, Schema, image_row};

/// Why a sample is not packed.
enum SampleError {
    Bad(Skip),
    /// The whole pack cannot go on.
    Fatal(Error),
}

impl From<Error> for SampleError {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl Plan for PackPlan {
    fn options(&self) -> &Options {
        &self.options
    }

    fn schema(&self) -> &Schema {
        &self.draft.schema
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    /// On a mount the wait for a file is all that counts, and a piece's files wait in turn.
    fn piece_bytes(&self) -> u64 {
        if self.is_remote() { 1 } else { PIECE_BYTES }
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let mut piece = Piece::with_capacity(expected_bytes);
        let mut buffer = Vec::new();
        for at in samples {
            interrupt::check()?;
            let sample = self.samples.get(at);
            let read = self.read_files(&sample, &mut buffer);
            match read.and_then(|()| self.add(&mut piece, &sample, &buffer)) {
                Ok(()) => {}
                Err(SampleError::Bad(skip)) => {
                    let others = Vec::from_iter(sample.left_behind(&skip.path));
                    piece.contents.bad.push(skip);
                    piece.contents.bad.extend(others);
                }
                Err(SampleError::Fatal(error)) => return Err(error),
            }
        }
        Ok(piece)
    }

    /// It covers the source files' sizes and times.
    fn digest(&self, shard: &PlannedShard) -> String {
        let schema = self.schema();
        let mut hasher = DefaultHasher::new();
        self.draft.generation.options.hash(&mut hasher);
        (schema.multi_label, schema.entry_points).hash(&mut hasher);
        self.options.check.hash(&mut hasher);
        shard.path.hash(&mut hasher);
        for at in shard.samples.clone() {
            let sample = self.samples.get(at);
            sample.hash(&mut hasher);
            for &id in &sample.labels {
                schema.classes[id as usize].hash(&mut hasher);
            }
        }
        format!("{:016x}", hasher.finish())
    }
}

impl PackPlan {
    /// Fills `buffer` with the sample's files, one after another.
    fn read_files(&self, sample: &Sample, buffer: &mut Vec<u8>) -> Result<(), SampleError> {
        buffer.clear();
        for file in &sample.files {
            let store = &self.stores[usize::from(file.folder)];
            let read = file.read_into(store, buffer)?;
            if self.was_listed_elsewhere && !file.is_unchanged(store)? {
                return Err(changed_since_plan().at(self.describe(&file.path)).into());
            }
            read.map_err(SampleError::Bad)?;
        }
        Ok(())
    }

    /// Adds a sample whose files are in `buffer`.
    fn add(
        &self,
        piece: &mut Piece,
        sample: &Sample,
        mut buffer: &[u8],
    ) -> Result<(), SampleError> {
        let mut image: Option<ProcessedImage<'_>> = None;
        let mut sources = Vec::with_capacity(sample.files.len());
        // The bytes of each field, after the position of its file in `sources`.
        let mut stored = Vec::with_capacity(sample.files.len());
        for file in &sample.files {
            let data = buffer.split_off(..file.bytes as usize).unwrap_or_default();
            let bad = |rejection: Rejection| SampleError::Bad(rejection.into_skip(&file.path));
            let (field, stored_data) = match &file.role {
                Role::Image => {
                    let main = image.insert(self.images.image(data).map_err(bad)?);
                    let stats = &mut piece.contents.stats;
                    stats.add_file(&file.path, main.before.format);
                    stats.add_image(&file.path, main);
                    let field = main.info.format.extension().into();
                    (field, std::mem::take(&mut main.data))
                }
                Role::Paired(name) | Role::Companion(name) => {
                    let aligned_with = match (&file.role, &image) {
                        (Role::Paired(_), Some(main)) => Some(&main.before),
                        _ => None,
                    };
                    let paired = self.images.paired(data, aligned_with).map_err(bad)?;
                    let field = format!("{name}.{}", paired.info.format.extension());
                    (field, paired.data)
                }
                Role::Field(name) => {
                    let field =
                        self.fit_to_image(Field::new(name, data), sample, image.as_ref())?;
                    (name.to_string(), field)
                }
                Role::Label => {
                    sources.push(self.label_source(sample, &file.path, data));
                    continue;
                }
            };
            let original = match stored_data {
                Cow::Borrowed(_) => Original::Same,
                Cow::Owned(_) => Original::Rewritten {
                    bytes: file.bytes,
                    hash: content_hash(data),
                },
            };
            stored.push((sources.len(), stored_data));
            sources.push(SourceFile {
                field,
                path: file.path.clone(),
                original,
            });
        }

        if image.as_ref().is_some_and(|it| !it.info.format.is_native()) {
            mark_main_image(&mut sources);
        }

        let mut fields = Vec::with_capacity(stored.len() + sample.made.len() + 1);
        for (at, data) in stored {
            let name = &sources[at].field;
            fields.push(Field { name, data });
        }
        for made in &sample.made {
            let name = made.name;
            let data = made.parts.concat().into();
            let data = self.fit_to_image(Field { name, data }, sample, image.as_ref())?;
            fields.push(Field { name, data });
        }
        let main_path = &sample.files[0].path;
        let item = Item {
            key: &sample.key,
            labels: &self.schema().named(&sample.labels),
            fields,
            image: image.as_ref().map(|image| image_row(image.info)),
            image_hash: None,
            sources: &sources,
            entry_points: image.as_ref().map_or(&[], |image| &image.entry_points),
        };
        let too_large = |reason| SampleError::Bad(Skip::new(main_path, SkipKind::TooLarge, reason));
        piece.add(self.schema(), item).map_err(too_large)
    }

    /// A field's bytes, with any annotations rescaled as the sample's image was.
    fn fit_to_image<'a>(
        &self,
        field: Field<'a>,
        sample: &Sample,
        image: Option<&ProcessedImage<'_>>,
    ) -> Result<Cow<'a, [u8]>, SampleError> {
        let Some(image) = image else {
            return Ok(field.data);
        };
        let path = &sample.files[0].path;
        let rescaled = image.rescale(&field);
        match rescaled.map_err(|error| error.at(self.describe(path)))? {
            Ok(rescaled) => Ok(rescaled.map_or(field.data, Cow::Owned)),
            Err(rejection) => Err(SampleError::Bad(rejection.into_skip(path))),
        }
    }

    /// The index keeps a `.cls` file's bytes, unless they are those of the field that is made.
    fn label_source(&self, sample: &Sample, path: &[u8], data: &[u8]) -> SourceFile {
        let made = self.schema().label_field(&sample.labels);
        let original = if made == Some(Field::new(LABEL_FIELD, data)) {
            Original::Same
        } else {
            Original::Kept(data.to_vec())
        };
        SourceFile {
            field: LABEL_FIELD.into(),
            path: path.to_vec(),
            original,
        }
    }

    fn describe(&self, path: &[u8]) -> String {
        self.stores[0].describe(path)
    }
}

/// Renames the field of the first file, if readers would take another such as `mask.png` for the
/// image.
fn mark_main_image(sources: &mut [SourceFile]) {
    if image_field(sources.iter().map(|source| source.field.as_str())) != Some(0) {
        sources[0].field = format!("{MAIN_IMAGE_STEM}.{}", sources[0].field);
    }
}

fn changed_since_plan() -> Error {
    Error::data("it is missing here, or has another size or time than when the plan was made")
        .remedy("give every part the same source, or a copy that keeps the times, or plan again")
}
