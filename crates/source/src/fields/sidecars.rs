//! Files that lie beside an image and share its stem become its fields.

use std::collections::HashMap;
use std::path::Path;

use crate::builder::{SampleBuilder, SourceBuilder};
use crate::file_kinds::sidecar_role;
use crate::paths::{
    as_text, extension, folders, is_container, is_for_annotations, is_one_of, split_extension,
    without_extension,
};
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
    if builder.source.layout == "folders" {
        attach_xml_from_sibling_folders(builder);
    }
}

/// Tools write VOC's XML for `images/1.jpg` to `annotations/1.xml`, `labels/1.xml` and the like.
fn attach_xml_from_sibling_folders(builder: &mut SourceBuilder<'_>) {
    let is_given = |path: &[u8]| {
        let mut given = builder.options.with.iter();
        given.any(|(_, folder)| {
            folders(path).any(|(name, _)| Path::new(folder).ends_with(as_text(name)))
        })
    };
    let mut by_stem = HashMap::new();
    for file in builder.unused_files() {
        if is_one_of(&["xml"], extension(&file.path))
            && let Some(stem) = stem_without_folder(&file.path, is_for_annotations)
            && !is_given(&file.path)
        {
            by_stem.insert(stem, file);
        }
    }
    if by_stem.is_empty() {
        return;
    }
    for image in builder.sample_images() {
        let has_xml = |sample: &SampleBuilder| sample.field_names().any(|name| name == "xml");
        if let Some(stem) = stem_without_folder(builder.path(image), is_container)
            && let Some(file) = by_stem.get(&stem)
            && !builder.sample(image).is_some_and(has_xml)
        {
            builder.attach(image, file, Role::Field("xml".into()));
        }
    }
}

/// A path with no extension, and with no name for the last of its folders that passes a test.
fn stem_without_folder(path: &[u8], test: fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    let (name, end) = folders(path).filter(|(name, _)| test(name)).last()?;
    let above = &path[..end - name.len() - 1];
    Some(nfc(&[above, without_extension(&path[end - 1..])].concat()))
}

fn sidecars_by_stem<'a>(
    builder: &SourceBuilder<'a>,
) -> HashMap<Vec<u8>, Vec<(&'a SourceFile, Role)>> {
    let options = builder.options;
    let labelled_otherwise = options.no_labels || options.gives_labels();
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
