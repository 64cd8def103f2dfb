//! Which splits were packed from one source, and which files described it. There is no I/O here.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_format::manifest::{Input, Manifest};
use shardpack_format::names::{SplitKind, split_kind};

/// A folder or an archive that was packed, in one run or in several.
#[derive(Debug, Clone, Default)]
pub(crate) struct PackedSource<'a> {
    pub(crate) splits: Vec<&'a str>,
    /// The runs that read it.
    pub(crate) generations: BTreeSet<u32>,
    /// By path, as the newest of those runs found them.
    pub(crate) inputs: BTreeMap<&'a str, &'a Input>,
}

impl<'a> PackedSource<'a> {
    /// The inputs that go with one split, or all of them for `None`.
    ///
    /// Where there is a file for each split, as with `train.json` and `val.json`, those of the
    /// others are left out, since they name images that are not there.
    pub(crate) fn inputs_for(&self, split: Option<&str>) -> Vec<&'a Input> {
        let mut inputs = Vec::from_iter(self.inputs.values().copied());
        let own_kinds = split.map(kinds_named_by).unwrap_or_default();
        let is_own = |input: &&Input| !kinds_named_by(&input.path).is_disjoint(&own_kinds);
        if self.splits.len() > 1 && inputs.iter().any(is_own) {
            inputs.retain(|input| is_own(input) || kinds_named_by(&input.path).is_empty());
        }
        inputs
    }

    pub(crate) fn has_kept_files(&self) -> bool {
        self.inputs.values().any(|input| input.kept.is_some())
    }
}

fn kinds_named_by(path: &str) -> BTreeSet<SplitKind> {
    let words = path.as_bytes().split(|byte| !byte.is_ascii_alphabetic());
    words.filter_map(split_kind).collect()
}

/// The dataset's sources, oldest first.
pub(crate) fn packed_sources(manifest: &Manifest) -> Vec<PackedSource<'_>> {
    let mut splits = Vec::new();
    for (name, split) in &manifest.splits {
        let generations = split.segments.iter().map(|segment| segment.generation);
        splits.push((BTreeSet::from_iter(generations), name.as_str()));
    }
    splits.sort_by_key(|(generations, _)| generations.first().copied());

    let mut sources: Vec<PackedSource<'_>> = Vec::new();
    for (generations, name) in splits {
        let first = generations.first().copied().unwrap_or_default();
        let has_first = |source: &PackedSource<'_>| {
            let mut runs = source.generations.iter();
            runs.any(|&run| is_of_same_source(manifest, run, first))
        };
        let at = sources.iter().position(has_first).unwrap_or(sources.len());
        if at == sources.len() {
            sources.push(PackedSource::default());
        }
        sources[at].splits.push(name);
        sources[at].generations.extend(generations);
    }
    for generation in &manifest.generations {
        for source in &mut sources {
            if source.generations.contains(&generation.number) {
                let by_path = generation.inputs.iter().map(|it| (it.path.as_str(), it));
                source.inputs.extend(by_path);
            }
        }
    }
    sources
}

/// A run that began a split may also have added to an earlier one. If it was a sync that did not,
/// it has still recorded the same inputs for the earlier runs as for itself.
fn is_of_same_source(manifest: &Manifest, earlier: u32, later: u32) -> bool {
    let inputs_of_whole_tree = |number: u32| {
        let run = manifest.generations.iter().find(|it| it.number == number)?;
        let is_kept = run.inputs.iter().any(|input| input.kept.is_some());
        (is_kept && !run.options.contains_key("split")).then_some(&run.inputs)
    };
    let inputs = inputs_of_whole_tree(earlier);
    earlier == later || (inputs.is_some() && inputs == inputs_of_whole_tree(later))
}
