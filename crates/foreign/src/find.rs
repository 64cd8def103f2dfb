//! Which files of a folder are shards, in which format, and of which split.

use shardpack_format::foreign::{is_record_start, is_tar_start};
use shardpack_format::{ShardFormat, names};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, parallel_map};
use shardpack_storage::{Deflation, EntryKind, Store, StoreExt};

use crate::numbering::{base_name, gaps, numbered, total};
use crate::{Problem, braces};

const SUFFIXES: [&str; 9] = [
    "tar",
    "tgz",
    "tfrecord",
    "tfrecords",
    "tfrec",
    "tfr",
    "record",
    "records",
    "parquet",
];

/// The shards at a location.
pub struct Shards {
    /// The folder that they lie in or below.
    pub store: Store,
    pub(crate) files: Vec<ShardFile>,
    /// What shows from their names and first bytes.
    pub(crate) problems: Vec<Problem>,
    /// The names of their classes, where the files say.
    pub(crate) classes: Vec<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct ShardFile {
    pub(crate) path: String,
    pub(crate) split: String,
    pub(crate) bytes: u64,
    pub(crate) kind: Kind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain(ShardFormat),
    Compressed(Deflation),
    Parquet,
}

impl Shards {
    /// Whether nothing there is or claims to be a shard.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.problems.is_empty()
    }
}

/// Paths, each with its size.
type Candidates = Vec<(String, u64)>;

/// Lists the shards in a folder and below it, or takes those that the location names: one, or several with braces.
pub fn find(location: &Store, progress: &dyn Progress) -> Result<Shards> {
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    let named = named(location, &mut problems)?;
    let is_chosen = matches!(named, Named::Files(..));
    let (store, mut candidates) = match named {
        Named::Files(folder, files) => (folder, files),
        Named::Folder => (location.clone(), list(location, progress)?),
        Named::Unknown(failure) => match list(location, progress) {
            Ok(files) if !files.is_empty() => (location.clone(), files),
            // A web server refuses its folders, and this error says how to name their files.
            Err(error)
                if failure.kind() == ErrorKind::Denied
                    && !is_named_as_shard(&location.to_string()) =>
            {
                return Err(error);
            }
            _ => return Err(failure),
        },
    };
    candidates.sort_by_cached_key(|(path, _)| {
        (
            numbered(path).map(|(before, number, _)| (before.to_owned(), number)),
            path.clone(),
        )
    });
    let is_alone = candidates.len() == 1;
    let kinds = parallel_map(&candidates, store.concurrency(), |(path, bytes)| {
        Ok(kind(&store.open(path, *bytes)?.read(0..512.min(*bytes))?))
    })?;
    for ((path, bytes), kind) in candidates.into_iter().zip(kinds) {
        let is_named = is_chosen || is_named_as_shard(&path);
        match kind {
            Ok(kind)
                if is_named
                    || is_alone
                    || matches!(kind, Kind::Plain(_))
                    || numbered(&path).is_some() =>
            {
                files.push(ShardFile {
                    split: String::new(),
                    path,
                    bytes,
                    kind,
                })
            }
            Err(reason) if is_named => problems.push(Problem::error("not-a-shard", &path, reason)),
            _ => {}
        }
    }
    // Tables of metadata often lie beside the shards that they describe.
    if files.iter().any(|file| file.kind != Kind::Parquet) {
        files.retain(|file| file.kind != Kind::Parquet);
    }
    name_splits(&mut files);
    let paths: Vec<&str> = files
        .iter()
        .map(|file| &*file.path)
        .chain(problems.iter().map(|problem| &*problem.shard))
        .collect();
    problems.extend(if is_chosen { Vec::new() } else { gaps(&paths) });
    Ok(Shards {
        store,
        files,
        problems,
        classes: Vec::new(),
    })
}

/// What a location stands for.
enum Named {
    Files(Store, Candidates),
    Folder,
    /// Asking for a file there has failed. A store may still list it as a folder.
    Unknown(Error),
}

