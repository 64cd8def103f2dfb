//! Samples that have been read into one buffer and checked, on their way to the caller.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::{mem, vec};

use bytes::Bytes;
use shardpack_runtime::Result;

use crate::spans::Place;

pub(crate) struct Member<E = Extent> {
    /// What the caller knows the sample by.
    pub(crate) tag: usize,
    pub(crate) place: Place,
    pub(crate) extent: E,
}

pub(crate) type FetchedSample = Member<Result<Bytes>>;

pub(crate) enum Extent {
    /// Where it lies in the buffer.
    Within(Range<usize>),
    /// It was decompressed or read again, or could not be had.
    Apart(Result<Bytes>),
}

/// Extents are copied out, since one that shared the buffer would keep all of it alive, unless it
/// is the only one or [`Fetched::share`] was called.
pub(crate) struct Fetched {
    bytes: Bytes,
    members: vec::IntoIter<Member>,
    is_shared: bool,
}

struct SharedBuffer(Arc<Bytes>);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Fetched {
    pub(super) fn new(bytes: Bytes, members: Vec<Member>) -> Self {
        Self {
            bytes,
            is_shared: members.len() == 1,
            members: members.into_iter(),
        }
    }

    /// Makes the extents share the buffer, unless they do. The result is alive while any of them
    /// is.
    pub(crate) fn share(&mut self) -> Option<Weak<Bytes>> {
        if self.is_shared {
            return None;
        }
        let buffer = Arc::new(mem::take(&mut self.bytes));
        let in_use = Arc::downgrade(&buffer);
        self.bytes = Bytes::from_owner(SharedBuffer(buffer));
        self.is_shared = true;
        Some(in_use)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.members.len() == 0
    }
}

impl Iterator for Fetched {
    type Item = FetchedSample;

    #[inline]
    fn next(&mut self) -> Option<FetchedSample> {
        let Member { tag, place, extent } = self.members.next()?;
        let extent = match extent {
            Extent::Apart(extent) => extent,
            Extent::Within(all) if self.is_empty() && all.len() == self.bytes.len() => {
                Ok(mem::take(&mut self.bytes))
            }
            Extent::Within(range) if self.is_shared => Ok(self.bytes.slice(range)),
            Extent::Within(range) => Ok(Bytes::copy_from_slice(&self.bytes[range])),
        };
        Some(Member { tag, place, extent })
    }
}
