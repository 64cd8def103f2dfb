//! The third stage: one sample to its cells of a batch's columns.

use std::borrow::Cow;

use shardpack_augment::{Host, Input, Outcome, Program, Rendered, Times, View};
use shardpack_reader::Sample;
use shardpack_storage::{Error, ErrorKind, Result};

use crate::columns::labels::LabelColumn;

/// What is made of each sample.
pub(crate) struct SampleProgram {
    pub(crate) labels: LabelColumn,
    /// `None` if nothing is decoded.
    pub(crate) recipe: Option<Program>,
    /// The fields that follow the image.
    pub(crate) masks: Vec<String>,
}

/// Runs a recipe on a sample's image and on these of its fields. An error names the sample.
pub fn augment<T>(
    recipe: &Program,
    sample: &Sample,
    masks: &[String],
    seed: u64,
    host: &dyn Host,
    times: &mut Times,
    deliver: &mut dyn FnMut(usize, &Rendered) -> T,
) -> Result<Vec<View<Outcome<T>>>> {
    let missing = |error: Error| error.with_kind(ErrorKind::Data);
    let image = sample.image().map_err(missing)?;
    let files: Vec<Cow<[u8]>> =
        masks.iter().map(|name| sample.field(name)).collect::<Result<_>>().map_err(missing)?;
    let files: Vec<&[u8]> = files.iter().map(AsRef::as_ref).collect();
    let views = recipe.run(Input { image: &image, masks: &files, seed }, host, times, deliver);
    views.map_err(|error| sample.blame(sort_out(error, masks)))
}

/// Only what is the sample's own fault is of the kind that a substitute may cover.
fn sort_out(error: shardpack_augment::Error, masks: &[String]) -> Error {
    use shardpack_augment::Error::{BadStep, Host, Image, Mask, TooSmall};
    match error {
        Image(_) | TooSmall { .. } => Error::data(error),
        Mask { index, reason } => Error::data(format!("its field {}: {reason}", masks[index])),
        BadStep { .. } => Error::usage(error),
        Host(source) => Error::usage(&source).with_source(source),
    }
}
