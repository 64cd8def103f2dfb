//! Reads a run of samples from the source and turns them into a piece of a shard.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{Field, LABEL_FIELD, content_hash};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt};
use shardpack_source::{Role, Sample, Skip, SkipKind};
use shardpack_storage::{Store, StoreExt};

use super::plan::Plan;
use crate::Options;
use crate::edition::Edition;
use crate::recipe::{PIECE_BYTES, PlannedShard, Recipe};
use crate::shard::images::{Treated, Treatment};
use crate::shard::piece::{Item, Piece, Style};

/// Why a sample is not packed.
enum Trouble {
    Bad(Skip),
    /// The whole pack cannot go on.
    Fatal(Error),
}

impl Recipe for Plan {
    fn options(&self) -> &Options {
        &self.options
    }

    fn style(&self) -> &Style {
        &self.edition.style
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    /// On a mount the wait for a file is all that counts, and a piece's files wait in turn.
    fn piece_bytes(&self) -> u64 {
        if self.stores.iter().any(Store::is_remote) {
            1
        } else {
            PIECE_BYTES
        }
    }

    fn sizes(&self, sample: usize) -> [u64; 2] {
        self.sizes[sample].map(u64::from)
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let mut piece = Piece {
            bytes: Vec::with_capacity(expected_bytes as usize),
            ..Piece::default()
        };
        let mut contents = Vec::new();
        for sample in samples.map(|at| self.samples.get(at)) {
            interrupt::check()?;
            match read_files(self, &sample, &mut contents)
                .and_then(|()| add(&mut piece, self, &self.treatment, &sample, &contents))
            {
                Ok(()) => {}
                Err(Trouble::Bad(skip)) => {
                    let others = Vec::from_iter(sample.left_behind(&skip.path));
                    piece.contents.bad.extend([skip].into_iter().chain(others));
                }
                Err(Trouble::Fatal(error)) => return Err(error),
            }
        }
        Ok(piece)
    }

    /// It covers the source files' sizes and times.
    fn digest(&self, shard: &PlannedShard) -> String {
        let (
            mut hasher,
            Edition {
                style, generation, ..
            },
        ) = (DefaultHasher::new(), &self.edition);
        (
            &generation.options,
            style.multi_label,
            self.options.check,
            &shard.path,
        )
            .hash(&mut hasher);
        for sample in shard.samples.clone().map(|at| self.samples.get(at)) {
            sample.hash(&mut hasher);
            sample
                .labels
                .iter()
                .for_each(|&id| style.classes[id as usize].hash(&mut hasher));
        }
        format!("{:016x}", hasher.finish())
    }
}

/// Fills `contents` with the sample's files, one after another.
fn read_files(plan: &Plan, sample: &Sample, contents: &mut Vec<u8>) -> Result<(), Trouble> {
    contents.clear();
    for file in &sample.files {
        let store = &plan.stores[usize::from(file.folder)];
        let read = file.read_into(store, contents).map_err(Trouble::Fatal)?;
        if plan.is_from_afar && !file.is_unchanged(store).map_err(Trouble::Fatal)? {
            let error = Error::data(
                "it is missing here, or has another size or time than when the plan was made",
            )
            .at(plan.stores[0].describe(&file.path));
            return Err(Trouble::Fatal(error.remedy(
                "give every part the same source, or a copy that keeps the times, or plan again",
            )));
        }
        read.map_err(Trouble::Bad)?;
    }
    Ok(())
}

fn add(
    piece: &mut Piece,
    plan: &Plan,
    treatment: &Treatment,
    sample: &Sample,
    mut contents: &[u8],
) -> Result<(), Trouble> {
    let (style, main_path) = (&plan.edition.style, &sample.files[0].path);
    let mut image: Option<Treated<'_>> = None;
    let (mut stored, mut sources) = (
        Vec::with_capacity(sample.files.len()),
        Vec::with_capacity(sample.files.len()),
    );
    for file in &sample.files {
        let data = contents
            .split_off(..file.bytes as usize)
            .unwrap_or_default();
        let bad =
            |(kind, reason): (SkipKind, String)| Trouble::Bad(Skip::new(&file.path, kind, reason));
        let (field, stored_data): (String, Cow<'_, [u8]>) = match &file.role {
            Role::Image => {
                let treated = image.insert(treatment.image(data).map_err(bad)?);
                piece
                    .contents
                    .tally
                    .add_file(&file.path, treated.before.format);
                piece.contents.tally.add_image(&file.path, treated);
                (
                    treated.info.format.extension().into(),
                    std::mem::take(&mut treated.data),
                )
            }
            Role::Paired(name) | Role::Companion(name) => {
                let upon = image
                    .as_ref()
                    .filter(|_| matches!(file.role, Role::Paired(_)))
                    .map(|image| &image.before);
                let treated = treatment.paired(data, upon).map_err(bad)?;
                (
                    format!("{name}.{}", treated.info.format.extension()),
                    treated.data,
                )
            }
            Role::Field(name) => (name.to_string(), data.into()),
            Role::Label => {
                let is_same = style
                    .label_field(&sample.labels)
                    .is_some_and(|field| field == Field::new(LABEL_FIELD, data));
                let original = if is_same {
                    Original::Same
                } else {
                    Original::Kept(data.to_vec())
                };
                sources.push(SourceFile {
                    field: LABEL_FIELD.into(),
                    path: file.path.clone(),
                    original,
                });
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
    let mut fields = Vec::with_capacity(stored.len() + sample.made.len() + 1);
    fields.extend(stored.into_iter().map(|(at, data)| Field {
        name: &sources[at].field,
        data,
    }));
    fields.extend(sample.made.iter().map(|made| Field {
        name: made.name,
        data: made.parts.concat().into(),
    }));
    if let Some(image) = &image {
        image
            .check_annotations(&fields)
            .map_err(|error| Trouble::Fatal(error.at(plan.stores[0].describe(main_path))))?;
    }
    let item = Item {
        key: &sample.key,
        labels: &style.named(&sample.labels),
        fields,
        image: image.map(|image| image.info),
        sources: &sources,
    };
    piece
        .add(style, item)
        .map_err(|reason| Trouble::Bad(Skip::new(main_path, SkipKind::TooLarge, reason)))
}
