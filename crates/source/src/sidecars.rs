//! Files that lie beside an image and share its stem become its fields.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::draft::Draft;
use crate::listing::tidy;
use crate::paths::split_extension;
use crate::{Role, SourceFile};

/// What a file with this extension is to the image beside it.
pub(crate) fn role(extension: &[u8], labelled_otherwise: bool) -> Option<Role> {
    match extension.to_ascii_lowercase().as_slice() {
        b"json" => Some(Role::Field("json".into())),
        b"txt" => Some(Role::Field("txt".into())),
        b"caption" => Some(Role::Field("caption".into())),
        b"xml" => Some(Role::Field("xml".into())),
        // Readers take a `cls` field for the label, so where it is not, it goes by another name.
        b"cls" if labelled_otherwise => Some(Role::Field("cls.txt".into())),
        b"cls" => Some(Role::Label),
        _ => None,
    }
}

pub(crate) fn attach(draft: &mut Draft<'_>) {
    let options = draft.options;
    let labelled_otherwise = options.no_labels || options.labels.is_some() || options.label_regex.is_some();
    let named: Vec<String> = options.ext.iter().map(|extension| tidy(extension)).collect();
    let mut by_stem: HashMap<Vec<u8>, Vec<(&SourceFile, Role)>> = HashMap::new();
    for file in &draft.listing.others {
        let (stem, extension) = split_extension(&file.path);
        let named = || named.iter().find(|name| name.as_bytes().eq_ignore_ascii_case(extension));
        if let Some(role) =
            role(extension, labelled_otherwise).or_else(|| Some(Role::Field(named()?.clone().into())))
        {
            by_stem.entry(composed(stem)).or_default().push((file, role));
        }
    }
    for image in if by_stem.is_empty() { Vec::new() } else { draft.images() } {
        // Some tools write `1.jpg.json` for `1.jpg`.
        let beside = [split_extension(draft.path(image)).0, draft.path(image)]
            .map(|stem| by_stem.get(&composed(stem)));
        beside
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|(file, role)| draft.attach(image, file, role.clone()));
    }
}

fn composed(name: &[u8]) -> Vec<u8> {
    str::from_utf8(name)
        .ok()
        .filter(|name| !name.is_ascii())
        .map_or_else(|| name.to_vec(), |name| name.nfc().collect::<String>().into())
}
