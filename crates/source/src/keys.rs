//! Keys: an image's path below its split's root, without the extension unless that is needed.

use shardpack_runtime::printable;

use crate::draft::Fate;
use crate::{Skip, SkipKind, SourceFile};

/// Sorts a split's images by their samples' keys, and gives their extensions back to those that share one.
pub(crate) fn make_unique(
    files: &[SourceFile],
    fates: &mut [Fate],
    images: &mut Vec<usize>,
    skipped: &mut Vec<Skip>,
) {
    let key = |fates: &[Fate], image: usize| match &fates[image] {
        Fate::Sample(entry) => entry.sample.key(&files[image].path),
        _ => "".into(),
    };
    // `a.jpg` and `a.png` become keys that `a.jpg.png` has too, so one round may not be enough.
    loop {
        images.sort_by(|&a, &b| key(fates, a).cmp(&key(fates, b)));
        let runs = images.chunk_by(|&a, &b| key(fates, a) == key(fates, b));
        let (sharing, mut changed) = (
            runs.filter(|same| same.len() > 1)
                .flatten()
                .copied()
                .collect::<Vec<_>>(),
            false,
        );
        for &image in &sharing {
            if let Fate::Sample(entry) = &mut fates[image] {
                changed |= !std::mem::replace(&mut entry.sample.keeps_extension, true);
            }
        }
        match (sharing.is_empty(), changed) {
            (true, _) => return,
            (false, true) => {}
            (false, false) => break,
        }
    }
    images.dedup_by(|image, other| {
        let reason = || {
            format!(
                "it would have the same key as {}; rename it",
                printable(&files[*other].path)
            )
        };
        let clashes = key(fates, *image) == key(fates, *other);
        skipped.extend(clashes.then(|| Skip::new(&files[*image].path, SkipKind::Clash, reason())));
        clashes
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Role;
    use crate::draft::Entry;
    use crate::sketch::Sketch;

    fn keys_of(paths: &[&[u8]]) -> (Vec<String>, usize) {
        let file = |path: &&[u8]| SourceFile {
            path: path.to_vec(),
            bytes: 1,
            stamp: 0,
            role: Role::Image,
            folder: 0,
        };
        let files: Vec<_> = paths.iter().map(file).collect();
        let mut fates: Vec<_> = paths
            .iter()
            .map(|_| {
                Fate::Sample(Entry {
                    split: "train".into(),
                    sample: Sketch::new(0),
                })
            })
            .collect();
        let (mut images, mut skipped) = (Vec::from_iter(0..paths.len()), Vec::new());
        make_unique(&files, &mut fates, &mut images, &mut skipped);
        let key = |image: usize| {
            if let Fate::Sample(entry) = &fates[image] {
                entry.sample.key(paths[image]).into()
            } else {
                String::new()
            }
        };
        (images.into_iter().map(key).collect(), skipped.len())
    }

    #[test]
    fn only_images_that_need_their_extension_keep_it() {
        let (keys, skipped) = keys_of(&[
            b"a.jpg",
            b"a.png",
            b"a.jpg.png",
            b"b.c/d.e.jpg",
            b"\xe9.png",
        ]);
        assert_eq!(
            (keys, skipped),
            (
                ["%E9", "a.jpg", "a.jpg.png", "a.png", "b.c/d.e"]
                    .map(String::from)
                    .into(),
                0
            )
        );
    }

    #[test]
    fn names_that_still_clash_are_reported() {
        assert_eq!(
            keys_of(&[b"%E9.png", b"\xe9.png"]),
            (vec!["%E9.png".to_owned()], 1)
        );
    }
}
