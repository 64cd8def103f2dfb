//! Files that lie beside an image and share its stem become its fields.

use std::collections::HashMap;

use shardpack_storage::printable;

use crate::listing::{Listing, split_extension};
use crate::{Options, Role, Skip, SkipKind, Source, SourceFile};

/// What a file with this extension is to the image beside it.
pub(crate) fn role(extension: &[u8], no_labels: bool) -> Option<Role> {
    match extension.to_ascii_lowercase().as_slice() {
        b"json" => Some(Role::Field("json".into())),
        b"txt" => Some(Role::Field("txt".into())),
        // Readers take a `cls` field for the label, so where there is none it goes by another name.
        b"cls" if no_labels => Some(Role::Field("cls.txt".into())),
        b"cls" => Some(Role::Label),
        _ => None,
    }
}

pub(crate) fn attach(tree: &mut Listing, source: &mut Source, options: &Options) {
    let mut by_stem: HashMap<Vec<u8>, Vec<(usize, Role)>> = HashMap::new();
    for (at, (file, _)) in tree.others.iter().enumerate() {
        let (stem, extension) = split_extension(&file.path);
        if let Some(role) = role(extension, options.no_labels) {
            by_stem.entry(stem.to_vec()).or_default().push((at, role));
        }
    }
    for sample in source.splits.iter_mut().flat_map(|split| &mut split.samples) {
        let image = &sample.files[0].path;
        // Some tools write `1.jpg.json` for `1.jpg`.
        let beside = [split_extension(image).0, image].map(|stem| by_stem.get(stem));
        for (at, role) in beside.into_iter().flatten().flatten() {
            let (file, taken) = &mut tree.others[*at];
            *taken = true;
            match sample.files.iter().find(|other| other.role == *role) {
                Some(other) => {
                    let reason =
                        format!("it would be the same field as {}; remove one", printable(&other.path));
                    source.skipped.push(Skip::new(&file.path, SkipKind::Clash, reason));
                }
                None => sample.files.push(SourceFile { role: role.clone(), ..file.clone() }),
            }
        }
    }
}
