//! A sample as bytes, for sending it to another process.

use bytes::{Buf, Bytes};
use shardpack_storage::{Error, Result};

use crate::Sample;

impl Sample {
    /// The whole sample as bytes, for [`Self::from_message`] in another process of the same release.
    #[doc(hidden)]
    pub fn to_message(&self) -> Result<Vec<u8>> {
        let (key, labels, fields) = (self.key()?, self.labels()?, self.all_fields()?);
        let mut numbers = vec![self.index(), key.len(), labels.len()];
        numbers.extend(
            labels
                .iter()
                .map(|&label| label as usize)
                .chain([fields.len()]),
        );
        numbers.extend(
            fields
                .iter()
                .flat_map(|field| [field.name.len(), field.data.len()]),
        );
        let numbers: Vec<u8> = numbers
            .into_iter()
            .flat_map(|number| (number as u64).to_le_bytes())
            .collect();
        let texts = [&numbers, key.as_bytes()]
            .into_iter()
            .chain(fields.iter().map(|field| field.name.as_bytes()));
        Ok(texts
            .chain(fields.iter().map(|field| &*field.data))
            .collect::<Vec<_>>()
            .concat())
    }

    /// The sample that [`Self::to_message`] was called on.
    #[doc(hidden)]
    pub fn from_message(mut message: Bytes) -> Result<Self> {
        let mut parse = || {
            let mut number = || usize::try_from(message.try_get_u64_le().ok()?).ok();
            let (index, key_bytes) = (number()?, number()?);
            let labels = (0..number()?)
                .map(|_| u32::try_from(number()?).ok())
                .collect::<Option<_>>()?;
            let lengths: Vec<_> = (0..number()?)
                .map(|_| number().zip(number()))
                .collect::<Option<_>>()?;
            let mut text = |bytes| {
                String::from_utf8(
                    (bytes <= message.len())
                        .then(|| message.split_to(bytes))?
                        .into(),
                )
                .ok()
            };
            let key = text(key_bytes)?;
            let fields: Vec<_> = lengths
                .into_iter()
                .map(|(name_bytes, bytes)| Some((text(name_bytes)?, bytes)))
                .collect::<Option<_>>()?;
            Some(Self::sent(index, (key, labels, fields), message.clone()))
        };
        parse().ok_or_else(|| Error::data("these bytes are not a sample"))
    }
}
