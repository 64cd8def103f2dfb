//! Decides which findings fail a validation: `--fail-on`, `--ignore` and `--strict`.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_runtime::{Error, ErrorExt, Result, warning};

use crate::finding::{Finding, Severity};

/// What it takes to make a finding, and whether it can be ignored.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Samples are lost or were not checked, so no verdict that hides it could be trusted.
    Damage,
    Quick,
    NeedsShards,
    NeedsDecode,
    NeedsSource,
}

/// Every code that `validate` can report.
const CODES: &[(&str, Kind)] = &[
    ("manifest", Kind::Damage),
    ("index", Kind::Damage),
    ("missing", Kind::Damage),
    ("size", Kind::Damage),
    ("unreadable", Kind::Damage),
    ("checksum", Kind::Damage),
    ("duplicate", Kind::Quick),
    ("split-leak", Kind::Quick),
    ("label-conflict", Kind::Quick),
    ("missing-class", Kind::Quick),
    ("exif-rotation", Kind::Quick),
    ("wrong-extension", Kind::Quick),
    ("uneven-fields", Kind::Quick),
    ("stray-file", Kind::Quick),
    ("high-bit-depth", Kind::NeedsShards),
    ("empty-box", Kind::NeedsShards),
    ("inverted-box", Kind::NeedsShards),
    ("box-outside", Kind::NeedsShards),
    ("wrong-size", Kind::NeedsShards),
    ("unknown-class", Kind::NeedsShards),
    ("malformed-annotation", Kind::NeedsShards),
    ("unchecked-annotations", Kind::NeedsShards),
    ("decode", Kind::NeedsDecode),
    ("irregular-image", Kind::NeedsDecode),
    ("entry-points", Kind::NeedsDecode),
    ("source-changed", Kind::NeedsSource),
    ("source-missing", Kind::NeedsSource),
    ("source-added", Kind::NeedsSource),
    ("source-skipped", Kind::NeedsSource),
    ("source-not-kept", Kind::NeedsSource),
    ("source-unchecked", Kind::NeedsSource),
    // Of shards that have no index.
    ("damaged", Kind::Damage),
    ("not-a-shard", Kind::Damage),
    ("compressed", Kind::Damage),
    ("other-format", Kind::Damage),
    ("apart", Kind::Damage),
    ("repeated-key", Kind::Damage),
    ("stray-member", Kind::Quick),
    ("early-end", Kind::Quick),
    ("empty-shard", Kind::Quick),
    ("bad-label", Kind::Quick),
    ("bad-image", Kind::Quick),
    ("labels-from-one", Kind::Quick),
];

/// The codes that are made errors, and those that are left out.
pub(super) struct Gate {
    fail_on: BTreeMap<&'static str, Kind>,
    ignore: BTreeSet<&'static str>,
}

impl Gate {
    /// Each item is a code, or several with commas between them.
    pub(super) fn new(fail_on: &[String], ignore: &[String]) -> Result<Self> {
        let fail_on = parse("--fail-on", fail_on)?;
        let ignore = parse("--ignore", ignore)?;
        for (code, &kind) in &ignore {
            if kind == Kind::Damage {
                let cause = format!("{code} cannot be ignored, since it means damage");
                let remedy = "mend the dataset, or check only a sound split with --split";
                return Err(Error::usage(cause).remedy(remedy));
            }
            if fail_on.contains_key(code) {
                let cause = format!("{code} is in both --fail-on and --ignore");
                return Err(Error::usage(cause).remedy("take it out of one"));
            }
        }
        let ignore = ignore.into_keys().collect();
        Ok(Self { fail_on, ignore })
    }

    pub(super) fn fails_on(&self, code: &str) -> bool {
        self.fail_on.contains_key(code)
    }

    /// A gate that cannot close looks like one that has nothing to stop.
    pub(super) fn warn_of_unchecked(&self, is_quick: bool, decodes: bool, has_source: bool) {
        for (code, kind) in &self.fail_on {
            let condition = match kind {
                Kind::NeedsShards if is_quick => "without --quick",
                Kind::NeedsDecode if !decodes => "with --decode",
                Kind::NeedsSource if !has_source => "with --source",
                _ => continue,
            };
            warning::report(&format!(
                "--fail-on {code} has no effect: that is looked for only {condition}"
            ));
        }
    }

    /// Returns how many findings of each code it has left out.
    pub(super) fn apply(&self, findings: &mut Vec<Finding>) -> BTreeMap<&'static str, u64> {
        let mut ignored = BTreeMap::new();
        for finding in findings.iter_mut() {
            debug_assert!(CODES.iter().any(|(code, _)| *code == finding.code));
            if self.fails_on(finding.code) {
                finding.severity = Severity::Error;
            } else if self.ignore.contains(finding.code) {
                *ignored.entry(finding.code).or_default() += finding.count;
            }
        }
        findings.retain(|finding| !self.ignore.contains(finding.code));
        ignored
    }
}

fn parse(flag: &str, items: &[String]) -> Result<BTreeMap<&'static str, Kind>> {
    let mut codes = BTreeMap::new();
    for given in items.iter().flat_map(|item| item.split(',')).map(str::trim) {
        // A script's variable may be empty.
        if given.is_empty() {
            continue;
        }
        let Some(&(code, kind)) = CODES.iter().find(|(code, _)| *code == given) else {
            return Err(unknown_code(flag, given));
        };
        codes.insert(code, kind);
    }
    Ok(codes)
}

fn unknown_code(flag: &str, given: &str) -> Error {
    let error = Error::usage(format!("{flag}: no finding has the code {given:?}"));
    let known = Vec::from_iter(CODES.iter().map(|&(code, _)| code));
    // People remember one word of a code, such as `leak`.
    let has_word = |code: &&str| code.split('-').any(|word| word == given);
    let by_word = known.iter().copied().find(has_word);
    match by_word.or_else(|| shardpack_runtime::nearest(given, known.iter().copied())) {
        Some(code) => error.remedy(format!("did you mean {code:?}?")),
        None => error.remedy(format!("the codes are {}", known.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gate(fail_on: &str, ignore: &str) -> Result<Gate> {
        Gate::new(&[fail_on.into()], &[ignore.into()])
    }

    fn refusal(fail_on: &str, ignore: &str) -> String {
        gate(fail_on, ignore).err().unwrap().to_string()
    }

    #[test]
    fn listed_codes_become_errors_or_are_left_out() {
        let codes = ["duplicate", "split-leak", "exif-rotation", "duplicate"];
        let mut findings = Vec::from(codes.map(|code| Finding::warning(code, "")));
        let gate = gate("split-leak, label-conflict,", "duplicate").unwrap();
        assert_eq!(gate.apply(&mut findings), [("duplicate", 2)].into());
        let severities = Vec::from_iter(findings.iter().map(|it| it.severity));
        assert_eq!(severities, [Severity::Error, Severity::Warning]);
    }

    #[test]
    fn a_wrong_code_is_refused_with_the_way_out() {
        assert!(refusal("leak", "").ends_with("did you mean \"split-leak\"?"));
        assert!(refusal("", "duplicates").ends_with("did you mean \"duplicate\"?"));
        assert!(refusal("", "???").contains("the codes are manifest, index"));
        assert!(refusal("", "checksum").contains("cannot be ignored"));
        assert!(refusal("duplicate", "duplicate").contains("in both"));
    }
}
