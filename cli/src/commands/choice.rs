//! Options that take one of a few words.

use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

/// With the words known to clap, it lists them in the help, completes them, and suggests one for a
/// typo. After a word may come others that mean the same, with `|` before each.
pub(super) fn one_of<T>(words: &[&'static str]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: FromStr<Err: Into<Box<dyn std::error::Error + Send + Sync>>> + Clone + Send + Sync + 'static,
{
    let value = |&spellings: &&'static str| {
        let mut spellings = spellings.split('|');
        PossibleValue::new(spellings.next().unwrap_or_default()).aliases(spellings)
    };
    PossibleValuesParser::new(words.iter().map(value)).try_map(|word| word.parse())
}
