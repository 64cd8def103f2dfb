//! Many samples in little memory.

use std::ops::Range;

use bincode::config::standard;
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{MadeField, Sample, SourceFile};

/// Nearly every key is a part of its image's path.
#[derive(Serialize, Deserialize)]
enum Key {
    InPath(Range<usize>),
    Own(String),
}

/// A sample as [`Samples`] keeps it, less its made fields.
#[derive(Serialize, Deserialize)]
struct Record {
    key: Key,
    labels: Vec<u32>,
    files: Vec<SourceFile>,
}

/// A whole sample, as it is handed to another process.
#[derive(Serialize, Deserialize)]
struct Exported {
    key: String,
    labels: Vec<u32>,
    files: Vec<SourceFile>,
    /// The name and the bytes of each.
    made: Vec<(String, Vec<u8>)>,
}

/// A list of samples. Each is kept as some 45 bytes in one buffer, where a [`Sample`] takes five
/// allocations and seven times as much, and is made anew when it is asked for.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    records: Vec<u8>,
    /// Where each one's record starts. Those lie in any order, and among some that none refers to.
    starts: Vec<usize>,
    /// It stops at the last sample that has any.
    made: Vec<Vec<MadeField>>,
}

impl Samples {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.starts.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// The sample at a position, which must be below [`Self::len`].
    pub fn get(&self, at: usize) -> Sample {
        let record = &self.records[self.starts[at]..];
        let Record { key, labels, files } = decode(record).expect("`push` wrote it");
        let key = match key {
            Key::InPath(part) => String::from_utf8_lossy(&files[0].path[part]).into(),
            Key::Own(key) => key,
        };
        Sample {
            key,
            labels,
            files,
            made: self.made.get(at).cloned().unwrap_or_default(),
        }
    }

    /// All of them in order.
    pub fn iter(&self) -> impl Iterator<Item = Sample> + Clone {
        (0..self.len()).map(|at| self.get(at))
    }

    /// Adds one at the end.
    pub fn push(&mut self, sample: Sample) {
        let record = Record {
            key: Key::new(sample.key, &sample.files),
            labels: sample.labels,
            files: sample.files,
        };
        self.add_record(self.records.len(), sample.made);
        encode(&record, &mut self.records);
    }

    /// Adds those at these positions of another list, each at most once. The records of the shorter
    /// list are copied, and no others.
    pub fn take_from(&mut self, mut other: Self, positions: impl IntoIterator<Item = usize>) {
        let mut offset = self.records.len();
        if other.records.len() > self.records.len() {
            for start in &mut self.starts {
                *start += other.records.len();
            }
            std::mem::swap(&mut self.records, &mut other.records);
            offset = 0;
        }
        self.records.extend(other.records);
        for at in positions {
            let made = other.made.get_mut(at).map(std::mem::take);
            self.add_record(offset + other.starts[at], made.unwrap_or_default());
        }
    }

    /// Some of them as bytes, for [`Self::extend_from_bytes`] in the same release.
    pub fn to_bytes(&self, positions: Range<usize>) -> Vec<u8> {
        let all: Vec<Exported> = positions.map(|at| Exported::new(self.get(at))).collect();
        let mut bytes = Vec::new();
        encode(&all, &mut bytes);
        bytes
    }

    /// Adds the samples that [`Self::to_bytes`] was called on. Gives `None` for any other bytes.
    pub fn extend_from_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        let all: Vec<Exported> = decode(bytes)?;
        for exported in all {
            self.push(exported.into_sample()?);
        }
        Some(())
    }

    fn add_record(&mut self, start: usize, made: Vec<MadeField>) {
        if !made.is_empty() {
            self.made.resize(self.len(), Vec::new());
            self.made.push(made);
        }
        self.starts.push(start);
    }
}

impl Extend<Sample> for Samples {
    fn extend<I: IntoIterator<Item = Sample>>(&mut self, samples: I) {
        for sample in samples {
            self.push(sample);
        }
    }
}

impl FromIterator<Sample> for Samples {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        let mut list = Self::default();
        list.extend(samples);
        list
    }
}

impl Key {
    fn new(key: String, files: &[SourceFile]) -> Self {
        if let Some(image) = files.first()
            && let Ok(path) = str::from_utf8(&image.path)
            && let Some(start) = path.rfind(&key)
        {
            return Self::InPath(start..start + key.len());
        }
        Self::Own(key)
    }
}

impl Exported {
    fn new(sample: Sample) -> Self {
        let flatten = |field: &MadeField| (field.name.to_owned(), field.parts.concat());
        Self {
            key: sample.key,
            labels: sample.labels,
            files: sample.files,
            made: sample.made.iter().map(flatten).collect(),
        }
    }

    fn into_sample(self) -> Option<Sample> {
        let mut made = Vec::new();
        for (name, data) in self.made {
            let name = MadeField::NAMES.into_iter().find(|known| *known == name)?;
            let parts = vec![Bytes::from(data)];
            made.push(MadeField { name, parts });
        }
        Some(Sample {
            key: self.key,
            labels: self.labels,
            files: self.files,
            made,
        })
    }
}

fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, standard()).expect("memory takes any value");
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, _) = bincode::serde::decode_from_slice(bytes, standard()).ok()?;
    Some(value)
}
