//! JPEG. Baseline and regular progressive files, which are nearly all, go through decoders that
//! work only on the area wanted and give the same pixels as libjpeg-turbo. The rest go to
//! `library`.
//!
//! All are strict. A file that is refused is repaired, and decoded once more. Where an area is read
//! without meeting the damage, its pixels are the repaired file's too.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bits;
mod cmyk;
mod colour;
mod entry_points;
mod header;
mod huffman;
mod idct;
mod intervals;
mod lanes;
mod library;
mod progressive;
mod reduced;
mod samples;
mod scan;

pub use self::entry_points::EntryPoints;
use self::entry_points::Finder;
use self::header::Header;
use self::intervals::Intervals;
use self::lanes::Lanes;
use self::progressive::Progressive;
use self::samples::Samples;
use self::scan::Scan;
use super::panics::catch_quietly;
use super::raster::Decoded;
use crate::jpeg::segments::{END_OF_IMAGE, Frame, START_OF_SCAN, Segments};
use crate::jpeg::{self, MAX_SCANS, Survey};
use crate::planes::{Area, Planes};
use crate::{Error, Format::Jpeg, notes};

/// The decoders of areas, with the tables and buffers that they reuse.
#[derive(Default)]
pub(crate) struct AreaDecoder {
    /// Made when the first JPEG comes.
    lanes: Option<Box<Lanes>>,
    intervals: Intervals,
    progressive: Progressive,
    samples: [Planes; 3],
}

impl AreaDecoder {
    /// Decodes `area` of a regular progressive file into `out`, or gives `None`.
    pub fn read_progressive(&mut self, bytes: &[u8], area: &Area, out: &mut Planes) -> Option<()> {
        let Self {
            intervals, samples, ..
        } = self;
        self.progressive.read(bytes, area, intervals, samples, out)
    }

    /// Decodes `area` of a baseline image at 1/`reduction` of its size into `out`, or gives `None`
    /// if the file is of another kind. The reduction is 1, 2, 4 or 8.
    ///
    /// The number counts stray bytes in the pixel data, and means something only if `area` is the
    /// whole image.
    pub fn read_baseline(
        &mut self,
        bytes: &[u8],
        entry_points: EntryPoints,
        area: &Area,
        reduction: usize,
        out: &mut Planes,
    ) -> Result<Option<usize>, Error> {
        self.read_strictly(bytes, entry_points, area, reduction, out)
            .or_else(|error| {
                let (_, repaired) = repair(bytes).ok_or(error)?;
                self.read_strictly(&repaired, EntryPoints::Unwanted, area, reduction, out)
            })
    }

    fn read_strictly(
        &mut self,
        bytes: &[u8],
        entry_points: EntryPoints,
        area: &Area,
        reduction: usize,
        out: &mut Planes,
    ) -> Result<Option<usize>, Error> {
        let Some(header) = Header::parse(bytes) else {
            return Ok(None);
        };
        let mut samples = Samples::new(&header.layout, area, reduction, &mut self.samples);
        let mcus = samples.mcus.clone();
        let failed = |reason| Error::undecodable(Jpeg, reason);
        let lanes = self.lanes.get_or_insert_with(Lanes::boxed);
        open(&header, &mcus, lanes, &mut self.intervals).map_err(failed)?;
        // Restart markers are entry points already.
        let kept = match header.restart_mcus {
            0 => entry_points,
            _ => EntryPoints::Unwanted,
        };
        let mut known = Vec::new();
        let mut finder = Finder::default();
        match kept {
            EntryPoints::Unwanted => {}
            EntryPoints::Wanted(_) => finder = Finder::new(header.layout.mcus, bytes),
            EntryPoints::Known(kept) => known = entry_points::decode(kept, bytes).unwrap_or(known),
        }
        let mut scan = Scan {
            header: &header,
            intervals: &self.intervals,
            entry_points: &known,
            finder: &mut finder,
            area: &mcus,
        };
        let stray_bytes = scan.read(lanes, &mut samples).map_err(failed)?;
        if let EntryPoints::Wanted(wanted) = kept {
            wanted.set(finder.finish(lanes, &self.intervals, bytes));
        }
        samples.finish(out);
        Ok(Some(stray_bytes))
    }

    /// Gives nothing for a file that has no use for them, or is damaged.
    pub fn find_entry_points(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(header) = Header::parse(bytes).filter(|header| header.restart_mcus == 0) else {
            return Vec::new();
        };
        let lanes = self.lanes.get_or_insert_with(Lanes::boxed);
        match open(&header, &[0..1, 0..1], lanes, &mut self.intervals) {
            Ok(()) => Finder::new(header.layout.mcus, bytes).finish(lanes, &self.intervals, bytes),
            Err(_) => Vec::new(),
        }
    }

