//! What shardpack's own crates ask of a sample, beyond what its users are promised.

use std::borrow::Cow;

use bytes::Bytes;
use shardpack_format::Field;
use shardpack_objects::{Objects, Parsers};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::sample::{Origin, Sample};
use crate::{message, objects};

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

    /// The entry points of its image, from the index. They are empty if it has none, if it came
    /// from another process, or if they would take a request for this sample alone; see
    /// [`Read::fetch_entry_points`](crate::Read::fetch_entry_points). It may wait for the network.
    fn entry_points(&self) -> Result<Cow<'_, [u8]>>;

    /// A copy that takes [`Self::stored_bytes`], where a clone may keep a larger buffer alive.
    fn copied(&self) -> Self;

    /// A clone, for a view that has the sample at this index too.
    fn at_index(&self, index: usize) -> Self;

    /// Its shard, key and source path, safe to print.
    fn describe(&self) -> String;

    /// Names this sample in an error about it.
    fn add_context(&self, error: Error) -> Error {
        error.at(self.describe())
    }

    /// Its objects, in the pixels of its image as that is stored. Fails with
    /// [`ErrorKind::Data`](shardpack_runtime::ErrorKind::Data) if its annotations are malformed.
    /// The first call may scan the dataset, as [`crate::DatasetExt::object_classes`] does.
    fn objects(&self) -> Result<Objects>;

    /// The same by other parsers than its dataset's own, such as those of a partial scan.
    fn objects_by(&self, parsers: &Parsers) -> Result<Objects>;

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
        self.find(name)
    }

    fn all_fields(&self) -> Result<Vec<Field<'_>>> {
        Ok(self.parse()?.into_vec())
    }

    #[inline]
    fn extent(&self) -> &[u8] {
        &self.extent
    }

    #[inline]
    fn entry_points(&self) -> Result<Cow<'_, [u8]>> {
        match &self.origin {
            Origin::Split(split, position) => split.entry_points(*position),
            Origin::Message(_) => Ok(Cow::Borrowed(&[])),
        }
    }

    fn copied(&self) -> Self {
        Self {
            extent: Bytes::copy_from_slice(&self.extent),
            ..self.clone()
        }
    }

    fn at_index(&self, index: usize) -> Self {
        Self {
            index,
            ..self.clone()
        }
    }

    fn describe(&self) -> String {
        self.place()
    }

    fn objects(&self) -> Result<Objects> {
        objects::of(self, None)
    }

    fn objects_by(&self, parsers: &Parsers) -> Result<Objects> {
        objects::of(self, Some(parsers))
    }

    fn to_message(&self) -> Result<Vec<u8>> {
        let key = self.key()?;
        let labels = self.labels()?;
        let objects = objects::context(self)?;
        Ok(message::encode(
            self.index,
            &key,
            &labels,
            &self.parse()?,
            &objects,
        ))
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
    use shardpack_runtime::ErrorKind;

    use super::*;

    fn sample_with(names: &[&str]) -> Sample {
        let fields: Vec<_> = names.iter().map(|n| Field::new(n, n.as_bytes())).collect();
        let message = message::encode(7, "k", &[3, 1], &fields, &Default::default());
        Sample::from_message(message.into()).unwrap()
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
    fn a_message_that_ends_before_its_last_field_is_refused() {
        let message = Bytes::from(sample_with(&["jpg"]).to_message().unwrap());
        let data_start = message.windows(3).rposition(|it| it == b"jpg").unwrap();
        for length in 0..data_start + "jpg".len() {
            assert!(Sample::from_message(message.slice(..length)).is_err());
        }
    }
}
