//! Decodes the MCUs of an area, from the entry points that lie nearest before each of its rows.

use std::ops::Range;

use super::entry_points::Finder;
use super::header::Header;
use super::huffman::BLOCK_PLACES;
use super::intervals::{Intervals, TRUNCATED};
use super::lanes::{EntryPoint, Lanes, MAX_LANES};
use super::samples::{Run, Samples};
use crate::planes::Area;

pub(super) struct Scan<'a> {
    pub header: &'a Header<'a>,
    /// Loaded as far as the end of the area.
    pub intervals: &'a Intervals,
    /// In order. Each interval's start serves as one besides.
    pub entry_points: &'a [EntryPoint],
    /// It gets those that are passed, if there are none yet.
    pub finder: &'a mut Finder,
    /// The rows and columns of MCUs.
    pub area: &'a Area,
}

/// Rows of the area that one lane reads one after the other.
struct Job {
    rows: Range<usize>,
    /// The MCUs of the area that the lane holds or is reading.
    held: usize,
    /// Where the interval that it is in ends.
    end_mcu: usize,
    end_bit: usize,
}

impl Scan<'_> {
    /// If the area is the whole image, the result is the number of bytes of pixel data that no MCU
    /// used.
    pub fn read(
        &mut self,
        lanes: &mut Lanes,
        samples: &mut Samples,
    ) -> Result<usize, &'static str> {
        let [rows, columns] = self.area;
        let row_mcus = self.header.layout.mcus[1];
        let capacity = lanes.capacity();
        let mut waiting_rows = rows.clone();
        let mut jobs = Vec::with_capacity(MAX_LANES);
        while jobs.len() < MAX_LANES
            && let Some(job) = self.start_job(&mut waiting_rows, lanes, jobs.len())
        {
            jobs.push(job);
        }
        let mut stray_bytes = 0;
        while !jobs.is_empty() {
            let (lane, reached) = lanes.read(self.intervals.data(), jobs.len());
            let job = &mut jobs[lane];
            let reached = reached.map_err(|error| error.reason(job.end_bit))?;
            let unread_bits = job.end_bit.checked_sub(reached.bit).ok_or(TRUNCATED)?;
            self.finder.pass(reached);
            if reached.mcu == job.end_mcu {
                stray_bytes += unread_bits / 8;
            }

            let column = reached.mcu.wrapping_sub(job.rows.start * row_mcus);
            let ends_row = column == columns.end;
            if ends_row || job.held == capacity {
                samples.write(&Run {
                    corner: [job.rows.start, column - job.held],
                    mcus: job.held,
                    coefficients: lanes.coefficients(lane),
                    pitch: BLOCK_PLACES,
                });
                job.held = 0;
                job.rows.start += usize::from(ends_row);
            }

            if !job.rows.is_empty() {
                self.start_stretch(job, reached, lanes, lane);
            } else if let Some(next) = self.start_job(&mut waiting_rows, lanes, lane) {
                *job = next;
            } else {
                jobs.swap_remove(lane);
                lanes.replace(lane, jobs.len());
            }
        }
        Ok(stray_bytes)
    }

    /// The last entry point at or before the area's first MCU in a row.
    fn entry_point_for(&self, row: usize) -> EntryPoint {
        let mcu = row * self.header.layout.mcus[1] + self.area[1].start;
        let after = self.entry_points.partition_point(|point| point.mcu <= mcu);
        match after.checked_sub(1) {
            Some(at) => self.entry_points[at],
            None => self.interval_start(mcu / self.header.interval_mcus()),
        }
    }

    fn interval_start(&self, interval: usize) -> EntryPoint {
        EntryPoint {
            mcu: interval * self.header.interval_mcus(),
            bit: self.intervals.bits(interval).start,
            dc: [0; 3],
        }
    }

    /// Starts a lane on the next row, and on those after it that no entry point is nearer to.
    fn start_job(&self, rows: &mut Range<usize>, lanes: &mut Lanes, lane: usize) -> Option<Job> {
        let first_row = rows.next()?;
        let row_mcus = self.header.layout.mcus[1];
        let columns = &self.area[1];
        // Less than a row may be read twice, for the sake of another lane.
        let is_far = |row: usize| {
            let start_of_last = (row - 1) * row_mcus + columns.start;
            self.entry_point_for(row).mcu <= start_of_last + columns.len() * 3 / 4
        };
        while rows.start < rows.end && is_far(rows.start) {
            rows.start += 1;
        }
        let mut job = Job {
            rows: first_row..rows.start,
            held: 0,
            end_mcu: 0,
            end_bit: 0,
        };
        let start = self.entry_point_for(first_row);
        self.enter(&mut job, start.mcu / self.header.interval_mcus());
        self.start_stretch(&mut job, start, lanes, lane);
        Some(job)
    }

    fn enter(&self, job: &mut Job, interval: usize) {
        let [rows, columns] = self.header.layout.mcus;
        job.end_mcu = (rows * columns).min((interval + 1) * self.header.interval_mcus());
        job.end_bit = self.intervals.bits(interval).end;
    }

    /// Has a lane go on as far as it can: to an edge of the area, to a restart marker, or until it
    /// is full.
    fn start_stretch(&self, job: &mut Job, mut start: EntryPoint, lanes: &mut Lanes, lane: usize) {
        if start.mcu == job.end_mcu {
            let interval = start.mcu / self.header.interval_mcus();
            start = self.interval_start(interval);
            self.enter(job, interval);
        }
        let columns = &self.area[1];
        let row_start = job.rows.start * self.header.layout.mcus[1] + columns.start;
        let is_in_area = start.mcu >= row_start;
        let edge = row_start + if is_in_area { columns.len() } else { 0 };
        let room = lanes.capacity() - job.held;
        let stop = edge.min(job.end_mcu).min(self.finder.next_mcu());
        let mcus = room.min(stop - start.mcu);
        lanes.start(lane, start, mcus, job.held, is_in_area);
        if is_in_area {
            job.held += mcus;
        }
    }
}
