//! Files of pixels that a program gives.

use super::encode;
use crate::decode::Samples;
use crate::memory::reserve;
use crate::{Error, Format, ValueData, Values};

impl Values {
    /// The memory that its values take.
    pub fn bytes(&self) -> usize {
        match &self.data {
            ValueData::U8(values) => values.len(),
            ValueData::U16(values) => 2 * values.len(),
        }
    }

    /// Fails where [`Self::encode`] would, but takes no time.
    pub fn check_encodable(&self, format: Format) -> Result<(), Error> {
        Error::unless_within_limit(self.width.into(), self.height.into())?;
        let (length, is_16_bit) = match &self.data {
            ValueData::U8(values) => (values.len(), false),
            ValueData::U16(values) => (values.len(), true),
        };
        let Self {
            width,
            height,
            channels,
            ..
        } = *self;
        let reason = if !(1..=4).contains(&channels) {
            format!("it has {channels} channels, and the last dimension must have 1 to 4")
        } else if length == 0 || length != width as usize * height as usize * channels {
            format!("it has {length} values for {width}x{height} pixels")
        } else if format == Format::Jpeg && (is_16_bit || channels.is_multiple_of(2)) {
            "it has alpha or 16 bits, which only PNG holds".into()
        } else if !matches!(format, Format::Jpeg | Format::Png) {
            "only PNG and JPEG can be made of pixels".into()
        } else {
            return Ok(());
        };
        Err(Error::Unwritable { format, reason })
    }

    /// The values as a PNG, or as a JPEG of a quality from 1 to 100. Channels are grey or RGB, and
    /// then alpha.
    ///
    /// # Errors
    ///
    /// With [`Error::Unwritable`] if the format cannot hold them.
    pub fn encode(&self, format: Format, quality: u8) -> Result<Vec<u8>, Error> {
        self.check_encodable(format)?;
        let reservation = reserve(self.bytes())?;
        let (sample_bytes, data) = match &self.data {
            ValueData::U8(values) => (1, values.clone()),
            ValueData::U16(values) => {
                let bytes = values.iter().copied().flat_map(u16::to_be_bytes);
                (2, bytes.collect())
            }
        };
        drop(reservation);
        let image = Samples::direct([self.height, self.width], self.channels, sample_bytes, data);
        if format == Format::Jpeg {
            encode::jpeg(&image, quality.clamp(1, 100), 1)
        } else {
            encode::png(&image, 1)
        }
    }
}
