//! Checks a sample's images, and rewrites them together so that they stay aligned.

use std::borrow::Cow;

use shardpack_format::Field;
use shardpack_image::{Info, Rewrite, probe};
use shardpack_source::SkipKind;
use shardpack_storage::{Error, Result};

use crate::{Check, Options};

/// What JSON and XML call things that are measured in an image's pixels.
const PIXEL_WORDS: [&str; 13] = [
    "\"bbox\"",
    "\"bboxes\"",
    "\"box\"",
    "\"boxes\"",
    "\"xmin\"",
    "\"x_min\"",
    "\"points\"",
    "\"polygon\"",
    "\"polygons\"",
    "\"segmentation\"",
    "\"keypoints\"",
    "\"landmarks\"",
    "<bndbox>",
];

#[derive(Clone, Copy)]
pub(crate) struct Treatment {
    check: Check,
    pub(crate) rewrite: Rewrite,
}

/// An image as it is to be stored.
pub(crate) struct Treated<'a> {
    pub(crate) data: Cow<'a, [u8]>,
    pub(crate) info: Info,
    pub(crate) before: Info,
    /// Whether it decodes, but not cleanly.
    pub(crate) is_irregular: bool,
}

/// Why a file is bad.
pub(crate) type Fault = (SkipKind, String);

impl Treatment {
    pub(crate) fn new(options: &Options) -> Self {
        let rewrite = Rewrite {
            max_side: options.max_side,
            format: options.image_format.map(Into::into),
            quality: options.quality,
        };
        Self { check: options.check, rewrite }
    }

    /// A sample's main image.
    pub(crate) fn image<'a>(&self, data: &'a [u8]) -> Result<Treated<'a>, Fault> {
        self.treat(data, |info| self.rewrite.image(data, info))
    }

    /// A further image, which must be as large as the one that it lies `upon`, as stored or upright.
    pub(crate) fn paired<'a>(&self, data: &'a [u8], upon: Option<&Info>) -> Result<Treated<'a>, Fault> {
        let treated = self.treat(data, |info| self.rewrite.paired(data, info))?;
        let size = [treated.before.width, treated.before.height];
        match upon.filter(|image| {
            size != [image.width, image.height]
                && (image.orientation < 5 || size != [image.height, image.width])
        }) {
            Some(image) => Err((
                SkipKind::BadPair,
                format!("it is {}x{}, but its image is {}x{}", size[0], size[1], image.width, image.height),
            )),
            None => Ok(treated),
        }
    }

    fn treat<'a>(
        &self,
        data: &'a [u8],
        rewrite: impl FnOnce(&Info) -> Result<Option<Vec<u8>>, shardpack_image::Error>,
    ) -> Result<Treated<'a>, Fault> {
        let treat = || {
            let before = probe(data)?;
            let is_irregular = self.check == Check::Full && shardpack_image::check(data)?.is_some();
            Ok(match rewrite(&before)? {
                Some(rewritten) => {
                    Treated { info: probe(&rewritten)?, data: rewritten.into(), before, is_irregular }
                }
                None => Treated { info: before, data: data.into(), before, is_irregular },
            })
        };
        treat().map_err(|error: shardpack_image::Error| (SkipKind::BadImage, error.to_string()))
    }
}

impl Treated<'_> {
    /// Fails if the image has shrunk from under boxes or outlines in these fields.
    pub(crate) fn check_annotations(&self, fields: &[Field<'_>]) -> Result<()> {
        if (self.info.width, self.info.height) == (self.before.width, self.before.height) {
            return Ok(());
        }
        for Field { name, data } in
            fields.iter().filter(|field| field.name.ends_with("json") || field.name.ends_with("xml"))
        {
            // Without its zeros, UTF-16 has these words as UTF-8 does.
            let text: Vec<u8> = data.iter().filter(|&&byte| byte != 0).map(u8::to_ascii_lowercase).collect();
            if let Some(word) =
                PIXEL_WORDS.into_iter().find(|word| memchr::memmem::find(&text, word.as_bytes()).is_some())
            {
                let cause = format!(
                    "--max-side would shrink it, but not the boxes or polygons ({word}) in its field {name}"
                );
                return Err(Error::usage(cause).remedy(
                    "leave out --max-side and resize while loading, where batch.crops says how to move them",
                ));
            }
        }
        Ok(())
    }
}
