//! Decodes a shard's images on other threads, while its bytes are read and hashed.

use std::collections::VecDeque;
use std::sync::Arc;

use shardpack_codec::Format;
use shardpack_format::Codec;
use shardpack_reader::Bytes;
use shardpack_storage::{Pool, Result, Task, cores};

use crate::Finding;

pub(super) struct ImageChecks<'a> {
    pool: &'a Pool,
    codec: Arc<Codec>,
    most_started: usize,
    started: VecDeque<(usize, Task<Vec<Finding>>)>,
    findings: Vec<(usize, Finding)>,
}

impl<'a> ImageChecks<'a> {
    pub(super) fn new(pool: &'a Pool, codec: Arc<Codec>) -> Self {
        Self { pool, codec, most_started: 8 * cores(), started: VecDeque::new(), findings: Vec::new() }
    }

    /// Starts on the extent of the shard's sample with this number.
    pub(super) fn add(&mut self, at: usize, extent: Bytes) -> Result<()> {
        let codec = Arc::clone(&self.codec);
        self.started.push_back((at, self.pool.spawn(move || Ok(check(&codec, &extent)))));
        self.wait_until(self.most_started)
    }

    /// All findings, each with the number of its sample.
    pub(super) fn finish(mut self) -> Result<Vec<(usize, Finding)>> {
        self.wait_until(0).map(|()| self.findings)
    }

    fn wait_until(&mut self, left: usize) -> Result<()> {
        for (at, task) in self.started.drain(..self.started.len().saturating_sub(left)) {
            self.findings.extend(task.wait()?.into_iter().map(|finding| (at, finding)));
        }
        Ok(())
    }
}

fn check(codec: &Codec, extent: &[u8]) -> Vec<Finding> {
    let plain = codec.compression.decompress(extent);
    let fields = match plain
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|plain| codec.fields(plain.as_deref().unwrap_or(extent)))
    {
        Ok(fields) => fields,
        Err(error) => return vec![Finding::error("decode", error.to_string())],
    };
    let images = fields
        .iter()
        .filter(|field| field.name.rsplit('.').next().and_then(Format::from_extension).is_some());
    let findings = images.filter_map(|field| match shardpack_codec::check(&field.data) {
        Ok(None) => None,
        Ok(Some(oddity)) => {
            Some(Finding::warning("irregular-image", format!("its {} decodes, but {oddity}", field.name)))
        }
        Err(error) => {
            Some(Finding::error("decode", format!("its {} cannot be decoded: {error}", field.name)))
        }
    });
    findings.collect()
}
