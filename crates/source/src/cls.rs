//! Labels from `.cls` files, which win over folders. A file holds a number or a class name.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shardpack_runtime::{Result, parallel_map};
use shardpack_storage::Store;

use crate::class_ids::ClassOrder;
use crate::draft::{Draft, Fate};
use crate::{Role, Skip, SkipKind, SourceFile, text};

const MAX_BYTES: u64 = 1024;

/// What a sample's `.cls` file says; `None` stands for -1, which means no label.
type Reading = std::result::Result<Option<String>, Skip>;

pub(crate) fn apply(draft: &mut Draft<'_>) -> Result<()> {
    let label_file =
        |files: &[SourceFile]| files.iter().find(|file| file.role == Role::Label).cloned();
    let files: Vec<_> = draft
        .entries()
        .filter_map(|(image, entry)| Some((image, label_file(entry.sample.other_files())?)))
        .collect();
    if files.is_empty() {
        return Ok(());
    }
    let store = draft.store;
    let readings = parallel_map(&files, draft.threads, |(_, file)| read(store, file))?;
    let labelled: HashSet<_> = files
        .iter()
        .filter_map(|(image, _)| Some(draft.entry(*image)?.split.clone()))
        .collect();
    let lacking = draft.entries().filter(|(_, entry)| {
        label_file(entry.sample.other_files()).is_none()
            && (labelled.contains(&entry.split) || !entry.sample.labels.is_empty())
    });
    for image in lacking.map(|(image, _)| image).collect::<Vec<_>>() {
        draft.reject(
            image,
            SkipKind::BadLabel,
            "it has no .cls file, where other images have; add one or pass --no-labels",
        );
    }

    let texts = || readings.iter().flatten().flatten();
    let is_number = |text: &String| text.parse::<u32>().is_ok();
    let numbered = 2 * texts().filter(|text| is_number(text)).count() > texts().count();
    let mut pairs = BTreeSet::new();
    for ((image, _), text) in files
        .iter()
        .zip(&readings)
        .filter_map(|(file, text)| Some((file, text.as_ref().ok()?.clone()?)))
    {
        let folder = draft
            .sample(*image)
            .and_then(|sample| sample.labels.first().copied());
        pairs.extend(text.parse().ok().map(|number: u32| {
            (
                number,
                folder.map(|id| draft.classes.names[id as usize].clone()),
            )
        }));
    }
    draft.relabel(ClassOrder::Numbers);
    for ((image, file), reading) in files.iter().zip(readings) {
        let reading = reading.and_then(|text| match text {
            Some(text) if numbered && !is_number(&text) => Err(Skip::new(
                &file.path,
                SkipKind::BadLabel,
                format!("it holds {text:?}, where the others hold numbers"),
            )),
            text => Ok(text),
        });
        match reading {
            Ok(text) => text.into_iter().for_each(|text| draft.label(*image, &text)),
            Err(skip) => {
                draft.fates[*image] = Fate::Settled;
                draft.source.skipped.push(skip);
            }
        }
    }
    draft.classes.names_of_numbers = folder_names(pairs);
    draft.source.description += ", labelled by .cls files";
    Ok(())
}

/// Numbers take their folders' names where the two match one to one.
fn folder_names(pairs: BTreeSet<(u32, Option<String>)>) -> BTreeMap<u32, String> {
    let count = pairs.len();
    let names: BTreeMap<u32, String> = pairs
        .into_iter()
        .filter_map(|(number, folder)| Some((number, folder?)))
        .collect();
    let distinct: BTreeSet<&String> = names
        .values()
        .filter(|name| name.parse::<u32>().is_err())
        .collect();
    if count > 1 && distinct.len() == count {
        names
    } else {
        BTreeMap::new()
    }
}

fn read(store: &Store, file: &SourceFile) -> Result<Reading> {
    let bad = |reason| Skip::new(&file.path, SkipKind::BadLabel, reason);
    if file.bytes > MAX_BYTES {
        return Ok(Err(bad("it is too long to be one label")));
    }
    let mut bytes = Vec::new();
    Ok(file
        .read_into(store, &mut bytes)?
        .and_then(|()| parse(&bytes).map_err(bad)))
}

fn parse(bytes: &[u8]) -> std::result::Result<Option<String>, &'static str> {
    let text = text::decode(bytes);
    let text = text::trim(text::trim(&text).trim_matches('"'));
    let numeric = |c: char| c.is_ascii_digit() || " \t,;.-".contains(c);
    match text.parse::<f64>() {
        _ if text.is_empty() => Err("it is empty, where a label is expected"),
        Ok(-1.0) => Ok(None),
        Ok(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number.abs().to_string())),
        _ if text.contains(char::is_control)
            || text.chars().all(numeric)
            || text.starts_with('[') =>
        {
            Err("it holds neither one whole number nor one class name")
        }
        _ => Ok(Some(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_reads_the_same_however_it_was_saved() {
        let forms: [&[u8]; 7] = [
            b"3",
            b"3\r\n",
            b" 03 ",
            b"3.0",
            b"3.000e+00\n",
            b"\xef\xbb\xbf3",
            b"\xff\xfe3\0\r\0\n\0",
        ];
        for form in forms {
            assert_eq!(parse(form), Ok(Some("3".into())), "{form:?}");
        }
        assert_eq!(parse(b"-1"), Ok(None));
        assert_eq!(parse(b"sea lion\n"), Ok(Some("sea lion".into())));
    }

    #[test]
    fn anything_but_one_label_is_refused() {
        for form in ["", "\n", "1 2", "1,2", "[1, 2]", "2.5", "-2", "cat\ndog"] {
            assert!(parse(form.as_bytes()).is_err(), "{form:?}");
        }
    }
}
