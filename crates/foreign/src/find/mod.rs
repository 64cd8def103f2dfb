//! Which files at a location are shards.

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, parallel_map};
use shardpack_storage::{EntryKind, Store, StoreExt};

use crate::file_kind::{FileKind, START_BYTES};
use crate::file_names::{NumberedPath, base_name, is_named_as_shard};
use crate::shards::{ShardFile, Shards};
use crate::{Problem, braces, numbering, splits};

/// A file that may be a shard.
struct Candidate {
    path: String,
    bytes: u64,
}

/// What a location stands for.
enum Target {
    /// One file, or those of a pattern that exist.
    Files(Store, Vec<Candidate>),
    Folder,
    /// Asking for a file there has failed. A store may still list it as a folder.
    Unknown(Error),
}

/// Lists the shards in a folder and below it, or takes those that the location names: one, or
/// several with braces.
pub fn find(location: &Store, progress: &dyn Progress) -> Result<Shards> {
    let mut problems = Vec::new();
    let target = resolve(location, &mut problems)?;
    let is_chosen = matches!(target, Target::Files(..));
    let (store, mut candidates) = match target {
        Target::Files(folder, files) => (folder, files),
        Target::Folder => (location.clone(), list(location, progress)?),
        Target::Unknown(failure) => (location.clone(), list_or(failure, location, progress)?),
    };
    candidates.sort_by_cached_key(|Candidate { path, .. }| {
        let number = NumberedPath::parse(path).map(|it| (it.before.to_owned(), it.number));
        (number, path.clone())
    });

    let mut files = select_shards(&store, candidates, is_chosen, &mut problems)?;
    // Tables of metadata often lie beside the shards that they describe.
    if files.iter().any(|file| file.kind != FileKind::Parquet) {
        files.retain(|file| file.kind != FileKind::Parquet);
    }
    splits::assign(&mut files);
    if !is_chosen {
        let mut paths: Vec<&str> = files.iter().map(|file| &*file.path).collect();
        paths.extend(problems.iter().map(|problem| &*problem.shard));
        problems.extend(numbering::gaps(&paths));
    }
    Ok(Shards {
        store,
        files,
        problems,
        classes: Vec::new(),
    })
}

/// Reads the first bytes of each. One that is no shard is a problem only if it was taken for one.
fn select_shards(
    store: &Store,
    candidates: Vec<Candidate>,
    is_chosen: bool,
    problems: &mut Vec<Problem>,
) -> Result<Vec<ShardFile>> {
    let kinds = parallel_map(&candidates, store.concurrency(), |candidate| {
        let file = store.open(&candidate.path, candidate.bytes)?;
        let start = file.read(0..candidate.bytes.min(START_BYTES as u64))?;
        Ok(FileKind::detect(&start))
    })?;
    let is_alone = candidates.len() == 1;
    let mut files = Vec::new();
    for (Candidate { path, bytes }, kind) in candidates.into_iter().zip(kinds) {
        let is_expected = is_chosen || is_named_as_shard(&path);
        let is_likely = is_expected || is_alone || NumberedPath::parse(&path).is_some();
        match kind {
            Ok(kind) if is_likely || kind.is_plain() => files.push(ShardFile {
                path,
                split: String::new(),
                bytes,
                kind,
            }),
            Err(error) if is_expected => {
                problems.push(Problem::error("not-a-shard", &path, error.message()));
            }
            _ => {}
        }
    }
    Ok(files)
}

/// The files that a pattern names and that are missing become problems.
fn resolve(location: &Store, problems: &mut Vec<Problem>) -> Result<Target> {
    let Ok((folder, name)) = Store::of_file(location.location(), location.options()) else {
        return Ok(Target::Folder);
    };
    let Ok(name) = String::from_utf8(name) else {
        return Ok(Target::Folder);
    };
    let fallback = match folder.size(&name) {
        // In a bucket, an empty object may mark a folder.
        Ok(Some(bytes)) if bytes > 0 || location.local_path().is_some() => {
            let file = Candidate { path: name, bytes };
            return Ok(Target::Files(folder, vec![file]));
        }
        Err(error) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => {
            Target::Unknown(error)
        }
        _ => Target::Folder,
    };

    let Some(names) = braces::expand(&name)? else {
        return Ok(fallback);
    };
    let sizes = parallel_map(&names, folder.concurrency(), |name| folder.size(name))?;
    if sizes.iter().all(Option::is_none) {
        return Ok(fallback);
    }
    let mut candidates = Vec::new();
    for (path, bytes) in names.into_iter().zip(sizes) {
        if let Some(bytes) = bytes {
            candidates.push(Candidate { path, bytes });
        } else {
            let missing = Problem::error("missing", &path, "it is missing");
            problems.push(missing.remedy("mend the pattern, or download it"));
        }
    }
    Ok(Target::Files(folder, candidates))
}

/// Lists a location that could not be read as a file. If that gives nothing, `failure` stands.
fn list_or(failure: Error, location: &Store, progress: &dyn Progress) -> Result<Vec<Candidate>> {
    let is_refused_folder =
        failure.kind() == ErrorKind::Denied && !is_named_as_shard(&location.to_string());
    match list(location, progress) {
        Ok(files) if !files.is_empty() => Ok(files),
        // A web server refuses its folders, and this error says how to name their files.
        Err(error) if is_refused_folder => Err(error),
        _ => Err(failure),
    }
}

/// The files below a folder that may be shards.
fn list(folder: &Store, progress: &dyn Progress) -> Result<Vec<Candidate>> {
    progress.begin("listing", Unit::Files);
    let entries = folder
        .walk(folder.concurrency(), |path| !is_hidden(path), progress)
        .map_err(|error| explain_listing(error, folder))?;
    let mut files = Vec::new();
    for entry in entries {
        let Ok(path) = String::from_utf8(entry.path) else {
            continue;
        };
        let may_be_shard = is_named_as_shard(&path) || !base_name(&path).contains('.');
        match entry.kind {
            EntryKind::File { bytes, .. } if may_be_shard => files.push(Candidate { path, bytes }),
            // It is reported when it is opened.
            EntryKind::Unreadable(_) if may_be_shard => files.push(Candidate { path, bytes: 1 }),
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

fn is_hidden(path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next();
    name.is_some_and(|name| name.starts_with(b"."))
}

fn explain_listing(error: Error, folder: &Store) -> Error {
    let place = folder.to_string();
    if error.kind() != ErrorKind::Usage || !place.starts_with("http") {
        return error;
    }
    Error::usage("there is no such shard, and a web server cannot list its files")
        .at(place)
        .remedy("end the URL with the shards' names, such as /train-{000000..000146}.tar")
}

#[cfg(test)]
mod tests;
