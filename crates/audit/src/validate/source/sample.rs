//! Compares one sample with the files that it was packed from.

use shardpack_format::index::{Hashes, Original, SourceFile};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, content_hash};
use shardpack_reader_core::{Dataset, Sample, SegmentIndex};
use shardpack_runtime::{ErrorKind, Progress, Result, printable};

use super::fate::Fate;
use super::tree::{Checklist, Tree};
use crate::finding::Finding;

pub(super) const SYNC: &str = "`pack --sync` makes the dataset match the source";

/// Compares the samples of one segment.
pub(super) struct SampleComparer<'a> {
    pub(super) tree: &'a Tree<'a>,
    pub(super) checklist: &'a Checklist<'a>,
    /// The segment's split, unless another of its indexes is damaged.
    pub(super) dataset: Option<Dataset>,
    pub(super) index: &'a SegmentIndex,
    pub(super) progress: &'a dyn Progress,
}

impl SampleComparer<'_> {
    /// The finding is about the first file that is missing or differs.
    pub(super) fn compare(&self, position: u64) -> Result<Option<Finding>> {
        let sources = self.index.sources(position)?;
        let finding = self.first_difference(position, &sources)?;
        if finding.is_some() {
            // The others have not all been compared, so none is known to come back.
            for source in &sources {
                self.checklist.mark(&source.path, Fate::Changed);
            }
        }
        Ok(finding)
    }

    fn first_difference(&self, position: u64, sources: &[SourceFile]) -> Result<Option<Finding>> {
        let field_sizes = self.index.fields(position)?;
        let mut fields = Vec::new();
        for source in sources {
            let fate = match source.original {
                Original::Rewritten { .. } => Fate::Rewritten,
                _ => Fate::Restored,
            };
            let Some(file) = self.checklist.mark(&source.path, fate) else {
                if self.tree.is_in_missing_folder(&source.path) {
                    continue;
                }
                let message = format!("{} is not in the source; {SYNC}", printable(&source.path));
                return Ok(Some(Finding::error("source-missing", message)));
            };
            self.progress.advance(file.bytes);
            if source.bytes(&field_sizes) != Some(file.bytes) {
                return Ok(Some(changed(&file.path)));
            }
            let mut data = Vec::new();
            if let Err(skip) = file.read_into(self.tree.store_of(file), &mut data)? {
                let message = format!("{}: {}", printable(&skip.path), skip.reason);
                return Ok(Some(Finding::error("source-missing", message)));
            }
            let is_same = match &source.original {
                Original::Rewritten { hash, .. } => content_hash(&data) == *hash,
                Original::Kept(kept) => data == *kept,
                _ if source.field == LABEL_FIELD => {
                    let label = self.index.label(position)?;
                    label.is_some_and(|label| label.to_string().as_bytes() == data)
                }
                _ => {
                    fields.push(Field {
                        name: &source.field,
                        data: data.into(),
                    });
                    continue;
                }
            };
            if !is_same {
                return Ok(Some(changed(&file.path)));
            }
        }
        fields.sort_unstable_by_key(|field| field.name);
        let Some(name) = self.first_changed(position, &fields, &field_sizes)? else {
            return Ok(None);
        };
        let source = sources.iter().find(|source| source.field == name);
        Ok(source.map(|source| changed(&source.path)))
    }

    /// Takes the files that were packed unchanged, as sorted fields, and names one that differs.
    fn first_changed<'f>(
        &self,
        position: u64,
        fields: &[Field<'f>],
        field_sizes: &[(String, u32)],
    ) -> Result<Option<&'f str>> {
        if fields.is_empty() {
            return Ok(None);
        }
        let is_hashed = |name: &str| name != LABEL_FIELD && name != LABELS_FIELD;
        let hashed_fields = field_sizes.iter().filter(|(name, _)| is_hashed(name));
        let is_whole = fields.len() == hashed_fields.count();
        if is_whole && Hashes::of(fields) == self.index.hashes(position)? {
            return Ok(None);
        }
        // One hash stands for several fields, so it takes the sample itself to say which differs,
        // or to compare some where others were made or rewritten.
        let Some(sample) = self.read_sample(position)? else {
            return Ok(is_whole.then_some(fields[0].name));
        };
        for field in fields {
            let stored = sample.field(field.name);
            if !stored.is_ok_and(|stored| stored == field.data) {
                return Ok(Some(field.name));
            }
        }
        Ok(None)
    }

    /// `None` if it is damaged, which is a finding already.
    fn read_sample(&self, position: u64) -> Result<Option<Sample>> {
        let Some(dataset) = &self.dataset else {
            return Ok(None);
        };
        let key = self.index.key(position);
        match key.and_then(|key| dataset.get_by_key(&key)) {
            Err(error) if error.kind() == ErrorKind::Data => Ok(None),
            sample => sample.map(Some),
        }
    }
}

fn changed(path: &[u8]) -> Finding {
    let message = format!("{} differs from what was packed; {SYNC}", printable(path));
    Finding::error("source-changed", message)
}
