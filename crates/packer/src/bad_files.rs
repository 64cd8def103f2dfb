//! The errors with which bad files stop a run.

use std::fmt::Write;

use shardpack_runtime::{Error, ErrorExt, printable};
use shardpack_source::Skip;
use shardpack_storage::{Store, StoreExt};

use crate::Options;

const MAX_NAMED: usize = 20;

/// Whether there is a bad file that the user has not agreed to leave out.
pub(crate) fn stop_the_run(skips: &[Skip], options: &Options) -> bool {
    !options.skip_bad && skips.iter().any(|skip| skip.kind.is_bad())
}

/// The error for a run that bad files stop, or that has no sample left.
pub(crate) fn refuse(source: &Store, skips: &mut [Skip], options: &Options) -> Error {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
    let bad = skips.iter().filter(|skip| skip.kind.is_bad());
    match bad.clone().count() {
        0 => Error::data("none of its images is a sample in this layout")
            .at(source.to_string())
            .remedy("choose another with --layout"),
        _ if options.skip_bad => Error::data(format!(
            "nothing is left to pack, as every image is bad:{}",
            list(source, bad)
        )),
        1 => refuse_these(source, "1 file", bad),
        count => refuse_these(source, &format!("{count} files"), bad),
    }
}

pub(crate) fn refuse_these<'a>(
    source: &Store,
    how_many: &str,
    bad: impl Iterator<Item = &'a Skip>,
) -> Error {
    let remedy = "Mend or remove them, or pass --skip-bad to leave them out.";
    Error::data(format!(
        "{how_many} cannot be packed:{}\n{remedy}",
        list(source, bad)
    ))
}

/// The first few bad files, each on a line of its own.
fn list<'a>(source: &Store, mut bad: impl Iterator<Item = &'a Skip>) -> String {
    let mut lines = String::new();
    for skip in bad.by_ref().take(MAX_NAMED) {
        let _ = write!(
            lines,
            "\n  {}: {}",
            source.describe(&skip.path),
            printable(&skip.reason)
        );
    }
    if let more @ 1.. = bad.count() {
        let _ = write!(lines, "\n  and {more} more");
    }
    lines
}
