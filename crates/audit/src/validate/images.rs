//! Decodes a shard's images on other threads, while its bytes are read and hashed.

use std::collections::VecDeque;
use std::sync::Arc;

use shardpack_codec::Format;
use shardpack_format::{Codec, Field};
use shardpack_reader_core::Bytes;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Pool, Result, Task};

use crate::Finding;

pub(super) struct ImageChecks<'a> {
    pool: &'a Pool,
    codec: Arc<Codec>,
    /// The shard's full name.
    shard: String,
    most_started: usize,
    started: VecDeque<(usize, Task<Vec<Finding>>)>,
    findings: Vec<(usize, Finding)>,
}

impl<'a> ImageChecks<'a> {
    pub(super) fn new(pool: &'a Pool, codec: Arc<Codec>, shard: String) -> Self {
        Self {
            pool,
            codec,
            shard,
            most_started: 8 * cores(),
            started: VecDeque::new(),
            findings: Vec::new(),
        }
    }

    /// Starts on the extent of the shard's sample with this number.
    pub(super) fn add(&mut self, at: usize, extent: Bytes) -> Result<()> {
        let codec = Arc::clone(&self.codec);
        self.started
            .push_back((at, self.pool.spawn(move || check(&codec, &extent))));
        self.wait_until(self.most_started)
    }

    /// All findings, each with the number of its sample.
    pub(super) fn finish(mut self) -> Result<Vec<(usize, Finding)>> {
        self.wait_until(0).map(|()| self.findings)
    }

    fn wait_until(&mut self, left: usize) -> Result<()> {
        for (at, task) in self
            .started
            .drain(..self.started.len().saturating_sub(left))
        {
            let findings = task
                .wait()
                .map_err(|error| error.at(format!("{}, sample {at}", self.shard)))?;
            self.findings
                .extend(findings.into_iter().map(|finding| (at, finding)));
        }
        Ok(())
    }
}

/// Fails if there is no memory for an image, which is no finding about the dataset.
fn check(codec: &Codec, extent: &[u8]) -> Result<Vec<Finding>> {
    let plain = codec.compression.decompress(extent);
    let fields = match plain
        .as_ref()
        .map_err(Clone::clone)
        .and_then(|plain| codec.fields(plain.as_deref().unwrap_or(extent)))
    {
        Ok(fields) => fields,
        Err(error) => return Ok(vec![Finding::error("decode", error.to_string())]),
    };
    let images = fields.iter().filter(|field| {
        field
            .name
            .rsplit('.')
            .next()
            .and_then(Format::from_extension)
            .is_some()
    });
    let mut findings = Vec::new();
    for Field { name, data } in images {
        match shardpack_codec::check(data) {
            Ok(None) => {}
            Ok(Some(oddity)) => {
                findings.push(Finding::warning(
                    "irregular-image",
                    format!("its {name} decodes, but {oddity}"),
                ));
            }
            Err(error @ shardpack_codec::Error::OutOfMemory { .. }) => {
                return Err(Error::usage(format!(
                    "its {name} cannot be checked: {error}"
                )));
            }
            Err(error) => findings.push(Finding::error(
                "decode",
                format!("its {name} cannot be decoded: {error}"),
            )),
        }
    }
    Ok(findings)
}
