use std::io::Write;

use serde::Serialize;
use shardpack_audit::ClassFilter;
use shardpack_runtime::printable;

use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};

/// List the keys, one a line, in stored order
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack ls shards/ --split val
  shardpack ls shards/ --class cat --class dog
  shardpack ls shards/ --long | head")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// Print split, key and class, with tabs between them
    #[arg(long, short)]
    long: bool,
    /// Only the samples that have this class, as a label or an object; can be repeated
    #[arg(long = "class", value_name = "NAME")]
    classes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Listing<'a> {
    samples: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    split: &'a str,
    key: String,
    label: Option<usize>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let catalog = args.dataset.catalog(console)?;
    let filter = ClassFilter::new(&catalog, &args.classes)?;
    let mut listing = Listing::default();
    for (split, _) in catalog.splits(args.dataset.split.as_deref())? {
        let dataset = filter.apply(&catalog.dataset(Some(split))?, &console.progress())?;
        for (index, label) in dataset.labels()?.into_iter().enumerate() {
            let key = dataset.key(index)?;
            let label = usize::try_from(label).ok();
            if console.json {
                listing.samples.push(Line { split, key, label });
            } else if args.long {
                let class = label.and_then(|label| dataset.classes().get(label));
                let class = class.map(printable).unwrap_or_default();
                writeln!(console.out, "{split}\t{}\t{class}", printable(key))?;
            } else {
                writeln!(console.out, "{}", printable(key))?;
            }
        }
    }
    if console.json {
        console.show_json(&listing)?;
    }
    Ok(())
}
