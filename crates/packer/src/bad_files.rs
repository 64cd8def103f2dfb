//! The errors with which bad files stop a run.

use std::fmt::Write;

use shardpack_runtime::{Error, ErrorExt, printable};
use shardpack_source::Skip;
use shardpack_storage::{Store, StoreExt};

use crate::options::Options;

const MAX_NAMED: usize = 20;

/// Whether there is a bad file that the user has not agreed to leave out.
pub(crate) fn stop_the_run(skips: &[Skip], options: &Options) -> bool {
    !options.skip_bad && skips.iter().any(|skip| skip.kind.is_bad())
}

pub(crate) fn sort_by_path(skips: &mut [Skip]) {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
}

/// The error for a run that bad files stop, or that has no sample left.
pub(crate) fn refuse(source: &Store, skips: &mut [Skip], options: &Options) -> Error {
    sort_by_path(skips);
    let bad: Vec<&Skip> = skips.iter().filter(|skip| skip.kind.is_bad()).collect();
    match bad.len() {
        0 => Error::data("none of its images is a sample in this layout")
            .at(source.to_string())
            .remedy("choose another with --layout"),
        _ if options.skip_bad => {
            let lines = list(source, &bad);
            let cause = format!("nothing is left to pack, as every image is bad:{lines}");
            Error::data(cause)
        }
        1 => refuse_these(source, "1 file", &bad),
        count => refuse_these(source, &format!("{count} files"), &bad),
    }
}

pub(crate) fn refuse_these(source: &Store, how_many: &str, bad: &[&Skip]) -> Error {
    let lines = list(source, bad);
    let advice = "Mend or remove them, or pass --skip-bad to leave them out.";
    Error::data(format!("{how_many} cannot be packed:{lines}\n{advice}"))
}

/// The first few bad files, each on a line of its own.
fn list(source: &Store, bad: &[&Skip]) -> String {
    let mut lines = String::new();
    for skip in bad.iter().take(MAX_NAMED) {
        let path = source.describe(&skip.path);
        let _ = write!(lines, "\n  {path}: {}", printable(&skip.reason));
    }
    if bad.len() > MAX_NAMED {
        let _ = write!(lines, "\n  and {} more", bad.len() - MAX_NAMED);
    }
    lines
}
