//! The last step of discovery: every file goes into a split's samples or among the skipped.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::draft::{Draft, Entry, Fate};
use crate::file_kinds::is_image;
use crate::{Skip, SkipKind, Source, SourceFile, Split, keys};

pub(crate) fn into_source(draft: Draft<'_>) -> Source {
    let Draft {
        listing,
        mut source,
        mut fates,
        used,
        classes,
        ..
    } = draft;
    let mut splits: BTreeMap<Rc<str>, Vec<usize>> = BTreeMap::new();
    let mut skip = |file: &SourceFile, kind, reason: &str| {
        source.skipped.push(Skip::new(&file.path, kind, reason))
    };
    let unused = format!(
        "it is no sample or field in this layout ({})",
        source.layout
    );
    for (image, (file, fate)) in listing.images.iter().zip(&fates).enumerate() {
        match fate {
            Fate::Sample(Entry { split, .. }) => {
                splits.entry(Rc::clone(split)).or_default().push(image)
            }
            Fate::Excluded => skip(
                file,
                SkipKind::Excluded,
                "--include, --exclude or --list leaves it out",
            ),
            Fate::Open => skip(file, SkipKind::Unused, &unused),
            Fate::Reserved => skip(
                file,
                SkipKind::Unused,
                "no image that is packed has its stem",
            ),
            Fate::Field | Fate::Settled => {}
        }
    }
    for (file, _) in listing.others.iter().zip(used).filter(|(_, used)| !used) {
        let reason = "it is neither an image of a type that can be packed nor a field of one";
        match is_image(&file.path) {
            true => skip(file, SkipKind::Excluded, "--ext leaves it out"),
            false => skip(file, SkipKind::NotImage, reason),
        }
    }
    for (name, mut images) in splits {
        keys::make_unique(
            &listing.images,
            &mut fates,
            &mut images,
            &mut source.skipped,
        );
        let finish = |image: usize| match std::mem::replace(&mut fates[image], Fate::Settled) {
            Fate::Sample(entry) => Some(entry.sample.finish(&listing.images[image])),
            _ => None,
        };
        source.splits.push(Split {
            name: name.to_string(),
            samples: images.into_iter().filter_map(finish).collect(),
        });
    }
    source.classes = classes.names;
    source.skipped.sort_by(|a, b| a.path.cmp(&b.path));
    source.skipped.dedup();
    source
}
