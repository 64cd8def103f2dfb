use std::io::{self, IsTerminal};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use shardpack_reader_core::{Field, SampleExt};
use shardpack_runtime::{Error, ErrorExt, printable};

use super::DatasetArgs;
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
    let dataset = args
        .dataset
        .catalog(console)?
        .dataset(args.dataset.split.as_deref())?;
    let sample = dataset.get_by_key(&args.key)?;
    let Field {
        name: field, data, ..
    } = sample.named_field(args.field.as_deref())?;
    let for_people = !console.json && io::stdout().is_terminal();
    let text = str::from_utf8(&data);
    if for_people && text.is_err() {
        return Err(Error::usage(format!("the field {field:?} is not text"))
            .remedy("send it to a file with >")
            .into());
    }
    let base64 = console.json.then(|| BASE64_STANDARD.encode(&data));
    let document =
        json!({"split": dataset.split(), "key": args.key, "field": field, "base64": base64});
    console.show(&document, |_, out| match text {
        Ok(text) if for_people => text
            .lines()
            .try_for_each(|line| writeln!(out, "{}", printable(line))),
        _ => out.write_all(&data),
    })
}
