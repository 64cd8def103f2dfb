//! Walks a file's segments and scans, and finds its way back after a lost restart marker.

use super::code::Code;
use super::entropy::BlockReader;
use super::frame::{Band, Frame};
use super::segments::{CodeSlots, END_OF_IMAGE, START_OF_SCAN, Segments, add_codes, number};
use super::writer::Writer;

/// Each scan of a progressive file costs a pass over the image. Encoders write about ten.
pub(crate) const MAX_SCANS: usize = 256;

/// What reading a file's pixel data has shown.
#[derive(Default)]
pub(crate) struct Survey {
    pub is_progressive: bool,
    /// The first fault that changes pixels.
    pub damage: Option<&'static str>,
    /// The bytes that no block uses.
    pub stray_bytes: usize,
    /// Whether more than a quarter of the image has no data at all.
    pub is_much_lost: bool,
    /// Whether that is a scan which the end marker cuts short, so that there is no other.
    pub is_closed_early: bool,
    /// Whether data is missing at the very end of the file, with no marker after it.
    pub is_cut: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// Takes only a file of one scan, for which no memory is needed.
    FindEnd,
    Survey,
    Repair,
}

pub(super) struct Reader<'a> {
    goal: Goal,
    codes: CodeSlots<'a>,
    quant_tables: [Option<&'a [u8]>; 4],
    restart_mcus: usize,
    has_jfif: bool,
    adobe_transform: Option<u8>,
    survey: Survey,
    out: Writer,
}

/// The header of a scan.
struct Scan {
    /// The positions of its components in the frame.
    members: Vec<usize>,
    /// The DC and AC codes of each.
    codes: Vec<[Code; 2]>,
    band: Band,
}

impl<'a> Reader<'a> {
    /// The bytes are empty unless the goal is to repair.
    pub fn read(bytes: &'a [u8], goal: Goal) -> Option<(Survey, Vec<u8>)> {
        let mut reader = Self {
            goal,
            codes: CodeSlots::default(),
            quant_tables: [None; 4],
            restart_mcus: 0,
            has_jfif: false,
            adobe_transform: None,
            survey: Survey::default(),
            out: Writer::default(),
        };
        reader.read_segments(bytes.get(2..)?)?;
        Some((reader.survey, reader.out.finish()))
    }

    fn read_segments(&mut self, rest: &'a [u8]) -> Option<()> {
        let mut segments = Segments { rest };
        let mut frame = None;
        let mut scans = 0;
        loop {
            match segments.next()? {
                (marker @ 0xC0..=0xC2, body) if frame.is_none() => {
                    self.survey.is_progressive = marker == 0xC2;
                    frame = Some(Frame::parse(body, self.survey.is_progressive)?);
                }
                (START_OF_SCAN, body) if scans < MAX_SCANS => {
                    let frame = frame.as_mut()?;
                    let scan = self.parse_scan(body, frame)?;
                    if scans == 0 {
                        if !frame.is_progressive && scan.members.len() == frame.components.len() {
                            return self.read_only_scan(frame, &scan, segments.rest);
                        }
                        if self.goal == Goal::FindEnd {
                            return None;
                        }
                        frame.allocate();
                    }
                    segments.rest = self.read_scan(frame, &scan, segments.rest)?;
                    scans += 1;
                }
                (END_OF_IMAGE, _) if scans > 0 => break,
                (marker, body) => self.add_segment(marker, body)?,
            }
        }
        if self.goal == Goal::Repair {
            let frame = frame?;
            self.out.headers(&frame, self.transform(&frame));
            self.out.stored_scans(&frame);
        }
        Some(())
    }

    fn add_segment(&mut self, marker: u8, mut body: &'a [u8]) -> Option<()> {
        match (marker, body) {
            (0xC4, _) => add_codes(&mut self.codes, body)?,
            (0xDB, _) => {
                while let Some(&slot) = body.split_off_first() {
                    let table_bytes = if slot >> 4 == 0 { 64 } else { 128 };
                    let table = body.split_off(..table_bytes)?;
                    *self.quant_tables.get_mut(usize::from(slot & 15))? = Some(table);
                }
            }
            (0xDD, &[high, low]) => self.restart_mcus = number(high, low),
            (0xE0, _) => self.has_jfif |= body.len() >= 14 && body.starts_with(b"JFIF\0"),
            (0xEE, _) if body.len() >= 12 && body.starts_with(b"Adobe") => {
                self.adobe_transform = Some(body[11]);
            }
            (0x01 | 0xCC | 0xD0..=0xD7 | 0xDC | 0xE1..=0xEF | 0xFE, _) => {}
            _ => return None,
        }
        Some(())
    }

