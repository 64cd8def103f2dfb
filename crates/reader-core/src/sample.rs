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
    pub(crate) extent: Bytes,
    pub(crate) index: usize,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Origin {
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
        Ok(self.find(None)?.data)
    }

    /// The bytes of a field, without a copy. `mask` stands for `mask.png` if no other field starts
    /// so. Fails with [`ErrorKind::NotFound`] if there is no such field.
    pub fn field(&self, name: &str) -> Result<Cow<'_, [u8]>> {
        Ok(self.find(Some(name))?.data)
    }

    /// As [`Self::field`], or for `None` as [`Self::image`], as bytes that share the sample's
    /// memory and can outlive it.
    pub fn view(&self, name: Option<&str>) -> Result<Bytes> {
        Ok(match self.find(name)?.data {
            Cow::Borrowed(data) => self.extent.slice_ref(data),
            Cow::Owned(data) => data.into(),
        })
    }

    #[inline]
    pub(crate) fn parse(&self) -> Result<Fields<'_>> {
        match &self.origin {
            Origin::Split(split, position) => {
                let fields = split.codec(*position).fields(&self.extent);
                fields.map_err(|error| self.with_place(Error::data(error)))
            }
            Origin::Message(header) => Ok(header.fields(&self.extent)),
        }
    }

    #[inline]
    pub(crate) fn find(&self, name: Option<&str>) -> Result<Field<'_>> {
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

    pub(crate) fn place(&self) -> String {
        match &self.origin {
            Origin::Split(split, position) => split.describe(*position),
            Origin::Message(header) => format!("key {:?}", header.key),
        }
    }

    pub(crate) fn with_place(&self, error: Error) -> Error {
        error.at(self.place())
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
        self.with_place(error.suggest(asked.unwrap_or_default(), others))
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
pub(crate) fn find_field(fields: &[Field<'_>], name: &str) -> Result<usize, String> {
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
