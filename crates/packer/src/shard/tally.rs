//! Counts of what was packed that the user may want to hear of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use shardpack_codec::Format;
use shardpack_format::Field;
use shardpack_format::manifest::Manifest;
use shardpack_reader_core::Catalog;
use shardpack_runtime::printable;

use super::images::Treated;
use super::shape::Shape;

/// Kinds past this many are not told apart, so that a tally stays small.
const MAX_KINDS: usize = 64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    samples: u64,
    /// What the samples would take with no compression.
    pub(crate) plain_bytes: u64,
    /// Samples by the names of their fields.
    pub(crate) fields: BTreeMap<String, Cases>,
    /// Samples by the shape of their JSON.
    pub(crate) json_shapes: BTreeMap<Shape, Cases>,
    /// Images whose extension is that of another format.
    pub(crate) misnamed: Cases,
    /// Images that decode, but not cleanly.
    pub(crate) irregular: Cases,
    /// JPEGs that could not be tiled.
    pub(crate) untiled: Cases,
    /// Samples with a `json` field that is not JSON, or a `txt` field that is not UTF-8.
    pub(crate) undecodable: Cases,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cases {
    pub(crate) count: u64,
    /// The path of the first one's image, and its position among all samples.
    pub(crate) first: String,
    pub(crate) first_position: u64,
}

impl Cases {
    fn add(&mut self, path: &[u8], position: u64) {
        if self.count == 0 {
            (self.first, self.first_position) = (printable(path), position);
        }
        self.count += 1;
    }

    fn merge(&mut self, later: &Self, offset: u64) {
        if self.count == 0 {
            (self.first, self.first_position) =
                (later.first.clone(), offset + later.first_position);
        }
        self.count += later.count;
    }
}

impl Tally {
    pub(crate) fn add(&mut self, path: &[u8], fields: &[Field<'_>]) {
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        self.fields
            .entry(names.join(", "))
            .or_default()
            .add(path, self.samples);
        for Field { name, data } in fields {
            let cases = match *name {
                "json" => {
                    match serde_json::from_slice(data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(data))
                    {
                        Ok(value) => self.json_shapes.entry(Shape::of(&value)).or_default(),
                        Err(_) => &mut self.undecodable,
                    }
                }
                "txt" if str::from_utf8(data).is_err() => &mut self.undecodable,
                _ => continue,
            };
            cases.add(path, self.samples);
        }
        self.samples += 1;
    }

    /// Notes if the image of the sample that is added next is not in the format that its path says.
    pub(crate) fn add_file(&mut self, path: &[u8], format: Format) {
        let extension = path
            .rsplit(|&byte| byte == b'.')
            .next()
            .and_then(|bytes| str::from_utf8(bytes).ok());
        if extension
            .and_then(Format::from_extension)
            .is_some_and(|named| named != format)
        {
            self.misnamed.add(path, self.samples);
        }
    }

    /// Notes what else is odd about that image.
    pub(crate) fn add_image(&mut self, path: &[u8], image: &Treated<'_>) {
        if image.is_irregular {
            self.irregular.add(path, self.samples);
        }
        if image.is_untiled {
            self.untiled.add(path, self.samples);
        }
    }

    /// Counts each segment by the fields of one of its samples. Damage is for `validate` to report.
    pub(crate) fn of_dataset(catalog: &Catalog, kept: &Manifest) -> Self {
        let mut tally = Self::default();
        for segment in kept.splits.values().flat_map(|split| &split.segments) {
            if let Ok(fields) = catalog.index(segment).and_then(|index| index.fields(0)) {
                let names: Vec<String> = fields.into_iter().map(|(name, _)| name).collect();
                tally.fields.entry(names.join(", ")).or_default().count += segment.samples();
            }
        }
        tally
    }

    pub(crate) fn merge(&mut self, later: &Self) {
        merge_kinds(&mut self.fields, &later.fields, self.samples);
        merge_kinds(&mut self.json_shapes, &later.json_shapes, self.samples);
        self.misnamed.merge(&later.misnamed, self.samples);
        self.irregular.merge(&later.irregular, self.samples);
        self.untiled.merge(&later.untiled, self.samples);
        self.undecodable.merge(&later.undecodable, self.samples);
        self.samples += later.samples;
        self.plain_bytes += later.plain_bytes;
    }
}

fn merge_kinds<K: Ord + Clone>(
    own: &mut BTreeMap<K, Cases>,
    later: &BTreeMap<K, Cases>,
    offset: u64,
) {
    for (kind, cases) in later {
        if own.len() < MAX_KINDS || own.contains_key(kind) {
            own.entry(kind.clone()).or_default().merge(cases, offset);
        }
    }
}
