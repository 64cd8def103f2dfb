//! The steps of one pass, whatever the kind of epoch.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::task::Poll;
use std::time::Duration;

use super::buckets::BucketSteps;
use super::even_steps::EvenSteps;
use super::feed::Feed;
use super::pick::Step;

/// The batches and the prefetcher each go through it at their own pace.
pub(crate) enum Schedule {
    Even(EvenSteps),
    Bucketed(BucketSteps),
    Fed(Feed),
}

/// One reader's way through a [`Schedule`].
pub(crate) enum Steps {
    Known(Box<dyn Iterator<Item = Step> + Send>),
    Fed(Receiver<Step>),
}

impl Schedule {
    /// How many steps it has. Only the host can know that of its sampler.
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Even(steps) => steps.count,
            Self::Bucketed(steps) => steps.remaining(),
            Self::Fed(_) => 0,
        }
    }

    pub(crate) fn steps(&mut self) -> Steps {
        match self {
            Self::Even(steps) => Steps::Known(Box::new((*steps).map(Step::from))),
            Self::Bucketed(steps) => Steps::Known(Box::new(steps.clone())),
            Self::Fed(feed) => Steps::Fed(feed.subscribe()),
        }
    }

    pub(crate) fn into_feed(self) -> Option<Feed> {
        match self {
            Self::Fed(feed) => Some(feed),
            _ => None,
        }
    }
}

impl Steps {
    /// The next step, or `None` after the last, unless the host gives neither within `limit`.
    pub(crate) fn next_within(&mut self, limit: Duration) -> Poll<Option<Step>> {
        match self {
            Self::Known(steps) => Poll::Ready(steps.next()),
            Self::Fed(steps) => match steps.recv_timeout(limit) {
                Err(RecvTimeoutError::Timeout) => Poll::Pending,
                received => Poll::Ready(received.ok()),
            },
        }
    }
}
