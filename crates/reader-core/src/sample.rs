//! One sample, and the way from its bytes to its fields.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::{Field, Fields, LABEL_FIELD, image_field};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use crate::message;
use crate::split::Split;

/// A sample whose bytes have passed their checksum. Clones are cheap.
///
/// The key and labels are looked up in the index only when asked for, so that reading an image
/// touches no more of the index than one row. That lookup fails if the index is damaged there.
#[derive(Clone)]
pub struct Sample {
    extent: Bytes,
    index: usize,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    /// It was read from this position.
    Split(Arc<Split>, u64),
    /// It came from another process.
    Message(Box<message::Header>),
}

impl Sample {
    #[inline]
    pub(crate) fn new(split: &Arc<Split>, position: u64, index: usize, extent: Bytes) -> Self {
        Self {
            extent,
            index,
            origin: Origin::Split(Arc::clone(split), position),
        }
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
            Origin::Message(header) => Ok(header.key.clone()),
        }
    }

    /// Its label, or the first of several.
    pub fn label(&self) -> Result<Option<u32>> {
        match &self.origin {
            Origin::Split(split, _) if split.labels_from_samples => {
                Ok(stored_label(&self.parse()?))
            }
            Origin::Split(split, position) => {
                let (index, within) = split.index(*position);
                index.label(within)
            }
            Origin::Message(header) => Ok(header.labels.first().copied()),
        }
    }

    /// All its labels.
    pub fn labels(&self) -> Result<Vec<u32>> {
        match &self.origin {
            Origin::Split(split, position) => {
                let (index, within) = split.index(*position);
                index.labels(within)
            }
            Origin::Message(header) => Ok(header.labels.clone()),
        }
    }

    /// The names of its fields, sorted.
    pub fn fields(&self) -> Result<Vec<&str>> {
        Ok(self.parse()?.iter().map(|field| field.name).collect())
    }

    /// The bytes of its image, whatever the format. Fails with [`ErrorKind::NotFound`] if it has
    /// none.
    #[inline]
    pub fn image(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.named_field(None)?.data)
    }

    /// The bytes of a field, without a copy. `mask` stands for `mask.png` if no other field starts
    /// so. Fails with [`ErrorKind::NotFound`] if there is no such field.
    pub fn field(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        Ok(self.named_field(Some(name))?.data)
    }

    /// As [`Self::field`], or for `None` as [`Self::image`], as bytes that share the sample's
    /// memory and can outlive it.
    pub fn view(&self, name: Option<&str>) -> Result<Bytes> {
        Ok(match self.named_field(name)?.data {
            Cow::Borrowed(data) => self.extent.slice_ref(data),
            Cow::Owned(data) => data.into(),
        })
    }

    #[inline]
    fn parse(&self) -> Result<Fields<'_>> {
        match &self.origin {
            Origin::Split(split, position) => {
                let fields = split.codec(*position).fields(&self.extent);
                fields.map_err(|error| self.add_context(Error::data(error)))
            }
            Origin::Message(header) => Ok(header.fields(&self.extent)),
        }
    }

    /// The error for a field that was `asked` for, where the sample has `what` instead.
    #[cold]
    fn no_such_field(&self, what: &str, asked: Option<&str>, fields: &[Field<'_>]) -> Error {
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        let cause = format!("it has {what}; its fields are {names:?}");
        let stems = names.iter().filter_map(|name| stem(name));
        let known = names.iter().copied().chain(stems);
        let others = known.filter(|&name| Some(name) != asked);
        let error = Error::new(ErrorKind::NotFound, cause);
        self.add_context(error.suggest(asked.unwrap_or_default(), others))
    }
}

fn stored_label(fields: &[Field<'_>]) -> Option<u32> {
    let field = fields.iter().find(|field| field.name == LABEL_FIELD)?;
    str::from_utf8(&field.data).ok()?.parse().ok()
}

fn stem(field_name: &str) -> Option<&str> {
    field_name.rsplit_once('.').map(|(stem, _)| stem)
}

/// The place of the field with this name, or else of the only one with this stem. The error says
/// what there is instead.
fn find_field(fields: &[Field<'_>], name: &str) -> Result<usize, String> {
    if let Some(at) = fields.iter().position(|field| field.name == name) {
        return Ok(at);
    }
    let mut by_stem = (0..fields.len()).filter(|&at| stem(fields[at].name) == Some(name));
    match (by_stem.next(), by_stem.next()) {
        (Some(only), None) => Ok(only),
        (None, _) => Err(format!("no field {name:?}")),
        _ => Err(format!("several fields that {name:?} could mean")),
    }
}

impl fmt::Debug for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sample")
            .field("index", &self.index)
            .field("key", &self.key())
            .finish_non_exhaustive()
    }
}

