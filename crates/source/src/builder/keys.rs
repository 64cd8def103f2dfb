//! Keys: an image's path below its split's root, without the extension unless that is needed.

use shardpack_runtime::printable;

use super::sample::ImageState;
use crate::{Skip, SkipKind, SourceFile};

/// Sorts a split's images by their samples' keys, and gives their extensions back to those that
/// share one. Those that share one even then are taken out, but for the first, and returned as
/// skips.
pub(super) fn make_unique(
    files: &[SourceFile],
    states: &mut [ImageState],
    images: &mut Vec<usize>,
) -> Vec<Skip> {
    let key = |states: &[ImageState], image: usize| match states[image].sample() {
        Some(sample) => sample.key(&files[image].path),
        None => "".into(),
    };
    // `a.jpg` and `a.png` become keys that `a.jpg.png` has too, so one round may not be enough.
    loop {
        images.sort_by(|&a, &b| key(states, a).cmp(&key(states, b)));
        let mut sharing = Vec::new();
        for same in images.chunk_by(|&a, &b| key(states, a) == key(states, b)) {
            if same.len() > 1 {
                sharing.extend_from_slice(same);
            }
        }
        if sharing.is_empty() {
            return Vec::new();
        }
        let mut changed = false;
        for image in sharing {
            if let Some(sample) = states[image].sample_mut() {
                changed |= !sample.keeps_extension;
                sample.keeps_extension = true;
            }
        }
        if !changed {
            break;
        }
    }
    let mut skipped = Vec::new();
    images.dedup_by(|&mut image, &mut kept| {
        let clashes = key(states, image) == key(states, kept);
        if clashes {
            let other = printable(&files[kept].path);
            let reason = format!("it would have the same key as {other}; rename it");
            skipped.push(Skip::new(&files[image].path, SkipKind::Clash, reason));
        }
        clashes
    });
    skipped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::builder::sample::SampleBuilder;

    /// The keys, and how many images were skipped.
    fn keys_of(paths: &[&[u8]]) -> (Vec<String>, usize) {
        let mut files = Vec::new();
        let mut states = Vec::new();
        for path in paths {
            files.push(SourceFile::new(path.to_vec(), 1, 0));
            states.push(ImageState::Sample(SampleBuilder::new("train".into(), 0)));
        }
        let mut images = Vec::from_iter(0..paths.len());
        let skipped = make_unique(&files, &mut states, &mut images);
        let key = |image: usize| states[image].sample().unwrap().key(paths[image]).into();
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
        assert_eq!(keys, ["%E9", "a.jpg", "a.jpg.png", "a.png", "b.c/d.e"]);
        assert_eq!(skipped, 0);
    }

    #[test]
    fn names_that_still_clash_are_reported() {
        assert_eq!(
            keys_of(&[b"%E9.png", b"\xe9.png"]),
            (vec!["%E9.png".to_owned()], 1)
        );
    }
}
