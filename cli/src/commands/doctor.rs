use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::{Holds, doctor};
use shardpack_runtime::format_size;

use crate::console::{Console, Outcome};
use crate::text::count;

const WIDTH: usize = 80;

/// Measure the storage for a few seconds, and say what limits training on it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack doctor /mnt/share/images
  shardpack doctor s3://bucket/shards --json")]
pub(crate) struct Args {
    /// A folder of loose files or a dataset, as a path or URL. Nothing is written there
    #[arg(value_hint = ValueHint::DirPath)]
    location: OsString,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    console.show(
        &doctor(&console.store(&args.location)?)?,
        |diagnosis, out| {
            let (found, conclusion) = (&diagnosis.measurements, &diagnosis.conclusion);
            let what = match found.holds {
                Holds::Files if found.samples_estimated => {
                    format!("about {}", count(found.samples, "loose file"))
                }
                Holds::Files => count(found.samples, "loose file"),
                _ => format!("a dataset with {}", count(found.samples, "sample")),
            };
            let place = if found.remote {
                "across a network"
            } else {
                "on a local disk"
            };
            let [size, bandwidth] =
                [found.mean_sample_bytes, found.bytes_per_second as u64].map(format_size);
            let [serial, parallel] = [found.opens_per_second, found.parallel_opens_per_second]
                .map(|rate| HumanCount(rate.round() as u64));
            writeln!(
                out,
                "{}: {what} of {size} on average, {place}",
                diagnosis.location
            )?;
            writeln!(out, "  latency    {:.2} ms", found.latency_ms)?;
            writeln!(
                out,
                "  opens      {serial}/s one at a time, {parallel}/s with {}",
                found.parallel_opens
            )?;
            writeln!(out, "  bandwidth  {bandwidth}/s")?;
            write_paragraph(out, &conclusion.verdict)?;
            write_paragraph(out, &conclusion.advice)?;
            conclusion
                .warnings
                .iter()
                .try_for_each(|note| write_paragraph(out, &format!("Note: {}", note.message)))
        },
    )
}

fn write_paragraph(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let mut column = WIDTH;
    for word in text.split(' ') {
        let fits = column + 1 + word.len() <= WIDTH;
        column = word.len() + if fits { column + 1 } else { 0 };
        write!(out, "{}{word}", if fits { ' ' } else { '\n' })?;
    }
    writeln!(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paragraph_follows_an_empty_line_and_fills_the_width() {
        let word = "x".repeat(WIDTH - 2);
        let mut out = Vec::new();
        write_paragraph(&mut out, &format!("a {word} b c")).unwrap();
        assert_eq!(
            String::from_utf8(out).unwrap(),
            format!("\na {word}\nb c\n")
        );
    }
}
