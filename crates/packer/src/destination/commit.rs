//! Commits: the new files get their names, the manifest is replaced, and only then is anything removed.
//!
//! The manifest is replaced only if it is still the one that the run has built on. That one step decides.

use std::collections::{BTreeSet, HashMap, HashSet};

use shardpack_format::limits;
use shardpack_format::manifest::Manifest;
use shardpack_format::names::{MANIFEST, SPARE_MANIFEST, WORK_FOLDER};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Store, StoreExt};

use super::Destination;
use super::claim::changed;
use super::numbers::{Decided, Used};
use super::output::Written;
use super::reserve::NewFile;
use super::run::{Role, Run};
use super::state::{Names, State};
use super::sweep::Sweep;
use super::work::{WorkFile, is_inside_work, sync_if_there};

/// A dataset as it is to be, with the files that are new in it.
pub(crate) struct Outcome {
    /// It has each new file by the name that was wished for.
    pub(crate) manifest: Manifest,
    /// The bytes of a manifest that must stay as it is, names and all.
    pub(crate) sealed: Option<Vec<u8>>,
    pub(crate) files: Vec<Written>,
}

/// A new file, and the name that it has in the dataset.
struct Named {
    file: Written,
    path: String,
}

impl Destination {
    /// Makes the outcome the dataset. Fails with [`ErrorKind::AlreadyExists`] if another run got there first.
    pub(crate) fn commit(&self, run: &Run, outcome: Outcome) -> Result<Manifest> {
        let committed = self.try_commit(run, outcome);
        let (manifest, sweep) = match run.role {
            Role::Job(_) => run.end_if_failed(committed)?,
            Role::Writer { .. } => committed?,
        };
        sweep.run(&run.latest())?;
        Ok(manifest)
    }

    fn try_commit(&self, run: &Run, outcome: Outcome) -> Result<(Manifest, Sweep)> {
        let Outcome {
            mut manifest,
            sealed,
            files,
        } = outcome;
        run.check_held()?;
        let files = self.name(run, files, sealed.is_some())?;
        let seen = run.look_again()?;
        if seen.fingerprint() != self.manifest.fingerprint {
            return Err(changed(&self.store));
        }
        let splits = changed_splits(&self.manifest, &manifest);
        let bytes = match sealed {
            Some(bytes) => bytes,
            None => {
                self.check_unused_names(&files)?;
                rename_files(&mut manifest, &files);
                self.used_after(run, &seen, &splits)
                    .record_in(&mut manifest);
                seal(&mut manifest)?
            }
        };

        let is_change = manifest.fingerprint != self.manifest.fingerprint;
        if is_change {
            self.announce(run, &seen, &manifest)?;
        }
        place(&self.store, &files)?;
        if is_change {
            manifest = self.replace_manifest(run, &bytes, manifest, &files)?;
        }
        Ok((manifest, self.sweep_after(run, &seen, &splits)))
    }

    /// Reserves names for the files that were staged.
    fn name(&self, run: &Run, files: Vec<Written>, are_fixed: bool) -> Result<Vec<Named>> {
        let listed: HashSet<&str> = self.manifest.files().collect();
        let known_path = |file: &Written| {
            if listed.contains(file.path.as_str()) {
                Some(file.path.clone())
            } else if is_inside_work(&file.location) {
                run.memory().staged.get(&file.location).cloned().flatten()
            } else {
                Some(file.location.clone())
            }
        };
        let (mut named, mut unnamed) = (Vec::new(), Vec::new());
        for file in files {
            match known_path(&file) {
                Some(path) => named.push(Named { file, path }),
                None => unnamed.push(file),
            }
        }
        let wish = |file: &Written| NewFile {
            is_fixed: are_fixed,
            ..NewFile::new(&file.path, &file.blake3)
        };
        let wishes: Vec<NewFile> = unnamed.iter().map(wish).collect();
        for (file, path) in unnamed.into_iter().zip(run.reserve(&wishes)?) {
            run.memory()
                .staged
                .insert(file.location.clone(), Some(path.clone()));
            named.push(Named { file, path });
        }
        run.remember(&Vec::from_iter(
            named.iter().map(|named| named.path.clone()),
        ));
        Ok(named)
    }

    /// Keeps a retired name out of the dataset, since any run may be about to remove its file.
    fn check_unused_names(&self, files: &[Named]) -> Result<()> {
        let decided = Decided::by(&self.manifest);
        match files.iter().find(|named| decided.is_retired(&named.path)) {
            Some(Named { path, .. }) => Err(self.refuse(
                format!("another run has discarded {path} meanwhile"),
                "let one run at a time write a split, or give each its own",
            )),
            None => Ok(()),
        }
    }

    /// Whether an unfinished job has work here that this run must leave alone.
    fn is_guest(&self, run: &Run, seen: &State) -> bool {
        let is_harmless = |name: &str| {
            self.claims
                .iter()
                .any(|it| it.name() == name && it.job.is_none())
        };
        matches!(run.role, Role::Writer { .. }) && !seen.open_claims().into_iter().all(is_harmless)
    }

