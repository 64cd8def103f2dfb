//! Counts of what was packed that the user may want to hear of.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use shardpack_codec::Format;
use shardpack_format::Field;
use shardpack_format::manifest::Manifest;
use shardpack_objects::voc_names;
use shardpack_reader_core::Catalog;
use shardpack_runtime::printable;

use super::images::{ProcessedImage, extension};
use super::json_type::JsonType;

/// Kinds past this many are not told apart, so that a receipt stays small.
const MAX_KINDS: usize = 64;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Stats {
    samples: u64,
    /// What the samples would take with no compression.
    pub(crate) plain_bytes: u64,
    /// Samples by the names of their fields.
    pub(crate) fields: BTreeMap<String, Occurrences>,
    /// Samples by the type of their JSON.
    pub(crate) json_types: BTreeMap<JsonType, Occurrences>,
    /// Images whose extension is that of another format.
    pub(crate) misnamed: Occurrences,
    /// Images that decode, but not cleanly.
    pub(crate) irregular: Occurrences,
    /// Images that are stored with more than 8 bits a sample.
    pub(crate) deep: Occurrences,
    /// Images that were rewritten with fewer bits than they had.
    pub(crate) narrowed: Occurrences,
    /// JPEGs that could not be tiled.
    pub(crate) untiled: Occurrences,
    /// Samples with a `json` field that is not JSON, or a `txt` field that is not UTF-8.
    pub(crate) undecodable: Occurrences,
    /// The classes in VOC's annotations, which no other file lists.
    pub(crate) voc_names: BTreeSet<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Occurrences {
    pub(crate) count: u64,
    /// The path of the first one's image, and its position among all samples.
    pub(crate) first: String,
    pub(crate) first_position: u64,
}

impl Occurrences {
    fn add(&mut self, path: &[u8], position: u64) {
        if self.count == 0 {
            self.first = printable(path);
            self.first_position = position;
        }
        self.count += 1;
    }

    fn merge(&mut self, later: &Self, offset: u64) {
        if self.count == 0 {
            self.first = later.first.clone();
            self.first_position = offset + later.first_position;
        }
        self.count += later.count;
    }
}

impl Stats {
    pub(crate) fn add(&mut self, path: &[u8], fields: &[Field<'_>]) {
        let position = self.samples;
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        let same_fields = self.fields.entry(names.join(", ")).or_default();
        same_fields.add(path, position);
        self.voc_names.extend(fields.iter().flat_map(voc_names));
        for Field { name, data } in fields {
            let occurrences = match *name {
                "json" => match json_type(data) {
                    Some(json_type) => self.json_types.entry(json_type).or_default(),
                    None => &mut self.undecodable,
                },
                "txt" if str::from_utf8(data).is_err() => &mut self.undecodable,
                _ => continue,
            };
            occurrences.add(path, position);
        }
        self.samples += 1;
    }

    /// Notes if the image of the sample that is added next is not in the format that its path says.
    pub(crate) fn add_file(&mut self, path: &[u8], format: Format) {
        let extension = str::from_utf8(extension(path)).ok();
        let named = extension.and_then(Format::from_extension);
        if named.is_some_and(|named| named != format) {
            self.misnamed.add(path, self.samples);
        }
    }

    /// Notes what else is odd about that image.
    pub(crate) fn add_image(&mut self, path: &[u8], image: &ProcessedImage<'_>) {
        if image.is_irregular {
            self.irregular.add(path, self.samples);
        }
        if image.info.bits > 8 {
            self.deep.add(path, self.samples);
        }
        if image.info.bits < image.before.bits {
            self.narrowed.add(path, self.samples);
        }
        if image.is_untiled {
            self.untiled.add(path, self.samples);
        }
    }

    /// Counts each segment by the fields of one of its samples. Damage is for `validate` to report.
    pub(crate) fn of_dataset(catalog: &Catalog, kept: &Manifest) -> Self {
        let mut stats = Self::default();
        for segment in kept.segments() {
            if let Ok(fields) = catalog.index(segment).and_then(|index| index.fields(0)) {
                let names: Vec<String> = fields.into_iter().map(|(name, _)| name).collect();
                stats.fields.entry(names.join(", ")).or_default().count += segment.samples();
            }
        }
        stats
    }

    pub(crate) fn merge(&mut self, later: &Self) {
        merge_kinds(&mut self.fields, &later.fields, self.samples);
        merge_kinds(&mut self.json_types, &later.json_types, self.samples);
        self.misnamed.merge(&later.misnamed, self.samples);
        self.irregular.merge(&later.irregular, self.samples);
        self.deep.merge(&later.deep, self.samples);
        self.narrowed.merge(&later.narrowed, self.samples);
        self.untiled.merge(&later.untiled, self.samples);
        self.undecodable.merge(&later.undecodable, self.samples);
        self.voc_names.extend(later.voc_names.iter().cloned());
        self.samples += later.samples;
        self.plain_bytes += later.plain_bytes;
    }
}

fn json_type(data: &[u8]) -> Option<JsonType> {
    let without_bom = data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(data);
    let value = serde_json::from_slice(without_bom).ok()?;
    Some(JsonType::of(&value))
}

fn merge_kinds<K: Ord + Clone>(
    own: &mut BTreeMap<K, Occurrences>,
    later: &BTreeMap<K, Occurrences>,
    offset: u64,
) {
    for (kind, occurrences) in later {
        if own.len() < MAX_KINDS || own.contains_key(kind) {
            own.entry(kind.clone())
                .or_default()
                .merge(occurrences, offset);
        }
    }
}
