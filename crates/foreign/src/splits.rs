//! Which split each shard belongs to, by its path.

use shardpack_format::names;

use crate::file_names::base_name;
use crate::shards::ShardFile;

/// A word such as `val` in the name, or else in a folder's. Beside such shards, others go by how
/// their names begin.
pub(crate) fn assign(files: &mut [ShardFile]) {
    let any_has_word = files.iter().any(|file| split_word(&file.path).is_some());
    for file in files {
        let start = first_word(base_name(&file.path));
        file.split = match split_word(&file.path) {
            Some(word) => word.to_lowercase(),
            None if any_has_word && names::is_split_name(start) => start.into(),
            None => "train".into(),
        };
    }
}

/// The last word in a path that names a split.
fn split_word(path: &str) -> Option<&str> {
    path.rsplit(is_separator)
        .find(|word| names::is_split_word(word.as_bytes()))
}

fn first_word(name: &str) -> &str {
    name.split(is_separator).next().unwrap_or(name)
}

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphabetic()
}
