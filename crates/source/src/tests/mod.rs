//! Tests of [`discover`] on tiny trees. Images are never opened, so empty files stand in for them.

mod archives;
mod layouts;
mod leftovers;
mod options;
mod public_datasets;
mod tables;

use std::fs;

use shardpack_runtime::Result;
use shardpack_storage::Store;
use tempfile::TempDir;

use crate::{Options, Role, Sample, Source, discover};

struct Tree(TempDir);

impl Tree {
    /// A tree of empty files, whose paths have blanks between them.
    fn of(paths: &str) -> Self {
        let mut tree = Self(TempDir::new().unwrap());
        for path in paths.split_whitespace() {
            tree = tree.with(path, "");
        }
        tree
    }

    fn with(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn discover(&self) -> Source {
        self.discover_with(|_| {}).unwrap()
    }

    fn discover_with(&self, set_options: impl FnOnce(&mut Options)) -> Result<Source> {
        let mut options = Options::default();
        set_options(&mut options);
        discover(&Store::new(self.0.path())?, &options, 0, 1, &())
    }
}

/// Each sample as `split key=class,class +field`.
fn samples(source: &Source) -> Vec<String> {
    let mut lines = Vec::new();
    for split in &source.splits {
        for sample in split.samples.iter() {
            lines.push(format!("{} {}", split.name, describe(source, &sample)));
        }
    }
    lines
}

fn describe(source: &Source, sample: &Sample) -> String {
    let mut line = sample.key.clone();
    for (at, &label) in sample.labels.iter().enumerate() {
        line.push(if at == 0 { '=' } else { ',' });
        line += &source.classes[label as usize];
    }
    for file in &sample.files {
        if let Role::Field(name) | Role::Paired(name) | Role::Companion(name) = &file.role {
            line += &format!(" +{name}");
        }
    }
    for field in &sample.made {
        line += &format!(" +{}", field.name);
    }
    line
}

/// The JSON that was made for the first sample.
fn first_json(source: &Source) -> String {
    let sample = source.splits[0].samples.get(0);
    String::from_utf8(sample.made[0].parts.concat()).unwrap()
}

/// Each bad file as `path: reason`.
fn bad_files(source: &Source) -> Vec<String> {
    let bad = source.skipped.iter().filter(|skip| skip.kind.is_bad());
    bad.map(|skip| format!("{}: {}", skip.path.escape_ascii(), skip.reason))
        .collect()
}

fn messages(source: &Source) -> String {
    Vec::from_iter(source.warnings.iter().map(|warning| &*warning.message)).join("\n")
}

fn warning_codes(source: &Source) -> Vec<&str> {
    source.warnings.iter().map(|warning| warning.code).collect()
}
