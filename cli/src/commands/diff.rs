use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::{Difference, diff};
use shardpack_reader_core::Catalog;
use shardpack_runtime::printable;

use crate::console::{Console, Outcome};

/// List the keys that were added, removed, changed and relabelled, and exit with 1 if there are any
///
/// It also exits with 1 if a class has another id, which a trained model would mind.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack diff shards-v1/ shards-v2/
  shardpack diff shards/ s3://bucket/shards --split val --json")]
pub(crate) struct Args {
    /// The older dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    a: OsString,
    /// The newer one's
    #[arg(value_hint = ValueHint::DirPath)]
    b: OsString,
    /// Only this split
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let older = Catalog::open(console.store(&args.a)?)?;
    let newer = Catalog::open(console.store(&args.b)?)?;
    let difference = diff(&older, &newer, args.split.as_deref())?;
    console.data_at_fault = !difference.same;
    console.show(&difference, |difference, out| {
        write_difference(out, difference)
    })
}

fn write_difference(out: &mut dyn Write, difference: &Difference) -> io::Result<()> {
    let lists = [
        ("added", &difference.added),
        ("removed", &difference.removed),
        ("changed", &difference.changed),
        ("relabelled", &difference.relabelled),
    ];
    for (verb, changes) in lists {
        for change in changes {
            let key = printable(&change.key);
            let detail = printable(&change.detail);
            let line = format!("{verb}\t{}\t{key}\t{detail}", change.split);
            writeln!(out, "{}", line.trim_end_matches('\t'))?;
        }
    }
    for (verb, changes) in lists {
        write!(out, "{} {verb}, ", HumanCount(changes.len() as u64))?;
    }
    write!(
        out,
        "{} the same.",
        HumanCount(difference.unchanged_samples)
    )?;
    if difference.renumbered {
        write!(out, " Some classes have other numbers.")?;
    }
    writeln!(out)
}
