//! Many samples in little memory.

use std::ops::Range;

use bincode::config::standard;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{MadeField, Sample, SourceFile};

/// Nearly every key is a part of its image's path.
#[derive(Serialize, Deserialize)]
enum Key {
    InPath(Range<usize>),
    Own(String),
}

/// A list of samples. Each is kept as some 45 bytes in one buffer, where a [`Sample`] takes five
/// allocations and seven times as much, and is made anew when it is asked for.
#[derive(Debug, Clone, Default)]
pub struct Samples {
    records: Vec<u8>,
    ends: Vec<usize>,
    /// It stops at the last sample that has any.
    made: Vec<Vec<MadeField>>,
}

impl Samples {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The sample at a position, which must be below [`Self::len`].
    pub fn get(&self, at: usize) -> Sample {
        let ((key, labels, files), _): ((_, _, Vec<SourceFile>), _) =
            bincode::serde::decode_from_slice(self.record(at), standard())
                .expect("`push` wrote it");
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
    pub fn push(
        &mut self,
        Sample {
            key,
            labels,
            files,
            made,
        }: Sample,
    ) {
        let path = files
            .first()
            .and_then(|file| str::from_utf8(&file.path).ok());
        let key = match path.and_then(|path| path.rfind(&key)) {
            Some(start) => Key::InPath(start..start + key.len()),
            None => Key::Own(key),
        };
        bincode::serde::encode_into_std_write((key, labels, files), &mut self.records, standard())
            .expect("memory takes any value");
        self.end(made);
    }

    /// Adds those at these positions of another list.
    pub fn extend_from(&mut self, other: &Self, positions: impl IntoIterator<Item = usize>) {
        for at in positions {
            self.records.extend_from_slice(other.record(at));
            self.end(other.made.get(at).cloned().unwrap_or_default());
        }
    }

    /// Some of them as bytes, for [`Self::extend_from_bytes`] in the same release.
    pub fn to_bytes(&self, positions: Range<usize>) -> Vec<u8> {
        let flat = |made: MadeField| (made.name, made.parts.concat());
        let all = positions.map(|at| self.get(at)).map(
            |Sample {
                 key,
                 labels,
                 files,
                 made,
             }| {
                (
                    key,
                    labels,
                    files,
                    Vec::from_iter(made.into_iter().map(flat)),
                )
            },
        );
        bincode::serde::encode_to_vec(Vec::from_iter(all), standard())
            .expect("memory takes any value")
    }

    /// Adds the samples that [`Self::to_bytes`] was called on. Gives `None` for any other bytes.
    pub fn extend_from_bytes(&mut self, bytes: &[u8]) -> Option<()> {
        type Fields = Vec<(String, Vec<u8>)>;
        let (all, _): (Vec<(_, _, _, Fields)>, _) =
            bincode::serde::decode_from_slice(bytes, standard()).ok()?;
        for (key, labels, files, made) in all {
            let field = |(name, data): (String, Vec<u8>)| {
                Some(MadeField {
                    name: MadeField::NAMES.into_iter().find(|known| *known == name)?,
                    parts: vec![Bytes::from(data)],
                })
            };
            self.push(Sample {
                key,
                labels,
                files,
                made: made.into_iter().map(field).collect::<Option<_>>()?,
            });
        }
        Some(())
    }

    fn record(&self, at: usize) -> &[u8] {
        &self.records[at.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[at]]
    }

    fn end(&mut self, made: Vec<MadeField>) {
        if !made.is_empty() {
            self.made.resize(self.len(), Vec::new());
            self.made.push(made);
        }
        self.ends.push(self.records.len());
    }
}

impl Extend<Sample> for Samples {
    fn extend<I: IntoIterator<Item = Sample>>(&mut self, samples: I) {
        samples.into_iter().for_each(|sample| self.push(sample));
    }
}

impl FromIterator<Sample> for Samples {
    fn from_iter<I: IntoIterator<Item = Sample>>(samples: I) -> Self {
        let mut list = Self::default();
        list.extend(samples);
        list
    }
}
