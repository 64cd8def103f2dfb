//! Reads one shard through, and makes its part of the index.

use std::sync::{Mutex, PoisonError};

use shardpack_format::foreign::{self, Names};
use shardpack_format::index::{Builder, Entry, Hashes, ImageRow, Row};
use shardpack_format::{
    Compression, ShardFormat, content_hash, image_field, limits, names, own_key,
};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};
use shardpack_storage::Store;

use crate::find::ShardFile;
use crate::meaning::{self, ClassNames};
use crate::numbering::base_name;
use crate::{Extent, Problem, walk};

/// The index gives a name's length one byte, and a list of numbers adds `.json`.
const MAX_NAME_BYTES: usize = 250;

/// What one shard holds.
#[derive(Default)]
pub(crate) struct Scan {
    pub(crate) index: Builder,
    /// For each sample, the hash of its key and its offset.
    pub(crate) keys: Vec<(u128, u64)>,
    pub(crate) blake3: String,
    pub(crate) classes: ClassNames,
    pub(crate) has_lists: bool,
    pub(crate) problems: Vec<Problem>,
}

/// A sample's key if it has one, and what it suggests as the names of its labels.
type Identity = (Option<String>, Vec<String>);

/// What members or features are called as fields. All shards must agree, but few samples bring a new name,
/// so each thread works with a copy.
struct Naming<'a> {
    shared: &'a Mutex<Names>,
    own: Names,
}

impl Naming<'_> {
    fn of_members(&mut self, extent: &Extent<'_>) -> Result<Identity, shardpack_format::Error> {
        let capitals: Vec<String> = foreign::fields(ShardFormat::Tar, &self.own, extent.bytes)?
            .iter()
            .map(|field| field.name)
            .filter(|name| name.chars().any(char::is_uppercase))
            .map(String::from)
            .collect();
        for name in capitals {
            self.own.insert(&name, &name.to_lowercase());
            self.shared
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(&name, &name.to_lowercase());
        }
        let stem = String::from_utf8_lossy(extent.stem.as_deref().unwrap_or_default());
        let key = stem
            .contains('%')
            .then(|| own_key(&stem, extent.bytes))
            .flatten()
            .unwrap_or_else(|| stem.into());
        let folder = key
            .rsplit('/')
            .nth(1)
            .filter(|folder| *folder != "." && !names::is_split_word(folder.as_bytes()))
            .map(String::from);
        Ok((Some(key), Vec::from_iter(folder)))
    }

    fn of_features(&mut self, extent: &Extent<'_>) -> Result<Identity, shardpack_format::Error> {
        let features = foreign::features(extent.bytes)?;
        if !features.keys().all(|name| self.own.knows(name)) {
            let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
            meaning::name_features(&features, &mut shared);
            self.own = shared.clone();
        }
        Ok((meaning::key(&features), meaning::class_names(&features)))
    }
}

/// The first record of each split has its say before the threads race for it.
pub(crate) fn first_names(store: &Store, files: &[ShardFile], format: ShardFormat) -> Names {
    let mut names = Names::default();
    for same in files
        .chunk_by(|a, b| a.split == b.split)
        .filter(|_| format == ShardFormat::TfRecord)
    {
        let _ = walk(
            store,
            (&same[0].path, same[0].bytes),
            (format, Compression::None),
            &(),
            |extent| {
                foreign::features(extent.bytes)
                    .iter()
                    .for_each(|features| meaning::name_features(features, &mut names));
                Err(Error::data("one is enough"))
            },
        );
    }
    names
}

