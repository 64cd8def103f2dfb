//! The keys that a missing one may have been meant as. Each costs one lookup, whatever the
//! dataset's size.

/// Longer keys are pasted, not typed.
const MAX_TYPED_CHARS: usize = 100;
const USUAL_CHARS: &str = "abcdefghijklmnopqrstuvwxyz0123456789/_-. ";

/// People give a file's path, where the key lacks the split's folder and the extension.
pub(crate) fn from_path(key: &str) -> Vec<String> {
    let whole = key.trim().replace('\\', "/");
    let below_split = whole.split_once('/').map_or(&*whole, |(_, rest)| rest);
    let mut keys = Vec::new();
    for path in [&whole, below_split] {
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        keys.push(path.to_owned());
        keys.push(stem.to_owned());
    }
    keys.push(key.to_lowercase());
    keys
}

/// The keys that are one typo away, the likeliest kinds of typo first.
pub(crate) fn from_typo(key: &str) -> Vec<String> {
    let chars: Vec<char> = key.chars().collect();
    if chars.len() > MAX_TYPED_CHARS {
        return Vec::new();
    }
    let mut keys = Vec::new();
    let mut edit = |at: usize, removed: usize, inserted: &[char]| {
        let edited = [&chars[..at], inserted, &chars[at + removed..]].concat();
        keys.push(String::from_iter(edited));
    };
    for (at, letter) in chars.iter().enumerate() {
        let capital = letter.to_uppercase().next();
        edit(at, 1, capital.as_slice());
    }
    for (at, pair) in chars.windows(2).enumerate() {
        edit(at, 2, &[pair[1], pair[0]]);
    }
    for at in 0..chars.len() {
        edit(at, 1, &[]);
    }
    for at in 0..=chars.len() {
        USUAL_CHARS.chars().for_each(|new| edit(at, 0, &[new]));
    }
    for at in 0..chars.len() {
        USUAL_CHARS.chars().for_each(|new| edit(at, 1, &[new]));
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_suggests_itself_without_its_split_and_extension() {
        assert!(from_path(" train\\cat\\1.jpg").contains(&"cat/1".into()));
    }

    #[test]
    fn each_kind_of_typo_is_undone() {
        for typed in ["cat/1", "aCt/1", "Caat/1", "Ct/1", "Cot/1"] {
            assert!(from_typo(typed).contains(&"Cat/1".into()), "{typed}");
        }
    }

    #[test]
    fn a_long_key_is_not_searched_around() {
        assert!(from_typo(&"x".repeat(MAX_TYPED_CHARS + 1)).is_empty());
    }
}
