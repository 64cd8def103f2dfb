//! Which keypoints change places in a mirror image.

use std::collections::HashMap;

use shardpack_format::manifest::Keypoints;

/// COCO's are the nose, and then eight pairs of a left and a right one.
const COCO_COUNT: usize = 17;
const SIDES: [[&str; 2]; 2] = [["left", "right"], ["l", "r"]];

/// For each keypoint, the one that takes its place.
pub(crate) fn mirrored(keypoints: &Keypoints) -> Vec<usize> {
    if !keypoints.flip.is_empty() {
        return keypoints.flip.clone();
    }
    if keypoints.names.is_empty() && keypoints.count == COCO_COUNT {
        let pairs = (1..COCO_COUNT).step_by(2).flat_map(|left| [left + 1, left]);
        return [0].into_iter().chain(pairs).collect();
    }
    let names = Vec::from_iter(keypoints.names.iter().map(|name| words(name)));
    let positions: HashMap<&Vec<String>, usize> = names.iter().zip(0..).collect();
    let mut mirrored = Vec::from_iter(0..keypoints.count);
    for (at, name) in names.iter().enumerate() {
        let opposite = Vec::from_iter(name.iter().map(|word| opposite(word).to_owned()));
        if opposite != *name
            && let Some(&other) = positions.get(&opposite)
        {
            mirrored[at] = other;
        }
    }
    mirrored
}

/// The words in lower case, from names such as `left_eye`, `eyeLeft`, `LEye` and `left2`.
fn words(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.chars().collect();
    let mut spaced = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let before = characters[at.saturating_sub(1)];
        let after = characters.get(at + 1).unwrap_or(&character);
        let is_initial =
            character.is_uppercase() && (before.is_lowercase() || after.is_lowercase());
        if is_initial || character.is_numeric() != before.is_numeric() {
            spaced.push(' ');
        }
        spaced.extend(character.to_lowercase());
    }
    let words = spaced.split(|character: char| !character.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

fn opposite(word: &str) -> &str {
    for [left, right] in SIDES {
        if word == left {
            return right;
        }
        if word == right {
            return left;
        }
    }
    word
}

/// Keypoints for objects of all these kinds: as many as the kind with most has. If the kinds
/// disagree on which change places in a mirror image, none do.
pub fn merge_keypoints<'a>(kinds: impl IntoIterator<Item = &'a Keypoints>) -> Option<Keypoints> {
    let kinds = Vec::from_iter(kinds);
    let is_described = |kind: &Keypoints| !kind.names.is_empty() || !kind.flip.is_empty();
    let rank = |kind: &&&Keypoints| (kind.count, is_described(kind));
    let mut merged = Keypoints::clone(kinds.iter().rev().max_by_key(rank)?);
    let pairs = mirrored(&merged);
    let disagrees = |kind: &&Keypoints| is_described(kind) && !pairs.starts_with(&mirrored(kind));
    if kinds.iter().any(disagrees) {
        merged.names.clear();
        merged.flip = Vec::from_iter(0..merged.count);
    }
    Some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(names: &str) -> Keypoints {
        let names = Vec::from_iter(names.split(',').map(String::from));
        Keypoints {
            names: names.clone(),
            ..Keypoints::unnamed(names.len())
        }
    }

    #[test]
    fn left_and_right_pair_in_any_spelling() {
        let names =
            "nose,left_eye,LEar,right_eye,REar,pawLeft2,pawRight2,L hip,r-hip,left_out,bright";
        assert_eq!(mirrored(&named(names)), [0, 3, 4, 1, 2, 6, 5, 8, 7, 9, 10]);
    }

    #[test]
    fn only_seventeen_without_names_are_taken_for_cocos() {
        let coco = mirrored(&Keypoints::unnamed(17));
        assert_eq!(coco[..5], [0, 2, 1, 4, 3]);
        assert_eq!(coco[15..], [16, 15]);
        assert_eq!(mirrored(&Keypoints::unnamed(3)), [0, 1, 2]);
    }

    #[test]
    fn kinds_that_disagree_are_not_swapped() {
        let long = named("left,right,top");
        let agreeing = [named("l,r"), long.clone(), Keypoints::unnamed(3)];
        assert_eq!(merge_keypoints(&agreeing).as_ref(), Some(&long));
        let merged = merge_keypoints(&[long, named("head,tail")]).unwrap();
        assert_eq!(mirrored(&merged), [0, 1, 2]);
    }
}
