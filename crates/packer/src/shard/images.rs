//! Checks a sample's images, and rewrites them together so that they stay aligned.

use std::borrow::Cow;

use shardpack_codec::{Format, Info, Rewrite, Tiling, probe, tile_jpeg};
use shardpack_format::Field;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Result, Workers};
use shardpack_source::SkipKind;

use super::annotations::measured_in_pixels;
use crate::{Check, ImageFormat, Options};

pub(crate) struct Treatment {
    check: Check,
    rewrite: Rewrite,
    tiles: bool,
    workers: Workers,
}

/// An image as it is to be stored.
pub(crate) struct Treated<'a> {
    pub(crate) data: Cow<'a, [u8]>,
    pub(crate) info: Info,
    pub(crate) before: Info,
    /// Whether it decodes, but not cleanly.
    pub(crate) is_irregular: bool,
    /// Whether it is a JPEG that should have been tiled, and could not be.
    pub(crate) is_untiled: bool,
}

/// Why a file is bad.
pub(crate) type Fault = (SkipKind, String);

impl Treatment {
    pub(crate) fn new(options: &Options) -> Self {
        let rewrite = Rewrite {
            max_side: options.max_side,
            format: options.image_format.map(|format| match format {
                ImageFormat::Jpg => Format::Jpeg,
                ImageFormat::Png => Format::Png,
            }),
            quality: options.quality,
        };
        Self {
            check: options.check,
            rewrite,
            tiles: options.tile_jpeg,
            workers: Workers::new(options.threads.unwrap_or(usize::MAX).min(cores())),
        }
    }

    /// A sample's main image.
    pub(crate) fn image<'a>(&self, data: &'a [u8]) -> Result<Treated<'a>, Fault> {
        let mut treated = self.treat(data, |info| self.rewrite.image(data, info))?;
        if self.tiles && treated.info.format == Format::Jpeg {
            match self.on_a_worker(|| tile_jpeg(&treated.data, &treated.info))? {
                Tiling::Done(tiled) => treated.data = tiled.into(),
                Tiling::Needless => {}
                Tiling::Impossible => treated.is_untiled = true,
            }
        }
        Ok(treated)
    }

    /// A further image, which must be as large as the one that it lies `upon`, as stored or upright.
    pub(crate) fn paired<'a>(
        &self,
        data: &'a [u8],
        upon: Option<&Info>,
    ) -> Result<Treated<'a>, Fault> {
        let treated = self.treat(data, |info| self.rewrite.paired(data, info))?;
        let size = [treated.before.width, treated.before.height];
        match upon.filter(|image| {
            size != [image.width, image.height]
                && (image.orientation < 5 || size != [image.height, image.width])
        }) {
            Some(image) => Err((
                SkipKind::BadPair,
                format!(
                    "it is {}x{}, but its image is {}x{}",
                    size[0], size[1], image.width, image.height
                ),
            )),
            None => Ok(treated),
        }
    }

    fn treat<'a>(
        &self,
        data: &'a [u8],
        rewrite: impl FnOnce(&Info) -> Result<Option<Vec<u8>>, shardpack_codec::Error> + Send,
    ) -> Result<Treated<'a>, Fault> {
        let treat = || {
            let before = probe(data)?;
            let is_irregular = self.check == Check::Full && shardpack_codec::check(data)?.is_some();
            let (info, data) = match rewrite(&before)? {
                Some(rewritten) => (probe(&rewritten)?, rewritten.into()),
                None => (before, data.into()),
            };
            Ok(Treated {
                data,
                info,
                before,
                is_irregular,
                is_untiled: false,
            })
        };
        let may_decode = self.check == Check::Full || self.rewrite != Rewrite::default();
        if may_decode {
            self.on_a_worker(treat)
        } else {
            treat().map_err(fault)
        }
    }

    fn on_a_worker<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T, shardpack_codec::Error> + Send,
    ) -> Result<T, Fault> {
        match self.workers.run(work) {
            Ok(result) => result.map_err(fault),
            Err(no_threads) => Err((SkipKind::Unreadable, no_threads.message())),
        }
    }
}

fn fault(error: shardpack_codec::Error) -> Fault {
    let kind = match error {
        // It may be fine on another machine, or on another day, so a rerun tries it again.
        shardpack_codec::Error::OutOfMemory { .. } => SkipKind::Unreadable,
        _ => SkipKind::BadImage,
    };
    (kind, error.to_string())
}

impl Treated<'_> {
    /// Fails if the image has shrunk from under boxes or outlines in these fields.
    pub(crate) fn check_annotations(&self, fields: &[Field<'_>]) -> Result<()> {
        if (self.info.width, self.info.height) == (self.before.width, self.before.height) {
            return Ok(());
        }
        for Field { name, data } in fields {
            if let Some(what) = measured_in_pixels(name, data, &self.before) {
                let cause =
                    format!("--max-side would shrink it, but not the {what} in its field {name}");
                return Err(Error::usage(cause).remedy(
                    "leave out --max-side and resize while loading, where batch.crops says how to move them",
                ));
            }
        }
        Ok(())
    }
}

/// The format that the end of a field's name stands for, if that is an image's.
pub(crate) fn named_format(field: &str) -> Option<Format> {
    field.rsplit('.').next().and_then(Format::from_extension)
}

/// What an image of this name and size will take. It has not been opened yet, so for one that will be
/// rewritten this errs on the high side.
pub(crate) fn expected_bytes(options: &Options, name: &[u8], bytes: u64, is_main: bool) -> u64 {
    /// A PNG of a photograph takes up to this many times the bytes of its JPEG.
    const PNG_GROWTH: u64 = 12;
    let was_jpeg = [&b"jpg"[..], b"peg"]
        .iter()
        .any(|end| name[name.len().saturating_sub(3)..].eq_ignore_ascii_case(end));
    let (bytes, pixel_bytes) = match options.image_format.filter(|_| is_main) {
        Some(ImageFormat::Png) if was_jpeg => (bytes.saturating_mul(PNG_GROWTH), 3),
        Some(ImageFormat::Jpg) => (bytes, 1),
        _ => (bytes, if was_jpeg { 1 } else { 3 }),
    };
    // Progressive files grow the most.
    let bytes = if options.tile_jpeg && is_main && pixel_bytes == 1 {
        bytes.saturating_add(bytes / 8)
    } else {
        bytes
    };
    options.max_side.map_or(bytes, |side| {
        bytes.min(
            u64::from(side)
                .pow(2)
                .saturating_mul(pixel_bytes)
                .saturating_add(1024),
        )
    })
}
