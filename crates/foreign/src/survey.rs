//! Reads shards through, and makes the manifest and the indexes that describe them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use shardpack_format::foreign::{self, Names};
use shardpack_format::index::{Builder, Entry, Hashes, ImageRow, Row};
use shardpack_format::manifest::{Generation, IndexFile, Manifest, Segment, Shard};
use shardpack_format::{Compression, ShardFormat, content_hash, image_field, limits, names, own_key};
use shardpack_reader::Catalog;
use shardpack_storage::{Error, ErrorKind, Progress, Result, Store, Unit, cores, parallel_map};

use crate::find::{Kind, ShardFile, base_name};
use crate::meaning::{self, ClassNames};
use crate::{Extent, Problem, Shards, walk};

const MOST_CLASHES_NAMED: usize = 1000;
/// The index gives a name's length one byte, and a list of numbers adds `.json`.
const MOST_NAME_BYTES: usize = 250;

/// How to survey.
#[derive(Debug, Clone, Default)]
pub struct SurveyOptions {
    /// Give each sample its shard's name and its number there for a key.
    pub number_keys: bool,
    /// The number of the generation, which the indexes' names have.
    pub generation: u32,
}

/// Shards as a dataset, less those that are damaged.
pub struct Survey {
    /// Where the shards lie.
    pub store: Store,
    /// It is not sealed.
    pub manifest: Manifest,
    /// By path.
    pub indexes: BTreeMap<String, Bytes>,
    /// All that is wrong with the shards.
    pub problems: Vec<Problem>,
}

/// What one shard holds.
#[derive(Default)]
struct Scan {
    index: Builder,
    /// For each sample, the hash of its key and its offset.
    keys: Vec<(u128, u64)>,
    blake3: String,
    classes: ClassNames,
    has_lists: bool,
    problems: Vec<Problem>,
}

impl Survey {
    /// The dataset, to be read like any other.
    pub fn catalog(&self) -> Catalog {
        Catalog::in_memory(&self.store, self.manifest.clone(), self.indexes.clone())
    }
}

/// Reads every byte of the shards. Damage is a [`Problem`]; only a failure of the storage is an error.
pub fn survey(
    Shards { store, files, mut problems, classes }: Shards,
    options: &SurveyOptions,
    progress: &dyn Progress,
) -> Result<Survey> {
    let (files, format) = usable(files, &mut problems);
    progress.begin("indexing", Unit::Bytes(files.iter().map(|file| file.bytes).sum()));
    let names = Mutex::new(first_names(&store, &files, format));
    let scans =
        parallel_map(&files, cores().max(if store.is_remote() { 4 } else { 1 }), |file| {
            match scan(&store, file, format, &names, options, progress) {
                Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => Ok(Scan {
                    problems: vec![Problem::error(
                        "damaged",
                        &file.path,
                        format!("{}; download or write it again", error.cause()),
                    )],
                    ..Scan::default()
                }),
                scan => scan,
            }
        })?;
    let fields = names.into_inner().unwrap_or_else(PoisonError::into_inner).to_map();
    let (mut manifest, mut indexes, mut found_classes) =
        (Manifest::default(), BTreeMap::new(), ClassNames::default());
    let mut splits: BTreeMap<&str, Vec<(&ShardFile, Scan)>> = BTreeMap::new();
    for (file, mut scan) in files.iter().zip(scans) {
        problems.append(&mut scan.problems);
        found_classes.merge(std::mem::take(&mut scan.classes));
        manifest.multi_label |= scan.has_lists;
        if !scan.keys.is_empty() {
            splits.entry(&file.split).or_default().push((file, scan));
        }
    }
    for (split, scans) in splits {
        problems.extend(clashes(&scans));
        let (mut index, mut shards) = (Builder::default(), Vec::new());
        for (ShardFile { path, bytes, .. }, Scan { index: part, blake3, .. }) in scans {
            shards.push(Shard {
                path: path.clone(),
                format,
                compression: Compression::None,
                owned: false,
                samples: part.samples(),
                bytes: *bytes,
                blake3,
            });
            index.append(part, 0);
        }
        let layout = index.finish();
        let (path, file) = (names::index(split, options.generation), layout.to_bytes());
        let index = IndexFile::new(path, file.len() as u64, blake3::hash(&file).to_string(), layout.head());
        indexes.insert(index.path.clone(), file.into());
        let segment =
            Segment { generation: options.generation, mixed: false, index, shards, fields: fields.clone() };
        manifest.splits.entry(split.into()).or_default().segments.push(segment);
    }
    if let Some(file) = files.first().filter(|_| found_classes.least() == Some(1) && classes.is_empty()) {
        problems.push(Problem::warning(
            "labels-from-one",
            &file.path,
            "the labels start at 1, and are kept so; the class 0 has no samples",
        ));
    }
    manifest.classes = found_classes.list();
    manifest.classes.splice(..classes.len().min(manifest.classes.len()), classes);
    let recorded = serde_json::json!({"index": true, "number_keys": options.number_keys})
        .as_object()
        .cloned()
        .unwrap_or_default();
    manifest.generations.push(Generation {
        number: options.generation,
        options: recorded,
        ..Generation::default()
    });
    Ok(Survey { store, manifest, indexes, problems })
}

