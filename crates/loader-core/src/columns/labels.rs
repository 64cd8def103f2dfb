//! What samples are labelled with: a class, a list of classes, or a number.

use shardpack_reader_core::{Dataset, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::target::target;
use crate::batch::Labels;
use crate::buffer::reserve_for_batch;

/// The kind of label that a loader gives.
pub(crate) enum LabelColumn {
    Class,
    /// A flag for each of so many classes.
    Flags(usize),
    /// This member of the sample's JSON.
    Target(String),
}

/// One sample's label.
pub(crate) enum Label {
    Class(Option<u32>),
    List(Vec<u32>),
    Number(f32),
}

impl LabelColumn {
    pub(crate) fn new(dataset: &Dataset, target: Option<String>) -> Self {
        match target {
            Some(member) => Self::Target(member),
            None if dataset.multi_label() => Self::Flags(dataset.classes().len()),
            None => Self::Class,
        }
    }

    pub(crate) fn read(&self, sample: &Sample) -> Result<Label> {
        Ok(match self {
            Self::Class => Label::Class(sample.label()?),
            Self::Flags(_) => Label::List(sample.labels()?),
            Self::Target(member) => Label::Number(target(sample, member)?),
        })
    }

    pub(crate) fn stack(&self, labels: &[Label]) -> Result<Labels> {
        let mut classes = Vec::new();
        let mut floats = match self {
            Self::Flags(count) => empty_rows(labels.len(), *count)?,
            _ => Vec::new(),
        };
        for label in labels {
            match (label, self) {
                (Label::Class(class), _) => classes.push(class.map_or(-1, i64::from)),
                (Label::Number(number), _) => floats.push(*number),
                (Label::List(list), Self::Flags(count)) => push_flags(&mut floats, list, *count),
                (Label::List(_), _) => unreachable!("only flags are read as lists"),
            }
        }
        Ok(match self {
            Self::Class => Labels::Classes(classes),
            Self::Flags(_) => Labels::Flags(floats),
            Self::Target(_) => Labels::Targets(floats),
        })
    }
}

/// Room for a number for each sample and class.
fn empty_rows(samples: usize, classes: usize) -> Result<Vec<f32>> {
    let length = samples.saturating_mul(classes);
    let _reservation = reserve_for_batch(length.saturating_mul(size_of::<f32>()))?;
    Ok(Vec::with_capacity(length))
}

fn push_flags(rows: &mut Vec<f32>, list: &[u32], classes: usize) {
    let start = rows.len();
    rows.resize(start + classes, 0.0);
    for &class in list.iter().filter(|&&class| (class as usize) < classes) {
        rows[start + class as usize] = 1.0;
    }
}

/// The labels as floats that can be mixed. Classes become rows of this length.
pub(crate) fn to_soft_labels<'a>(
    labels: &'a mut Labels,
    classes: usize,
    samples: &[Sample],
) -> Result<&'a mut [f32]> {
    match labels {
        Labels::Classes(ids) => {
            let mut rows = empty_rows(ids.len(), classes)?;
            for (&id, sample) in ids.iter().zip(samples) {
                let Ok(id) = u32::try_from(id) else {
                    let error = Error::usage("it has no label, and MixUp and CutMix need one");
                    return Err(
                        sample.add_context(error.remedy("train on `ds.select(ds.labels >= 0)`"))
                    );
                };
                push_flags(&mut rows, &[id], classes);
            }
            *labels = Labels::Soft(rows);
        }
        Labels::Flags(rows) => *labels = Labels::Soft(std::mem::take(rows)),
        Labels::Soft(_) | Labels::Targets(_) => {}
    }
    let (Labels::Soft(floats) | Labels::Targets(floats)) = labels else {
        unreachable!("they are floats now")
    };
    Ok(floats)
}
