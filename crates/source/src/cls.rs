//! Labels from `.cls` files, which win over folders. A file holds a number or a class name.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_storage::{Result, Store, parallel_map};

use crate::{Role, Sample, Skip, SkipKind, Source, SourceFile};

const MOST_BYTES: u64 = 1024;
/// Every number below the largest is a class, so a stray id must not make millions of them.
const MOST_NUMBER: u32 = 999_999;

/// What a sample's `.cls` file says; `None` stands for -1, which means no label.
type Reading = std::result::Result<Option<String>, Skip>;

pub(crate) fn apply(store: &Store, source: &mut Source, threads: usize) -> Result<()> {
    let files: Vec<&SourceFile> =
        source.splits.iter().flat_map(|split| &split.samples).filter_map(cls_file).collect();
    if files.is_empty() {
        return Ok(());
    }
    let mut readings = parallel_map(&files, threads, |file| read(store, file))?;
    let texts: BTreeSet<String> = readings.iter().flatten().flatten().cloned().collect();
    let numbers = texts.iter().filter(|text| text.parse::<u32>().is_ok()).count();
    source.numbered = 2 * numbers > texts.len();
    if source.numbered {
        for (file, reading) in files.iter().zip(&mut readings) {
            if let Ok(Some(text)) = reading
                && !text.parse().is_ok_and(|number: u32| number <= MOST_NUMBER)
            {
                let reason = format!("it holds {text:?}, where a number from 0 to {MOST_NUMBER} is expected");
                *reading = Err(Skip::new(&file.path, SkipKind::BadLabel, reason));
            }
        }
    }
    let names: Vec<String> = texts.into_iter().collect();
    let id = |text: &String| match source.numbered {
        true => text.parse().ok(),
        false => names.binary_search(text).ok().map(|id| id as u32),
    };
    let mut readings = readings.into_iter();
    let mut pairs = BTreeSet::new();
    for split in &mut source.splits {
        let labelled = split.samples.iter().any(|sample| cls_file(sample).is_some());
        split.samples.retain_mut(|sample| {
            let folder = sample.labels.pop();
            let reading = cls_file(sample).and_then(|_| readings.next()).unwrap_or_else(|| {
                let reason = "it has no .cls file, where other images have; add one or pass --no-labels";
                match labelled || folder.is_some() {
                    true => Err(Skip::new(&sample.files[0].path, SkipKind::BadLabel, reason)),
                    false => Ok(None),
                }
            });
            let label =
                reading.map(|text| text.as_ref().and_then(id)).map_err(|skip| source.skipped.push(skip));
            sample.labels.extend(label.into_iter().flatten());
            pairs.extend(sample.labels.first().map(|&label| (label, folder)));
            label.is_ok()
        });
    }
    source.classes = if source.numbered { name_numbers(&pairs, &source.classes) } else { names };
    source.layout += ", labelled by .cls files";
    // These were about the folders, which no longer give the labels.
    source.warnings.clear();
    Ok(())
}

fn cls_file(sample: &Sample) -> Option<&SourceFile> {
    sample.files.iter().find(|file| file.role == Role::Label)
}

/// Numbers take their folders' names where the two match one to one.
fn name_numbers(pairs: &BTreeSet<(u32, Option<u32>)>, folders: &[String]) -> Vec<String> {
    let count = pairs.last().map_or(0, |(label, _)| label + 1);
    let folder_of: BTreeMap<u32, u32> =
        pairs.iter().filter_map(|&(label, folder)| Some((label, folder?))).collect();
    let name =
        |label: u32| folder_of.get(&label).map_or(label.to_string(), |&at| folders[at as usize].clone());
    let named: Vec<String> = (0..count).map(name).collect();
    let one_to_one =
        folder_of.len() == pairs.len() && named.iter().collect::<BTreeSet<_>>().len() == named.len();
    if one_to_one && pairs.len() > 1 { named } else { (0..count).map(|label| label.to_string()).collect() }
}

fn read(store: &Store, file: &SourceFile) -> Result<Reading> {
    let bad = |reason| Skip::new(&file.path, SkipKind::BadLabel, reason);
    if file.bytes > MOST_BYTES {
        return Ok(Err(bad("it is too long to be one label")));
    }
    let mut bytes = Vec::new();
    Ok(file.read_into(store, &mut bytes)?.and_then(|()| parse(&bytes).map_err(bad)))
}

fn parse(bytes: &[u8]) -> std::result::Result<Option<String>, &'static str> {
    let text = decode(bytes).ok_or("it is not text in UTF-8 or UTF-16")?;
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{1a}' | '"'));
    let numeric = |c: char| c.is_ascii_digit() || " \t,;.-".contains(c);
    match text.parse::<f64>() {
        _ if text.is_empty() => Err("it is empty, where a label is expected"),
        Ok(-1.0) => Ok(None),
        Ok(number) if number >= 0.0 && number.fract() == 0.0 => Ok(Some(number.abs().to_string())),
        _ if text.contains(char::is_control) || text.chars().all(numeric) || text.starts_with('[') => {
            Err("it holds neither one whole number nor one class name")
        }
        _ => Ok(Some(text.into())),
    }
}

fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return String::from_utf8(bytes.to_vec()).ok(),
    };
    String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_reads_the_same_however_it_was_saved() {
        let forms: [&[u8]; 7] =
            [b"3", b"3\r\n", b" 03 ", b"3.0", b"3.000e+00\n", b"\xef\xbb\xbf3", b"\xff\xfe3\0\r\0\n\0"];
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
