//! Compares a dataset with the tree that it was packed from, in both directions: people delete the
//! tree on the strength of this. Files are compared with the index's hashes wherever those can tell.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use shardpack_format::index::{Hashes, Original};
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, content_hash, limits};
use shardpack_reader::{Catalog, Dataset, SegmentIndex};
use shardpack_source::{Listing, SourceFile};
use shardpack_storage::{ErrorKind, Progress, Result, Store, Unit, parallel_map, printable};

use super::Finding;

/// Samples that one thread compares in a row on a disk.
const DISK_RUN: usize = 64;

pub(super) struct Tree<'a> {
    catalog: &'a Catalog,
    /// The source, and then the folders beside it that fields came from.
    stores: Vec<Store>,
    listing: Listing,
    outside_files: Vec<SourceFile>,
    /// The names of those folders that are not to be found.
    lost_folders: Vec<&'a str>,
}

/// Each file of the tree by path, and whether the dataset has it.
type Files<'a> = HashMap<&'a [u8], (&'a SourceFile, AtomicBool)>;

impl<'a> Tree<'a> {
    pub(super) fn list(source: &Store, catalog: &'a Catalog, progress: &dyn Progress) -> Result<Self> {
        let store = shardpack_source::open_tree(source, progress)?;
        let listing = Listing::new(&store, store.concurrency(), progress)?;
        let mut tree = Self {
            catalog,
            stores: vec![store],
            listing,
            outside_files: Vec::new(),
            lost_folders: Vec::new(),
        };
        let names: HashSet<&String> =
            catalog.manifest().generations.iter().flat_map(|generation| &generation.outside).collect();
        for name in names
            .into_iter()
            .filter(|name| shardpack_format::names::is_inside(name.as_bytes()))
            .take(usize::from(u8::MAX))
        {
            let store = source.beside(name)?;
            match Listing::new(&store, store.concurrency(), progress) {
                Err(error) if error.kind() == ErrorKind::NotFound => tree.lost_folders.push(name),
                listing => {
                    tree.outside_files.extend(listing?.moved_to(name.as_bytes(), tree.stores.len() as u8))
                }
            }
            tree.stores.push(store);
        }
        Ok(tree)
    }

    pub(super) fn compare(
        &self,
        segments: &[(&str, &Segment, Option<SegmentIndex>)],
        only_split: Option<&str>,
        progress: &dyn Progress,
    ) -> Result<Vec<Finding>> {
        let files: Files<'_> = self
            .listing
            .files()
            .chain(&self.outside_files)
            .map(|file| (&*file.path, (file, AtomicBool::new(false))))
            .collect();
        progress.begin("comparing", Unit::Bytes(self.listing.files().map(|file| file.bytes).sum()));
        let (mut findings, mut roots) = (Vec::new(), Vec::new());
        for (split, segment, index) in segments {
            // A damaged index is a finding already, and would make every file look unpacked.
            let Some(index) = index else { return Ok(findings) };
            let dataset = self.catalog.dataset(Some(split)).ok();
            let run = if self.stores[0].is_remote() { 1 } else { DISK_RUN };
            let mut start = 0;
            let mut runs = Vec::new();
            for shard in &segment.shards {
                let end = start + shard.samples;
                runs.extend(
                    (start..end).step_by(run).map(|first| (&shard.path, first..end.min(first + run as u64))),
                );
                start = end;
            }
            let found = parallel_map(&runs, self.stores[0].concurrency(), |(shard, positions)| {
                let mut found = Vec::new();
                for position in positions.clone() {
                    if let Some(finding) =
                        self.compare_sample(dataset.as_ref(), index, position, &files, progress)?
                    {
                        found.push(finding.in_split(split).in_shard(shard).of_key(index.key(position)?));
                    }
                }
                Ok(found)
            })?;
            findings.extend(found.into_iter().flatten());
            roots.push(format!("{split}/"));
        }
        findings.extend(self.compare_inputs(&files)?);
        for name in &self.lost_folders {
            let message = format!(
                "the files of {} were not compared, as there is no such folder beside the source",
                printable(name)
            );
            findings.push(Finding::warning("source-unchecked", message));
        }
        // With one split chosen, the other splits' folders are none of our business.
        let in_split =
            |path: &[u8]| roots.iter().any(|root| path.to_ascii_lowercase().starts_with(root.as_bytes()));
        let narrowed = only_split.is_some() && files.keys().any(|path| in_split(path));
        if let Some(only) = only_split {
            for (_, other) in self.catalog.splits(None)?.into_iter().filter(|(name, _)| *name != only) {
                let is_of_this_pack = |segment: &&Segment| {
                    segments.iter().any(|(_, own, _)| own.generation == segment.generation)
                };
                for segment in other.segments.iter().filter(is_of_this_pack) {
                    let index = self.catalog.index(segment)?;
                    (0..segment.samples()).try_for_each(|at| {
                        index
                            .sources(at)
                            .map(|sources| sources.iter().for_each(|source| _ = mark(&files, &source.path)))
                    })?;
                }
            }
        }
        let packed = |path: &[u8]| files.get(path).is_some_and(|(_, packed)| packed.load(Ordering::Relaxed));
        findings.extend(self.unpacked(|path| narrowed && !in_split(path), packed)?);
        Ok(findings)
    }

    fn compare_sample(
        &self,
        dataset: Option<&Dataset>,
        index: &SegmentIndex,
        position: u64,
        files: &Files<'_>,
        progress: &dyn Progress,
    ) -> Result<Option<Finding>> {
        let (sources, lengths) = (index.sources(position)?, index.fields(position)?);
        let found: Vec<_> = sources.iter().map(|source| mark(files, &source.path)).collect();
        let changed = |path: &[u8]| {
            Ok(Some(Finding::error(
                "source-changed",
                format!("{} differs from what was packed", printable(path)),
            )))
        };
        let mut fields = Vec::new();
        for (source, found) in sources.iter().zip(found) {
            let Some(file) = found else {
                if self.lost_folders.iter().any(|name| {
                    source.path.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"/"))
                }) {
                    continue;
                }
                let message = format!("{} is not in the source", printable(&source.path));
                return Ok(Some(Finding::error("source-missing", message)));
            };
            progress.advance(file.bytes);
            let expected_bytes = match &source.original {
                Original::Rewritten { bytes, .. } => Some(*bytes),
                Original::Kept(kept) => Some(kept.len() as u64),
                _ => lengths.iter().find(|(name, _)| *name == source.field).map(|&(_, bytes)| bytes.into()),
            };
            if expected_bytes != Some(file.bytes) {
                return changed(&file.path);
            }
            let mut data = Vec::new();
            if let Err(skip) = file.read_into(&self.stores[usize::from(file.folder)], &mut data)? {
                return Ok(Some(Finding::error(
                    "source-missing",
                    format!("{}: {}", printable(&skip.path), skip.reason),
                )));
            }
            let same = match &source.original {
                Original::Rewritten { hash, .. } => content_hash(&data) == *hash,
                Original::Kept(kept) => data == *kept,
                _ if source.field == LABEL_FIELD => {
                    index.label(position)?.is_some_and(|l| l.to_string().as_bytes() == data)
                }
                _ => {
                    fields.push(Field { name: &source.field, data: data.into() });
                    true
                }
            };
            if !same {
                return changed(&file.path);
            }
        }
        fields.sort_unstable_by_key(|field| field.name);
        let is_whole = fields.len()
            == lengths.iter().filter(|(name, _)| ![LABEL_FIELD, LABELS_FIELD].contains(&&**name)).count();
        if fields.is_empty() || is_whole && Hashes::of(&fields) == index.hashes(position)? {
            return Ok(None);
        }
        // One hash stands for several fields, so it takes the sample itself to say which differs, or
        // to compare some where others were made or rewritten. Damage to it is a finding already.
        let sample = match dataset.map(|dataset| dataset.get_by_key(&index.key(position)?)) {
            Some(Err(error)) if error.kind() != ErrorKind::Data => return Err(error),
            sample => sample.and_then(Result::ok),
        };
        let differs = |field: &&Field<'_>| {
            sample
                .as_ref()
                .map_or(is_whole, |sample| sample.field(field.name).ok().as_ref() != Some(&field.data))
        };
        match fields
            .iter()
            .find(differs)
            .and_then(|field| sources.iter().find(|source| source.field == field.name))
        {
            Some(source) => changed(&source.path),
            None => Ok(None),
        }
    }

    /// Findings for tables and annotations that are not as the newest run found them.
    fn compare_inputs(&self, files: &Files<'_>) -> Result<Vec<Finding>> {
        let inputs = self.catalog.manifest().generations.iter().flat_map(|generation| &generation.inputs);
        let mut findings = Vec::new();
        for (path, hash) in inputs.map(|input| (&input.path, &input.hash)).collect::<BTreeMap<_, _>>() {
            let (Some(file), mut data) = (mark(files, path.as_bytes()), Vec::new()) else { continue };
            if file.read_into(&self.stores[0], &mut data)?.is_err()
                || format!("{:032x}", content_hash(&data)) != *hash
            {
                findings.push(Finding::error(
                    "source-changed",
                    format!("{path} differs from what the samples were made of"),
                ));
            }
        }
        Ok(findings)
    }

    /// Findings for the tree's files that the dataset lacks.
    fn unpacked(
        &self,
        ignored: impl Fn(&[u8]) -> bool,
        packed: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<Finding>> {
        let left = |file: &&SourceFile| !ignored(&file.path) && !packed(&file.path);
        let lacking = |path: &[u8]| format!("{} is in the source but not in the dataset", printable(path));
        let images: Vec<&SourceFile> = self.listing.images().iter().filter(left).collect();
        let excuse = excuses(self.catalog.manifest(), images.len());
        let mut findings = parallel_map(&images, self.stores[0].concurrency(), |file| {
            let mut data = Vec::new();
            let reason = match file.bytes {
                _ if excuse(&file.path).is_some() => excuse(&file.path),
                ..=limits::SAMPLE_BYTES => match file.read_into(&self.stores[0], &mut data)? {
                    Ok(()) => shardpack_image::probe(&data).err().map(|error| error.to_string()),
                    Err(skip) => Some(skip.reason),
                },
                _ => Some("it is too large".into()),
            };
            Ok(match reason {
                Some(reason) => {
                    Finding::warning("source-skipped", format!("{}: {reason}", lacking(&file.path)))
                }
                None => Finding::error("source-added", lacking(&file.path)),
            })
        })?;
        let (fields, others): (Vec<_>, Vec<_>) = self
            .listing
            .others()
            .iter()
            .filter(left)
            .partition(|file| self.listing.image_of(file).is_some_and(&packed));
        findings.extend(fields.into_iter().map(|file| Finding::error("source-added", lacking(&file.path))));
        let unreadable = self.listing.unreadable().filter(|path| !ignored(path));
        let others = others.into_iter().map(|file| file.path.as_slice()).chain(unreadable);
        findings.extend(others.map(|path| Finding::warning("source-skipped", lacking(path))));
        Ok(findings)
    }
}