    /// Adobe's number for the colours: 0 as they are, 1 for YCbCr and 2 for YCCK.
    fn transform(&self, frame: &Frame) -> u8 {
        let ids: Vec<u8> = frame.components.iter().map(|it| it.id).collect();
        match (ids.len(), self.adobe_transform) {
            (4, None | Some(0)) => 0,
            (4, _) => 2,
            _ if self.has_jfif => 1,
            (3, Some(0)) => 0,
            (3, None) if ids == b"RGB" => 0,
            _ => 1,
        }
    }

    fn parse_scan(&self, body: &[u8], frame: &mut Frame<'a>) -> Option<Scan> {
        let &[count @ 1..=4, ref stated @ .., first, last, approximation] = body else {
            return None;
        };
        if stated.len() != 2 * usize::from(count) {
            return None;
        }
        let band = if frame.is_progressive {
            Band::parse([first, last, approximation], count.into())?
        } else {
            Band::WHOLE
        };
        let mut members = Vec::new();
        let mut codes = Vec::new();
        // Components that share an id are told apart by their order.
        let mut candidates = frame.components.iter_mut().enumerate();
        for &[id, slots] in stated.as_chunks().0 {
            let (position, component) = candidates.find(|(_, it)| it.id == id)?;
            if component.quant_table.is_none() {
                component.quant_table = Some((*self.quant_tables.get(component.quant_slot)?)?);
            }
            component.lacking_bits[band.coefficients.clone()].fill(Some(band.shift));
            let mut both = <[Code; 2]>::default();
            if band.coefficients.contains(&0) && !band.is_refining {
                both[0] = self.code(0, slots >> 4)?;
            }
            if *band.coefficients.end() > 0 {
                both[1] = self.code(1, slots & 15)?;
            }
            members.push(position);
            codes.push(both);
        }
        Some(Scan {
            members,
            codes,
            band,
        })
    }

    /// `class` is 0 for DC and 1 for AC.
    fn code(&self, class: usize, slot: u8) -> Option<Code> {
        let slot = usize::from(slot);
        let definition = match self.codes[class].get(slot)? {
            Some(definition) => definition.to_vec(),
            None => standard_code(class, slot)?,
        };
        let (counts, symbols) = definition.split_at(16);
        let mut used = 0;
        for &count in counts {
            used = 2 * used + u32::from(count);
        }
        let is_valid = used <= 1 << 16 && (class == 1 || symbols.iter().all(|&size| size < 16));
        is_valid.then(|| Code::new(&definition))
    }

    /// Nothing after such a scan can change a pixel, so nothing after it is looked at.
    fn read_only_scan(&mut self, frame: &mut Frame, scan: &Scan, data: &[u8]) -> Option<()> {
        if self.goal == Goal::Repair {
            self.out.headers(frame, self.transform(frame));
            self.out.begin_scan(&scan.members, &Band::WHOLE);
        }
        self.read_scan(frame, scan, data).map(drop)
    }

