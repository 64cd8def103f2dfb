//! Writes a manifest as JSON, and parses and validates one.

use serde::{Deserialize, Serialize};

use super::fingerprint;
use super::schema::{Manifest, Segment, Shard};
use crate::{Error, limits, names};

/// The version of the format that this crate reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// What a reader must check before it trusts the meaning of anything else.
#[derive(Serialize, Deserialize)]
struct Preamble {
    format_version: u32,
    requires: Vec<String>,
}

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    preamble: Preamble,
    #[serde(flatten)]
    manifest: &'a Manifest,
}

impl Manifest {
    /// Returns the file's bytes, and sets [`Self::fingerprint`] to the hash that ends them.
    pub fn seal(&mut self) -> Vec<u8> {
        let document = Document {
            preamble: Preamble {
                format_version: FORMAT_VERSION,
                requires: Vec::new(),
            },
            manifest: self,
        };
        let mut bytes =
            serde_json::to_vec_pretty(&document).expect("a manifest has only string keys");
        self.fingerprint = fingerprint::append(&mut bytes);
        bytes
    }

    /// Parses a manifest. Fails if any byte has changed, or if it needs a newer reader.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        fingerprint::verify(bytes)?;
        let preamble = serde_json::from_slice(bytes).map_err(invalid_json)?;
        check_supported(&preamble)?;
        let manifest = serde_json::from_slice(bytes).map_err(invalid_json)?;
        validate(&manifest).map_err(Error::Malformed)?;
        Ok(manifest)
    }
}

fn invalid_json(error: serde_json::Error) -> Error {
    Error::malformed(format!("it is not a valid shardpack manifest: {error}"))
}

fn check_supported(preamble: &Preamble) -> Result<(), Error> {
    let version = preamble.format_version;
    if version != FORMAT_VERSION {
        return Err(Error::Unsupported(format!("format version {version}")));
    }
    if let Some(feature) = preamble.requires.first() {
        return Err(Error::Unsupported(format!("the feature {feature:?}")));
    }
    Ok(())
}

fn validate(manifest: &Manifest) -> Result<(), String> {
    for path in manifest.files() {
        if !names::is_inside(path.as_bytes()) {
            return Err(format!(
                "it names {path:?}, which is not inside the dataset's folder"
            ));
        }
    }
    for name in manifest.splits.keys() {
        if !names::is_split_name(name) {
            return Err(format!("{name:?} is not a valid name for a split"));
        }
    }
    for table in manifest.generations.iter().flat_map(|it| &it.objects) {
        if table.keypoints.as_ref().is_some_and(|it| !it.is_valid()) {
            return Err("it describes keypoints that cannot be".into());
        }
    }
    manifest.segments().try_for_each(validate_segment)
}

fn validate_segment(segment: &Segment) -> Result<(), String> {
    let index = &segment.index;
    let path = &index.path;
    // Each sample takes index bytes, so a count cannot promise more than the files hold.
    let max_samples = limits::SEGMENT_SAMPLES.min(index.bytes);
    let max_head_bytes = limits::INDEX_HEAD_BYTES.min(index.essential_bytes());
    if segment.samples() > max_samples || index.head_bytes > max_head_bytes {
        return Err(format!("it gives impossible sizes for {path:?}"));
    }
    let mut neighbours = segment.shards.windows(2);
    if !neighbours.all(|pair| are_of_one_kind(&pair[0], &pair[1])) {
        return Err(format!("the shards of {path:?} are not all of one kind"));
    }
    Ok(())
}

fn are_of_one_kind(a: &Shard, b: &Shard) -> bool {
    a.format == b.format && a.compression == b.compression && a.owned == b.owned
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::manifest::fingerprint::SEAL_BYTES;
    use crate::manifest::{IndexFile, Split};

    fn manifest(index_path: &str) -> Manifest {
        let index = IndexFile {
            path: index_path.into(),
            bytes: 9,
            blake3: "0".into(),
            head_bytes: 4,
            head_crc32: 1,
            entry_point_bytes: 0,
        };
        let segments = vec![Segment {
            generation: 1,
            mixed: true,
            index,
            shards: Vec::new(),
            fields: BTreeMap::new(),
        }];
        let splits = [("train".into(), Split { segments })].into();
        Manifest {
            classes: vec!["é\"".into()],
            splits,
            ..Manifest::default()
        }
    }

    fn edited_and_sealed(from: &str, to: &str) -> Vec<u8> {
        let bytes = manifest("train-g1.index").seal();
        let body = str::from_utf8(&bytes[..bytes.len() - SEAL_BYTES]).unwrap();
        let body = body.replace(from, to);
        let hash = blake3::hash(body.as_bytes());
        format!("{body}\"fingerprint\": \"{hash}\"\n}}\n").into_bytes()
    }

    #[test]
    fn a_sealed_manifest_parses_to_itself_and_no_changed_byte_does() {
        let mut original = manifest("train-g1.index");
        let bytes = original.seal();
        assert_eq!(Manifest::parse(&bytes).unwrap(), original);
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(Manifest::parse(&changed).is_err(), "byte {at}");
            assert!(Manifest::parse(&bytes[..at]).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn newer_versions_and_unknown_features_are_refused_by_name() {
        let newer = edited_and_sealed("\"format_version\": 1", "\"format_version\": 2");
        let error = Manifest::parse(&newer).unwrap_err();
        assert!(error.to_string().contains("format version 2"));

        let unknown = edited_and_sealed("\"requires\": []", "\"requires\": [\"warp\"]");
        let error = Manifest::parse(&unknown).unwrap_err();
        assert!(error.to_string().contains("\"warp\""));
    }

    #[test]
    fn unknown_members_are_ignored() {
        let extended = edited_and_sealed("\"mixed\"", "\"later\": [1], \"mixed\"");
        assert!(Manifest::parse(&extended).is_ok());
    }

    #[test]
    fn paths_outside_the_folder_are_refused() {
        let error = Manifest::parse(&manifest("../secret").seal()).unwrap_err();
        assert!(error.to_string().contains("not inside"));
    }
}