    /// The names that no later file may have: the dataset's, and those of the runs that this commit ends.
    fn used_after(&self, run: &Run, seen: &State, splits: &BTreeSet<String>) -> Used {
        let (mut used, is_guest) = (Used::of(&self.manifest), self.is_guest(run, seen));
        for (kind, names) in seen.records() {
            let is_ended = match kind {
                // What this run has reserved beyond its last file, it has not written.
                _ if kind.owner() == Some(&run.id) => false,
                WorkFile::WriterName { split, .. } => splits.contains(split),
                _ => !is_guest,
            };
            if is_ended {
                used.extend(names.paths());
            }
        }
        used
    }

    /// Records what the commit drops, so that the next run tidies up if this one dies.
    fn announce(&self, run: &Run, seen: &State, manifest: &Manifest) -> Result<()> {
        // Once the dataset is another, nothing shows that these claims' runs had committed.
        let open_claims = seen.open_claims();
        for (name, kind) in seen.work.files() {
            if matches!(kind, WorkFile::Claim { .. }) && !open_claims.contains(&name) {
                seen.work.remove(name)?;
            }
        }
        let kept: HashSet<&str> = manifest.files().collect();
        let dropped = self
            .manifest
            .own_files()
            .filter(|path| !kept.contains(path));
        run.publish(Names {
            from: Some(self.manifest.fingerprint.clone()),
            to: Some(manifest.fingerprint.clone()),
            dropped: dropped.map(String::from).collect(),
            ..Names::default()
        })?;
        sync_if_there(&self.store, WORK_FOLDER)
    }

    /// Returns the manifest that has the run's work.
    fn replace_manifest(
        &self,
        run: &Run,
        bytes: &[u8],
        ours: Manifest,
        files: &[Named],
    ) -> Result<Manifest> {
        let expected = self.catalog().map(Catalog::manifest_bytes);
        match self
            .store
            .replace(MANIFEST, expected, bytes, SPARE_MANIFEST)
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            replaced => return replaced.map(|()| ours),
        }
        // The reply may have been lost, or another run of this job may have committed the same.
        let now = Catalog::find(&self.store)?
            .ok_or_else(|| changed(&self.store))?
            .manifest()
            .clone();
        let is_committed = match run.role {
            Role::Job(_) => now.fingerprint == ours.fingerprint,
            // Nobody else commits a writer's files, but others may have committed theirs since.
            Role::Writer { .. } => now.files().any(|path| path == files[0].path),
        };
        if is_committed {
            Ok(now)
        } else {
            Err(changed(&self.store))
        }
    }

    fn sweep_after(&self, run: &Run, seen: &State, splits: &BTreeSet<String>) -> Sweep {
        let mut sweep = Sweep {
            is_finished: true,
            ..run.sweep()
        };
        match &run.role {
            Role::Job(claim) => sweep.taken_over.push(claim.name()),
            Role::Writer { .. } if self.is_guest(run, seen) => {}
            Role::Writer { .. } => sweep
                .taken_over
                .extend(seen.open_claims().into_iter().map(String::from)),
        }
        // These were listed before the commit, so their writers began on a split that is no more.
        for (name, kind) in seen.work.files() {
            if matches!(kind, WorkFile::WriterStaged { split } if splits.contains(split)) {
                sweep.taken_over.push(name.into());
            }
        }
        sweep
    }
}

fn changed_splits(before: &Manifest, after: &Manifest) -> BTreeSet<String> {
    let names = before.splits.keys().chain(after.splits.keys());
    names
        .filter(|&name| before.splits.get(name) != after.splits.get(name))
        .cloned()
        .collect()
}

fn rename_files(manifest: &mut Manifest, files: &[Named]) {
    let paths: HashMap<&str, &String> = files
        .iter()
        .map(|it| (it.file.path.as_str(), &it.path))
        .collect();
    for segment in manifest
        .splits
        .values_mut()
        .flat_map(|split| &mut split.segments)
    {
        let shards = segment.shards.iter_mut().map(|shard| &mut shard.path);
        for path in shards.chain([&mut segment.index.path]) {
            if let Some(&given) = paths.get(path.as_str()) {
                path.clone_from(given);
            }
        }
    }
}

fn seal(manifest: &mut Manifest) -> Result<Vec<u8>> {
    let bytes = manifest.seal();
    if bytes.len() as u64 > limits::MANIFEST_BYTES {
        return Err(Error::usage("the manifest would pass its limit of 256 MiB")
            .remedy("raise --shard-size"));
    }
    Ok(bytes)
}

/// Moves the staged files to their names, durably.
fn place(store: &Store, files: &[Named]) -> Result<()> {
    let staged: Vec<&Named> = files
        .iter()
        .filter(|named| named.file.location != named.path)
        .collect();
    parallel_map(&staged, store.concurrency(), |Named { file, path }| {
        match store.rename(&file.location, path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            renamed => return renamed,
        }
        // An earlier attempt has moved it, or a run that shares the name.
        if store.size(path)? == Some(file.bytes) {
            Ok(())
        } else {
            Err(changed(store))
        }
    })?;
    let mut folders = BTreeSet::from([""]);
    for Named { path, .. } in files {
        folders.extend(path.match_indices('/').map(|(at, _)| &path[..at]));
    }
    folders
        .into_iter()
        .rev()
        .try_for_each(|folder| store.sync_folder(folder))
}
