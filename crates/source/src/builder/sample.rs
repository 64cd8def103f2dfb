//! An image's state, and its sample while that takes shape. There is one for each image, so the
//! usual one allocates nothing.

use std::borrow::Cow;

use bytes::Bytes;

use super::split_name::SplitName;
use crate::paths::{as_text, without_extension};
use crate::{MadeField, Role, Sample, SourceFile};

pub(crate) enum ImageState {
    /// No step has taken it so far.
    Unassigned,
    /// The user's options leave it out.
    Excluded,
    /// It lies in a folder of paired fields, and no sample has taken it so far.
    Reserved,
    /// It is a field of a sample.
    Field,
    /// It has been reported as bad, or is in a split that was not asked for.
    Dropped,
    Sample(SampleBuilder),
}

impl ImageState {
    pub(crate) fn is_unassigned(&self) -> bool {
        matches!(self, Self::Unassigned)
    }

    /// Whether it is a field of a sample, or is set aside to become one.
    pub(crate) fn is_for_field(&self) -> bool {
        matches!(self, Self::Reserved | Self::Field)
    }

    pub(crate) fn sample(&self) -> Option<&SampleBuilder> {
        match self {
            Self::Sample(sample) => Some(sample),
            _ => None,
        }
    }

    pub(crate) fn sample_mut(&mut self) -> Option<&mut SampleBuilder> {
        match self {
            Self::Sample(sample) => Some(sample),
            _ => None,
        }
    }

    /// Leaves [`Self::Dropped`] in its place, whatever it was.
    pub(crate) fn take_sample(&mut self) -> Option<SampleBuilder> {
        match std::mem::replace(self, Self::Dropped) {
            Self::Sample(sample) => Some(sample),
            _ => None,
        }
    }
}

pub(crate) struct SampleBuilder {
    pub(crate) split: SplitName,
    /// Its label, if it has exactly one.
    label: Option<u32>,
    /// How much of its image's path its key leaves out.
    root_bytes: u32,
    extra: Option<Box<Extra>>,
    /// Whether its key keeps the extension, to differ from another's.
    pub(super) keeps_extension: bool,
}

const _: () = assert!(size_of::<ImageState>() <= 32);

/// What a sample has besides its image and one label.
#[derive(Default)]
struct Extra {
    /// All its labels, if they are several.
    labels: Vec<u32>,
    files: Vec<SourceFile>,
    made: Vec<MadeField>,
}

impl SampleBuilder {
    pub(super) fn new(split: SplitName, root_bytes: usize) -> Self {
        Self {
            split,
            label: None,
            root_bytes: root_bytes as u32,
            keeps_extension: false,
            extra: None,
        }
    }

    pub(crate) fn key<'a>(&self, image_path: &'a [u8]) -> Cow<'a, str> {
        let mut path = &image_path[self.root_bytes as usize..];
        if !self.keeps_extension {
            path = without_extension(path);
        }
        match str::from_utf8(path) {
            Ok(key) => key.into(),
            Err(_) => as_text(path).into(),
        }
    }

    pub(crate) fn labels(&self) -> &[u32] {
        match (&self.label, &self.extra) {
            (None, Some(extra)) => &extra.labels,
            (label, _) => label.as_slice(),
        }
    }

    pub(crate) fn add_label(&mut self, id: u32) {
        if self.labels().is_empty() {
            self.label = Some(id);
            return;
        }
        let labels = &mut self.extra.get_or_insert_default().labels;
        labels.extend(self.label.take());
        labels.push(id);
    }

    pub(crate) fn set_labels(&mut self, ids: &[u32]) {
        self.label = None;
        if let Some(extra) = &mut self.extra {
            extra.labels.clear();
        }
        for &id in ids {
            self.add_label(id);
        }
    }

    /// Its files besides the image.
    pub(crate) fn other_files(&self) -> &[SourceFile] {
        self.extra.as_ref().map_or(&[], |extra| &extra.files)
    }

    /// The names of its fields besides the image and the labels, without any extension of an image.
    pub(crate) fn field_names(&self) -> impl Iterator<Item = &str> {
        let made = self.extra.as_ref().map_or(&[][..], |extra| &extra.made);
        let files = self
            .other_files()
            .iter()
            .filter_map(|file| match &file.role {
                Role::Field(name) | Role::Paired(name) | Role::Companion(name) => Some(&**name),
                Role::Image | Role::Label => None,
            });
        files.chain(made.iter().map(|field| field.name))
    }

    pub(super) fn add_file(&mut self, file: SourceFile) {
        self.extra.get_or_insert_default().files.push(file);
    }

    pub(super) fn add_json(&mut self, parts: Vec<Bytes>) {
        let made = &mut self.extra.get_or_insert_default().made;
        let is_second = made.iter().any(|field| field.name == "json");
        let name = if is_second { "meta.json" } else { "json" };
        made.push(MadeField { name, parts });
    }

    pub(crate) fn add_empty_text(&mut self) {
        let made = &mut self.extra.get_or_insert_default().made;
        made.push(MadeField {
            name: "txt",
            parts: Vec::new(),
        });
    }

    pub(crate) fn build(self, image: SourceFile) -> Sample {
        let labels = self.labels().to_vec();
        let key = self.key(&image.path).into_owned();
        let mut extra = self.extra.map(|extra| *extra).unwrap_or_default();
        // A user's own JSON is never changed, so ours makes way.
        let json = Role::Field("json".into());
        if extra.files.iter().any(|file| file.role == json) {
            let ours = extra
                .made
                .iter_mut()
                .filter(|field| field.name.ends_with("json"));
            for (field, name) in ours.zip(&MadeField::NAMES[1..]) {
                field.name = name;
            }
        }
        extra.files.insert(0, image);
        Sample {
            key,
            labels,
            files: extra.files,
            made: extra.made,
        }
    }
}
