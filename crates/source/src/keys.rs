//! Keys: an image's path below its split's root, without the extension unless that is needed.

use std::fmt::Write;

use shardpack_storage::printable;

use crate::paths::split_extension;
use crate::{Sample, Skip, SkipKind};

/// A name as text. Bytes that are not UTF-8 are written `%E9`.
pub(crate) fn text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "%{byte:02X}");
        }
    }
    text
}

pub(crate) fn key(path_in_split: &[u8]) -> String {
    text(split_extension(path_in_split).0)
}

/// Sorts samples by key, and gives their extensions back to those that share one.
pub(crate) fn make_unique(samples: &mut Vec<Sample>, skipped: &mut Vec<Skip>) {
    let mut marked: Vec<(Sample, bool)> = samples.drain(..).map(|sample| (sample, false)).collect();
    // `a.jpg` and `a.png` become keys that `a.jpg.png` has too, so one round may not be enough.
    let mut changed = true;
    while changed {
        changed = false;
        marked.sort_by(|(a, _), (b, _)| a.key.cmp(&b.key));
        for same in marked.chunk_by_mut(|(a, _), (b, _)| a.key == b.key).filter(|same| same.len() > 1) {
            for (sample, extended) in same.iter_mut().filter(|(_, extended)| !extended) {
                sample.key = format!("{}.{}", sample.key, text(split_extension(&sample.files[0].path).1));
                (*extended, changed) = (true, true);
            }
        }
    }
    for (sample, _) in marked {
        match samples.last() {
            Some(other) if other.key == sample.key => {
                let reason =
                    format!("it would have the same key as {}; rename it", printable(&other.files[0].path));
                skipped.push(Skip::new(&sample.files[0].path, SkipKind::Clash, reason));
            }
            _ => samples.push(sample),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Role, SourceFile};

    fn keys_of(paths: &[&[u8]]) -> (Vec<String>, usize) {
        let sample = |path: &&[u8]| Sample {
            key: key(path),
            labels: Vec::new(),
            files: vec![SourceFile { path: path.to_vec(), bytes: 1, stamp: 0, role: Role::Image, folder: 0 }],
            made: Vec::new(),
        };
        let (mut samples, mut skipped) = (paths.iter().map(sample).collect(), Vec::new());
        make_unique(&mut samples, &mut skipped);
        (samples.into_iter().map(|sample| sample.key).collect(), skipped.len())
    }

    #[test]
    fn only_images_that_need_their_extension_keep_it() {
        let (keys, skipped) = keys_of(&[b"a.jpg", b"a.png", b"a.jpg.png", b"b.c/d.e.jpg", b"\xe9.png"]);
        assert_eq!(
            (keys, skipped),
            (["%E9", "a.jpg", "a.jpg.png", "a.png", "b.c/d.e"].map(String::from).into(), 0)
        );
    }

    #[test]
    fn names_that_still_clash_are_reported() {
        assert_eq!(keys_of(&[b"%E9.png", b"\xe9.png"]), (vec!["%E9.png".to_owned()], 1));
    }
}