/// What shardpack's own crates ask of a [`Sample`].
pub trait SampleExt: Sized {
    /// Whether asking for its key or labels may wait for the network, to fetch a page of the index.
    fn may_wait(&self) -> bool;

    /// As [`Sample::field`], or for `None` as [`Sample::image`], with the field's full name.
    fn named_field(&self, name: Option<&str>) -> Result<Field<'_>>;

    /// All its fields, sorted by name.
    fn all_fields(&self) -> Result<Vec<Field<'_>>>;

    /// Its bytes with their headers, as a shard that is not compressed has them.
    fn extent(&self) -> &[u8];

    /// Its size in its shard, before any compression.
    fn stored_bytes(&self) -> usize {
        self.extent().len()
    }

    /// Its shard, key and source path, safe to print.
    fn describe(&self) -> String;

    /// Names this sample in an error about it.
    fn add_context(&self, error: Error) -> Error {
        error.at(self.describe())
    }

    /// The whole sample as bytes, for [`Self::from_message`] in another process.
    fn to_message(&self) -> Result<Vec<u8>>;

    /// The sample that [`Self::to_message`] was called on.
    fn from_message(message: Bytes) -> Result<Self>;
}

impl SampleExt for Sample {
    #[inline]
    fn may_wait(&self) -> bool {
        matches!(&self.origin, Origin::Split(split, _) if split.has_remote_pages)
    }

    #[inline]
    fn named_field(&self, name: Option<&str>) -> Result<Field<'_>> {
        let mut fields = self.parse()?;
        let found = match name {
            Some(name) => find_field(&fields, name),
            None => {
                let names = fields.iter().map(|field| field.name);
                image_field(names).ok_or_else(|| "no image".to_owned())
            }
        };
        match found {
            Ok(at) => Ok(fields.swap_remove(at)),
            Err(what) => Err(self.no_such_field(&what, name, &fields)),
        }
    }

    fn all_fields(&self) -> Result<Vec<Field<'_>>> {
        Ok(self.parse()?.into_vec())
    }

    #[inline]
    fn extent(&self) -> &[u8] {
        &self.extent
    }

    fn describe(&self) -> String {
        match &self.origin {
            Origin::Split(split, position) => split.describe(*position),
            Origin::Message(header) => format!("key {:?}", header.key),
        }
    }

    fn to_message(&self) -> Result<Vec<u8>> {
        let key = self.key()?;
        let labels = self.labels()?;
        Ok(message::encode(self.index, &key, &labels, &self.parse()?))
    }

    fn from_message(mut bytes: Bytes) -> Result<Self> {
        let Some((index, header)) = message::decode(&mut bytes) else {
            return Err(Error::data("these bytes are not a sample"));
        };
        Ok(Self {
            extent: bytes,
            index,
            origin: Origin::Message(Box::new(header)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_with(names: &[&str]) -> Sample {
        let fields: Vec<_> = names.iter().map(|n| Field::new(n, n.as_bytes())).collect();
        Sample::from_message(message::encode(7, "k", &[3, 1], &fields).into()).unwrap()
    }

    #[test]
    fn a_stem_stands_for_the_only_field_that_has_it() {
        let sample = sample_with(&["a.png", "a.txt", "b", "b.png", "mask.png"]);
        assert_eq!(*sample.field("mask").unwrap(), *b"mask.png");
        assert_eq!(*sample.field("b").unwrap(), *b"b");
        let ambiguous = sample.field("a").unwrap_err();
        assert!(ambiguous.cause().starts_with("it has several fields"));
        let mistyped = sample.field("msak").unwrap_err();
        assert_eq!(mistyped.kind(), ErrorKind::NotFound);
        assert!(mistyped.to_string().ends_with("did you mean \"mask\"?"));
    }

    #[test]
    fn a_message_keeps_all_of_a_sample() {
        let message = sample_with(&["jpg", "txt"]).to_message().unwrap();
        let sample = Sample::from_message(message.into()).unwrap();
        assert_eq!(sample.index(), 7);
        assert_eq!(sample.key().unwrap(), "k");
        assert_eq!(sample.labels().unwrap(), [3, 1]);
        assert_eq!(sample.fields().unwrap(), ["jpg", "txt"]);
        assert_eq!(*sample.image().unwrap(), *b"jpg");
    }

    #[test]
    fn a_message_that_ends_in_its_header_is_refused() {
        let message = Bytes::from(sample_with(&["jpg"]).to_message().unwrap());
        for length in 0..message.len() - "jpg".len() {
            assert!(Sample::from_message(message.slice(..length)).is_err());
        }
    }
}
