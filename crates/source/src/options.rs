//! The options that say how to read a tree, and which of them go together.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::encoding::encoding_named;
use crate::paths::is_split_word;

const BOX_FORMATS: [&str; 3] = ["xyxy", "xywh", "cxcywh"];
const PER_SPLIT: &str = "give each with its split, as in --labels train=a.csv --labels val=b.csv";

/// How to read a tree. The fields are `pack`'s options. A file or folder is looked for where it is
/// given, and failing that inside the source.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name of the one split, `train` if not given. In a tree with several, the one to take.
    pub split: Option<String>,
    /// The layout's name, if it is not to be guessed.
    pub layout: Option<String>,
    /// Take only images that match one of these globs.
    pub include: Vec<String>,
    /// Leave out images that match one of these.
    pub exclude: Vec<String>,
    /// The extensions of the files that are samples, in place of those of images.
    pub ext: Vec<String>,
    /// A file that names the images to take, one a line.
    pub list: Option<OsString>,
    /// New splits to take out of the training split, each as `val=0.1`.
    pub holdout: Vec<String>,
    /// A table of labels.
    pub labels: Option<OsString>,
    /// In place of that, a split's name and its table, or its list of images.
    pub split_labels: Vec<(String, OsString)>,
    /// Its column of paths, by name or by number from 1; `none` if its rows are in the sorted order
    /// of the files.
    pub path_column: Option<String>,
    /// Its column of labels, or several 0/1 columns with commas between them.
    pub label_column: Option<String>,
    /// What stands between several labels in a cell; `none` says that nothing does.
    pub label_separator: Option<String>,
    /// What a table's four numbers for a box are: `xyxy`, `xywh` or `cxcywh`.
    pub box_format: Option<String>,
    /// The encoding of tables and lists, such as `shift_jis`.
    pub encoding: Option<String>,
    /// A pattern whose first group takes the label from a file's name, or its path if it has a `/`.
    pub label_regex: Option<String>,
    /// A file that lists the classes in order, or `numeric` to take their names as their ids.
    pub classes: Option<OsString>,
    /// The classes in order, in place of such a file.
    pub class_names: Vec<String>,
    /// Give no sample a label.
    pub no_labels: bool,
    /// More fields: each a name, and a folder whose files are matched with the images by stem. In
    /// place of a folder, `*_depth` stands for the files that add that ending to an image's stem.
    pub with: Vec<(String, OsString)>,
    /// The paired fields, such as `mask`, that an image may lack.
    pub optional: Vec<String>,
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let extensions = self.tidy_extensions();
        let with_names = self.with.iter().map(|(name, _)| name);
        for name in with_names.chain(&extensions) {
            if !is_field_name(name) {
                return Err(Error::usage(format!("{name:?} cannot name a field"))
                    .remedy("use up to 32 small letters, digits, `_` and `-`"));
            }
        }
        if self.labels.is_some() && !self.split_labels.is_empty() {
            let cause = "--labels names both one table for all splits and one for a split";
            return Err(Error::usage(cause).remedy(PER_SPLIT));
        }
        if let Some(name) = &self.encoding {
            encoding_named(name)?;
        }
        if let Some(format) = &self.box_format
            && !BOX_FORMATS.contains(&format.as_str())
        {
            let cause = format!("--box-format is {format:?}, and not one of {BOX_FORMATS:?}");
            return Err(Error::usage(cause));
        }
        if self.has_tables() && self.label_regex.is_some() {
            let cause = "--labels and --label-regex both give the labels";
            return Err(Error::usage(cause).remedy("choose one"));
        }
        let wants_labels =
            self.label_regex.is_some() || self.label_column.is_some() || self.lists_classes();
        if self.no_labels && wants_labels {
            let cause = "--no-labels cannot go with --label-regex, --label-column or --classes";
            return Err(Error::usage(cause));
        }
        if self.with.len() > 200 || self.repeats_a_field() {
            let cause = "--with takes up to 200 fields, each with a name of its own";
            return Err(Error::usage(cause));
        }
        Ok(())
    }

    fn repeats_a_field(&self) -> bool {
        for (at, (name, _)) in self.with.iter().enumerate() {
            if self.with[..at].iter().any(|(earlier, _)| earlier == name) {
                return true;
            }
        }
        false
    }

    /// Those of `--ext` as the names of fields, however they were typed.
    pub(crate) fn tidy_extensions(&self) -> Vec<String> {
        let tidy = |typed: &String| typed.trim().trim_start_matches(['*', '.']).to_lowercase();
        self.ext.iter().map(tidy).collect()
    }

    pub(crate) fn has_tables(&self) -> bool {
        self.labels.is_some() || !self.split_labels.is_empty()
    }

    /// Whether a table or a pattern takes the place of the layout's labels.
    pub(crate) fn gives_labels(&self) -> bool {
        self.has_tables() || self.label_regex.is_some()
    }

    pub(crate) fn has_rows_in_order(&self) -> bool {
        self.path_column.as_deref() == Some("none")
    }

    pub(crate) fn lists_classes(&self) -> bool {
        self.classes.is_some() || !self.class_names.is_empty()
    }

    /// Whether any of the options that say how to read a table is given.
    pub(crate) fn names_columns(&self) -> bool {
        let given = [
            &self.path_column,
            &self.label_column,
            &self.label_separator,
            &self.box_format,
        ];
        given.iter().any(|option| option.is_some())
    }
}

