//! A sample while it takes shape. There is one for each image, so the usual one allocates nothing.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::paths::{as_text, split_extension};
use crate::{MadeField, Role, Sample, SourceFile};

pub(crate) struct Sketch {
    pub(crate) labels: SmallVec<[u32; 2]>,
    /// How much of its image's path its key leaves out.
    root_bytes: u32,
    /// Whether its key keeps the extension, to differ from another's.
    pub(crate) keeps_extension: bool,
    more: Option<Box<More>>,
}

#[derive(Default)]
pub(crate) struct More {
    /// Those besides the image.
    pub(crate) files: Vec<SourceFile>,
    pub(crate) made: Vec<MadeField>,
}

impl Sketch {
    pub(crate) fn new(root_bytes: usize) -> Self {
        Self {
            labels: SmallVec::new(),
            root_bytes: root_bytes as u32,
            keeps_extension: false,
            more: None,
        }
    }

    pub(crate) fn key<'a>(&self, image_path: &'a [u8]) -> Cow<'a, str> {
        let path = &image_path[self.root_bytes as usize..];
        let path = if self.keeps_extension {
            path
        } else {
            split_extension(path).0
        };
        str::from_utf8(path).map_or_else(|_| as_text(path).into(), Cow::Borrowed)
    }

    pub(crate) fn other_files(&self) -> &[SourceFile] {
        self.more.as_ref().map_or(&[], |more| &more.files)
    }

    pub(crate) fn more(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    pub(crate) fn finish(self, image: &SourceFile) -> Sample {
        let key = self.key(&image.path).into_owned();
        let More {
            mut files,
            mut made,
        } = self.more.map(|more| *more).unwrap_or_default();
        // A user's own JSON is never changed, so ours makes way.
        if files
            .iter()
            .any(|file| file.role == Role::Field("json".into()))
        {
            let ours = made.iter_mut().filter(|made| made.name.ends_with("json"));
            ours.zip(&MadeField::NAMES[1..])
                .for_each(|(made, name)| made.name = name);
        }
        files.insert(0, image.clone());
        Sample {
            key,
            labels: self.labels.into_vec(),
            files,
            made,
        }
    }
}
