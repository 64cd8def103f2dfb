//! Replacing a file whole, with rename where there is one and without where there is not.

use std::fs::{self, TryLockError};
use std::thread;

use super::{Local, os};
use crate::{Result, interrupt, replace_in_steps};

impl Local {
    pub(super) fn replace_file(
        &self,
        path: &[u8],
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &[u8],
    ) -> Result<()> {
        let _turn = self.take_turn()?;
        let rename = || match fs::rename(self.full(spare), self.full(path)) {
            Err(error) if os::is_unsupported(&error) => Ok(false),
            renamed => Ok(renamed.map(|()| true)?),
        };
        replace_in_steps(self, [path, spare], expected, bytes, rename)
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
