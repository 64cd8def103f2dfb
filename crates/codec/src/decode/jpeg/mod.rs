//! JPEG. Baseline files, which are nearly all, go through a decoder that works only on the area
//! wanted and gives the same pixels as libjpeg-turbo. The rest go to `library`.
//!
//! Both are strict, and get a file that they refuse once more after it has been repaired. Where the
//! baseline decoder reads an area without meeting the damage, its pixels are the repaired file's
//! too.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bits;
mod cmyk;
mod colour;
mod cursor;
mod header;
mod huffman;
mod idct;
mod intervals;
mod library;
mod reduced;
mod scan;

use self::colour::Components;
use self::header::Header;
use self::huffman::HuffmanTables;
use self::intervals::Intervals;
use self::scan::{Groups, Scan};
use super::panics::catch_quietly;
use super::raster::Decoded;
use crate::jpeg::segments::{END_OF_IMAGE, Frame, START_OF_SCAN, Segments};
use crate::jpeg::{self, MAX_SCANS, Survey};
use crate::planes::{Area, Planes};
use crate::{Error, Format::Jpeg, notes};

/// The baseline decoder, with the tables and buffers that it reuses.
#[derive(Default)]
pub(super) struct Baseline {
    codes: Box<[HuffmanTables; 3]>,
    intervals: Intervals,
    /// Taken while a scan is read, and put back only if that succeeds.
    groups: Option<Groups>,
    samples: [Planes; 3],
}

impl Baseline {
    /// Decodes `area` of the image at 1/`reduction` of its size into `out`, or gives `None` if the
    /// file is of another kind. The reduction is 1, 2, 4 or 8.
    ///
    /// The number counts stray bytes in the pixel data, and means something only if `area` is the
    /// whole image.
    pub fn read(
        &mut self,
        bytes: &[u8],
        area: &Area,
        reduction: usize,
        out: &mut Planes,
    ) -> Result<Option<usize>, Error> {
        self.read_strictly(bytes, area, reduction, out)
            .or_else(|error| {
                let (_, repaired) = repair(bytes).ok_or(error)?;
                self.read_strictly(&repaired, area, reduction, out)
            })
    }

    fn read_strictly(
        &mut self,
        bytes: &[u8],
        area: &Area,
        reduction: usize,
        out: &mut Planes,
    ) -> Result<Option<usize>, Error> {
        let Some(header) = Header::parse(bytes) else {
            return Ok(None);
        };
        let components = &header.components;
        // Cb and Cr nearly always have the same codes, and one table for both leaves more room in
        // the cache.
        let shares_chroma_codes =
            components.len() == 3 && components[1].codes == components[2].codes;
        let tables = if shares_chroma_codes { 2 } else { 3 };
        for (codes, component) in self.codes[..tables].iter_mut().zip(components) {
            codes
                .define(component.codes)
                .ok_or(Error::damaged(Jpeg, "a Huffman table is not valid"))?;
        }
        let codes = [&self.codes[0], &self.codes[1], &self.codes[tables - 1]];

        let mcu_size = header.mcu_size().map(|pixels| pixels / reduction);
        let factors = if reduction == 1 {
            components[0].blocks
        } else {
            [1, 1]
        };
        let mcus = [0, 1].map(|axis| {
            // Upsampling looks at the chroma of the next pixel on either side.
            let margin = factors[axis] - 1;
            let start = area[axis].start.saturating_sub(margin);
            let end = (area[axis].end + margin).min(header.size[axis]);
            start / mcu_size[axis]..end.div_ceil(mcu_size[axis])
        });
        let failed = |reason| Error::undecodable(Jpeg, reason);
        let scan =
            Scan::new(&header, codes, &mut self.intervals, &mcus, reduction).map_err(failed)?;
        let mut groups = self.groups.take().unwrap_or_default();
        let stray_bytes =
            read_scan(&scan, &mcus, &mut groups, &mut self.samples).map_err(failed)?;
        self.groups = Some(groups);

        let origin = [0, 1].map(|axis| mcus[axis].start * mcu_size[axis]);
        if components.len() == 1 {
            std::mem::swap(out, &mut self.samples[0]);
            let from_origin =
                |axis: usize| area[axis].start - origin[axis]..area[axis].end - origin[axis];
            out.crop(&[from_origin(0), from_origin(1)]);
        } else {
            let components = Components {
                samples: &self.samples,
                size: header.size,
                origin,
                factors,
            };
            convert_colours(&components, area, out);
        }
        Ok(Some(stray_bytes))
    }

    pub fn release_if_large(&mut self) {
        self.intervals.release_if_large();
        self.samples.iter_mut().for_each(Planes::release_if_large);
    }
}

/// Whether [`Baseline`] takes this file, and if so how many MCUs lie between its restart markers,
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
    bytes: &[u8],
    whole: &Area,
    by_library: impl FnOnce() -> Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    let mut warning = None;
    let mut stray_bytes = Baseline::default().read(bytes, whole, 1, &mut Planes::default())?;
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

fn read_scan(
    scan: &Scan,
    mcus: &Area,
    groups: &mut Groups,
    samples: &mut [Planes; 3],
) -> Result<usize, &'static str> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.read_scan(scan, mcus, groups, samples);
    }
    scan.read(mcus, groups, samples, idct::transform)
}

fn convert_colours(components: &Components, area: &Area, out: &mut Planes) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.convert_colours(components, area, out);
    }
    colour::to_rgb_portably(components, area, out);
}
