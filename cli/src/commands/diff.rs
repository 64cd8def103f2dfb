use std::ffi::OsString;

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::diff;
use shardpack_reader_core::Catalog;
use shardpack_runtime::printable;

use crate::console::{Console, Outcome};

/// List the keys that were added, removed, changed and relabelled, and exit with 1 if there are any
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
    let (a, b) = (
        Catalog::open(console.store(&args.a)?)?,
        Catalog::open(console.store(&args.b)?)?,
    );
    let difference = diff(&a, &b, args.split.as_deref())?;
    console.data_at_fault = !difference.same;
    console.show(&difference, |found, out| {
        let lists = [
            ("added", &found.added),
            ("removed", &found.removed),
            ("changed", &found.changed),
            ("relabelled", &found.relabelled),
        ];
        for (verb, change) in lists
            .iter()
            .flat_map(|(verb, list)| list.iter().map(move |change| (verb, change)))
        {
            writeln!(
                out,
                "{}",
                format!(
                    "{verb}\t{}\t{}\t{}",
                    change.split,
                    printable(&change.key),
                    printable(&change.detail)
                )
                .trim_end_matches('\t')
            )?;
        }
        let counts = lists
            .map(|(verb, list)| format!("{} {verb}", HumanCount(list.len() as u64)))
            .join(", ");
        let numbers = if found.renumbered {
            " Some classes have other numbers."
        } else {
            ""
        };
        writeln!(
            out,
            "{counts}, {} the same.{numbers}",
            HumanCount(found.unchanged_samples)
        )
    })
}
