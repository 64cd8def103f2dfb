//! Checks a dataset and gathers all that is wrong with it.
//!
//! Damage is a [`Finding`]. Only a wrong argument or a failure of the storage is an error.

mod chunks;
mod images;
mod index;
mod objects;
mod shard;
mod source;
mod unlisted;

use std::sync::Arc;

use serde::Serialize;
use shardpack_format::{Codec, names};
use shardpack_objects::Parsers;
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, Progress, Result, Unit, Workers, parallel_map,
};
use shardpack_storage::{Store, StoreExt};

use self::index::{CheckedSegment, check_indexes};
use self::shard::ShardCheck;
use crate::content;
use crate::finding::{Finding, Severity};
use crate::open::open_any;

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
        let cause = "--quick reads no shard, so it cannot go with --decode";
        return Err(Error::usage(cause));
    }
    let opened = match open_any(store, progress) {
        Err(error) if error.kind() == ErrorKind::Data => return Ok(damaged_manifest(&error)),
        opened => opened?,
    };
    let catalog = opened.catalog;
    let mut findings = opened.findings;
    let tree = match &options.source {
        Some(source) => Some(source::Tree::list(source, &catalog, progress)?),
        None => None,
    };
    let split = options.split.as_deref();
    let segments = check_indexes(&catalog, split, &mut findings)?;
    let decoders = options.decode.then(|| Workers::new(cores()));
    let mut parsers = None;
    if !options.quick {
        parsers = objects::parsers(&catalog, &mut findings)?;
    }
    let shards = shard_checks(&catalog, &segments, decoders.as_ref(), parsers.as_deref());
    let sizes = shards.iter().map(|shard| shard.record.bytes);
    let bytes = sizes.fold(0, u64::saturating_add);

    progress.begin("validating", Unit::Bytes(bytes));
    findings.extend(run_checks(&catalog, &segments, &shards, options, progress)?);
    objects::shorten(&mut findings);
    let mut fingerprint = None;
    if catalog.is_indexed() {
        fingerprint = Some(catalog.manifest().fingerprint.clone());
        findings.extend(unlisted::findings(&catalog)?);
    }
    if let Some(tree) = tree {
        findings.extend(source::compare(&tree, &segments, split, progress)?);
    }
    let fails = |finding: &Finding| options.strict || finding.severity == Severity::Error;
    Ok(Verdict {
        ok: !findings.iter().any(fails),
        findings,
        fingerprint,
        samples: shards.iter().map(|shard| shard.record.samples).sum(),
        shards: shards.len(),
        bytes,
    })
}

fn damaged_manifest(error: &Error) -> Verdict {
    let message = format!("{}: {}", names::MANIFEST, error.message());
    Verdict {
        findings: vec![Finding::error("manifest", message)],
        ..Verdict::default()
    }
}

fn shard_checks<'a>(
    catalog: &'a Catalog,
    segments: &'a [CheckedSegment<'a>],
    decoders: Option<&'a Workers>,
    parsers: Option<&'a Parsers>,
) -> Vec<ShardCheck<'a>> {
    let mut checks = Vec::new();
    for checked in segments {
        let codec = Arc::new(Codec::new(checked.segment));
        let parser = parsers.map(|parsers| parsers.of_generation(checked.segment.generation));
        let mut first = 0;
        for record in &checked.segment.shards {
            checks.push(ShardCheck {
                store: catalog.shard_store(),
                split: checked.split,
                record,
                codec: Arc::clone(&codec),
                remedy: catalog.remedy(checked.segment),
                index: checked.index.as_ref(),
                first,
                decoders,
                parser: parser.filter(|parser| parser.is_annotated()),
            });
            first += record.samples;
        }
    }
    checks
}

enum Check<'a> {
    Content,
    Shard(&'a ShardCheck<'a>),
}

/// Checks the shards, and meanwhile what the indexes say of the content.
fn run_checks(
    catalog: &Catalog,
    segments: &[CheckedSegment<'_>],
    shards: &[ShardCheck<'_>],
    options: &ValidateOptions,
    progress: &dyn Progress,
) -> Result<Vec<Finding>> {
    let threads = if options.quick {
        catalog.shard_store().concurrency()
    } else {
        cores().clamp(2, 8)
    };
    // Shards with no index have just been read through.
    let has_objects = shards.iter().any(|shard| shard.parser.is_some());
    let quick = options.quick || (!catalog.is_indexed() && !options.decode && !has_objects);
    let indexed = Vec::from_iter(segments.iter().filter_map(CheckedSegment::indexed));
    let mut checks = vec![Check::Content];
    checks.extend(shards.iter().map(Check::Shard));
    let mut findings = parallel_map(&checks, threads, |check| match check {
        Check::Content => content::findings(&catalog.manifest().classes, &indexed),
        Check::Shard(shard) => shard.run(quick, progress),
    })?;
    // The check of the content starts first, but its warnings come after the damage.
    findings.rotate_left(1);
    Ok(findings.into_iter().flatten().collect())
}
