//! Shrinks and re-encodes images as they are packed.
//!
//! Pixels are never turned. The orientation is carried over instead, so an image and its masks stay
//! aligned.

mod encode;
mod shrink;
mod tile;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::shrink::{decode_resized, resize_direct, resize_mask};
pub use self::tile::{Tiling, tile_jpeg};
use crate::decode::{ColourModel, Samples, Source};
use crate::memory::Job;
use crate::{Error, Format, Info};

const DEFAULT_QUALITY: u8 = 90;
const PREVIEW_SIDE: u32 = 512;

/// How images are changed as they are packed. The default changes nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Rewrite {
    /// A cap on the longer side, in pixels.
    pub max_side: Option<u32>,
    /// JPEG or PNG. Without it, a JPEG, WebP, AVIF or HEIC without alpha is rewritten as JPEG, and
    /// the rest as PNG.
    pub format: Option<Format>,
    /// The quality of JPEGs, from 1 to 100. The default is 90.
    pub quality: Option<u8>,
}

/// Any image as a PNG for looking at, shrunk if it is large.
///
/// # Errors
///
/// Fails where [`decode`](crate::decode) does.
pub fn preview(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    let rewrite = Rewrite {
        max_side: Some(PREVIEW_SIDE),
        format: Some(Format::Png),
        quality: None,
    };
    let rewritten = rewrite.image(bytes, &crate::probe(bytes)?)?;
    Ok(rewritten.unwrap_or_else(|| bytes.to_vec()))
}

impl Rewrite {
    /// The width and height as stored afterwards. An image keeps its shape and is never enlarged.
    pub fn size(&self, info: &Info) -> [u32; 2] {
        let longer = u64::from(info.width.max(info.height));
        let size = [info.width, info.height];
        let max_side = self.max_side.map_or(longer, u64::from);
        if max_side >= longer {
            return size;
        }
        size.map(|side| {
            let rounded = (u64::from(side) * max_side + longer / 2) / longer;
            rounded.max(1) as u32
        })
    }

    /// Rewrites the image that `info` describes, or gives `None` if nothing would change.
    ///
    /// Resizing is bicubic. Grey stays grey. PNG keeps alpha and 16 bits, while JPEG drops alpha
    /// and scales 16 bits to 8. No metadata but the orientation is kept.
    ///
    /// # Errors
    ///
    /// Fails where [`decode`](crate::decode) does, for a setting out of range, and with
    /// [`Error::Unwritable`].
    pub fn image(&self, bytes: &[u8], info: &Info) -> Result<Option<Vec<u8>>, Error> {
        self.validate()?;
        let [width, height] = self.size(info);
        let keeps_size = [width, height] == [info.width, info.height];
        let is_kept = keeps_size && self.format.is_none_or(|format| format == info.format);
        if is_kept && (self.quality.is_none() || !is_photo(info)) {
            return Ok(None);
        }
        let source = Source::new(bytes, false)?;
        catch_panics(info, || {
            if info.format == Format::Jpeg {
                let image = decode_resized(&source, [height, width])?;
                let as_jpeg = self.format != Some(Format::Png);
                return self.encode(&image, as_jpeg, info.orientation).map(Some);
            }
            let mut image = source.samples()?;
            let as_jpeg = match self.format {
                Some(format) => format == Format::Jpeg,
                None => is_photo(info) && !image.has_alpha(),
            };
            if as_jpeg {
                image = image.into_direct()?.into_opaque_bytes()?;
            } else if is_kept {
                return Ok(None);
            } else if !keeps_size || image.model == ColourModel::Cmyk {
                image = image.into_direct()?;
            }
            let image = resize_direct(image, [height, width])?;
            self.encode(&image, as_jpeg, info.orientation).map(Some)
        })
    }

    fn encode(&self, image: &Samples, as_jpeg: bool, orientation: u8) -> Result<Vec<u8>, Error> {
        if as_jpeg {
            encode::jpeg(image, self.quality.unwrap_or(DEFAULT_QUALITY), orientation)
        } else {
            encode::png(image, orientation)
        }
    }

    /// Resizes a file that goes with an image, or gives `None` if its size stays. `format` does not
    /// apply.
    ///
    /// A JPEG, WebP, AVIF or HEIC is treated as by [`image`](Self::image). Anything else is a mask:
    /// it is resized by nearest neighbour and written as a PNG with the same values, palette and
    /// transparency.
    ///
    /// # Errors
    ///
    /// Fails where [`image`](Self::image) does, and for a mask whose values would not survive, such
    /// as fractions.
    pub fn paired(&self, bytes: &[u8], info: &Info) -> Result<Option<Vec<u8>>, Error> {
        self.validate()?;
        let [width, height] = self.size(info);
        if [width, height] == [info.width, info.height] {
            return Ok(None);
        }
        if is_photo(info) {
            let in_own_format = Self {
                format: None,
                ..*self
            };
            return in_own_format.image(bytes, info);
        }
        let source = Source::new(bytes, false)?;
        catch_panics(info, || {
            let mask = source.samples()?;
            if mask.is_narrowed {
                let reason = format!(
                    "resizing this {} mask would change its values, which are neither 8-bit nor whole greys \
                     from 0 to 65535: resize it beforehand",
                    info.format
                );
                return Err(Error::Unwritable {
                    format: Format::Png,
                    reason,
                });
            }
            encode::png(&resize_mask(mask, [height, width])?, info.orientation).map(Some)
        })
    }

    fn validate(&self) -> Result<(), Error> {
        let refuse = |reason| Err(Error::BadSetting { reason });
        if self.max_side == Some(0) {
            return refuse("max_side must be at least 1, not 0".into());
        }
        if let Some(quality @ (0 | 101..)) = self.quality {
            return refuse(format!("quality must be from 1 to 100, not {quality}"));
        }
        if let Some(format) = self.format
            && !matches!(format, Format::Jpeg | Format::Png)
        {
            return refuse(format!(
                "images can be rewritten as JPEG or PNG, not {format}"
            ));
        }
        Ok(())
    }
}

fn is_photo(info: &Info) -> bool {
    matches!(
        info.format,
        Format::Jpeg | Format::Webp | Format::Avif | Format::Heic
    )
}

/// Turns an encoder's panic into an error, so that one odd file cannot end a whole pack.
fn catch_panics<T>(info: &Info, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let _job = Job::begin();
    let on_panic = |_| Error::undecodable(info.format, "its data broke the encoder");
    catch_unwind(AssertUnwindSafe(work)).map_err(on_panic)?
}
