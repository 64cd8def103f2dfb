//! Replacing a file whole, with rename where there is one and without where there is not.

use std::fs::{self, TryLockError};
use std::{io, thread};

use super::{Local, os};
use crate::backend::Backend;
use crate::{Error, ErrorKind, Result, interrupt};

impl Local {
    pub(super) fn replace_file(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        let _turn = self.take_turn()?;
        let found = match self.read(path, expected.map_or(0, <[u8]>::len) as u64) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::Data => return Err(Error::changed_meanwhile()),
            read => Some(read?),
        };
        if found.as_deref() != expected {
            return Err(Error::changed_meanwhile());
        }
        self.write_anew(spare, bytes)?;
        match fs::rename(self.full(spare), self.full(path)) {
            Err(error) if os::is_unsupported(&error) => {
                self.sync_folder(super::parent(spare))?;
                self.write_anew(path, bytes)?;
            }
            renamed => renamed?,
        }
        self.sync_folder(super::parent(path))
    }

    fn write_anew(&self, path: &[u8], bytes: &[u8]) -> Result<()> {
        match fs::remove_file(self.full(path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let mut sink = self.create(path, String::new())?;
        sink.write(bytes)?;
        sink.finish()
    }

    /// Keeps other processes from replacing a file until the result is dropped, where locks work.
    fn take_turn(&self) -> Result<Option<fs::File>> {
        let Ok(root) = fs::File::open(&self.root) else { return Ok(None) };
        while let Err(TryLockError::WouldBlock) = root.try_lock() {
            interrupt::check()?;
            thread::sleep(interrupt::SLICE / 10);
        }
        Ok(Some(root))
    }
}
