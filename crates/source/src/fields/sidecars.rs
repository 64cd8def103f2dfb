//! Files that lie beside an image and share its stem become its fields.

use std::collections::HashMap;

use crate::builder::SourceBuilder;
use crate::file_kinds::sidecar_role;
use crate::paths::{split_extension, without_extension};
use crate::{Role, SourceFile, text};

pub(crate) fn attach(builder: &mut SourceBuilder<'_>) {
    let sidecars = sidecars_by_stem(builder);
    if sidecars.is_empty() {
        return;
    }
    for image in builder.sample_images() {
        let path = builder.path(image);
        // Some tools write `1.jpg.json` for `1.jpg`.
        for stem in [without_extension(path), path] {
            let Some(files) = sidecars.get(&nfc(stem)) else {
                continue;
            };
            for (file, role) in files {
                builder.attach(image, file, role.clone());
            }
        }
    }
}

fn sidecars_by_stem<'a>(
    builder: &SourceBuilder<'a>,
) -> HashMap<Vec<u8>, Vec<(&'a SourceFile, Role)>> {
    let options = builder.options;
    let labelled_otherwise =
        options.no_labels || options.labels.is_some() || options.label_regex.is_some();
    let named = options.tidy_extensions();
    let role_if_named = |extension: &[u8]| {
        let is_same = |name: &&String| name.as_bytes().eq_ignore_ascii_case(extension);
        let name = named.iter().find(is_same)?;
        Some(Role::Field(name.clone().into()))
    };
    let mut by_stem: HashMap<_, Vec<_>> = HashMap::new();
    for file in &builder.listing.others {
        let (stem, extension) = split_extension(&file.path);
        let role = sidecar_role(extension, labelled_otherwise);
        if let Some(role) = role.or_else(|| role_if_named(extension)) {
            by_stem.entry(nfc(stem)).or_default().push((file, role));
        }
    }
    by_stem
}

fn nfc(name: &[u8]) -> Vec<u8> {
    match str::from_utf8(name) {
        Ok(name) => text::nfc(name).into_owned().into(),
        Err(_) => name.to_vec(),
    }
}