/// The files that can be indexed where they lie, and their format, which is that of most.
fn usable(mut files: Vec<ShardFile>, problems: &mut Vec<Problem>) -> (Vec<ShardFile>, ShardFormat) {
    let count = |format| files.iter().filter(|file| file.kind == Kind::Plain(format)).count();
    let format = if count(ShardFormat::TfRecord) > count(ShardFormat::Tar) {
        ShardFormat::TfRecord
    } else {
        ShardFormat::Tar
    };
    files.retain(|file| {
        let (code, message) = match file.kind {
            Kind::Plain(found) if found == format => return true,
            Kind::Plain(found) => (
                "other-format",
                format!("it is {found}, and the others are {format}; give each format a folder of its own"),
            ),
            Kind::Compressed(way) => (
                "compressed",
                format!(
                    "it is compressed with {}, so it cannot be read at random; `shardpack convert` takes it",
                    format!("{way:?}").to_lowercase()
                ),
            ),
            Kind::Parquet => (
                "compressed",
                "it is Parquet, so it cannot be indexed in place; `shardpack convert` takes it".into(),
            ),
        };
        problems.push(Problem::error(code, &file.path, message));
        false
    });
    (files, format)
}

/// The first record of each split has its say before the threads race for it.
fn first_names(store: &Store, files: &[ShardFile], format: ShardFormat) -> Names {
    let mut names = Names::default();
    for same in files.chunk_by(|a, b| a.split == b.split).filter(|_| format == ShardFormat::TfRecord) {
        let _ = walk(store, (&same[0].path, same[0].bytes), (format, Compression::None), &(), |extent| {
            foreign::features(extent.bytes)
                .iter()
                .for_each(|features| meaning::name_features(features, &mut names));
            Err(Error::data("one is enough"))
        });
    }
    names
}