/// A shard that is damaged gives no samples, and a [`Problem`].
pub(crate) fn scan(
    store: &Store,
    file: &ShardFile,
    format: ShardFormat,
    shared: &Mutex<Names>,
    number_keys: bool,
    progress: &dyn Progress,
) -> Result<Scan> {
    let (mut scan, mut naming) = (
        Scan::default(),
        Naming {
            shared,
            own: Names::default(),
        },
    );
    let walked = walk(
        store,
        (&file.path, file.bytes),
        (format, Compression::None),
        progress,
        |extent| {
            let damaged = |cause: &dyn std::fmt::Display| {
                Error::data(format!("at offset {}: {cause}", extent.offset))
            };
            let identity = if format == ShardFormat::Tar {
                naming.of_members(&extent)
            } else {
                naming.of_features(&extent)
            };
            let (key, class_names) = identity.map_err(|error| damaged(&error))?;
            let key = key
                .filter(|_| !number_keys)
                .unwrap_or_else(|| format!("{}/{}", shard_stem(&file.path), scan.keys.len()));
            scan.add(file, format, &naming.own, &extent, &key, &class_names)
                .map_err(|cause| damaged(&cause))
        },
    );
    let walked = match walked {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
            let message = format!("{}; download or write it again", error.message());
            return Ok(Scan {
                problems: vec![Problem::error("damaged", &file.path, message)],
                ..Scan::default()
            });
        }
        walked => walked?,
    };
    if let Some((count, first)) = walked.strays {
        let message = format!(
            "{count} of its members, such as {first}, are links or have no field in their names, and are in no sample"
        );
        scan.problems
            .push(Problem::warning("stray-member", &file.path, message));
    }
    if let Some(offset) = walked.early_end {
        let message = format!(
            "at offset {offset}: the tar ends, and other readers stop, but more follows; we read it all"
        );
        scan.problems
            .push(Problem::warning("early-end", &file.path, message));
    }
    if scan.keys.is_empty() {
        scan.problems.push(Problem::warning(
            "empty-shard",
            &file.path,
            "it holds no sample",
        ));
    }
    Ok(Scan {
        blake3: walked.blake3,
        ..scan
    })
}

fn shard_stem(path: &str) -> &str {
    path.rsplit_once('.')
        .filter(|(_, suffix)| !suffix.contains(['/', '-']) && base_name(path).contains('.'))
        .map_or(path, |(stem, _)| stem)
}

impl Scan {
    fn add(
        &mut self,
        file: &ShardFile,
        format: ShardFormat,
        names: &Names,
        extent: &Extent<'_>,
        key: &str,
        class_names: &[String],
    ) -> Result<(), String> {
        let fields =
            foreign::fields(format, names, extent.bytes).map_err(|error| error.to_string())?;
        if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(format!(
                "the sample {key:?} has the field {} twice, so two samples in a row have its key",
                pair[0].name
            ));
        }
        if fields.len() > limits::FIELDS
            || key.len() > limits::KEY_BYTES
            || fields.iter().any(|field| field.name.len() > MAX_NAME_BYTES)
        {
            return Err(format!(
                "a sample is past the limit of {} fields, {MAX_NAME_BYTES} bytes in a field's name or {} in a key",
                limits::FIELDS,
                limits::KEY_BYTES
            ));
        }
        let mut warn = |code, message: String| {
            if self.problems.iter().all(|problem| problem.code != code) {
                self.problems.push(Problem {
                    key: Some(key.into()),
                    ..Problem::warning(
                        code,
                        &file.path,
                        format!("at offset {}: {message}", extent.offset),
                    )
                });
            }
        };
        let (labels, is_list) = meaning::labels(&fields).unwrap_or_else(|| {
            warn(
                "bad-label",
                format!("the cls of {key:?} is no class number, so such samples have no label"),
            );
            Default::default()
        });
        let image = image_field(fields.iter().map(|field| field.name)).and_then(|at| {
            shardpack_codec::probe(&fields[at].data)
                .map_err(|error| {
                    warn(
                        "bad-image",
                        format!(
                            "the {} of {key:?} is bad ({error}); `validate --decode` finds all such",
                            fields[at].name
                        ),
                    )
                })
                .ok()
        });
        self.has_lists |= is_list;
        labels.iter().enumerate().for_each(|(at, &label)| {
            self.classes.add(
                label,
                class_names
                    .get(at)
                    .filter(|_| class_names.len() == labels.len())
                    .map(String::as_str),
            )
        });
        self.keys
            .push((content_hash(key.as_bytes()), extent.offset));
        self.index.push(&Entry {
            row: Row::new(extent.offset, extent.bytes),
            key,
            labels: &labels,
            fields: &fields,
            image: image
                .map(|info| {
                    ImageRow::new(
                        info.width,
                        info.height,
                        info.format.extension(),
                        info.orientation,
                    )
                })
                .unwrap_or_default(),
            hashes: Hashes::of(&fields),
            sources: &[],
        });
        Ok(())
    }
}
