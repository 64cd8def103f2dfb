//! The third stage: one sample to its cells of a batch's columns.

use std::borrow::Cow;

use shardpack_augment::{Host, Input, Outcome, Program, Rendered, Times, View};
use shardpack_format::image_field;
use shardpack_reader_core::{Field, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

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
    let fields = masks.iter().map(|name| sample.named_field(Some(name)));
    let fields: Vec<Field> = fields.collect::<Result<_>>().map_err(missing)?;
    let image = if masks.is_empty() {
        sample.image().map_err(missing)?
    } else {
        image_besides(&fields, sample)?
    };
    let files: Vec<&[u8]> = fields.iter().map(|field| &*field.data).collect();
    let input = Input {
        image: &image,
        masks: &files,
        seed,
    };
    let views = recipe.run(input, host, times, deliver);
    views.map_err(|error| sample.add_context(classify(error, masks)))
}

/// The image among the fields that are no masks. A network would learn nothing from its own mask.
fn image_besides<'a>(masks: &[Field], sample: &'a Sample) -> Result<Cow<'a, [u8]>> {
    let mut others = sample.all_fields()?;
    others.retain(|field| masks.iter().all(|mask| mask.name != field.name));
    if let Some(at) = image_field(others.iter().map(|field| field.name)) {
        return Ok(others.swap_remove(at).data);
    }
    let names = sample.fields()?;
    let cause = format!("it has no image besides its masks; its fields are {names:?}");
    Err(sample.add_context(Error::data(cause)))
}

/// Only what is the sample's own fault is of the kind that a substitute may cover.
fn classify(error: shardpack_augment::Error, masks: &[String]) -> Error {
    use shardpack_augment::Error::{BadStep, Host, Image, Mask, TooSmall};
    match error {
        _ if error.is_out_of_memory() => Error::usage(error),
        Image(_) | TooSmall { .. } => Error::data(error),
        Mask { index, reason } => Error::data(format!("its field {}: {reason}", masks[index])),
        BadStep { .. } => Error::usage(error),
        Host(source) => Error::usage(&source).with_source(source),
    }
}