    pub fn release_if_large(&mut self) {
        self.intervals.release_if_large();
        self.progressive.release_if_large();
        self.samples.iter_mut().for_each(Planes::release_if_large);
    }
}

/// Prepares to read a scan as far as the end of these MCUs.
fn open(
    header: &Header,
    [rows, columns]: &Area,
    lanes: &mut Lanes,
    intervals: &mut Intervals,
) -> Result<(), &'static str> {
    lanes.prepare(header)?;
    let needed_mcus = (rows.end - 1) * header.layout.mcus[1] + columns.end;
    intervals.load(header.scan, needed_mcus.div_ceil(header.interval_mcus()))?;
    Ok(())
}

/// Whether this file is baseline, and if so how many MCUs lie between its restart markers,
/// or 0.
pub(crate) fn baseline_restart_mcus(bytes: &[u8]) -> Option<usize> {
    Header::parse(bytes).map(|header| header.restart_mcus)
}

/// Decodes all of a file of any kind.
pub(super) fn decode(bytes: &[u8]) -> Decoded {
    let by_library = |file: &[u8], is_lenient: bool| {
        let decoded = catch_quietly(|| library::decode(file, is_lenient));
        decoded.unwrap_or_else(|| Err("its data broke the decoder".into()))
    };
    let error = if misleads_library(bytes) {
        "its markers are irregular".into()
    } else {
        match by_library(bytes, false) {
            Ok(raster) => return Ok(raster),
            Err(error) => error,
        }
    };
    let (survey, repaired) = repair(bytes).ok_or(error)?;
    // Blocks are smoothed by how far the last scan came, which a regular file cannot say.
    if survey.is_closed_early
        && survey.is_progressive
        && let Ok(raster) = by_library(bytes, true)
    {
        return Ok(raster);
    }
    by_library(&repaired, false)
}

/// Whether the library would give other pixels than libjpeg, with no error. It takes components
/// with one id for the same, and does not look at the numbers of restart markers.
fn misleads_library(bytes: &[u8]) -> bool {
    let mut has_restarts = false;
    let mut next_restart = 0;
    for (marker, body) in (Segments { rest: bytes }) {
        match marker {
            0xC0..=0xC2 if has_repeated_ids(body) => return true,
            0xDD => has_restarts = true,
            START_OF_SCAN if has_restarts => next_restart = 0,
            START_OF_SCAN | END_OF_IMAGE => break,
            0xD0..=0xD7 if marker - 0xD0 != next_restart => return true,
            0xD0..=0xD7 => next_restart = (next_restart + 1) % 8,
            _ => {}
        }
    }
    false
}

fn has_repeated_ids(frame: &[u8]) -> bool {
    let components = Frame::parse(frame).map_or(&[][..], |frame| frame.components);
    let ids: Vec<u8> = components.iter().step_by(3).take(4).copied().collect();
    (1..ids.len()).any(|at| ids[..at].contains(&ids[at]))
}

/// Whether a file is past the limit that bounds the time to decode it.
pub(super) fn has_too_many_scans(bytes: &[u8]) -> bool {
    let scans = Segments { rest: bytes }.filter(|(marker, _)| *marker == START_OF_SCAN);
    scans.count() > MAX_SCANS
}

/// A regular file with the pixels that libjpeg gives for this one.
#[cold]
fn repair(bytes: &[u8]) -> Option<(Survey, Vec<u8>)> {
    let (survey, repaired) = jpeg::repair(bytes)?;
    let fault = survey.damage.unwrap_or("its markers are irregular");
    notes::damage(fault, survey.is_much_lost);
    Some((survey, repaired))
}

/// Decodes all of a file, and says how it is irregular. `by_library` does that for one that is not
/// baseline.
pub(super) fn check(
    decoder: &mut AreaDecoder,
    out: &mut Planes,
    bytes: &[u8],
    whole: &Area,
    by_library: impl FnOnce() -> Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    let mut warning = None;
    let mut stray_bytes = decoder.read_baseline(bytes, EntryPoints::Unwanted, whole, 1, out)?;
    if stray_bytes.is_none() {
        warning = by_library()?;
        if let Some(survey) = jpeg::survey(bytes) {
            stray_bytes = Some(survey.stray_bytes);
            if let Some(fault) = survey.damage {
                notes::damage(fault, survey.is_much_lost);
            }
        }
    }
    Ok(match stray_bytes {
        None | Some(0) => warning,
        Some(count) => Some(describe_stray(count)),
    })
}

fn describe_stray(bytes: usize) -> String {
    let plural = if bytes == 1 { "" } else { "s" };
    format!(
        "the JPEG has {bytes} stray byte{plural} before a marker, which may mean damaged pixel data"
    )
}
