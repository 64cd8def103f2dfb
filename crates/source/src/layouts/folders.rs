//! Folders give the splits and the classes: `[split/][class/]…/image`.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::Layout;
use crate::SkipKind;
use crate::draft::Draft;
use crate::paths::{as_text, examples, is_container, is_one_of, is_split_word, split_first};

pub(super) const LAYOUT: Layout = Layout {
    name: "folders",
    description: "",
    needs: "images",
    fits: |_| Ok(true),
    arrange,
};

/// Every top folder is a class, whatever it is called.
pub(super) const CLASSES: Layout = Layout {
    name: "classes",
    arrange: arrange_as_classes,
    ..LAYOUT
};

const NEVER_CLASSES: [&str; 4] = ["images", "imgs", "jpegimages", "annotations"];

/// Each split's name, unless there is just the one, and its folder with the closing slash.
type Roots = BTreeMap<Option<String>, Vec<u8>>;

pub(super) fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    // A download often has everything inside one `data` or `images` folder.
    let open = draft.open_images(b"");
    let wrapper = match Vec::from_iter(image_folders(draft, b""))[..] {
        [only]
            if is_container(only) && draft.open_images(&with_slash(only)).len() == open.len() =>
        {
            with_slash(only)
        }
        _ => Vec::new(),
    };
    let roots = match split_roots(draft, &wrapper)? {
        roots if roots.contains_key(&None) && image_folders(draft, &wrapper).len() < 2 => {
            [(None, Vec::new())].into()
        }
        roots => roots,
    };
    arrange_roots(draft, &roots);
    let options = draft.options;
    let has_other_labels =
        options.labels.is_some() || options.label_regex.is_some() || options.lists_classes();
    match draft
        .classes
        .names
        .iter()
        .find(|name| is_one_of(&NEVER_CLASSES, name.as_bytes()))
    {
        Some(name) if !has_other_labels => {
            let cause = format!(
                "its folders {} do not look like classes, as one is {name}",
                examples(&draft.classes.names)
            );
            Err(Error::usage(cause).remedy(
                "pass --layout classes, --no-labels, --labels or --with, or leave some out with --exclude",
            ))
        }
        _ => Ok(()),
    }
}

fn arrange_as_classes(draft: &mut Draft<'_>) -> Result<()> {
    arrange_roots(draft, &[(None, Vec::new())].into());
    Ok(())
}

fn arrange_roots(draft: &mut Draft<'_>, roots: &Roots) {
    for (split, root) in roots {
        let root = &inner_root(draft, root);
        let classes = if draft.options.no_labels {
            BTreeSet::new()
        } else {
            class_folders(draft, root)
        };
        let ids: BTreeMap<&[u8], u32> = classes
            .into_iter()
            .map(|name| (name, draft.classes.id(&as_text(name))))
            .collect();
        for image in draft.open_images(&roots[split]) {
            let label = draft
                .path(image)
                .strip_prefix(&**root)
                .and_then(split_first)
                .and_then(|(folder, _)| ids.get(folder));
            draft
                .add(image, split.as_deref(), roots[split].len())
                .into_iter()
                .for_each(|sample| sample.labels.extend(label.copied()));
        }
    }
    for image in draft.open_images(b"") {
        draft.reject(
            image,
            SkipKind::BadLabel,
            "it lies outside the split folders; move it into one",
        );
    }
    let splits = if roots.contains_key(&None) {
        ""
    } else {
        "split folders with "
    };
    draft.source.description = format!(
        "{splits}{}",
        if draft.classes.names.is_empty() {
            "images"
        } else {
            "class folders"
        }
    );
}

/// Where a split's class folders are: in `train/` or, if that holds nothing else, in `train/images/`.
fn inner_root(draft: &Draft<'_>, root: &[u8]) -> Vec<u8> {
    match Vec::from_iter(image_folders(draft, root))[..] {
        [only]
            if draft.source.layout != CLASSES.name
                && (is_container(only) || root.strip_suffix(b"/") == Some(only)) =>
        {
            [root, only, b"/"].concat()
        }
        _ => root.to_vec(),
    }
}

fn with_slash(name: &[u8]) -> Vec<u8> {
    [name, b"/"].concat()
}

