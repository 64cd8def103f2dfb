//! Checks a sample's images, and rewrites them together so that they stay aligned.

use std::borrow::Cow;

use shardpack_codec::{
    Format, Info, Rewrite, Tiling, find_entry_points, observe, probe, tile_jpeg,
};
use shardpack_format::Field;
use shardpack_objects::{Image, RescaleError, rescale};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Result, Workers};
use shardpack_source::{Skip, SkipKind};

use super::piece::Schema;
use crate::options::{Check, ImageFormat, Options};

/// Decoding so few takes little memory, and less time than handing them to a worker.
const SMALL_IMAGE_PIXELS: u64 = 128 * 128;

type CodecResult<T> = Result<T, shardpack_codec::Error>;

pub(crate) struct ImageProcessor {
    check: Check,
    rewrite: Rewrite,
    tiles: bool,
    finds_entry_points: bool,
    workers: Workers,
}

/// An image as it is to be stored.
pub(crate) struct ProcessedImage<'a> {
    pub(crate) data: Cow<'a, [u8]>,
    pub(crate) info: Info,
    pub(crate) before: Info,
    /// Whether it decodes, but not cleanly.
    pub(crate) is_irregular: bool,
    /// Whether it is a JPEG that should have been tiled, and could not be.
    pub(crate) is_untiled: bool,
    /// Empty unless they are asked for.
    pub(crate) entry_points: Vec<u8>,
}

/// Why a file is bad.
pub(crate) struct Rejection {
    pub(crate) kind: SkipKind,
    pub(crate) reason: String,
}

impl Rejection {
    pub(crate) fn new(kind: SkipKind, reason: String) -> Self {
        Self { kind, reason }
    }

    pub(crate) fn into_skip(self, path: &[u8]) -> Skip {
        Skip::new(path, self.kind, self.reason)
    }
}

impl From<shardpack_codec::Error> for Rejection {
    fn from(error: shardpack_codec::Error) -> Self {
        let kind = match error {
            // It may be fine on another machine, or on another day, so a rerun tries it again.
            shardpack_codec::Error::OutOfMemory { .. } => SkipKind::Unreadable,
            _ => SkipKind::BadImage,
        };
        Self::new(kind, error.to_string())
    }
}

impl ImageProcessor {
    pub(crate) fn new(options: &Options, schema: &Schema) -> Self {
        let format = options.image_format.map(|format| match format {
            ImageFormat::Jpg => Format::Jpeg,
            ImageFormat::Png => Format::Png,
        });
        let rewrite = Rewrite {
            max_side: options.max_side,
            format,
            quality: options.quality,
        };
        Self {
            check: options.check,
            rewrite,
            tiles: options.tile_jpeg,
            finds_entry_points: schema.entry_points,
            workers: workers(options.threads),
        }
    }

    /// A sample's main image.
    pub(crate) fn image<'a>(&self, data: &'a [u8]) -> Result<ProcessedImage<'a>, Rejection> {
        let mut image = self.process(data, &|info| self.rewrite.image(data, info))?;
        if self.tiles && image.info.format == Format::Jpeg {
            match self.on_a_worker(|| tile_jpeg(&image.data, &image.info))? {
                Tiling::Done(tiled) => image.data = tiled.into(),
                Tiling::Needless => {}
                Tiling::Impossible => image.is_untiled = true,
            }
        }
        if self.finds_entry_points && image.info.format == Format::Jpeg {
            let find = || Ok(find_entry_points(&image.data));
            image.entry_points = self.by_size(&image.info, find)?;
        }
        Ok(image)
    }

    /// A further image. If it is aligned with the `main` one it must be as large, as stored or
    /// upright.
    pub(crate) fn paired<'a>(
        &self,
        data: &'a [u8],
        main: Option<&Info>,
    ) -> Result<ProcessedImage<'a>, Rejection> {
        let image = self.process(data, &|info| self.rewrite.paired(data, info))?;
        if let Some(main) = main {
            check_same_size(&image.before, main)?;
        }
        Ok(image)
    }

    fn process<'a>(
        &self,
        data: &'a [u8],
        rewrite: &(dyn Fn(&Info) -> CodecResult<Option<Vec<u8>>> + Sync),
    ) -> Result<ProcessedImage<'a>, Rejection> {
        let (before, probed) = observe(|| probe(data));
        let before = before?;
        let process = || {
            let is_irregular = self.check == Check::Full && check_fully(data, before.format)?;
            let (rewritten, decoded) = observe(|| rewrite(&before));
            let (info, data) = match rewritten? {
                Some(rewritten) => (probe(&rewritten)?, rewritten.into()),
                None => (before, data.into()),
            };
            Ok(ProcessedImage {
                data,
                info,
                before,
                is_irregular: is_irregular || probed.damage.or(decoded.damage).is_some(),
                is_untiled: false,
                entry_points: Vec::new(),
            })
        };
        let may_decode = self.check == Check::Full || self.rewrite != Rewrite::default();
        if may_decode {
            self.by_size(&before, process)
        } else {
            Ok(process()?)
        }
    }

    /// Does work on an image here if that is small, and otherwise on a worker.
    fn by_size<T: Send>(
        &self,
        image: &Info,
        work: impl FnOnce() -> CodecResult<T> + Send,
    ) -> Result<T, Rejection> {
        if u64::from(image.width) * u64::from(image.height) <= SMALL_IMAGE_PIXELS {
            Ok(work()?)
        } else {
            self.on_a_worker(work)
        }
    }

    fn on_a_worker<T: Send>(
        &self,
        work: impl FnOnce() -> CodecResult<T> + Send,
    ) -> Result<T, Rejection> {
        match self.workers.run(work) {
            Ok(result) => Ok(result?),
            Err(no_threads) => Err(Rejection::new(SkipKind::Unreadable, no_threads.message())),
        }
    }
}