/// The tree's file at a path, which is noted as being in the dataset.
fn mark<'a>(files: &Files<'a>, path: &[u8]) -> Option<&'a SourceFile> {
    let (file, packed) = files.get(path)?;
    packed.store(true, Ordering::Relaxed);
    Some(file)
}

/// Why a pack left out an image, whatever it holds. The manifest names only so many, so the rest are
/// excused if there are no more `left_out` than it counts.
fn excuses(manifest: &Manifest, left_out: usize) -> impl Fn(&[u8]) -> Option<String> + Sync {
    let is_by_choice =
        |code: &str| matches!(code, "excluded" | "unused" | "bad-label" | "bad-pair" | "clash");
    let skips = manifest
        .generations
        .iter()
        .flat_map(|generation| &generation.skipped)
        .filter(|skip| is_by_choice(&skip.code));
    let named: HashMap<&[u8], &str> = skips.map(|skip| (skip.path.as_bytes(), &*skip.reason)).collect();
    let counts = manifest.generations.last().into_iter().flat_map(|last| &last.skipped_counts);
    let count = |wanted: &dyn Fn(&str) -> bool| {
        counts.clone().filter(|(code, _)| wanted(code)).map(|(_, &count)| count as usize).sum::<usize>()
    };
    let has_unnamed = count(&is_by_choice) > named.len()
        && left_out <= count(&|code| !matches!(code, "hidden" | "not-image" | "outdated"));
    move |path| {
        named
            .get(path)
            .copied()
            .or(has_unnamed.then_some("the pack's options leave out as many"))
            .map(String::from)
    }
}
