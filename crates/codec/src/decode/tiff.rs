//! The first page of a TIFF.
//!
//! It uses the crate that `image` wraps. `image` refuses palettes, YCbCr, grey with alpha, and
//! greys that are signed or have 2, 4 or 32 bits, and it turns CMYK into RGB.

use std::borrow::Cow;
use std::io::Cursor;

use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};

use super::raster::{
    DecodeError, Decoded, Layout, Raster, SIZE_MISMATCH, scale_to_8_bits, to_greys, unpack,
};
use crate::Info;
use crate::probe::ifd::Directory;

const PHOTOMETRIC: u16 = 262;
const PALETTE: u16 = 320;
const EXTRA_SAMPLES: u16 = 338;
const BLACK_IS_ZERO: u8 = 1;
const INDEXED: u8 = 3;
const PREMULTIPLIED: u8 = 1;

pub(super) fn decode(bytes: &[u8], info: &Info) -> Decoded {
    let directory = Directory::first(bytes).ok_or("it has no directory")?;
    let mut file = Cow::Borrowed(bytes);
    let mut palette = None;
    if directory.number(PHOTOMETRIC) == Some(INDEXED) {
        palette = Some(read_palette(&directory).ok_or("it has no palette")?);
        file = Cow::Owned(relabel_as_grey(bytes, &directory));
    }
    let width = info.width as usize;
    let height = info.height as usize;
    let mut decoder = open(&file, info)?;
    let colour = decoder.colortype()?;
    let mut layout =
        layout_of(colour).ok_or_else(|| format!("pixels of the kind {colour:?} are not read"))?;
    let mut samples = DecodingResult::U8(Vec::new());
    let planes = decoder.read_image_to_buffer(&mut samples)?.planes;
    let is_narrowed = !fits(&samples, &layout);
    let mut data = to_bytes(samples, &layout).ok_or("its kind of number is not read")?;
    if planes > 1 {
        if data.len() != planes * width * height {
            return Err("its planes differ in size".into());
        }
        data = interleave(&data, planes);
    }
    match (colour, palette) {
        (ColorType::Gray(bits @ ..=8), palette) => {
            let bits = usize::from(bits);
            if bits < 8 {
                data = unpack(data.chunks_exact((width * bits).div_ceil(8)), width, bits);
            }
            match palette {
                Some(colours) => layout = Layout::Palette(colours),
                None if bits > 1 => scale_to_8_bits(&mut data, bits),
                None => {}
            }
        }
        (ColorType::YCbCr(_), _) => data.as_chunks_mut().0.iter_mut().for_each(ycbcr_to_rgb),
        (ColorType::RGBA(_), _) if directory.number(EXTRA_SAMPLES) == Some(PREMULTIPLIED) => {
            data.as_chunks_mut().0.iter_mut().for_each(unpremultiply);
        }
        _ => {}
    }
    let mut raster = Raster::new(info.width, info.height, layout, data);
    raster.is_narrowed = is_narrowed;
    Ok(raster)
}

fn open<'a>(file: &'a [u8], info: &Info) -> Result<Decoder<Cursor<&'a [u8]>>, DecodeError> {
    let mut limits = Limits::default();
    // Enough for four channels of 16 bits.
    let bytes = 8 * info.width as usize * info.height as usize;
    limits.decoding_buffer_size = limits.decoding_buffer_size.max(bytes);
    let mut decoder = Decoder::new(Cursor::new(file))?.with_limits(limits);
    if decoder.dimensions()? != (info.width, info.height) {
        return Err(SIZE_MISMATCH.into());
    }
    Ok(decoder)
}

/// The grey of each pixel of an image of 16 bits or more.
pub(super) fn greys(bytes: &[u8], info: &Info) -> Result<Vec<f32>, DecodeError> {
    fn floats<T: Into<f64>>(samples: Vec<T>) -> Vec<f32> {
        samples.into_iter().map(|it| it.into() as f32).collect()
    }
    let mut decoder = open(bytes, info)?;
    let channels = match decoder.colortype()? {
        ColorType::Gray(16 | 32 | 64) => 1,
        ColorType::RGB(16 | 32) => 3,
        ColorType::RGBA(16 | 32) => 4,
        colour => return Err(format!("pixels of the kind {colour:?} are not read").into()),
    };
    let mut samples = DecodingResult::U8(Vec::new());
    let planes = decoder.read_image_to_buffer(&mut samples)?.planes;
    let mut samples = match samples {
        DecodingResult::U16(samples) => floats(samples),
        DecodingResult::I16(samples) => floats(samples),
        DecodingResult::U32(samples) => floats(samples),
        DecodingResult::I32(samples) => floats(samples),
        DecodingResult::F16(samples) => floats(samples),
        DecodingResult::F32(samples) => samples,
        DecodingResult::F64(samples) => floats(samples),
        _ => return Err("its kind of number is not read".into()),
    };
    if planes > 1 {
        samples = interleave(&samples, planes);
    }
    Ok(to_greys(samples, channels))
}

