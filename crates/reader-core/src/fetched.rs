//! Samples that have been read into one buffer and checked, on their way to the caller.

use std::ops::Range;
use std::sync::{Arc, Weak};
use std::vec;

use bytes::Bytes;
use shardpack_runtime::Result;

use crate::spans::Place;

/// A sample's tag, place and extent.
pub(crate) type Member = (usize, Place, Extent);

pub(crate) enum Extent {
    /// Where it lies in the buffer.
    Within(Range<usize>),
    /// It was decompressed or read again, or could not be had.
    Apart(Result<Bytes>),
}

/// It yields each sample's tag, place and extent.
///
/// Extents are copied out, since one that shared the buffer would keep all of it alive, unless it is
/// the only one or [`Fetched::lend`] was called.
pub(crate) struct Fetched {
    bytes: Bytes,
    members: vec::IntoIter<Member>,
    shares: bool,
}

impl Fetched {
    pub(crate) fn new(bytes: Bytes, members: Vec<Member>) -> Self {
        Self {
            bytes,
            shares: members.len() == 1,
            members: members.into_iter(),
        }
    }

    /// Makes the extents share the buffer, unless they do. The result is alive for as long as any of them is.
    pub(crate) fn lend(&mut self) -> Option<Weak<Bytes>> {
        struct Loan(Arc<Bytes>);
        impl AsRef<[u8]> for Loan {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let loan = (!self.shares).then(|| Loan(Arc::new(std::mem::take(&mut self.bytes))))?;
        let watch = Arc::downgrade(&loan.0);
        (self.bytes, self.shares) = (Bytes::from_owner(loan), true);
        Some(watch)
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.members.len() == 0
    }
}

impl Iterator for Fetched {
    type Item = (usize, Place, Result<Bytes>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (tag, place, extent) = self.members.next()?;
        let extent = match extent {
            Extent::Apart(extent) => extent,
            Extent::Within(all) if self.is_spent() && all.len() == self.bytes.len() => {
                Ok(std::mem::take(&mut self.bytes))
            }
            Extent::Within(range) if self.shares => Ok(self.bytes.slice(range)),
            Extent::Within(range) => Ok(Bytes::copy_from_slice(&self.bytes[range])),
        };
        Some((tag, place, extent))
    }
}
