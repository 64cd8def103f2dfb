//! The decoder that the program lends for what ours cannot read. The Python package lends Pillow.

use std::sync::OnceLock;
use std::time::Instant;

use super::raster::{Layout, Raster, SIZE_MISMATCH};
use crate::notes::{self, Notes};
use crate::{Error, Format, Info};

const UNAVAILABLE: &str =
    "use the Python package, with Pillow installed: pip install 'shardpack[pillow]'";

type Hook = fn(&[u8]) -> Result<Picture, Refusal>;

static HOOK: OnceLock<Hook> = OnceLock::new();

/// An image as the fallback has decoded it, of the size that [`probe`](crate::probe) gives.
pub struct Picture {
    /// The width and height.
    pub size: (u32, u32),
    /// One of Pillow's modes: `1` with a byte for each pixel, `L`, `LA`, `P`, `RGB`, `RGBA`,
    /// `CMYK`, or `F` in the machine's byte order.
    pub mode: String,
    /// Rows from the top.
    pub data: Vec<u8>,
    /// For `P`, red, green and blue bytes in turn.
    pub palette: Vec<u8>,
}

/// Why the fallback gives no picture.
pub enum Refusal {
    /// It is not installed.
    Unavailable,
    /// The machine is at fault.
    OutOfMemory,
    /// It does not read the file, for this reason.
    Failed(String),
}

/// Sets the fallback, which is called from any thread. Only the first call counts.
pub fn set_hook(hook: Hook) {
    let _ = HOOK.set(hook);
}

/// Decodes a file on which our own decoder, if it has one, has failed with `error`.
pub(super) fn decode(bytes: &[u8], info: &Info, error: Error) -> Result<Picture, Error> {
    let format = info.format;
    // Our decoders read every sound file of the other formats.
    let has_unread_kinds =
        !format.is_native() || matches!(format, Format::Tiff | Format::Jpeg | Format::Bmp);
    let started = Instant::now();
    let outcome = match HOOK.get() {
        Some(hook) => hook(bytes),
        None => Err(Refusal::Unavailable),
    };
    let picture = match (outcome, error) {
        (Ok(picture), _) => picture,
        (Err(Refusal::OutOfMemory), _) => {
            let bytes = 4 * info.width as usize * info.height as usize;
            return Err(Error::OutOfMemory { bytes });
        }
        (Err(Refusal::Failed(reason)), _) if !format.is_native() => {
            return Err(Error::undecodable(format, reason));
        }
        (Err(Refusal::Unavailable), Error::Undecodable { reason, .. }) if has_unread_kinds => {
            let reason = format!("{reason}; to have Pillow read it, {UNAVAILABLE}");
            return Err(Error::undecodable(format, reason));
        }
        (Err(_), error) => return Err(error),
    };
    if picture.size != (info.width, info.height) {
        return Err(Error::damaged(format, SIZE_MISMATCH));
    }
    if !has_unread_kinds {
        notes::damage("only Pillow gets past its faults", true);
    }
    notes::add(Notes {
        fallback: Some(started.elapsed()),
        ..Notes::default()
    });
    Ok(picture)
}

impl Picture {
    /// Its values, if they are greys of more than 8 bits.
    pub(super) fn floats(&self) -> Option<Vec<f32>> {
        let values = self.data.as_chunks().0.iter().copied();
        (self.mode == "F").then(|| values.map(f32::from_ne_bytes).collect())
    }

    pub(super) fn into_raster(self) -> Raster {
        let (width, height) = self.size;
        if let Some(greys) = self.floats() {
            let clipped = greys.iter().flat_map(|&grey| (grey as u16).to_be_bytes());
            let mut raster = Raster::new(width, height, Layout::Grey16, clipped.collect());
            raster.is_narrowed = greys.iter().any(|&grey| f32::from(grey as u16) != grey);
            return raster;
        }
        let mut data = self.data;
        let layout = match self.mode.as_str() {
            "1" => {
                data.iter_mut().for_each(|bit| *bit = u8::from(*bit != 0));
                Layout::Bilevel
            }
            "L" => Layout::Grey,
            "LA" => Layout::GreyAlpha,
            "P" => Layout::palette(&self.palette),
            "RGBA" => Layout::Rgba,
            "CMYK" => Layout::Cmyk,
            _ => Layout::Rgb,
        };
        Raster::new(width, height, layout, data)
    }
}
