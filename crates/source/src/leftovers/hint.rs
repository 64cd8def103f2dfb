//! Options to suggest, and what comes of them.

use std::hash::{DefaultHasher, Hash, Hasher};

use shardpack_runtime::{ErrorExt, ErrorKind, Result};

use crate::Options;
use crate::builder::SourceBuilder;
use crate::paths::split_kind;
use crate::table::NO_PATHS;

/// Runs discovery again with other options.
pub(crate) type TryOptions<'t> = &'t dyn Fn(&Options) -> Result<Outcome>;

/// Something that looks like annotation.
pub(super) struct Unused {
    pub(super) name: String,
    /// What is the matter with it, in words that follow its name.
    pub(super) finding: String,
    /// The sets of options that might use it, the likeliest first.
    pub(super) hints: Vec<Vec<Flag>>,
}

#[derive(Clone)]
pub(super) enum Flag {
    Labels(String),
    SplitLabels(String, String),
    RowsInOrder,
    NoLabels,
    Classes(String),
    List(String),
    With(String, String),
    Optional(String),
    Layout(&'static str),
}

/// What discovery comes to, as far as is needed to compare two runs.
pub(crate) struct Outcome {
    /// Of the classes, and of each sample's split, labels and fields.
    digest: u64,
    samples: usize,
    labelled: usize,
    bad_files: usize,
}

pub(super) enum Advice {
    /// The file says nothing new.
    Needless,
    Pass {
        options: String,
        adds_labels: bool,
        left_out: usize,
    },
    /// No hint works. It may be known what stands in the way of the first.
    None(Option<String>),
}

impl Flag {
    fn apply(&self, options: &mut Options) {
        match self.clone() {
            Self::Labels(path) => {
                options.split_labels.clear();
                options.labels = Some(path.into());
            }
            Self::SplitLabels(split, path) => {
                options.labels = None;
                options.split_labels.retain(|(other, _)| *other != split);
                options.split_labels.push((split, path.into()));
            }
            Self::RowsInOrder => options.path_column = Some("none".into()),
            Self::NoLabels => options.no_labels = true,
            Self::Classes(path) => options.classes = Some(path.into()),
            Self::List(path) => options.list = Some(path.into()),
            Self::With(field, place) => options.with.push((field, place.into())),
            Self::Optional(field) => options.optional.push(field),
            Self::Layout(name) => options.layout = Some(name.into()),
        }
    }

    /// As it is typed in a shell.
    fn typed(&self) -> String {
        match self {
            Self::Labels(path) => format!("--labels {}", quoted(path)),
            Self::SplitLabels(split, path) => {
                format!("--labels {}", quoted(&format!("{split}={path}")))
            }
            Self::RowsInOrder => "--path-column none".into(),
            Self::NoLabels => "--no-labels".into(),
            Self::Classes(path) => format!("--classes {}", quoted(path)),
            Self::List(path) => format!("--list {}", quoted(path)),
            Self::With(field, place) => format!("--with {}", quoted(&format!("{field}={place}"))),
            Self::Optional(field) => format!("--optional {field}"),
            Self::Layout(name) => format!("--layout {name}"),
        }
    }
}

fn quoted(argument: &str) -> String {
    if argument.starts_with('-') {
        return quoted(&format!("./{argument}"));
    }
    if argument
        .chars()
        .all(|c| c.is_alphanumeric() || "_-./=+,@".contains(c))
    {
        return argument.into();
    }
    format!("'{}'", argument.replace('\'', r"'\''"))
}

impl Outcome {
    pub(crate) fn of(builder: &SourceBuilder<'_>) -> Self {
        let mut hasher = DefaultHasher::new();
        builder.classes.names.hash(&mut hasher);
        let mut samples = 0;
        let mut labelled = 0;
        for (image, sample) in builder.samples() {
            let split = split_kind(sample.split.as_bytes()).ok_or(&sample.split);
            (image, split, sample.labels(), sample.field_names().count()).hash(&mut hasher);
            samples += 1;
            labelled += usize::from(!sample.labels().is_empty());
        }
        let skips = builder.source.skipped.iter();
        Self {
            digest: hasher.finish(),
            samples,
            labelled,
            bad_files: skips.filter(|skip| skip.kind.is_bad()).count(),
        }
    }
}

/// The first hint that works as it is, or else the first that works with `--skip-bad`.
pub(super) fn advise(
    hints: &[Vec<Flag>],
    options: &Options,
    present: &Outcome,
    try_options: TryOptions<'_>,
) -> Result<Advice> {
    let mut fallback = Advice::None(None);
    for (at, flags) in hints.iter().enumerate() {
        let mut changed = options.clone();
        flags.iter().for_each(|flag| flag.apply(&mut changed));
        let mut typed = Vec::from_iter(flags.iter().map(Flag::typed));
        let outcome = match try_options(&changed) {
            Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
            Err(error) => {
                let message = error.message();
                let is_table = matches!(flags[0], Flag::Labels(_) | Flag::SplitLabels(..));
                if at == 0 && is_table && !message.contains(NO_PATHS) {
                    let typed = typed.join(" ");
                    fallback = Advice::None(Some(format!("{typed} alone is refused: {message}")));
                }
                continue;
            }
            Ok(outcome) => outcome,
        };
        let more_bad = outcome.bad_files.saturating_sub(present.bad_files);
        if outcome.digest == present.digest {
            if more_bad == 0 {
                return Ok(Advice::Needless);
            }
            continue;
        }
        let loses_labels = outcome.labelled == 0 && present.labelled > 0;
        if outcome.samples == 0 || more_bad > outcome.samples || loses_labels {
            continue;
        }
        typed.extend((outcome.bad_files > 0).then(|| "--skip-bad".into()));
        let advice = Advice::Pass {
            options: typed.join(" "),
            adds_labels: present.labelled == 0 && outcome.labelled > 0,
            left_out: more_bad,
        };
        if more_bad == 0 {
            return Ok(advice);
        }
        if !matches!(fallback, Advice::Pass { .. }) {
            fallback = advice;
        }
    }
    Ok(fallback)
}
