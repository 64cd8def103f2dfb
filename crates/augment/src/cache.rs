//! What is decoded of a sample, kept for the next time that it comes.
//!
//! An image is kept whole, once for each reduction that its draws have asked for. So a result has
//! the very same pixels whether they were kept or not, and a large photo whose recipe shrinks it
//! takes neither the memory nor the time of its full size.

use std::sync::Arc;

use shardpack_codec::memory::reserve;
use shardpack_codec::{Decoder, Mode, Notes, Planes, Source, Values, observe};

use crate::{Array, Error};

/// Holds the parts of one sample. It must serve programs with the same
/// [`Settings`](crate::Settings) only.
pub trait Cache {
    /// The part with this number, which is below [`Decoded::PARTS`].
    fn get(&self, part: usize) -> Option<&Decoded>;

    /// Whether a part of this size is likely to be kept.
    fn has_room(&self, bytes: usize) -> bool;

    /// Keeps a part, unless there is no room for it.
    fn keep(&self, part: usize, decoded: Decoded) -> Option<&Decoded>;
}

/// A part of a sample: its image at one size, or its masks.
pub struct Decoded {
    content: Content,
    /// The batch that decoded it may never be handed out, so each later one is told too.
    notes: Notes,
}

enum Content {
    Planes(Planes),
    Floats(Arc<Array>),
    Masks(Vec<Values>),
}

/// The image comes first: at its own size, and at a half, a quarter and an eighth of that.
const FULL_SIZE: usize = 0;
const MASKS: usize = 4;

impl Decoded {
    /// How many parts a sample may have.
    pub const PARTS: usize = MASKS + 1;

    /// The memory that its pixels take.
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Planes(planes) => planes.bytes(),
            Content::Floats(array) => array.shape.values() * size_of::<f32>(),
            Content::Masks(masks) => masks.iter().map(Values::bytes).sum(),
        }
    }
}

fn content(cache: &dyn Cache, part: usize) -> Option<&Content> {
    let decoded = cache.get(part)?;
    decoded.notes.repeat();
    Some(&decoded.content)
}

/// All of an image, if it is kept or can be kept now. Otherwise the caller decodes only the area
/// that it needs, and meets any fault that lies there.
pub(crate) fn whole_image<'a>(
    cache: &'a dyn Cache,
    source: &Source,
    mode: Mode,
    decoder: &mut Decoder,
    scratch: &mut Planes,
) -> Option<&'a Planes> {
    let part = FULL_SIZE + source.reduction().ilog2() as usize;
    if let Some(Content::Planes(planes)) = content(cache, part) {
        return Some(planes);
    }
    let size = source.size().map(|length| length as usize);
    let bytes = Planes::<u8>::buffer_length(mode.channels(), size);
    if !cache.has_room(bytes) {
        return None;
    }

    let area = size.map(|length| 0..length);
    let _reservation = reserve(source.bytes_to_read(&area) + bytes).ok()?;
    let (read, notes) = observe(|| decoder.read(source, &area, mode, scratch));
    read.ok()?;
    // A decoder's buffer may be far larger than its image.
    let mut planes = Planes::default();
    planes.copy_from(scratch, &area);
    let content = Content::Planes(planes);
    match &cache.keep(part, Decoded { content, notes })?.content {
        Content::Planes(planes) => Some(planes),
        _ => None,
    }
}

/// An image of floats: the one that is kept, or else what `decode` gives.
pub(crate) fn floats(
    cache: Option<&dyn Cache>,
    decode: impl FnOnce() -> Result<Array, Error>,
) -> Result<Arc<Array>, Error> {
    let Some(cache) = cache else {
        return decode().map(Arc::new);
    };
    if let Some(Content::Floats(array)) = content(cache, FULL_SIZE) {
        return Ok(Arc::clone(array));
    }
    let (array, notes) = observe(decode);
    let array = Arc::new(array?);
    let content = Content::Floats(Arc::clone(&array));
    cache.keep(FULL_SIZE, Decoded { content, notes });
    Ok(array)
}

/// A sample's masks: a copy of those that are kept, or else what `decode` gives.
pub(crate) fn masks(
    cache: Option<&dyn Cache>,
    decode: impl FnOnce() -> Result<Vec<Values>, Error>,
) -> Result<Vec<Values>, Error> {
    let Some(cache) = cache else {
        return decode();
    };
    if let Some(Content::Masks(masks)) = content(cache, MASKS) {
        return copy(masks);
    }
    let (masks, notes) = observe(decode);
    let masks = masks?;
    if cache.has_room(masks.iter().map(Values::bytes).sum())
        && let Ok(copy) = copy(&masks)
    {
        let content = Content::Masks(copy);
        cache.keep(MASKS, Decoded { content, notes });
    }
    Ok(masks)
}

fn copy(masks: &[Values]) -> Result<Vec<Values>, Error> {
    let _reservation = reserve(masks.iter().map(Values::bytes).sum())?;
    Ok(masks.to_vec())
}
