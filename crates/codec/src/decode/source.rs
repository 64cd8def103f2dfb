//! Decodes an area of a file into planes, at its own size or a smaller one.

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::panics::catch_quietly;
use super::raster::{Raster, SIZE_MISMATCH};
use super::{
    EntryPoints, Mode, Orientation, Samples, baseline_restart_mcus, bmp, fallback, gif,
    image_crate, jpeg, png, pnm, tiff,
};
use crate::memory::reserve;
use crate::notes::{self, Notes};
use crate::planes::{Area, Planes};
use crate::{Error, Format, Info, probe};

const MAX_ROUGH_ESTIMATE_BYTES: usize = 16 << 20;

/// The tables and buffers that one thread reuses from image to image.
#[derive(Default)]
pub struct Decoder {
    pub(crate) jpeg: jpeg::AreaDecoder,
    png: png::SmallDecoder,
    /// An image before it is turned upright.
    stored: Planes,
}

impl Decoder {
    /// Decodes `area` of the upright image into `out`. A grey image gives one plane in any mode.
    ///
    /// Damage past the area's last row may go unnoticed; [`check`](crate::check) finds it. The
    /// caller reserves [`Source::bytes_to_read`].
    pub fn read(
        &mut self,
        source: &Source,
        area: &Area,
        mode: Mode,
        out: &mut Planes,
    ) -> Result<(), Error> {
        if source.info.orientation == 1 {
            source.catch_panics(|| self.read_as_stored(source, area, out))?;
        } else {
            let orientation = Orientation::new(source.info.orientation);
            let area = orientation.stored_area(area, source.size());
            let mut stored = std::mem::take(&mut self.stored);
            source.catch_panics(|| self.read_as_stored(source, &area, &mut stored))?;
            orientation.apply(&stored, out);
            self.stored = stored;
        }
        if mode != Mode::Rgb {
            out.make_grey();
        }
        Ok(())
    }

    /// Frees the buffers that have grown too large to keep.
    pub fn release_if_large(&mut self) {
        self.jpeg.release_if_large();
        self.stored.release_if_large();
    }

    fn read_as_stored(
        &mut self,
        source: &Source,
        area: &Area,
        out: &mut Planes,
    ) -> Result<(), Error> {
        let Source { bytes, info, .. } = source;
        let reduction = source.reduction as usize;
        let is_done = match info.format {
            Format::Jpeg => {
                let jpeg = &mut self.jpeg;
                let read = jpeg.read_baseline(bytes, source.entry_points, area, reduction, out)?;
                read.is_some() || jpeg.read_progressive(bytes, area, out).is_some()
            }
            Format::Png => self.png.read(bytes, info, area, out).is_some(),
            _ => false,
        };
        if !is_done {
            let raster = source.raster()?;
            if raster.is_clipped_by_8_bits() {
                notes::add(Notes {
                    is_clipped: true,
                    ..Notes::default()
                });
            }
            raster.copy_area(area, out);
        }
        Ok(())
    }
}

/// Lends this thread's decoder and two sets of planes. They are taken away meanwhile, since the
/// fallback may run anything.
pub(crate) fn with_planes<T>(work: impl FnOnce(&mut Decoder, &mut Planes, &mut Planes) -> T) -> T {
    type Buffers = Box<(Decoder, Planes, Planes)>;
    thread_local! {
        static BUFFERS: Cell<Option<Buffers>> = const { Cell::new(None) };
    }
    /// Its large frame on the stack must stay out of the function that runs for each image.
    #[cold]
    #[inline(never)]
    fn new_buffers() -> Buffers {
        Box::default()
    }
    let mut buffers = BUFFERS.take().unwrap_or_else(new_buffers);
    let (decoder, image, spare) = &mut *buffers;
    let result = work(decoder, image, spare);
    decoder.release_if_large();
    image.release_if_large();
    spare.release_if_large();
    BUFFERS.set(Some(buffers));
    result
}

/// A file that has been probed and is within the limit.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) info: Info,
    reduction: u32,
    entry_points: EntryPoints<'a>,
}

impl<'a> Source<'a> {
    /// Probes a file. With `exif` it is seen upright.
    pub fn new(bytes: &'a [u8], exif: bool) -> Result<Self, Error> {
        let mut info = probe(bytes)?;
        Error::unless_within_limit(info.width.into(), info.height.into())?;
        if !exif {
            info.orientation = 1;
        }
        Ok(Self {
            bytes,
            info,
            reduction: 1,
            entry_points: EntryPoints::Unwanted,
        })
    }

    /// The same image, with what the caller keeps of its entry points.
    #[must_use]
    pub fn with_entry_points(self, entry_points: EntryPoints<'a>) -> Self {
        Self {
            entry_points,
            ..self
        }
    }

    /// The same image at a half, a quarter or an eighth of its size, if its decoder saves work by
    /// that. Otherwise it keeps its size.
    #[must_use]
    pub fn reduced(&self, reduction: u32) -> Self {
        let saves_work = reduction > 1 && self.is_baseline_jpeg();
        Self {
            reduction: if saves_work { reduction } else { 1 },
            ..*self
        }
    }

    /// How many times smaller than it is the image is decoded.
    pub fn reduction(&self) -> u32 {
        self.reduction
    }

