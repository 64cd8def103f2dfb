//! The last member of a manifest, which is the BLAKE3 of all the bytes before it.

use crate::Error;

const OPENING: &[u8] = b"\"fingerprint\": \"";
const CLOSING: &[u8] = b"\"\n}\n";
const DIGITS: usize = 64;
/// The member, and the end of the file after it.
pub(super) const SEAL_BYTES: usize = OPENING.len() + DIGITS + CLOSING.len();

/// Adds the member to a pretty-printed JSON object, and returns its value.
pub(super) fn append(json: &mut Vec<u8>) -> String {
    json.truncate(json.len() - b"\n}".len());
    json.extend_from_slice(b",\n  ");
    let fingerprint = blake3::hash(json).to_hex().to_string();
    json.extend_from_slice(OPENING);
    json.extend_from_slice(fingerprint.as_bytes());
    json.extend_from_slice(CLOSING);
    fingerprint
}

/// Fails unless the file ends with the fingerprint of its other bytes.
pub(super) fn verify(file: &[u8]) -> Result<(), Error> {
    let (sealed, seal) = file.split_at(file.len().saturating_sub(SEAL_BYTES));
    let stored = seal
        .strip_prefix(OPENING)
        .and_then(|rest| rest.strip_suffix(CLOSING));
    let Some(stored) = stored else {
        return Err(Error::malformed(why_missing(file)));
    };
    let computed = blake3::hash(sealed).to_hex();
    if stored == computed.as_bytes() {
        return Ok(());
    }
    Err(Error::Checksum {
        what: "the manifest".into(),
        stored: stored.escape_ascii().to_string(),
        computed: computed.to_string(),
    })
}

fn why_missing(file: &[u8]) -> &'static str {
    if file.ends_with(b"\r\n") {
        "its line endings were changed to CRLF (with git, mark it `-text` in .gitattributes)"
    } else if file.starts_with(b"version https://git-lfs") {
        "it is a Git LFS pointer (run `git lfs pull`)"
    } else {
        "it does not end with a fingerprint: it was cut or edited, or is not a shardpack manifest"
    }
}