/// The library refuses palettes, but reads the same indices as greys.
fn relabel_as_grey(bytes: &[u8], directory: &Directory) -> Vec<u8> {
    let mut file = bytes.to_vec();
    let values = directory.get(PHOTOMETRIC);
    let range = values.and_then(|values| values.range_in(bytes));
    for byte in &mut file[range.unwrap_or_default()] {
        if *byte == INDEXED {
            *byte = BLACK_IS_ZERO;
        }
    }
    file
}

fn layout_of(colour: ColorType) -> Option<Layout> {
    Some(match colour {
        ColorType::Gray(1) => Layout::Bilevel,
        ColorType::Gray(2 | 4 | 8) => Layout::Grey,
        ColorType::Gray(16 | 32) => Layout::Grey16,
        ColorType::GrayA(8) => Layout::GreyAlpha,
        ColorType::Multiband {
            bit_depth: 8,
            num_samples: 2,
        } => Layout::GreyAlpha,
        ColorType::RGB(8 | 16) | ColorType::YCbCr(8) => Layout::Rgb,
        ColorType::RGBA(8 | 16) => Layout::Rgba,
        ColorType::CMYK(8 | 16) => Layout::Cmyk,
        _ => return None,
    })
}

fn interleave<T: Copy>(data: &[T], planes: usize) -> Vec<T> {
    let plane_length = data.len() / planes;
    let sample = |at: usize| data[at % planes * plane_length + at / planes];
    (0..data.len()).map(sample).collect()
}

fn unpremultiply([colours @ .., alpha]: &mut [u8; 4]) {
    let alpha = u32::from(*alpha).max(1);
    *colours = colours.map(|colour| (u32::from(colour) * 255 / alpha).min(255) as u8);
}

/// The tag lists all the reds, then the greens, then the blues, in 16 bits.
fn read_palette(directory: &Directory) -> Option<Vec<[u8; 3]>> {
    let levels: Vec<_> = directory
        .get(PALETTE)?
        .iter()
        .take(3 * 256)
        .map(|level| (level >> 8) as u8)
        .collect();
    let count = levels.len() / 3;
    let colour = |index| [0, 1, 2].map(|channel| levels[channel * count + index]);
    Some((0..count).map(colour).collect())
}

/// Whether `to_bytes` keeps every number as it is.
fn fits(samples: &DecodingResult, layout: &Layout) -> bool {
    fn all_fit<T: Copy + Into<f64>>(greys: &[T]) -> bool {
        greys
            .iter()
            .all(|&grey| f64::from(grey.into() as u16) == grey.into())
    }
    match samples {
        DecodingResult::U16(_) => matches!(layout, Layout::Grey16),
        DecodingResult::I16(greys) => all_fit(greys),
        DecodingResult::U32(greys) => all_fit(greys),
        DecodingResult::I32(greys) => all_fit(greys),
        DecodingResult::F32(greys) => all_fit(greys),
        _ => true,
    }
}

/// Wide greys are clipped to 16 bits, which leaves Pillow's conversion to 8 bits as it is.
fn to_bytes(samples: DecodingResult, layout: &Layout) -> Option<Vec<u8>> {
    fn clipped<T: Into<f64>>(greys: Vec<T>) -> Vec<u8> {
        greys
            .into_iter()
            .flat_map(|grey| (grey.into() as u16).to_be_bytes())
            .collect()
    }
    let high_byte = |colour: u16| (colour >> 8) as u8;
    Some(match (samples, layout) {
        (DecodingResult::U8(bytes), _) => bytes,
        (DecodingResult::U16(greys), Layout::Grey16) => clipped(greys),
        (DecodingResult::I16(greys), Layout::Grey16) => clipped(greys),
        (DecodingResult::U32(greys), Layout::Grey16) => clipped(greys),
        (DecodingResult::I32(greys), Layout::Grey16) => clipped(greys),
        (DecodingResult::F32(greys), Layout::Grey16) => clipped(greys),
        (DecodingResult::U16(colours), _) => colours.into_iter().map(high_byte).collect(),
        _ => return None,
    })
}

fn ycbcr_to_rgb(pixel: &mut [u8; 3]) {
    let [luma, cb, cr] = pixel.map(f32::from);
    let cb = cb - 128.0;
    let cr = cr - 128.0;
    let offsets = [1.402 * cr, -0.34414 * cb - 0.71414 * cr, 1.772 * cb];
    *pixel = offsets.map(|offset| (luma + offset + 0.5) as u8);
}
