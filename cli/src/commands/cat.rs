use std::io::{self, IsTerminal, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use shardpack_reader_core::SampleExt;
use shardpack_runtime::{Error, ErrorExt, printable};

use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};

/// Print one field of one sample
///
/// Without --split it reads the only split, or else train.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack cat shards/ cat/1 > 1.jpg
  shardpack cat shards/ cat/1 json --split val")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// The sample's key, as `ls` prints it
    key: String,
    /// Such as json or cls [default: the image]
    field: Option<String>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let catalog = args.dataset.catalog(console)?;
    let dataset = catalog.dataset(args.dataset.split.as_deref())?;
    let sample = dataset.get_by_key(&args.key)?;
    let field = sample.named_field(args.field.as_deref())?;
    if console.json {
        let document = json!({
            "split": dataset.split(),
            "key": args.key,
            "field": field.name,
            "base64": BASE64_STANDARD.encode(&field.data),
        });
        return console.show_json(&document);
    }
    if !io::stdout().is_terminal() {
        return Ok(console.out.write_all(&field.data)?);
    }
    let Ok(text) = str::from_utf8(&field.data) else {
        let error = Error::usage(format!("the field {:?} is not text", field.name));
        return Err(error.remedy("send it to a file with >").into());
    };
    for line in text.lines() {
        writeln!(console.out, "{}", printable(line))?;
    }
    Ok(())
}
