//! Checks a dataset and gathers all that is wrong with it.
//!
//! Damage is a [`Finding`]. Only a wrong argument or a failure of the storage is an error.

mod files;
mod images;
mod source;
mod strays;

use std::sync::Arc;

use serde::Serialize;
use shardpack_format::{Codec, names};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Pool, Progress, Result, Unit, parallel_map};
use shardpack_storage::{Store, StoreExt};

use crate::{Finding, Opened, Severity, content, open_any};

/// How much to check. By default, every byte of every split.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ValidateOptions {
    /// Check only this split.
    pub split: Option<String>,
    /// Check the manifest, the indexes and the shards' sizes, but read no shard.
    pub quick: bool,
    /// Also decode every image.
    pub decode: bool,
    /// Fail on warnings too.
    pub strict: bool,
    /// Also compare with the tree that was packed.
    pub source: Option<Store>,
}

/// What `validate --json` prints.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether no finding is an error, or with [`ValidateOptions::strict`] whether there is none.
    pub ok: bool,
    /// All that was found.
    pub findings: Vec<Finding>,
    /// The dataset's fingerprint, if the manifest is sound.
    pub fingerprint: Option<String>,
    /// How many samples the checked splits have.
    pub samples: u64,
    /// How many shards they have.
    pub shards: usize,
    /// The size of those shards.
    pub bytes: u64,
}

/// Checks the dataset in a store, or shards that have no index.
///
/// # Errors
///
/// If the store does not exist or is no dataset, or if the storage fails.
pub fn validate(
    store: &Store,
    options: &ValidateOptions,
    progress: &dyn Progress,
) -> Result<Verdict> {
    if options.quick && options.decode {
        return Err(Error::usage(
            "--quick reads no shard, so it cannot go with --decode",
        ));
    }
    let Opened { catalog, findings } = match open_any(store, progress) {
        Err(error) if error.kind() == ErrorKind::Data => {
            let finding = Finding::error(
                "manifest",
                format!("{}: {}", names::MANIFEST, error.message()),
            );
            return Ok(Verdict {
                findings: vec![finding],
                ..Verdict::default()
            });
        }
        opened => opened?,
    };
    let tree = options
        .source
        .as_ref()
        .map(|tree| source::Tree::list(tree, &catalog, progress))
        .transpose()?;
    let mut verdict = Verdict {
        findings,
        fingerprint: catalog
            .is_indexed()
            .then(|| catalog.manifest().fingerprint.clone()),
        ..Verdict::default()
    };
    let store = catalog.shard_store();

    let mut segments = Vec::new();
    for (split, record) in catalog.splits(options.split.as_deref())? {
        for segment in &record.segments {
            let index = files::check_index(&catalog, segment)?;
            let index = index
                .map_err(|finding| verdict.findings.push(finding.in_split(split)))
                .ok();
            segments.push((split, segment, index));
        }
    }
    let (mut shards, decoders) = (Vec::new(), options.decode.then(|| Pool::new(cores())));
    for (split, segment, index) in &segments {
        let (mut first, codec) = (0, Arc::new(Codec::new(segment)));
        for record in &segment.shards {
            shards.push(files::ShardCheck {
                decoders: decoders.as_ref(),
                codec: Arc::clone(&codec),
                store,
                split,
                record,
                remedy: catalog.remedy(segment),
                index: index.as_ref(),
                first,
            });
            first += record.samples;
        }
    }
    verdict.shards = shards.len();
    verdict.samples = shards.iter().map(|shard| shard.record.samples).sum();
    verdict.bytes = shards
        .iter()
        .map(|shard| shard.record.bytes)
        .fold(0, u64::saturating_add);

    progress.begin("validating", Unit::Bytes(verdict.bytes));
    let threads = if options.quick {
        store.concurrency()
    } else {
        cores().clamp(2, 8)
    };
    // Shards with no index have just been read through.
    let quick = options.quick || !catalog.is_indexed() && !options.decode;
    let sound: Vec<_> = segments
        .iter()
        .filter_map(|(split, segment, index)| Some((*split, *segment, index.as_ref()?)))
        .collect();
    let work: Vec<_> = [None].into_iter().chain(shards.iter().map(Some)).collect();
    let mut found = parallel_map(&work, threads, |shard| match shard {
        Some(shard) => shard.run(quick, progress),
        None => content::findings(&catalog.manifest().classes, &sound),
    })?;
    found.rotate_left(1);
    verdict.findings.extend(found.into_iter().flatten());
    if catalog.is_indexed() {
        verdict.findings.extend(strays::findings(&catalog)?);
    }
    if let Some(tree) = tree {
        verdict.findings.extend(source::compare(
            &tree,
            &segments,
            options.split.as_deref(),
            progress,
        )?);
    }
    verdict.ok = verdict
        .findings
        .iter()
        .all(|finding| finding.severity != Severity::Error && !options.strict);
    Ok(verdict)
}
