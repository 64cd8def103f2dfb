//! A file that names samples by their keys, one a line.

use std::ffi::OsStr;

use shardpack_reader_core::Dataset;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_source::{Warning, text_lines};
use shardpack_storage::{StorageOptions, Store, StoreExt};

const MAX_FILE_BYTES: u64 = 4 << 30;

/// A sample of one of several splits or datasets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Pick {
    pub(crate) input: u32,
    pub(crate) index: usize,
}

/// A file that an option names.
pub(crate) struct GivenFile {
    pub(crate) name: Vec<u8>,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) struct Line {
    pub(crate) number: usize,
    pub(crate) text: String,
    /// The samples that it may mean.
    pub(crate) picks: Vec<Pick>,
}

impl GivenFile {
    pub(crate) fn read(given: &OsStr, storage_options: &StorageOptions) -> Result<Self> {
        let (folder, name) = Store::of_file(given, storage_options)?;
        match folder.read(&name, MAX_FILE_BYTES)? {
            Some(bytes) => Ok(Self { name, bytes }),
            None => {
                Err(Error::new(ErrorKind::NotFound, "it does not exist").at(folder.describe(&name)))
            }
        }
    }

    /// Its lines, less the comments.
    pub(crate) fn keys(
        &self,
        datasets: &[&Dataset],
        encoding: Option<&str>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<Line>> {
        let mut lines = Vec::new();
        for (number, text) in text_lines(&self.name, &self.bytes, encoding, warnings)? {
            let picks = find(&text, datasets)?;
            if !picks.is_empty() || !text.starts_with('#') {
                lines.push(Line {
                    number,
                    text,
                    picks,
                });
            }
        }
        Ok(lines)
    }
}

/// A line is a key, perhaps in quotes, or a split, a tab and a key as `ls --long` prints them.
fn find(line: &str, datasets: &[&Dataset]) -> Result<Vec<Pick>> {
    let mut cells = line.split('\t');
    let split_and_key = cells.next().zip(cells.next());
    let mut picks = Vec::new();
    for (dataset, input) in datasets.iter().zip(0..) {
        let key_in_split = match split_and_key {
            Some((split, key)) if split == dataset.split() => Some(key),
            _ => None,
        };
        let whole_line = [line, line.trim_matches('"')];
        for key in whole_line.into_iter().chain(key_in_split) {
            if let Some(index) = dataset.find(key)? {
                picks.push(Pick { input, index });
            }
        }
    }
    picks.dedup();
    Ok(picks)
}