/// Decodes an image, and says whether it is irregular. One that has lost much is refused, since
/// that is what the check is asked to find.
fn check_fully(data: &[u8], format: Format) -> CodecResult<bool> {
    let (irregularity, notes) = observe(|| shardpack_codec::check(data));
    let is_irregular = irregularity?.is_some();
    match notes.damage {
        Some(reason) if notes.is_much_lost => {
            Err(shardpack_codec::Error::Damaged { format, reason })
        }
        _ => Ok(is_irregular),
    }
}

/// The threads that decode and encode. They never wait, so more than there are cores gain nothing.
pub(crate) fn workers(max_threads: Option<usize>) -> Workers {
    Workers::new(max_threads.unwrap_or(usize::MAX).min(cores()))
}

fn check_same_size(paired: &Info, main: &Info) -> Result<(), Rejection> {
    let size = [paired.width, paired.height];
    // The EXIF orientations from 5 on swap the sides.
    let fits_upright = main.orientation >= 5 && size == [main.height, main.width];
    if size == [main.width, main.height] || fits_upright {
        return Ok(());
    }
    let reason = format!(
        "it is {}x{}, but its image is {}x{}",
        paired.width, paired.height, main.width, main.height
    );
    Err(Rejection::new(SkipKind::BadPair, reason))
}

impl ProcessedImage<'_> {
    /// A field's new bytes, if it has annotations and the image has shrunk from under them.
    ///
    /// The inner error says that they are malformed. The outer one says that they are in a form
    /// that cannot be rescaled, which is likely to hold for the other samples too.
    pub(crate) fn rescale(&self, field: &Field<'_>) -> Result<Result<Option<Vec<u8>>, Rejection>> {
        let before = Image {
            size: [self.before.height, self.before.width],
            orientation: self.before.orientation,
        };
        let size = [self.info.height, self.info.width];
        if size == before.size {
            return Ok(Ok(None));
        }
        match rescale(field, before, size) {
            Ok(rescaled) => Ok(Ok(rescaled)),
            Err(RescaleError::Malformed(problem)) => {
                let reason = format!("--max-side cannot rescale its annotations, as {problem}");
                Ok(Err(Rejection::new(SkipKind::BadLabel, reason)))
            }
            Err(RescaleError::Unknown(what)) => {
                let name = field.name;
                let cause =
                    format!("--max-side would shrink it, but not the {what} in its field {name}");
                let remedy = "only COCO and VOC are rescaled, \
                              so leave out --max-side and resize while loading";
                Err(Error::usage(cause).remedy(remedy))
            }
        }
    }
}

/// The format that the end of a field's name stands for, if that is an image's.
pub(crate) fn named_format(field: &str) -> Option<Format> {
    field.rsplit('.').next().and_then(Format::from_extension)
}

/// What follows the last dot of a path, or all of it if it has none.
pub(crate) fn extension(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'.').next().unwrap_or(path)
}

/// What an image of this name and size will take. It has not been opened yet, so for one that will
/// be rewritten this errs on the high side.
pub(crate) fn expected_bytes(options: &Options, name: &[u8], mut bytes: u64, is_main: bool) -> u64 {
    /// A PNG of a photograph takes up to this many times the bytes of its JPEG.
    const PNG_GROWTH: u64 = 12;
    const HEADER_BYTES: u64 = 1024;

    let ending = &name[name.len().saturating_sub(3)..];
    let was_jpeg = ending.eq_ignore_ascii_case(b"jpg") || ending.eq_ignore_ascii_case(b"peg");
    let is_jpeg = match options.image_format {
        Some(format) if is_main => format == ImageFormat::Jpg,
        _ => was_jpeg,
    };
    if was_jpeg && !is_jpeg {
        bytes = bytes.saturating_mul(PNG_GROWTH);
    }
    if options.tile_jpeg && is_main && is_jpeg {
        // Progressive files grow the most.
        bytes = bytes.saturating_add(bytes / 8);
    }
    if let Some(side) = options.max_side {
        let pixel_bytes = if is_jpeg { 1 } else { 3 };
        let raster_bytes = u64::from(side).pow(2).saturating_mul(pixel_bytes);
        bytes = bytes.min(raster_bytes.saturating_add(HEADER_BYTES));
    }
    bytes
}
