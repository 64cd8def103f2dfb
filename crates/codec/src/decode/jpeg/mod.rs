//! JPEG. Baseline files, which are nearly all, go through a decoder that works only on the area
//! wanted and gives the same pixels as libjpeg-turbo. The rest go to `library`.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod bits;
mod cmyk;
mod code;
mod colour;
mod cursor;
mod header;
mod huffman;
mod idct;
mod intervals;
mod library;
mod reduced;
mod scan;
mod stray_bytes;

use self::colour::Components;
use self::header::Header;
use self::huffman::HuffmanTables;
use self::intervals::Intervals;
pub(super) use self::library::decode;
use self::scan::{Groups, Scan};
use crate::planes::{Area, Planes};
use crate::{Error, Format::Jpeg};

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

/// Decodes all of a file, and says how it is irregular. `by_library` does that for one that is not
/// baseline.
pub(super) fn check(
    bytes: &[u8],
    whole: &Area,
    by_library: impl FnOnce() -> Result<Option<String>, Error>,
) -> Result<Option<String>, Error> {
    const BAD_SCAN: &str =
        "the JPEG decodes, but a scan of its pixel data is damaged or ends early";
    let mut warning = None;
    let mut stray_bytes = Baseline::default().read(bytes, whole, 1, &mut Planes::default())?;
    if stray_bytes.is_none() {
        warning = by_library()?;
        stray_bytes = stray_bytes::count(bytes);
    }
    Ok(match stray_bytes {
        None => Some(BAD_SCAN.into()),
        Some(0) => warning,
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
    colour::to_rgb(components, area, out, colour::convert);
}
