//! The first frame of a GIF, placed on its canvas.
//!
//! It uses the crate that `image` wraps, since `image` gives only RGBA and a mask needs the
//! indices.

use gif::{ColorOutput, DecodeOptions};

use super::raster::{Decoded, Layout, Raster};
use crate::Info;

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let mut options = DecodeOptions::new();
    options.set_color_output(ColorOutput::Indexed);
    options.allow_unknown_blocks(true);
    let mut decoder = options.read_info(bytes)?;
    let frame = decoder.next_frame_info()?.ok_or("it has no frame")?;
    let [left, top, width, height] =
        [frame.left, frame.top, frame.width, frame.height].map(usize::from);
    let canvas_width = info.width as usize;
    let canvas_height = info.height as usize;
    if width == 0 || left + width > canvas_width || top + height > canvas_height {
        return Err("its first frame does not lie on its canvas".into());
    }
    let transparent = frame.transparent;
    let mut canvas = vec![transparent.unwrap_or(0); canvas_width * canvas_height];
    let layout = decoder.palette().map_or(Layout::Grey, Layout::palette);
    let mut indices = vec![0; width * height];
    decoder.read_into_buffer(&mut indices)?;
    let canvas_rows = canvas.chunks_exact_mut(canvas_width).skip(top);
    for (to, from) in canvas_rows.zip(indices.chunks_exact(width)) {
        to[left..][..width].copy_from_slice(from);
    }
    let mut raster = Raster::new(info.width, info.height, layout, canvas);
    raster.transparency = transparent.map(|index| transparency(&raster.layout, index));
    Ok(raster)
}

/// [`Raster::transparency`] for a frame whose transparent index is `index`.
fn transparency(layout: &Layout, index: u8) -> Vec<u8> {
    if matches!(layout, Layout::Grey) {
        return vec![index];
    }
    let mut alphas = vec![255; index.into()];
    alphas.push(0);
    alphas
}
