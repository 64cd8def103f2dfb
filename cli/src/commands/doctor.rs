use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::{Diagnosis, LocationKind, Measurements, doctor};
use shardpack_runtime::format_size;
use shardpack_storage::SignInReport;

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
    let diagnosis = doctor(&console.store(&args.location)?)?;
    console.show(&diagnosis, |diagnosis, out| write_diagnosis(out, diagnosis))
}

fn write_diagnosis(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    write_measurements(out, &diagnosis.location, &diagnosis.measurements)?;
    if let Some(sign_in) = &diagnosis.sign_in {
        write_sign_in(out, sign_in)?;
    }
    let conclusion = &diagnosis.conclusion;
    write_paragraph(out, &conclusion.verdict)?;
    write_paragraph(out, &conclusion.advice)?;
    for warning in &conclusion.warnings {
        write_paragraph(out, &format!("Note: {}", warning.message))?;
    }
    Ok(())
}

fn write_measurements(
    out: &mut dyn Write,
    location: &str,
    measured: &Measurements,
) -> io::Result<()> {
    let what = match measured.holds {
        LocationKind::Files if measured.samples_estimated => {
            format!("about {}", count(measured.samples, "loose file"))
        }
        LocationKind::Files => count(measured.samples, "loose file"),
        _ => format!("a dataset with {}", count(measured.samples, "sample")),
    };
    let size = format_size(measured.mean_sample_bytes);
    let place = if measured.remote {
        "across a network"
    } else {
        "on a local disk"
    };
    writeln!(out, "{location}: {what} of {size} on average, {place}")?;
    writeln!(out, "  latency    {:.2} ms", measured.latency_ms)?;
    writeln!(
        out,
        "  opens      {}/s one at a time, {}/s with {}",
        HumanCount(measured.opens_per_second.round() as u64),
        HumanCount(measured.parallel_opens_per_second.round() as u64),
        measured.parallel_opens
    )?;
    let bandwidth = format_size(measured.bytes_per_second as u64);
    writeln!(out, "  bandwidth  {bandwidth}/s")
}

fn write_sign_in(out: &mut dyn Write, sign_in: &SignInReport) -> io::Result<()> {
    let source = sign_in.source.as_deref();
    let source = source.unwrap_or("none, so requests are unsigned");
    writeln!(out, "  sign-in    {source}")?;
    for tried in &sign_in.tried {
        writeln!(out, "  tried      {}: {}", tried.source, tried.answer)?;
    }
    Ok(())
}

/// Writes an empty line, and then the text wrapped at [`WIDTH`].
fn write_paragraph(out: &mut dyn Write, text: &str) -> io::Result<()> {
    let mut column = WIDTH;
    for word in text.split(' ') {
        if column + 1 + word.len() <= WIDTH {
            write!(out, " {word}")?;
            column += 1 + word.len();
        } else {
            write!(out, "\n{word}")?;
            column = word.len();
        }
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
