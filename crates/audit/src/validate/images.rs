//! Decodes a shard's images on other threads, while its bytes are read and hashed.

use std::collections::VecDeque;
use std::sync::Arc;

use shardpack_codec::{Format, find_entry_points};
use shardpack_format::{Codec, Field, image_field};
use shardpack_reader_core::Bytes;
use shardpack_runtime::{Error, ErrorExt, Result, Task, Workers};

use crate::finding::{Finding, Severity};

const MAX_PENDING_PER_WORKER: usize = 8;

/// Tasks and findings each go with the number of their sample in the shard.
pub(super) struct ImageChecks<'a> {
    decoders: &'a Workers,
    codec: Arc<Codec>,
    /// The shard's full name.
    shard: String,
    pending: VecDeque<(usize, Task<Vec<Finding>>)>,
    findings: Vec<(usize, Finding)>,
}

impl<'a> ImageChecks<'a> {
    pub(super) fn new(decoders: &'a Workers, codec: Arc<Codec>, shard: String) -> Self {
        Self {
            decoders,
            codec,
            shard,
            pending: VecDeque::new(),
            findings: Vec::new(),
        }
    }

    /// Starts on the extent of a sample, with the entry points that are stored for it.
    pub(super) fn add(
        &mut self,
        number: usize,
        extent: Bytes,
        entry_points: Option<Vec<u8>>,
    ) -> Result<()> {
        let codec = Arc::clone(&self.codec);
        let check = move || check_sample(&codec, &extent, entry_points.as_deref());
        let task = self.decoders.spawn(check);
        self.pending.push_back((number, task));
        self.wait(MAX_PENDING_PER_WORKER * self.decoders.count())
    }

    pub(super) fn finish(mut self) -> Result<Vec<(usize, Finding)>> {
        self.wait(0)?;
        Ok(self.findings)
    }

    /// Waits for the oldest tasks, until no more than `max_pending` are left.
    fn wait(&mut self, max_pending: usize) -> Result<()> {
        let excess = self.pending.len().saturating_sub(max_pending);
        for (number, task) in self.pending.drain(..excess) {
            let locate = |error: Error| error.at(format!("{}, sample {number}", self.shard));
            for finding in task.wait().map_err(locate)? {
                self.findings.push((number, finding));
            }
        }
        Ok(())
    }
}

fn check_sample(codec: &Codec, extent: &[u8], entry_points: Option<&[u8]>) -> Result<Vec<Finding>> {
    let malformed = |error| Ok(vec![Finding::error("decode", format!("{error}"))]);
    let decompressed = match codec.compression.decompress(extent) {
        Ok(decompressed) => decompressed,
        Err(error) => return malformed(error),
    };
    let fields = match codec.fields(decompressed.as_deref().unwrap_or(extent)) {
        Ok(fields) => fields,
        Err(error) => return malformed(error),
    };
    let mut findings = Vec::new();
    let main = image_field(fields.iter().map(|field| field.name));
    for (at, field) in fields.iter().enumerate() {
        let extension = field.name.rsplit('.').next();
        let Some(format) = extension.and_then(Format::from_extension) else {
            continue;
        };
        let Some(mut finding) = check_image(field)? else {
            continue;
        };
        // Version 1 passed a dataset whatever such a field held.
        if !format.is_native() && Some(at) != main {
            finding.severity = Severity::Warning;
        }
        findings.push(finding);
    }
    if let (Some(at), Some(stored)) = (main, entry_points) {
        findings.extend(check_entry_points(&fields[at], stored));
    }
    Ok(findings)
}

fn check_entry_points(Field { name, data }: &Field<'_>, stored: &[u8]) -> Option<Finding> {
    const REMEDY: &str = "`shardpack index DATASET --entry-points` finds them anew";
    if find_entry_points(data) == stored {
        return None;
    }
    if stored.is_empty() {
        let message = format!("the index lacks the entry points of its {name}; {REMEDY}");
        return Some(Finding::warning("entry-points", message));
    }
    let message = format!("the index has other entry points than its {name} gives; {REMEDY}");
    Some(Finding::error("entry-points", message))
}

/// A warning if the header of a sample's image shows more than 8 bits a sample.
pub(super) fn check_depth(codec: &Codec, extent: &[u8]) -> Option<Finding> {
    let decompressed = codec.compression.decompress(extent).ok()?;
    let fields = codec
        .fields(decompressed.as_deref().unwrap_or(extent))
        .ok()?;
    let Field { name, data } = &fields[image_field(fields.iter().map(|field| field.name))?];
    let bits = shardpack_codec::probe(data).ok()?.bits;
    if bits <= 8 {
        return None;
    }
    let message = format!(
        "its {name} has {bits} bits a sample, as others in its shard may; a loader cuts those to 8, \
         so that greys above 255 turn white, unless it has mode=\"F\""
    );
    Some(Finding::warning("high-bit-depth", message))
}

/// Fails if there is no memory for the image, which is no finding about the dataset.
fn check_image(Field { name, data }: &Field<'_>) -> Result<Option<Finding>> {
    match shardpack_codec::check(data) {
        Ok(None) => Ok(None),
        Ok(Some(irregularity)) => {
            let message = format!("its {name} decodes, but {irregularity}");
            Ok(Some(Finding::warning("irregular-image", message)))
        }
        Err(error @ shardpack_codec::Error::OutOfMemory { .. }) => {
            let cause = format!("its {name} cannot be checked: {error}");
            Err(Error::usage(cause))
        }
        Err(error) => {
            let message = format!("its {name} cannot be decoded: {error}");
            Ok(Some(Finding::error("decode", message)))
        }
    }
}