    /// Where these rows or columns of the upright image lie in the reduced one.
    pub fn reduced_span(&self, axis: usize, pixels: Range<u32>) -> Range<f64> {
        let orientation = Orientation::new(self.info.orientation);
        let length = orientation.size([self.info.height, self.info.width])[axis];
        // The last reduced pixel reaches past the stored image, and mirroring puts it first.
        let lead = if orientation.mirrors[axis] {
            length.next_multiple_of(self.reduction) - length
        } else {
            0
        };
        let reduced = |at: u32| f64::from(lead + at) / f64::from(self.reduction);
        reduced(pixels.start)..reduced(pixels.end)
    }

    /// The height and width once upright and reduced.
    pub fn size(&self) -> [u32; 2] {
        let stored = [self.info.height, self.info.width];
        let reduced = stored.map(|side| side.div_ceil(self.reduction));
        Orientation::new(self.info.orientation).size(reduced)
    }

    /// All of the image, once upright and reduced.
    pub(crate) fn area(&self) -> Area {
        self.size().map(|length| 0..length as usize)
    }

    fn is_baseline_jpeg(&self) -> bool {
        self.info.format == Format::Jpeg && baseline_restart_mcus(self.bytes).is_some()
    }

    /// The most memory that [`Decoder::read`] takes for `area`, with the planes that it fills.
    pub fn bytes_to_read(&self, [rows, columns]: &Area) -> usize {
        let planes = Planes::<u8>::bytes_for([rows.len(), columns.len()]);
        let turned = if self.info.orientation == 1 {
            0
        } else {
            Planes::<u8>::bytes_for([columns.len(), rows.len()])
        };
        let whole = self.bytes_to_decode_whole();
        // The header is parsed only where the difference may matter.
        let is_baseline = whole > MAX_ROUGH_ESTIMATE_BYTES && self.is_baseline_jpeg();
        let working = if is_baseline {
            planes.max(turned) + 2 * self.bytes.len()
        } else {
            whole
        };
        planes + turned + working
    }

    /// The most memory that it takes to decode all that the file stores, with the result.
    pub(crate) fn bytes_to_decode_whole(&self) -> usize {
        let bytes_per_pixel = match self.info.format {
            // Coefficients of 16 bits, planes and pixels, of up to four channels.
            Format::Jpeg => 16,
            Format::Png => png::bytes_per_pixel(self.bytes),
            Format::Webp | Format::Tiff => 16,
            Format::Bmp => 8,
            Format::Gif | Format::Pbm | Format::Pgm | Format::Ppm => 4,
            // The planes of the fallback, its image, and the copies on the way here.
            Format::Avif | Format::Heic | Format::Jpeg2000 | Format::JpegXl => 24,
        };
        // Decoders hold a few rows of their own, and some a copy of the file.
        let rows = self.info.height as usize + 4;
        rows * self.info.width as usize * bytes_per_pixel + 2 * self.bytes.len()
    }

    /// Decodes all that the file stores, without turning it.
    pub(crate) fn samples(&self) -> Result<Samples, Error> {
        let format = self.info.format;
        let _reservation = reserve(self.bytes_to_decode_whole())?;
        let samples = self.catch_panics(|| match format {
            Format::Png => {
                png::samples(self.bytes).or_else(|_| self.raster().map(Samples::from_raster))
            }
            _ => self.raster().map(Samples::from_raster),
        })?;
        if samples.size != [self.info.height, self.info.width] {
            return Err(Error::damaged(format, SIZE_MISMATCH));
        }
        Ok(samples)
    }

    /// The whole image, from our own decoder or else from the fallback.
    pub(super) fn raster(&self) -> Result<Raster, Error> {
        let Self { bytes, info, .. } = self;
        let error = match catch_quietly(|| self.own_raster()) {
            Some(Ok(raster)) => return Ok(raster),
            Some(Err(error)) => error,
            None => self.broke_the_decoder(),
        };
        if info.format == Format::Jpeg && jpeg::has_too_many_scans(bytes) {
            return Err(error);
        }
        self.with_checked_size(fallback::decode(bytes, info, error)?.into_raster())
    }

    fn own_raster(&self) -> Result<Raster, Error> {
        let Self { bytes, info, .. } = self;
        let raster = match info.format {
            Format::Jpeg => jpeg::decode(bytes),
            Format::Png => png::decode(bytes),
            Format::Webp => image_crate::decode_webp(bytes, info),
            Format::Bmp => bmp::decode(bytes, info),
            Format::Tiff => tiff::decode(bytes, info),
            Format::Gif => gif::decode(bytes, info),
            Format::Pbm | Format::Pgm | Format::Ppm => pnm::decode(bytes, info),
            Format::Avif | Format::Heic | Format::Jpeg2000 | Format::JpegXl => {
                Err("shardpack has no decoder of its own for it".into())
            }
        };
        self.with_checked_size(raster.map_err(|reason| Error::undecodable(info.format, reason))?)
    }

    fn with_checked_size(&self, raster: Raster) -> Result<Raster, Error> {
        if !raster.has_size(self.info.width, self.info.height) {
            return Err(Error::damaged(self.info.format, SIZE_MISMATCH));
        }
        Ok(raster)
    }

    pub(super) fn broke_the_decoder(&self) -> Error {
        Error::undecodable(self.info.format, "its data broke the decoder")
    }

    /// Turns a decoder's panic into an error. Scratch buffers carry nothing over, so they survive
    /// one.
    pub(super) fn catch_panics<T>(
        &self,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let on_panic = |_| self.broke_the_decoder();
        catch_unwind(AssertUnwindSafe(work)).map_err(on_panic)?
    }
}
