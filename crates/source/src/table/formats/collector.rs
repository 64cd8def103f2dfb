//! Gathers a table's rows as they are parsed. A row takes ten times its text, so a table for a far
//! larger set of images than the source has is not held whole.

use serde_json::Value;
use shardpack_runtime::memory::check_available;
use shardpack_runtime::{Error, ErrorExt, Result, format_size};

use crate::matcher::KnownFiles;
use crate::table::rows::Row;
use crate::table::values;

/// So many more rows than there are files are kept whatever they hold, so that each can be
/// reported.
const MAX_SPARE_ROWS: usize = 100_000;
/// Memory is asked for after so many cells, and must be enough for as many again and for their
/// JSON.
const CELLS_PER_CHECK: usize = 1 << 16;
const BYTES_PER_CHECK: usize = 64 << 20;

pub(super) struct RowCollector<'a> {
    /// Without it every row is kept.
    known: Option<&'a dyn KnownFiles>,
    unchecked_cells: usize,
    pub(super) rows: Vec<Row>,
    /// How many rows were not kept. No cell of theirs names a file.
    pub(super) dropped_rows: u64,
}

impl<'a> RowCollector<'a> {
    pub(super) fn new(known: Option<&'a dyn KnownFiles>) -> Self {
        Self {
            known,
            unchecked_cells: 0,
            rows: Vec::new(),
            dropped_rows: 0,
        }
    }

    /// Fails if memory is about to run out.
    pub(super) fn push(&mut self, row: Row) -> Result<()> {
        if let Some(known) = self.known
            && self.rows.len() >= known.file_count() + MAX_SPARE_ROWS
            && !row.cells.iter().any(|cell| names_file(known, cell))
        {
            self.dropped_rows += 1;
            return Ok(());
        }
        self.unchecked_cells += row.cells.len();
        if self.unchecked_cells >= CELLS_PER_CHECK {
            self.unchecked_cells = 0;
            // The list of rows may double, too.
            check_memory(BYTES_PER_CHECK + size_of_val(&self.rows[..]))?;
        }
        self.rows.push(row);
        Ok(())
    }
}

fn names_file(known: &dyn KnownFiles, cell: &Value) -> bool {
    let paths = values::references(cell).paths;
    paths.iter().any(|path| known.names_file(path, ""))
}

/// Fails unless the system would grant so much, since a failed allocation aborts the process.
pub(super) fn check_memory(bytes: usize) -> Result<()> {
    check_available(bytes as u64).map_err(|_| {
        let size = format_size(bytes as u64);
        let cause = format!("there is not enough memory for its rows, which need {size} more");
        Error::data(cause).remedy(
            "keep only the rows and columns that are needed, \
             or use a machine or a limit with more memory",
        )
    })
}