/// The folders directly below `root` in which any of these paths lie.
fn folders_below<'a>(root: &[u8], paths: impl Iterator<Item = &'a [u8]>) -> BTreeSet<&'a [u8]> {
    let mut names: Vec<&[u8]> = paths
        .filter_map(|path| Some(split_first(path.strip_prefix(root)?)?.0))
        .collect();
    names.dedup();
    names.into_iter().collect()
}

fn image_folders<'a>(draft: &Draft<'a>, root: &[u8]) -> BTreeSet<&'a [u8]> {
    folders_below(
        root,
        draft
            .open_images(root)
            .into_iter()
            .map(|image| draft.path(image)),
    )
}

/// The split that a folder such as `val`, `test1` or `train_images` holds.
fn split_of(name: &[u8]) -> Option<String> {
    let (word, rest) = name.split_at(
        name.iter()
            .position(|byte| !byte.is_ascii_alphabetic())
            .unwrap_or(name.len()),
    );
    let rest = rest
        .strip_prefix(b"_")
        .or_else(|| rest.strip_prefix(b"-"))
        .unwrap_or(rest);
    let is_split = is_split_word(word)
        && (rest.iter().all(u8::is_ascii_digit) || is_container(rest) || rest == b"set");
    is_split.then(|| as_text(word).to_lowercase())
}

fn split_roots(draft: &Draft<'_>, top: &[u8]) -> Result<Roots> {
    let (splits, others): (Vec<&[u8]>, Vec<&[u8]>) = image_folders(draft, top)
        .into_iter()
        .partition(|name| split_of(name).is_some());
    let root = |name: &[u8]| [top, name, b"/"].concat();
    let nested = |name: &&[u8]| !image_folders(draft, &root(name)).is_empty();
    // A lone `train` beside `bus` and `car` is a class, unless it alone has folders within.
    let is_class = |name| {
        !others.is_empty() && (!nested(name) || others.len() > 2 && others.iter().all(nested))
    };
    if splits.is_empty() || matches!(splits.as_slice(), [only] if is_class(only)) {
        return Ok([(None, top.to_vec())].into());
    }
    let roots: Roots = splits
        .iter()
        .map(|name| (split_of(name), root(name)))
        .collect();
    if others.is_empty() && roots.len() == splits.len() {
        return Ok(roots);
    }
    let cause = format!(
        "its folders could be splits or classes: {}",
        examples(splits.iter().take(3).chain(&others))
    );
    Err(Error::usage(cause).remedy(
        "pass --layout classes, leave some out with --exclude, or pack each split by itself, as in `pack SOURCE/val DEST --split val`",
    ))
}

/// The class folders of one split. An empty folder counts, so that it keeps the ids of later ones.
fn class_folders<'a>(draft: &mut Draft<'a>, root: &[u8]) -> BTreeSet<&'a [u8]> {
    let (listing, with_images) = (draft.listing, image_folders(draft, root));
    if draft.source.layout != CLASSES.name && with_images.iter().all(|name| is_container(name))
        || with_images.is_empty()
    {
        if let Some(name) = crate::paths::folders(root)
            .last()
            .map(|(name, _)| name)
            .filter(|name| is_container(name))
        {
            let name = printable(name);
            draft.warn(
                "no-labels",
                format!(
                    "{name} is not taken for a class, so the images in {} have no labels",
                    printable(root)
                ),
            );
        }
        return BTreeSet::new();
    }
    let with_files = folders_below(root, listing.others.iter().map(|file| &*file.path));
    let left_out = folders_below(
        root,
        listing.images[listing.images_under(root)]
            .iter()
            .map(|file| &*file.path),
    );
    let all = listing
        .folders
        .iter()
        .filter_map(|path| path.strip_prefix(root))
        .filter(|name| !name.contains(&b'/'));
    let (no_class, empty): (Vec<&[u8]>, Vec<&[u8]>) = all
        .filter(|name| !left_out.contains(name))
        .partition(|name| with_files.contains(name));
    let shown = |names: &[&[u8]]| examples(names.iter().map(|name| [root, name].concat()));
    if !empty.is_empty() {
        draft.warn(
            "empty-class",
            format!("empty class folders keep their ids: {}", shown(&empty)),
        );
    }
    if !no_class.is_empty() {
        draft.warn(
            "not-a-class",
            format!(
                "folders with files but no images are not classes: {}",
                shown(&no_class)
            ),
        );
    }
    with_images.into_iter().chain(empty).collect()
}
