//! `--drop`: a file that names the samples to leave out.

use std::ffi::OsStr;

use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_source::{Skip, SkipKind, Source, text_lines};
use shardpack_storage::{StorageOptions, Store, StoreExt};

use super::inputs::{Input, Pick};

const MAX_FILE_BYTES: u64 = 4 << 30;

/// The samples that the file names, sorted. `found` gets them as skips, and the lines that name none.
pub(super) fn read(
    file: &OsStr,
    storage_options: &StorageOptions,
    encoding: Option<&str>,
    inputs: &[Input],
    found: &mut Source,
) -> Result<Vec<Pick>> {
    let (folder, name) = Store::of_file(file, storage_options)?;
    let Some(bytes) = folder.read(&name, MAX_FILE_BYTES)? else {
        let error = Error::new(ErrorKind::NotFound, "it does not exist");
        return Err(error.at(folder.describe(&name)));
    };
    let skips = &mut found.skipped;
    let mut picks = Vec::new();
    for (number, line) in text_lines(&name, &bytes, encoding, &mut found.warnings)? {
        let named = find(&line, inputs)?;
        if named.is_empty() && !line.starts_with('#') {
            let reason = format!("line {number}: there is no key {line:?} to drop");
            skips.push(Skip::new(&name, SkipKind::BadRow, reason));
        }
        picks.extend(named);
    }
    picks.sort_unstable();
    picks.dedup();
    for pick in &picks {
        let dataset = &inputs[pick.input as usize].dataset;
        let path = match dataset.source_path(pick.index)? {
            Some(path) => path,
            None => dataset.key(pick.index)?.into_bytes(),
        };
        skips.push(Skip::new(&path, SkipKind::Excluded, "--drop leaves it out"));
    }
    Ok(picks)
}

/// A line is a key, perhaps in quotes, or a split, a tab and a key as `ls --long` prints them.
fn find(line: &str, inputs: &[Input]) -> Result<Vec<Pick>> {
    let mut cells = line.split('\t');
    let split_and_key = cells.next().zip(cells.next());
    let mut picks = Vec::new();
    for (Input { dataset, .. }, input) in inputs.iter().zip(0..) {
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
    Ok(picks)
}
