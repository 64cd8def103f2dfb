//! The keys that a missing one may have been meant as. Each guess costs one lookup, whatever the dataset's size.

/// Longer keys are pasted, not typed.
const MAX_TYPED_CHARS: usize = 100;
const USUAL_CHARS: &str = "abcdefghijklmnopqrstuvwxyz0123456789/_-. ";

/// People give a file's path, where the key lacks the split's folder and the extension.
pub(crate) fn from_path(key: &str) -> Vec<String> {
    let path = key.trim().replace('\\', "/");
    let below = path.split_once('/').map_or(&*path, |(_, rest)| rest);
    let paths =
        [&*path, below].map(|path| [path, path.rsplit_once('.').map_or(path, |(stem, _)| stem)]);
    paths
        .into_iter()
        .flatten()
        .map(String::from)
        .chain([key.to_lowercase()])
        .collect()
}

/// The keys that are one slip of the fingers away, the likeliest kinds of slip first.
pub(crate) fn from_slip(key: &str) -> impl Iterator<Item = String> {
    let chars: Vec<char> = Some(key.chars().collect::<Vec<_>>())
        .filter(|it| it.len() <= MAX_TYPED_CHARS)
        .unwrap_or_default();
    let places = 0..chars.len();
    // Each edit is a place, how many characters go there, and what comes.
    let mut edits: Vec<(usize, usize, [Option<char>; 2])> = Vec::new();
    edits.extend(
        places
            .clone()
            .map(|at| (at, 1, [chars[at].to_uppercase().next(), None])),
    );
    edits.extend(
        places
            .clone()
            .skip(1)
            .map(|at| (at - 1, 2, [Some(chars[at]), Some(chars[at - 1])])),
    );
    edits.extend(places.clone().map(|at| (at, 1, [None; 2])));
    for (places, gone) in [(0..chars.len() + 1, 0), (places, 1)] {
        edits.extend(places.flat_map(|at| {
            USUAL_CHARS
                .chars()
                .map(move |new| (at, gone, [Some(new), None]))
        }));
    }
    edits.into_iter().map(move |(at, gone, new)| {
        chars[..at]
            .iter()
            .chain(new.iter().flatten())
            .chain(&chars[at + gone..])
            .collect()
    })
}
