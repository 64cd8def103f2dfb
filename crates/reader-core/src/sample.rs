//! One sample, and the way from its bytes to its fields.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use shardpack_format::{Field, Fields, LABEL_FIELD, image_field};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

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
    Split(Arc<Split>, u64),
    /// It came from another process.
    Sent(Box<Outline>),
}

/// A sample's key, its labels, and each field's name and length.
pub(crate) type Outline = (String, Vec<u32>, Vec<(String, usize)>);

impl Sample {
    /// A sample from another process. `fields` is their bytes, one after the other.
    pub(crate) fn sent(index: usize, outline: Outline, fields: Bytes) -> Self {
        Self {
            extent: fields,
            index,
            origin: Origin::Sent(Box::new(outline)),
        }
    }

    #[inline]
    pub(crate) fn new(
        split: &Arc<Split>,
        place: &crate::spans::Place,
        index: usize,
        extent: Bytes,
    ) -> Self {
        let origin = Origin::Split(Arc::clone(split), place.position);
        Self {
            extent,
            index,
            origin,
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
            Origin::Sent(sent) => Ok(sent.0.clone()),
        }
    }

    /// Its label, or the first of several.
    pub fn label(&self) -> Result<Option<u32>> {
        match &self.origin {
            Origin::Split(split, _) if split.labels_from_samples => {
                let fields = self.parse()?;
                let field = fields.iter().find(|field| field.name == LABEL_FIELD);
                Ok(field.and_then(|field| str::from_utf8(&field.data).ok()?.parse().ok()))
            }
            Origin::Split(split, position) => {
                let (index, within) = split.index(*position);
                index.label(within)
            }
            Origin::Sent(sent) => Ok(sent.1.first().copied()),
        }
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
    pub fn image(&self) -> Result<Cow<'_, [u8]>> {
        Ok(self.named_field(None)?.data)
    }

    /// The bytes of a field, without a copy. `mask` stands for `mask.png` if no other field starts
    /// so. Fails with [`ErrorKind::NotFound`] if there is no such field.
    pub fn field(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        Ok(self.named_field(Some(name))?.data)
    }

    /// As [`Self::field`], or for `None` as [`Self::image`], as bytes that
    /// share the sample's memory and can outlive it.
    pub fn view(&self, name: Option<&str>) -> Result<Bytes> {
        Ok(match self.named_field(name)?.data {
            Cow::Borrowed(data) => self.extent.slice_ref(data),
            Cow::Owned(data) => data.into(),
        })
    }

    #[inline]
    fn parse(&self) -> Result<Fields<'_>> {
        let mut rest = &self.extent[..];
        match &self.origin {
            Origin::Split(split, position) => split
                .codec(*position)
                .fields(rest)
                .map_err(|error| self.blame(Error::data(error))),
            Origin::Sent(sent) => Ok(sent
                .2
                .iter()
                .map(|(name, bytes)| Field::new(name, rest.split_off(..*bytes).unwrap_or_default()))
                .collect()),
        }
    }

    fn lacks(&self, what: &str, asked: Option<&str>, fields: &[Field<'_>]) -> Error {
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        let error = Error::new(
            ErrorKind::NotFound,
            format!("it has {what}; its fields are {names:?}"),
        );
        let stems = names
            .iter()
            .filter_map(|name| Some(name.rsplit_once('.')?.0));
        let known = names
            .iter()
            .copied()
            .chain(stems)
            .filter(|&name| Some(name) != asked);
        self.blame(error.suggest(asked.unwrap_or_default(), known))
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
    /// Whether asking for its key or labels may wait for the network, since its index is fetched page by page.
    fn may_wait(&self) -> bool;

    /// As [`Self::field`], or for `None` as [`Self::image`], with the field's full name.
    fn named_field(&self, name: Option<&str>) -> Result<Field<'_>>;

    /// All its fields, sorted by name.
    fn all_fields(&self) -> Result<Vec<Field<'_>>>;

    /// Its bytes with their headers, as a shard that is not compressed has them.
    fn extent(&self) -> &[u8];

    /// Its size in its shard, before any compression.
    fn stored_bytes(&self) -> usize;

    /// Its shard, key and source path, safe to print.
    fn describe(&self) -> String;

    /// Names this sample in an error about it.
    fn blame(&self, error: Error) -> Error;

    /// The whole sample as bytes, for [`Self::from_message`] in another process of the same release.
    fn to_message(&self) -> Result<Vec<u8>>;

    /// The sample that [`Self::to_message`] was called on.
    fn from_message(message: Bytes) -> Result<Self>;
}

impl SampleExt for Sample {
    fn may_wait(&self) -> bool {
        matches!(&self.origin, Origin::Split(split, _) if split.has_remote_pages)
    }

    #[inline]
    fn named_field(&self, name: Option<&str>) -> Result<Field<'_>> {
        let mut fields = self.parse()?;
        let names = fields.iter().map(|field| field.name);
        let at = match name {
            None => image_field(names).ok_or_else(|| "no image".to_owned()),
            Some(name) => {
                let has_stem = |(_, full): &(usize, &str)| {
                    full.rsplit_once('.').is_some_and(|(stem, _)| stem == name)
                };
                let mut by_stem = names.clone().enumerate().filter(has_stem);
                match (
                    names.clone().position(|full| full == name),
                    by_stem.next(),
                    by_stem.next(),
                ) {
                    (Some(at), ..) | (None, Some((at, _)), None) => Ok(at),
                    (None, None, _) => Err(format!("no field {name:?}")),
                    _ => Err(format!("several fields that {name:?} could mean")),
                }
            }
        };
        Ok(fields.swap_remove(at.map_err(|what| self.lacks(&what, name, &fields))?))
    }

    fn all_fields(&self) -> Result<Vec<Field<'_>>> {
        Ok(self.parse()?.into_vec())
    }

    fn extent(&self) -> &[u8] {
        &self.extent
    }

    fn stored_bytes(&self) -> usize {
        self.extent.len()
    }

    fn describe(&self) -> String {
        match &self.origin {
            Origin::Split(split, position) => split.describe(*position),
            Origin::Sent(sent) => format!("key {:?}", sent.0),
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.at(self.describe())
    }

    fn to_message(&self) -> Result<Vec<u8>> {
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

    fn from_message(mut message: Bytes) -> Result<Self> {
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