fn named(location: &Store, problems: &mut Vec<Problem>) -> Result<Named> {
    let file = Store::of_file(location.location(), location.options()).ok();
    let Some((folder, Ok(name))) = file.map(|(folder, name)| (folder, String::from_utf8(name)))
    else {
        return Ok(Named::Folder);
    };
    let otherwise = match folder.size(&name) {
        // In a bucket, an empty object may mark a folder.
        Ok(Some(bytes)) if bytes > 0 || location.local_path().is_some() => {
            return Ok(Named::Files(folder, vec![(name, bytes)]));
        }
        Err(error) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => {
            Named::Unknown(error)
        }
        _ => Named::Folder,
    };
    let Some(names) = braces::expand(&name)? else {
        return Ok(otherwise);
    };
    let sizes = parallel_map(&names, folder.concurrency(), |name| folder.size(name))?;
    if sizes.iter().all(Option::is_none) {
        return Ok(otherwise);
    }
    let mut candidates = Vec::new();
    for (name, bytes) in names.into_iter().zip(sizes) {
        match bytes {
            Some(bytes) => candidates.push((name, bytes)),
            None => problems.push(Problem::error(
                "missing",
                &name,
                "it is missing; mend the pattern, or download it",
            )),
        }
    }
    Ok(Named::Files(folder, candidates))
}

/// The files below a folder that may be shards.
fn list(folder: &Store, progress: &dyn Progress) -> Result<Candidates> {
    progress.begin("listing", Unit::Files);
    let is_seen = |path: &[u8]| {
        !path
            .rsplit(|&byte| byte == b'/')
            .next()
            .is_some_and(|name| name.starts_with(b"."))
    };
    let entries = match folder.walk(folder.concurrency(), is_seen, progress) {
        Err(error)
            if error.kind() == ErrorKind::Usage && folder.to_string().starts_with("http") =>
        {
            return Err(Error::usage(
                "there is no such shard, and a web server cannot list its files",
            )
            .at(folder.to_string())
            .remedy("end the URL with the shards' names, such as /train-{000000..000146}.tar"));
        }
        entries => entries?,
    };
    let mut files = Candidates::new();
    for entry in entries {
        let Ok(path) = String::from_utf8(entry.path) else {
            continue;
        };
        let may_be_shard = is_named_as_shard(&path) || !base_name(&path).contains('.');
        match entry.kind {
            EntryKind::File { bytes, .. } if may_be_shard => files.push((path, bytes)),
            // It is reported when it is opened.
            EntryKind::Unreadable(_) if may_be_shard => files.push((path, 1)),
            // Whatever its name, a folder that may not be listed can hold shards.
            EntryKind::Unreadable(_) => match folder.names(&path) {
                Err(error) if error.kind() == ErrorKind::Denied => return Err(error),
                _ => {}
            },
            _ => {}
        }
    }
    Ok(files)
}

/// `x.tar.idx` and `x.tar.partial` are not.
fn is_named_as_shard(path: &str) -> bool {
    let name = base_name(path).to_ascii_lowercase();
    let name = [".gz", ".gzip", ".zst", ".zlib", ".z", ".bz2", ".xz"]
        .iter()
        .find_map(|end| name.strip_suffix(end))
        .unwrap_or(&name);
    let suffix = name
        .rsplit_once('.')
        .and_then(|(_, suffix)| suffix.split('-').next());
    suffix.map_or(total(name).is_some(), |suffix| SUFFIXES.contains(&suffix))
}

pub(crate) fn kind(start: &[u8]) -> Result<Kind, &'static str> {
    match start {
        _ if is_tar_start(start) || start == [0; 512] => Ok(Kind::Plain(ShardFormat::Tar)),
        _ if is_record_start(start) => Ok(Kind::Plain(ShardFormat::TfRecord)),
        [b'P', b'A', b'R', b'1', ..] => Ok(Kind::Parquet),
        [] => Err("it is empty; download or write it again, or remove it"),
        [b'B', b'Z', b'h', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => Err("it is compressed with bzip2 or xz; decompress it first"),
        _ if start.starts_with(b"version https://git-lfs") => Err("it is a Git LFS pointer, not the shard; run `git lfs pull`"),
        _ => Deflation::of(start).map(Kind::Compressed).ok_or("at offset 0: it begins with neither a tar header nor a TFRecord length that has its checksum; download or write it again"),
    }
}

/// A word such as `val` in the name, or else in a folder's. Beside such shards, others go by how their names begin.
fn name_splits(files: &mut [ShardFile]) {
    let word = |path: &str| {
        path.rsplit('/')
            .find_map(|name| {
                name.rsplit(|c: char| !c.is_ascii_alphabetic())
                    .find(|word| names::is_split_word(word.as_bytes()))
            })
            .map(str::to_lowercase)
    };
    let has_words = files.iter().any(|file| word(&file.path).is_some());
    for file in files {
        let start = base_name(&file.path)
            .split(|c: char| !c.is_ascii_alphabetic())
            .next()
            .filter(|start| has_words && names::is_split_name(start));
        file.split = word(&file.path)
            .or(start.map(String::from))
            .unwrap_or_else(|| "train".into());
    }
}

#[cfg(test)]
mod tests;