fn scan(
    store: &Store,
    file: &ShardFile,
    format: ShardFormat,
    shared: &Mutex<Names>,
    options: &SurveyOptions,
    progress: &dyn Progress,
) -> Result<Scan> {
    let (mut scan, mut names) = (Scan::default(), Names::default());
    let walked = walk(store, (&file.path, file.bytes), (format, Compression::None), progress, |extent| {
        let damaged =
            |cause: &dyn std::fmt::Display| Error::data(format!("at offset {}: {cause}", extent.offset));
        let (key, class_names) = if format == ShardFormat::Tar {
            let fields = foreign::fields(format, &names, extent.bytes).map_err(|error| damaged(&error))?;
            let capitals: Vec<String> = fields
                .iter()
                .map(|field| field.name)
                .filter(|name| name.chars().any(char::is_uppercase))
                .map(String::from)
                .collect();
            drop(fields);
            for name in capitals {
                names.insert(&name, &name.to_lowercase());
                shared.lock().unwrap_or_else(PoisonError::into_inner).insert(&name, &name.to_lowercase());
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
            (Some(key), Vec::from_iter(folder))
        } else {
            let features = foreign::features(extent.bytes).map_err(|error| damaged(&error))?;
            if !features.keys().all(|name| names.knows(name)) {
                let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
                meaning::name_features(&features, &mut shared);
                names = shared.clone();
            }
            (meaning::key(&features), meaning::class_names(&features))
        };
        let key = key
            .filter(|_| !options.number_keys)
            .unwrap_or_else(|| format!("{}/{}", shard_stem(&file.path), scan.keys.len()));
        scan.add(file, format, &names, &extent, &key, &class_names).map_err(|cause| damaged(&cause))
    })?;
    if let Some((count, first)) = walked.strays {
        let message = format!(
            "{count} of its members, such as {first}, are links or have no field in their names, and are in no sample"
        );
        scan.problems.push(Problem::warning("stray-member", &file.path, message));
    }
    if let Some(offset) = walked.early_end {
        let message = format!(
            "at offset {offset}: the tar ends, and other readers stop, but more follows; we read it all"
        );
        scan.problems.push(Problem::warning("early-end", &file.path, message));
    }
    if scan.keys.is_empty() {
        scan.problems.push(Problem::warning("empty-shard", &file.path, "it holds no sample"));
    }
    Ok(Scan { blake3: walked.blake3, ..scan })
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
        let fields = foreign::fields(format, names, extent.bytes).map_err(|error| error.to_string())?;
        if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(format!(
                "the sample {key:?} has the field {} twice, so two samples in a row have its key",
                pair[0].name
            ));
        }
        if fields.len() > limits::FIELDS
            || key.len() > limits::KEY_BYTES
            || fields.iter().any(|field| field.name.len() > MOST_NAME_BYTES)
        {
            return Err(format!(
                "a sample is past the limit of {} fields, {MOST_NAME_BYTES} bytes in a field's name or {} in a key",
                limits::FIELDS,
                limits::KEY_BYTES
            ));
        }
        let mut warn = |code, message: String| {
            if self.problems.iter().all(|problem| problem.code != code) {
                self.problems.push(Problem {
                    key: Some(key.into()),
                    ..Problem::warning(code, &file.path, format!("at offset {}: {message}", extent.offset))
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
            shardpack_image::probe(&fields[at].data)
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
                class_names.get(at).filter(|_| class_names.len() == labels.len()).map(String::as_str),
            )
        });
        self.keys.push((content_hash(key.as_bytes()), extent.offset));
        self.index.push(&Entry {
            row: Row::new(extent.offset, extent.bytes),
            key,
            labels: &labels,
            fields: &fields,
            image: image
                .map(|info| ImageRow::new(info.width, info.height, info.format.extension(), info.orientation))
                .unwrap_or_default(),
            hashes: Hashes::of(&fields),
            sources: &[],
        });
        Ok(())
    }
}

/// Keys that come twice in a split.
fn clashes(scans: &[(&ShardFile, Scan)]) -> Vec<Problem> {
    let mut all = Vec::new();
    for (shard, (_, scan)) in scans.iter().enumerate() {
        all.extend(scan.keys.iter().enumerate().map(|(at, &(hash, _))| (hash, shard as u32, at as u32)));
    }
    all.sort_unstable();
    let mut pairs: Vec<_> = all
        .windows(2)
        .filter(|pair| pair[0].0 == pair[1].0)
        .map(|pair| [pair[1], pair[0]].map(|(_, shard, at)| (shard as usize, at as usize)))
        .collect();
    pairs.sort_unstable();
    let problem = |[later, earlier]: [(usize, usize); 2]| {
        let [(file, scan, offset), (first_file, first_scan, first_offset)] =
            [later, earlier].map(|(shard, at)| (scans[shard].0, &scans[shard].1, scans[shard].1.keys[at].1));
        let (key, own_fields) = scan.index.key_and_fields(later.1);
        let is_apart = later.0 == earlier.0
            && first_scan.index.key_and_fields(earlier.1).1.iter().all(|field| !own_fields.contains(field));
        let problem = match is_apart {
            true => Problem::error(
                "apart",
                &file.path,
                format!(
                    "at offset {offset}: members of {key:?} lie apart from those at offset {first_offset}, so readers see two samples; \
                 make it with `tar --sort=name`, or give it to `pack`"
                ),
            ),
            false => Problem::error(
                "repeated-key",
                &file.path,
                format!(
                    "at offset {offset}: the key {key:?} is also that of the sample at offset {first_offset} of {}; \
                 --number-keys gives each sample a key of its own",
                    first_file.path
                ),
            ),
        };
        Problem { key: Some(key), ..problem }
    };
    pairs.into_iter().take(MOST_CLASHES_NAMED).map(problem).collect()
}
