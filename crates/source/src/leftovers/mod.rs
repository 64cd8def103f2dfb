//! One rule for every layout: what looks like annotation and goes unused is never silent.
//!
//! Each finding comes with options that might use it. Discovery is run again with those, on the
//! same listing, and only one that works is offered as a hint. If it changes nothing, the file only
//! repeats what is known, and there is no warning.

mod hint;
mod loose;
mod paired;
mod splits;

use shardpack_runtime::Result;

pub(crate) use self::hint::Outcome;
use self::hint::{Advice, TryOptions, Unused};
use crate::builder::SourceBuilder;
use crate::paths::examples;

/// Each try costs as much as discovery itself, less the listing.
const MAX_TRIED: usize = 6;
const UNUSED: &str = "unused-annotations";

pub(crate) fn check(builder: &mut SourceBuilder<'_>, try_options: TryOptions<'_>) -> Result<()> {
    splits::check(builder);
    let (mut found, others) = paired::find(builder);
    found.extend(loose::find(builder, others)?);
    if found.is_empty() {
        return Ok(());
    }
    let present = Outcome::of(builder);
    let mut without_advice = Vec::new();
    for (
        at,
        Unused {
            name,
            finding,
            hints,
        },
    ) in found.into_iter().enumerate()
    {
        let hints = if at < MAX_TRIED { &hints[..] } else { &[] };
        match hint::advise(hints, builder.options, &present, try_options)? {
            Advice::Needless => {}
            Advice::Pass {
                options,
                adds_labels,
                left_out,
            } => {
                let cost = match left_out {
                    0 => String::new(),
                    _ => format!(" (using it leaves out {left_out} of the files or rows)"),
                };
                let code = if adds_labels {
                    "overlooked-labels"
                } else {
                    UNUSED
                };
                builder.warn(
                    code,
                    format!("{name} {finding}{cost}; to change that, pass {options}"),
                );
            }
            Advice::None(Some(obstacle)) => {
                builder.warn(UNUSED, format!("{name} {finding}; {obstacle}"));
            }
            Advice::None(None) if loose::FINDINGS.contains(&&*finding) => without_advice.push(name),
            Advice::None(None) => builder.warn(UNUSED, format!("{name} {finding}")),
        }
    }
    if !without_advice.is_empty() {
        let names = examples(without_advice);
        builder.warn(
            UNUSED,
            format!("these look like annotation, and are not used: {names}"),
        );
    }
    Ok(())
}