    /// Gives what follows the scan.
    fn read_scan<'d>(
        &mut self,
        frame: &mut Frame,
        scan: &Scan,
        data: &'d [u8],
    ) -> Option<&'d [u8]> {
        let ([rows, columns], places) = frame.layout(&scan.members)?;
        let mut interval = Interval::first_of(data);
        let mut blocks = BlockReader::new(interval.data);
        let mut lost_mcus = 0;
        for mcu in 0..rows * columns {
            if self.restart_mcus > 0 && mcu > 0 && mcu.is_multiple_of(self.restart_mcus) {
                self.end_interval(&mut blocks, &interval);
                if self.restart(&mut interval, mcu / self.restart_mcus - 1) {
                    blocks = BlockReader::new(interval.data);
                } else if !blocks.is_exhausted() {
                    blocks = BlockReader::new(&[]);
                }
            }
            // The MCU in which the data ends is completed with zeros, and later ones get nothing.
            let is_lost = blocks.is_exhausted();
            lost_mcus += usize::from(is_lost);
            for place in &places {
                let member = place.member;
                let stored = &mut frame.components[scan.members[member]].blocks;
                let is_stored = !stored.is_empty();
                let block = if is_stored {
                    &mut stored[place.index([mcu / columns, mcu % columns])]
                } else {
                    &mut [0; 64]
                };
                if !is_lost {
                    blocks.read(member, &scan.codes[member], &scan.band, block);
                }
                if self.goal == Goal::Repair && !is_stored {
                    self.out.block(member, &Band::WHOLE, block);
                }
            }
        }
        self.end_interval(&mut blocks, &interval);
        let is_first_data = scan.band.coefficients.contains(&0) && !scan.band.is_refining;
        self.survey.is_much_lost |= is_first_data && 4 * lost_mcus > rows * columns;
        Some(interval.rest)
    }

    fn end_interval(&mut self, blocks: &mut BlockReader, interval: &Interval) {
        if blocks.has_bad_code {
            self.survey
                .damage
                .get_or_insert("its pixel data has a bad code");
        }
        if blocks.is_exhausted() {
            self.note_lack(interval.marker(), "its pixel data ends early");
        }
        self.survey.stray_bytes += blocks.unused_bytes();
    }

    /// Notes that `marker` has come, or the end of the file, where something else was due.
    fn note_lack(&mut self, marker: Option<u8>, fault: &'static str) {
        let survey = &mut self.survey;
        survey.is_cut |= marker.is_none();
        if survey.damage.is_none() {
            survey.is_closed_early = marker == Some(END_OF_IMAGE);
            survey.damage = Some(fault);
        }
    }

    /// Moves past the restart marker with this number, or one that may be it. Gives `false` if it
    /// seems lost, so that the marker ahead is kept for a later interval.
    fn restart(&mut self, interval: &mut Interval, number: usize) -> bool {
        let expected = 0xD0 + (number % 8) as u8;
        loop {
            let Some(marker) = interval.marker() else {
                return false;
            };
            if marker != expected {
                let fault = match marker {
                    END_OF_IMAGE => "its pixel data ends early",
                    _ => "a restart marker is missing or out of order",
                };
                self.note_lack(Some(marker), fault);
            }
            let is_passed_over = match (marker, marker.wrapping_sub(expected) % 8) {
                (..0xC0, _) | (0xD0..=0xD7, 6 | 7) => true,
                (0xD0..=0xD7, 0 | 3..=5) => false,
                _ => return false,
            };
            *interval = Interval::first_of(&interval.rest[2..]);
            if !is_passed_over {
                return true;
            }
        }
    }
}

/// The pixel data up to a marker.
struct Interval<'a> {
    data: &'a [u8],
    /// From that marker on. Empty if there is none.
    rest: &'a [u8],
}

impl<'a> Interval<'a> {
    fn first_of(bytes: &'a [u8]) -> Self {
        let is_marker = |&at: &usize| matches!(bytes.get(at + 1), Some(1..=0xFE));
        let end = memchr::memchr_iter(0xFF, bytes).find(is_marker);
        let (data, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
        Self { data, rest }
    }

    fn marker(&self) -> Option<u8> {
        self.rest.get(1).copied()
    }
}

/// A code that the standard suggests, which frames of videos use without defining it. The library
/// writes them into every file.
#[cfg(feature = "decode")]
fn standard_code(class: usize, slot: usize) -> Option<Vec<u8>> {
    use libjpeg_turbo_rs::{Encoder, PixelFormat};
    let file = Encoder::new(&[0; 3], 1, 1, PixelFormat::Rgb)
        .encode()
        .ok()?;
    let mut codes = CodeSlots::default();
    for (marker, body) in (Segments { rest: &file }) {
        if marker == 0xC4 {
            add_codes(&mut codes, body)?;
        }
    }
    codes[class][slot].map(<[u8]>::to_vec)
}

#[cfg(not(feature = "decode"))]
fn standard_code(_class: usize, _slot: usize) -> Option<Vec<u8>> {
    None
}
