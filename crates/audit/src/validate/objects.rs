//! Checks the annotations of samples whose bytes are at hand.
//!
//! The data is whole whatever they say, so all these findings are warnings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardpack_format::Codec;
use shardpack_objects::{Image, Parser, Parsers, ProblemKind};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorExt, ErrorKind, Result};

use crate::content::MAX_FINDINGS_PER_CODE;
use crate::finding::Finding;

const CODES: [(ProblemKind, &str); 6] = [
    (ProblemKind::Malformed, "malformed-annotation"),
    (ProblemKind::UnknownClass, "unknown-class"),
    (ProblemKind::WrongSize, "wrong-size"),
    (ProblemKind::EmptyBox, "empty-box"),
    (ProblemKind::InvertedBox, "inverted-box"),
    (ProblemKind::BoxOutside, "box-outside"),
];

/// `None` if the dataset has no annotations, or is too damaged to tell how to read them.
pub(super) fn parsers(
    catalog: &Catalog,
    findings: &mut Vec<Finding>,
) -> Result<Option<Arc<Parsers>>> {
    if !catalog.appears_annotated()? {
        return Ok(None);
    }
    match catalog.object_parsers() {
        Ok(parsers) => Ok(Some(Arc::clone(parsers))),
        Err(error) if error.kind() == ErrorKind::Data => {
            let message = format!("the annotations were not checked: {}", error.message());
            findings.push(Finding::warning("unchecked-annotations", message));
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The findings about the extent of one sample. Its objects' labels are added to `labels`.
pub(super) fn check(
    parser: &Parser,
    codec: &Codec,
    extent: &[u8],
    image: Image,
    labels: &mut BTreeSet<u32>,
) -> Vec<Finding> {
    let unreadable = |error| {
        let message = format!("its annotations were not checked: {error}");
        vec![Finding::warning("unchecked-annotations", message)]
    };
    let decompressed = match codec.compression.decompress(extent) {
        Ok(decompressed) => decompressed,
        Err(error) => return unreadable(error),
    };
    let fields = match codec.fields(decompressed.as_deref().unwrap_or(extent)) {
        Ok(fields) => fields,
        Err(error) => return unreadable(error),
    };
    let mut findings = Vec::new();
    for problem in parser.check(&fields, image, labels) {
        let codes = CODES.iter().filter(|(kind, _)| *kind == problem.kind);
        findings.extend(codes.map(|(_, code)| Finding::warning(code, &problem.cause)));
    }
    findings
}

/// Keeps the first findings of each of these codes, and counts the rest in a last one.
pub(super) fn shorten(findings: &mut Vec<Finding>) {
    let mut counts = BTreeMap::from(CODES.map(|(_, code)| (code, 0)));
    findings.retain(|finding| {
        let Some(count) = counts.get_mut(finding.code) else {
            return true;
        };
        *count += 1;
        *count <= MAX_FINDINGS_PER_CODE
    });
    findings.extend(crate::content::unlisted_counts(counts));
}
