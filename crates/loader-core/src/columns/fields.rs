//! Fields as columns: captions, JSON, arrays and further images, as they are stored.

use shardpack_augment::{Opaque, decode_upright_values};
use shardpack_codec::{Format, Mode, ValueData, Values, decode_values};
use shardpack_reader_core::{Bytes, Field, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

/// One sample's field.
#[derive(Debug)]
pub enum FieldValue {
    /// A further image.
    Image(Values),
    /// Any other field, with its full name, until the host has decoded it.
    Stored(String, Bytes),
    /// What the host has made of that.
    Decoded(Opaque),
}

/// Decodes the fields that are no images.
pub trait FieldDecoder {
    /// Turns each [`FieldValue::Stored`] into its value, or gives the reason why it has none.
    fn decode_fields(&self, stored: &[(&str, &[u8])]) -> Result<Vec<Result<Opaque>>>;
}

/// A sample's field, decoded if it is an image. Its lack is the sample's fault.
pub(crate) fn read(sample: &Sample, name: &str, exif: bool) -> Result<FieldValue> {
    let field = sample.named_field(Some(name));
    let field = field.map_err(|error| error.with_kind(ErrorKind::Data))?;
    if is_image_field(field.name) {
        return decode_image_field(sample, &field, false, exif).map(FieldValue::Image);
    }
    Ok(FieldValue::Stored(
        field.name.into(),
        sample.view(Some(field.name))?,
    ))
}

/// Whether a field's full name is that of an image.
pub fn is_image_field(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or(name);
    Format::from_extension(extension).is_some()
}

/// Decodes an image as RGB if that is asked for or its field is a plain `jpg`, and otherwise keeps
/// its stored values. With `exif` it is turned as the sample's image is.
pub fn decode_image_field(
    sample: &Sample,
    field: &Field,
    as_rgb: bool,
    exif: bool,
) -> Result<Values> {
    let decode = || -> Result<Values, shardpack_augment::Error> {
        if as_rgb || Format::from_extension(field.name) == Some(Format::Jpeg) {
            let image = shardpack_codec::decode(&field.data, Mode::Rgb, exif)?;
            return Ok(Values {
                height: image.height,
                width: image.width,
                channels: 3,
                data: ValueData::U8(image.pixels),
            });
        }
        match sample.image() {
            Ok(image) if exif => decode_upright_values(&field.data, &image),
            _ => Ok(decode_values(&field.data)?),
        }
    };
    decode().map_err(|error| {
        let cause = format!("its field {} cannot be decoded: {error}", field.name);
        let kind = if error.is_out_of_memory() {
            ErrorKind::Usage
        } else {
            ErrorKind::Data
        };
        sample.add_context(Error::new(kind, cause))
    })
}