fn is_field_name(name: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    (1..=32).contains(&name.len()) && name.bytes().all(is_allowed) && name != "key"
}

/// What the packer asks of the [`Options`].
pub trait OptionsExt {
    /// Takes what `--labels` was given: one file, or several as in `train=a.csv`.
    fn set_labels(&mut self, given: Vec<OsString>) -> Result<()>;

    /// Whether any of the options for labels is given.
    fn changes_labels(&self) -> bool;

    /// The options as a manifest records them. Of a path only the last part is kept, so that the
    /// output does not depend on where the source lay.
    fn recorded(&self) -> Value;
}

impl OptionsExt for Options {
    fn set_labels(&mut self, given: Vec<OsString>) -> Result<()> {
        let is_alone = given.len() == 1;
        for argument in given {
            let named = argument.to_str().and_then(|text| text.split_once('='));
            // One file's own path may have an equals sign.
            let names_split = |(name, _): &(&str, &str)| {
                !is_alone || (is_split_word(name.as_bytes()) && !Path::new(&argument).exists())
            };
            match named.filter(names_split) {
                Some((split, file)) => self.split_labels.push((split.into(), file.into())),
                None if is_alone => self.labels = Some(argument),
                None => return Err(Error::usage("--labels names several tables").remedy(PER_SPLIT)),
            }
        }
        Ok(())
    }

    fn changes_labels(&self) -> bool {
        self.gives_labels() || self.no_labels || self.lists_classes() || self.names_columns()
    }

    fn recorded(&self) -> Value {
        let named = |pairs: &[(String, OsString)]| -> Vec<String> {
            let joined = |(name, path): &(String, OsString)| format!("{name}={}", last_part(path));
            pairs.iter().map(joined).collect()
        };
        json!({
            "split": self.split,
            "layout": self.layout,
            "include": self.include,
            "exclude": self.exclude,
            "ext": self.ext,
            "list": self.list.as_deref().map(last_part),
            "holdout": self.holdout,
            "labels": self.labels.as_deref().map(last_part),
            "path_column": self.path_column,
            "label_column": self.label_column,
            "label_separator": self.label_separator,
            "label_regex": self.label_regex,
            "classes": self.classes.as_deref().map(last_part),
            "no_labels": self.no_labels,
            "with": named(&self.with),
            "optional": self.optional,
            "split_labels": named(&self.split_labels),
            "box_format": self.box_format,
            "encoding": self.encoding,
        })
    }
}

/// The last part of a path or a URL, without any query.
fn last_part(path: &OsStr) -> String {
    let name = Path::new(path).file_name().unwrap_or_default();
    let mut parts = name.as_encoded_bytes().split(|&byte| byte == b'?');
    printable(parts.next().unwrap_or_default())
}
