//! What samples are labelled with: a class, a list of classes, or a number.

use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::target::target;
use crate::batch::Labels;
use crate::buffer::reserve_for_batch;
use crate::mix::{Classes, Mix};

/// The labels that a loader gives.
pub(crate) struct LabelColumn {
    pub(crate) kind: LabelKind,
    classes: Classes,
}

pub(crate) enum LabelKind {
    Class,
    /// A flag for each class.
    Flags,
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
    pub(crate) fn new(mix: &Mix, target: Option<String>) -> Self {
        let kind = match target {
            Some(member) => LabelKind::Target(member),
            None if mix.multi_label() => LabelKind::Flags,
            None => LabelKind::Class,
        };
        Self {
            kind,
            classes: mix.classes(),
        }
    }

    pub(crate) fn class_count(&self) -> usize {
        self.classes.names.len()
    }

    /// The highest first label of any sample, from the indexes.
    pub(crate) fn highest(&self, mix: &Mix) -> Result<Option<u32>> {
        let mut highest = None;
        for (source, dataset) in mix.datasets().iter().enumerate() {
            let labels = dataset.labels()?.into_iter().flat_map(u32::try_from);
            highest = highest.max(labels.map(|own| self.classes.label(source, own)).max());
        }
        Ok(highest)
    }

    pub(crate) fn read(&self, sample: &Sample, source: usize) -> Result<Label> {
        let united = |own| self.classes.label(source, own);
        Ok(match &self.kind {
            LabelKind::Class => Label::Class(sample.label()?.map(united)),
            LabelKind::Flags => Label::List(sample.labels()?.into_iter().map(united).collect()),
            LabelKind::Target(member) => Label::Number(target(sample, member)?),
        })
    }

    pub(crate) fn stack(&self, labels: &[Label]) -> Result<Labels> {
        let mut classes = Vec::new();
        let mut floats = match self.kind {
            LabelKind::Flags => empty_rows(labels.len(), self.class_count())?,
            _ => Vec::new(),
        };
        for label in labels {
            match label {
                Label::Class(class) => classes.push(class.map_or(-1, i64::from)),
                Label::Number(number) => floats.push(*number),
                Label::List(list) => push_flags(&mut floats, list, self.class_count()),
            }
        }
        Ok(match self.kind {
            LabelKind::Class => Labels::Classes(classes),
            LabelKind::Flags => Labels::Flags(floats),
            LabelKind::Target(_) => Labels::Targets(floats),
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
