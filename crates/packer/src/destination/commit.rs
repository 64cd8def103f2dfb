//! Commits: the new files get their names, the manifest is replaced, and only then is anything
//! removed.
//!
//! The manifest is replaced only if it is still the one that the run has built on. That one step
//! decides.

use std::collections::{BTreeSet, HashMap, HashSet};

use shardpack_format::limits;
use shardpack_format::manifest::Manifest;
use shardpack_format::names::{MANIFEST, SPARE_MANIFEST, WORK_FOLDER};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Store, StoreExt};

use super::Destination;
use super::errors::changed;
use super::numbers::{Decided, Used};
use super::output::Written;
use super::reserve::NewFile;
use super::run::{Role, Run};
use super::state::{Names, State};
use super::sweep::Sweep;
use super::work::{WorkFile, is_inside_work, sync_if_there};

/// A dataset as it is to be, with the files that are new in it.
pub(crate) struct Outcome {
    /// It has each new file by its preferred name.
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
    /// Makes the outcome the dataset. Fails with [`ErrorKind::AlreadyExists`] if another run got
    /// there first.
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
        let files = self.assign_names(run, files, sealed.is_some())?;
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
                let used = self.used_after(run, &seen, &splits);
                used.record_in(&mut manifest);
                seal(&mut manifest)?
            }
        };

        let is_change = manifest.fingerprint != self.manifest.fingerprint;
        if is_change {
            self.record_intent(run, &seen, &manifest)?;
        }
        move_into_place(&self.store, &files)?;
        if is_change {
            manifest = self.replace_manifest(run, &bytes, manifest, &files)?;
        }
        Ok((manifest, self.sweep_after(run, &seen, &splits)))
    }

    /// Reserves names for the files that were staged.
    fn assign_names(&self, run: &Run, files: Vec<Written>, are_fixed: bool) -> Result<Vec<Named>> {
        let listed: HashSet<&str> = self.manifest.files().collect();
        let mut named = Vec::new();
        let mut unnamed = Vec::new();
        for file in files {
            let known_path = if listed.contains(file.path.as_str()) {
                Some(file.path.clone())
            } else if is_inside_work(&file.location) {
                run.name_of_staged(&file.location)
            } else {
                Some(file.location.clone())
            };
            match known_path {
                Some(path) => named.push(Named { file, path }),
                None => unnamed.push(file),
            }
        }
        let new_file = |file: &Written| NewFile {
            is_fixed: are_fixed,
            ..NewFile::new(&file.path, &file.blake3)
        };
        let new_files: Vec<NewFile> = unnamed.iter().map(new_file).collect();
        let reserved = run.reserve(&new_files)?;
        for (file, path) in unnamed.into_iter().zip(reserved) {
            let location = file.location.clone();
            run.journal().staged.insert(location, Some(path.clone()));
            named.push(Named { file, path });
        }
        let paths: Vec<String> = named.iter().map(|named| named.path.clone()).collect();
        run.remember(&paths);
        Ok(named)
    }

    /// Keeps a retired name out of the dataset, since any run may be about to remove its file.
    fn check_unused_names(&self, files: &[Named]) -> Result<()> {
        let decided = Decided::by(&self.manifest);
        for Named { path, .. } in files {
            if decided.is_retired(path) {
                let cause = format!("another run has discarded {path} meanwhile");
                let remedy = "let one run at a time write a split, or give each its own";
                return Err(self.refuse(&cause).remedy(remedy));
            }
        }
        Ok(())
    }

    /// Whether an unfinished job has work here that this run must leave alone.
    fn must_spare_jobs(&self, run: &Run, seen: &State) -> bool {
        let is_harmless = |name: &str| {
            let mut claims = self.claims.iter();
            claims.any(|claim| claim.name() == name && claim.job.is_none())
        };
        matches!(run.role, Role::Writer { .. }) && !seen.open_claims().into_iter().all(is_harmless)
    }

    /// The names that no later file may have: the dataset's, and those of the runs that this commit
    /// ends.
    fn used_after(&self, run: &Run, seen: &State, splits: &BTreeSet<String>) -> Used {
        let mut used = Used::of(&self.manifest);
        let spares_jobs = self.must_spare_jobs(run, seen);
        for (kind, names) in seen.records() {
            let is_ended = match kind {
                // What this run has reserved beyond its last file, it has not written.
                _ if kind.owner() == Some(&run.id) => false,
                WorkFile::WriterName { split, .. } => splits.contains(split),
                _ => !spares_jobs,
            };
            if is_ended {
                used.extend(names.paths());
            }
        }
        used
    }

    /// Records what the commit drops, so that the next run tidies up if this one dies.
    fn record_intent(&self, run: &Run, seen: &State, manifest: &Manifest) -> Result<()> {
        // Once the dataset is another, nothing shows that these claims' runs had committed.
        let open_claims = seen.open_claims();
        for (name, kind) in seen.work.files() {
            if matches!(kind, WorkFile::Claim { .. }) && !open_claims.contains(&name) {
                seen.work.remove(name)?;
            }
        }
        let kept: HashSet<&str> = manifest.files().collect();
        let own_files = self.manifest.own_files();
        let dropped = own_files.filter(|path| !kept.contains(path));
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
        let store = &self.store;
        let expected = self.catalog().map(Catalog::manifest_bytes);
        match store.replace(MANIFEST, expected, bytes, SPARE_MANIFEST) {
            Ok(()) => return Ok(ours),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        // The reply may have been lost, or another run of this job may have committed the same.
        let catalog = Catalog::find(store)?.ok_or_else(|| changed(store))?;
        let now = catalog.manifest();
        let is_committed = match run.role {
            Role::Job(_) => now.fingerprint == ours.fingerprint,
            // Nobody else commits a writer's files, but others may have committed theirs since.
            Role::Writer { .. } => now.files().any(|path| path == files[0].path),
        };
        if !is_committed {
            return Err(changed(store));
        }
        Ok(now.clone())
    }

    fn sweep_after(&self, run: &Run, seen: &State, splits: &BTreeSet<String>) -> Sweep {
        let mut sweep = Sweep {
            is_finished: true,
            ..run.sweep()
        };
        match &run.role {
            Role::Job(claim) => sweep.taken_over.push(claim.name()),
            Role::Writer { .. } if self.must_spare_jobs(run, seen) => {}
            Role::Writer { .. } => {
                let claims = seen.open_claims().into_iter().map(String::from);
                sweep.taken_over.extend(claims);
            }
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
    let mut changed = BTreeSet::new();
    for name in before.splits.keys().chain(after.splits.keys()) {
        if before.splits.get(name) != after.splits.get(name) {
            changed.insert(name.clone());
        }
    }
    changed
}

fn rename_files(manifest: &mut Manifest, files: &[Named]) {
    let given_names: HashMap<&str, &String> = files
        .iter()
        .map(|named| (named.file.path.as_str(), &named.path))
        .collect();
    let rename = |path: &mut String| {
        if let Some(&given) = given_names.get(path.as_str()) {
            path.clone_from(given);
        }
    };
    for split in manifest.splits.values_mut() {
        for segment in &mut split.segments {
            for shard in &mut segment.shards {
                rename(&mut shard.path);
            }
            rename(&mut segment.index.path);
        }
    }
    let inputs = manifest
        .generations
        .iter_mut()
        .flat_map(|it| &mut it.inputs);
    for kept in inputs.filter_map(|input| input.kept.as_mut()) {
        rename(&mut kept.path);
    }
}

fn seal(manifest: &mut Manifest) -> Result<Vec<u8>> {
    let bytes = manifest.seal();
    if bytes.len() as u64 > limits::MANIFEST_BYTES {
        let cause = "the manifest would pass its limit of 256 MiB";
        return Err(Error::usage(cause).remedy("raise --shard-size"));
    }
    Ok(bytes)
}

/// Moves the staged files to their names, durably.
fn move_into_place(store: &Store, files: &[Named]) -> Result<()> {
    let is_staged = |named: &&Named| named.file.location != named.path;
    let staged: Vec<&Named> = files.iter().filter(is_staged).collect();
    parallel_map(&staged, store.concurrency(), |named| rename(store, named))?;
    let mut folders = BTreeSet::new();
    folders.insert("");
    for Named { path, .. } in files {
        for (slash, _) in path.match_indices('/') {
            folders.insert(&path[..slash]);
        }
    }
    for folder in folders.into_iter().rev() {
        store.sync_folder(folder)?;
    }
    Ok(())
}

fn rename(store: &Store, Named { file, path }: &Named) -> Result<()> {
    match store.rename(&file.location, path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        renamed => return renamed,
    }
    // An earlier attempt has moved it, or a run that shares the name.
    if store.size(path)? != Some(file.bytes) {
        return Err(changed(store));
    }
    Ok(())
}
