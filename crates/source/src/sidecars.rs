//! Files that lie beside an image and share its stem become its fields.

use std::collections::HashMap;

use crate::draft::Draft;
use crate::file_kinds::{sidecar_role, tidy_extension};
use crate::paths::split_extension;
use crate::{Role, SourceFile, text};

pub(crate) fn attach(draft: &mut Draft<'_>) {
    let options = draft.options;
    let labelled_otherwise =
        options.no_labels || options.labels.is_some() || options.label_regex.is_some();
    let named: Vec<String> = options
        .ext
        .iter()
        .map(|extension| tidy_extension(extension))
        .collect();
    let mut by_stem: HashMap<Vec<u8>, Vec<(&SourceFile, Role)>> = HashMap::new();
    for file in &draft.listing.others {
        let (stem, extension) = split_extension(&file.path);
        let named = || {
            named
                .iter()
                .find(|name| name.as_bytes().eq_ignore_ascii_case(extension))
        };
        if let Some(role) = sidecar_role(extension, labelled_otherwise)
            .or_else(|| Some(Role::Field(named()?.clone().into())))
        {
            by_stem
                .entry(composed(stem))
                .or_default()
                .push((file, role));
        }
    }
    for image in if by_stem.is_empty() {
        Vec::new()
    } else {
        draft.images()
    } {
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
    str::from_utf8(name).map_or_else(
        |_| name.to_vec(),
        |name| text::composed(name).into_owned().into(),
    )
}
