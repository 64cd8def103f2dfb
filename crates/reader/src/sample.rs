use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use shardpack_format::{Field, ShardFormat, image_field};
use shardpack_storage::{Error, ErrorKind, Result};

use crate::split::Split;

/// A sample whose bytes have passed their checksum. Clones are cheap.
///
/// The key and labels are looked up in the index only when asked for, so that reading an image
/// touches no more of the index than one row. That lookup fails if the index is damaged there.
#[derive(Clone)]
pub struct Sample {
    extent: Bytes,
    format: ShardFormat,
    index: usize,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Split(Arc<Split>, u64),
    /// It came from another process, with its key and labels.
    Sent(Box<(String, Vec<u32>)>),
}

impl Sample {
    #[inline]
    pub(crate) fn new(split: &Arc<Split>, place: &crate::spans::Place, index: usize, extent: Bytes) -> Self {
        let origin = Origin::Split(Arc::clone(split), place.position);
        Self { extent, format: split.shards[place.shard].format, index, origin }
    }

    /// Its position in the dataset or view that it was read from.
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its key.
    pub fn key(&self) -> Result<String> {
        match &self.origin {
            Origin::Split(split, position) => {
                let (index, within) = split.index(*position);
                index.key(within)
            }
            Origin::Sent(sent) => Ok(sent.0.clone()),
        }
    }

    /// Its label, or the first of several.
    pub fn label(&self) -> Result<Option<u32>> {
        Ok(self.labels()?.first().copied())
    }

    /// All its labels.
    pub fn labels(&self) -> Result<Vec<u32>> {
        match &self.origin {
            Origin::Split(split, position) => {
                let (index, within) = split.index(*position);
                index.labels(within)
            }
            Origin::Sent(sent) => Ok(sent.1.clone()),
        }
    }

    /// The names of its fields, sorted.
    pub fn fields(&self) -> Result<Vec<&str>> {
        Ok(self.parse()?.iter().map(|field| field.name).collect())
    }

    /// The bytes of its image, whatever the format. Fails with [`ErrorKind::NotFound`] if it has none.
    #[inline]
    pub fn image(&self) -> Result<Bytes> {
        Ok(self.named_field(None)?.1)
    }

    /// The bytes of a field, without a copy. `mask` stands for `mask.png` if no other field starts
    /// so. Fails with [`ErrorKind::NotFound`] if there is no such field.
    pub fn field(&self, name: &str) -> Result<Bytes> {
        Ok(self.named_field(Some(name))?.1)
    }

    /// As [`Self::field`], or for `None` as [`Self::image`], with the field's full name.
    #[inline]
    pub fn named_field(&self, name: Option<&str>) -> Result<(&str, Bytes)> {
        let fields = self.parse()?;
        let Some(name) = name else {
            let image = image_field(fields.iter().map(|field| field.name)).map(|at| &fields[at]);
            return image
                .map(|image| (image.name, self.share(image)))
                .ok_or_else(|| self.lacks("no image", &fields));
        };
        let mut by_stem =
            fields.iter().filter(|field| field.name.rsplit_once('.').is_some_and(|(s, _)| s == name));
        match (fields.iter().find(|field| field.name == name), by_stem.next(), by_stem.next()) {
            (Some(field), ..) | (None, Some(field), None) => Ok((field.name, self.share(field))),
            (None, None, _) => Err(self.lacks(&format!("no field {name:?}"), &fields)),
            _ => Err(self.lacks(&format!("several fields that {name:?} could mean"), &fields)),
        }
    }

    /// The whole sample as bytes, for [`Self::from_message`] in another process of the same release.
    pub fn to_message(&self) -> Result<Vec<u8>> {
        let (key, labels) = (self.key()?, self.labels()?);
        let mut message = vec![u8::from(self.format == ShardFormat::TfRecord)];
        message
            .extend([self.index, key.len(), labels.len()].into_iter().flat_map(|n| (n as u64).to_le_bytes()));
        message.extend(key.bytes().chain(labels.into_iter().flat_map(u32::to_le_bytes)));
        message.extend_from_slice(&self.extent);
        Ok(message)
    }

    /// The sample that [`Self::to_message`] was called on.
    pub fn from_message(mut message: Bytes) -> Result<Self> {
        let mut parse = || {
            let format =
                if message.try_get_u8().ok()? == 1 { ShardFormat::TfRecord } else { ShardFormat::Tar };
            let mut count = || usize::try_from(message.try_get_u64_le().ok()?).ok();
            let (index, key_bytes, labels) = (count()?, count()?, count()?);
            let key = String::from_utf8(message.get(..key_bytes)?.to_vec()).ok()?;
            message.advance(key_bytes);
            let labels = (0..labels).map(|_| message.try_get_u32_le().ok()).collect::<Option<_>>()?;
            Some(Self {
                extent: message.clone(),
                format,
                index,
                origin: Origin::Sent(Box::new((key, labels))),
            })
        };
        parse().ok_or_else(|| Error::data("these bytes are not a sample"))
    }

    /// Names the shard and the key in an error about this sample.
    pub fn blame(&self, error: Error) -> Error {
        match &self.origin {
            Origin::Split(split, position) => split.blame(*position, error),
            Origin::Sent(sent) => error.at(format!("key {:?}", sent.0)),
        }
    }

    /// Copies the bytes out of the larger read that they came in, which they would keep alive.
    pub(crate) fn into_owned(mut self) -> Self {
        self.extent = Bytes::copy_from_slice(&self.extent);
        self
    }

    #[inline]
    fn parse(&self) -> Result<Vec<Field<'_>>> {
        self.format.fields(&self.extent).map_err(|error| self.blame(Error::data(error)))
    }

    #[inline]
    fn share(&self, field: &Field<'_>) -> Bytes {
        match &field.data {
            Cow::Borrowed(data) => self.extent.slice_ref(data),
            Cow::Owned(data) => Bytes::copy_from_slice(data),
        }
    }

    fn lacks(&self, what: &str, fields: &[Field<'_>]) -> Error {
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        self.blame(Error::new(ErrorKind::NotFound, format!("it has {what}; its fields are {names:?}")))
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample").field("index", &self.index).field("key", &self.key()).finish_non_exhaustive()
    }
}
