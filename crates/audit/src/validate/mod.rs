//! Checks a dataset and gathers all that is wrong with it.
//!
//! Damage is a [`Finding`]. Only a wrong argument or a failure of the storage is an error.

mod chunks;
mod gate;
mod images;
mod index;
mod kept;
mod objects;
mod shard;
mod source;
mod unlisted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use shardpack_format::{Codec, names};
use shardpack_objects::Parsers;
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, Progress, Result, Unit, Workers, lock, parallel_map, warning,
};
use shardpack_storage::{Store, StoreExt};

use self::gate::Gate;
use self::index::{CheckedSegment, check_indexes};
use self::shard::ShardCheck;
use crate::content;
use crate::finding::{Finding, Severity};
use crate::open::open_any;

pub use self::source::NotRestored;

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
    /// The codes of findings to make errors.
    pub fail_on: Vec<String>,
    /// The codes of findings to leave out. Those of damage are refused.
    pub ignore: Vec<String>,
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
    /// How many findings of each code [`ValidateOptions::ignore`] has left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ignored: BTreeMap<&'static str, u64>,
    /// The dataset's fingerprint, if the manifest is sound.
    pub fingerprint: Option<String>,
    /// How many samples the checked splits have.
    pub samples: u64,
    /// How many shards they have.
    pub shards: usize,
    /// The size of those shards.
    pub bytes: u64,
    /// If a source was compared: all of it that `unpack` would not give back as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_restored: Option<Vec<NotRestored>>,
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
    let gate = Gate::new(&options.fail_on, &options.ignore)?;
    gate.warn_of_unchecked(options.quick, options.decode, options.source.is_some());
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
    } else if gate.fails_on("missing-class") && has_objects_without_labels(&catalog) {
        warning::report("--quick reads no shard, so it finds no missing class of objects");
    }
    let shards = shard_checks(&catalog, &segments, decoders.as_ref(), parsers.as_deref());
    let sizes = shards.iter().map(|shard| shard.record.bytes);
    let bytes = sizes.fold(0, u64::saturating_add);

    progress.begin("validating", Unit::Bytes(bytes));
    findings.extend(run_checks(&catalog, &segments, &shards, options, progress)?);
    objects::shorten(&mut findings);
    if let Some(parsers) = &parsers {
        check_object_classes(&catalog, parsers, &shards, &mut findings);
    }
    let mut fingerprint = None;
    if catalog.is_indexed() {
        fingerprint = Some(catalog.manifest().fingerprint.clone());
        findings.extend(kept::findings(&catalog, split, options.quick)?);
        findings.extend(unlisted::findings(&catalog)?);
    }
    let mut not_restored = None;
    if let Some(tree) = tree {
        not_restored = source::compare(&tree, &segments, split, &mut findings, progress)?;
    }
    let ignored = gate.apply(&mut findings);
    let fails = |finding: &Finding| options.strict || finding.severity == Severity::Error;
    Ok(Verdict {
        ok: !findings.iter().any(fails),
        findings,
        ignored,
        fingerprint,
        samples: shards.iter().map(|shard| shard.record.samples).sum(),
        shards: shards.len(),
        bytes,
        not_restored,
    })
}

fn has_objects_without_labels(catalog: &Catalog) -> bool {
    let manifest = catalog.manifest();
    let mut generations = manifest.generations.iter();
    !manifest.multi_label && generations.any(|generation| generation.objects.is_some())
}

/// Looks for classes that no object of a split has, once its shards have been checked.
fn check_object_classes(
    catalog: &Catalog,
    parsers: &Parsers,
    shards: &[ShardCheck<'_>],
    findings: &mut Vec<Finding>,
) {
    let mut by_split: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
    for shard in shards {
        let present = by_split.entry(shard.split).or_default();
        present.extend(lock(&shard.object_labels).iter());
    }
    // The samples that could not be read may have the rest.
    for finding in findings.iter() {
        if finding.severity == Severity::Error
            && finding.code != "decode"
            && let Some(split) = &finding.split
        {
            by_split.remove(split.as_str());
        }
    }
    let classes = &catalog.manifest().classes;
    for (split, present) in by_split {
        content::check_object_classes(split, classes, parsers.classes(), &present, findings);
    }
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
                object_labels: Mutex::default(),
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
