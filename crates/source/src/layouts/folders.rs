//! Folders give the splits and the classes: `[split/][class/]…/image`.

use std::collections::{BTreeSet, HashMap};

use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::layout::Layout;
use crate::builder::SourceBuilder;
use crate::paths::{
    as_text, examples, folder_below, folders, is_container, is_for_annotations, is_one_of,
    is_split_word, split_in_name, with_slash,
};
use crate::{SkipKind, SourceFile};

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
const PACK_EACH: &str = "pack each split by itself, as in `pack SOURCE/val DEST --split val`";

/// The folder that holds one split.
struct SplitRoot {
    /// `None` if the tree has no split folders.
    split: Option<String>,
    /// With its closing slash.
    path: Vec<u8>,
}

type FolderNames<'a> = BTreeSet<&'a [u8]>;

pub(super) fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let top = wrapper_folder(builder);
    let mut roots = split_roots(builder, &top)?;
    if roots.is_empty() {
        let has_classes = image_folders(builder, &top).len() >= 2;
        let path = if has_classes { top } else { Vec::new() };
        roots.push(SplitRoot { split: None, path });
    }
    arrange_roots(builder, &roots);
    check_class_names(builder)
}

fn arrange_as_classes(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let whole_tree = SplitRoot {
        split: None,
        path: Vec::new(),
    };
    arrange_roots(builder, &[whole_tree]);
    Ok(())
}

/// A download often has everything inside one `data` or `images` folder. Empty if it has not.
fn wrapper_folder(builder: &SourceBuilder<'_>) -> Vec<u8> {
    if let Some(only) = only_image_folder(builder, b"")
        && is_container(only)
    {
        let wrapper = with_slash(only);
        if builder.unassigned(&wrapper).len() == builder.unassigned(b"").len() {
            return wrapper;
        }
    }
    Vec::new()
}

fn check_class_names(builder: &SourceBuilder<'_>) -> Result<()> {
    let options = builder.options;
    if options.gives_labels() || options.lists_classes() {
        return Ok(());
    }
    let names = &builder.classes.names;
    if differ_in_split(names) {
        let cause = format!(
            "its folders {} look like splits, not classes",
            examples(names)
        );
        return Err(Error::usage(cause).remedy(format!("pass --layout classes, or {PACK_EACH}")));
    }
    let Some(name) = names
        .iter()
        .find(|name| is_one_of(&NEVER_CLASSES, name.as_bytes()))
    else {
        return Ok(());
    };
    let all = examples(names);
    let cause = format!("its folders {all} do not look like classes, as one is {name}");
    Err(Error::usage(cause).remedy(
        "pass --layout classes, --no-labels, --labels or --with, or leave some out with --exclude",
    ))
}

/// Whether two names differ only in a split, as `seg_train` and `seg_test` do, and `train_station`
/// and `test_tube` do not.
fn differ_in_split(names: &[String]) -> bool {
    let mut splits_by_rest = std::collections::HashMap::new();
    for name in names.iter().filter(|name| !is_split_word(name.as_bytes())) {
        let Some(split) = split_in_name(name.as_bytes()) else {
            continue;
        };
        let rest = name.to_lowercase().replacen(&split, "", 1);
        if *splits_by_rest.entry(rest).or_insert(split.clone()) != split {
            return true;
        }
    }
    false
}

fn arrange_roots(builder: &mut SourceBuilder<'_>, roots: &[SplitRoot]) {
    for root in roots {
        arrange_split(builder, root);
    }
    for image in builder.unassigned(b"") {
        let reason = "it lies outside the split folders; move it into one";
        builder.reject(image, SkipKind::BadLabel, reason);
    }
    let has_splits = roots.iter().all(|root| root.split.is_some());
    let has_classes = !builder.classes.names.is_empty();
    let splits = if has_splits {
        "split folders with "
    } else {
        ""
    };
    let content = if has_classes {
        "class folders"
    } else {
        "images"
    };
    builder.source.description = format!("{splits}{content}");
}

fn arrange_split(builder: &mut SourceBuilder<'_>, root: &SplitRoot) {
    let class_root = class_root(builder, &root.path);
    let mut ids = HashMap::new();
    if !builder.options.no_labels {
        for name in class_folders(builder, &class_root) {
            ids.insert(name, builder.classes.intern(&as_text(name)));
        }
    }
    for image in builder.unassigned(&root.path) {
        let class = folder_below(&class_root, builder.path(image));
        if let Some(sample) = builder.add(image, root.split.as_deref(), root.path.len())
            && let Some(&id) = class.and_then(|class| ids.get(class))
        {
            sample.add_label(id);
        }
    }
}

/// Where a split's class folders are: in `train/` or, if that holds nothing else, in
/// `train/images/`.
fn class_root(builder: &SourceBuilder<'_>, root: &[u8]) -> Vec<u8> {
    if builder.source.layout != CLASSES.name
        && let Some(only) = only_image_folder(builder, root)
        && (is_container(only) || root.strip_suffix(b"/") == Some(only))
    {
        return [root, only, b"/"].concat();
    }
    root.to_vec()
}

/// The folders directly below `root` in which any of these paths lie.
fn folders_below<'a>(root: &[u8], paths: impl Iterator<Item = &'a [u8]>) -> FolderNames<'a> {
    let mut names = FolderNames::new();
    let mut previous = None;
    for name in paths.filter_map(|path| folder_below(root, path)) {
        // The paths are sorted, so nearly every one lies where the one before does.
        if previous != Some(name) {
            names.insert(name);
            previous = Some(name);
        }
    }
    names
}

fn folders_of_files<'a>(root: &[u8], files: &'a [SourceFile]) -> FolderNames<'a> {
    folders_below(root, files.iter().map(|file| &*file.path))
}

/// The folders directly below `root` that hold unassigned images.
fn image_folders<'a>(builder: &SourceBuilder<'a>, root: &[u8]) -> FolderNames<'a> {
    let images = builder.unassigned(root).into_iter();
    folders_below(root, images.map(|image| builder.path(image)))
}

fn only_image_folder<'a>(builder: &SourceBuilder<'a>, root: &[u8]) -> Option<&'a [u8]> {
    let names = image_folders(builder, root);
    if names.len() == 1 {
        names.first().copied()
    } else {
        None
    }
}

/// The split that a folder such as `val`, `test1` or `train_images` holds.
fn split_of(name: &[u8]) -> Option<String> {
    let letters = name.iter().take_while(|byte| byte.is_ascii_alphabetic());
    let (word, rest) = name.split_at(letters.count());
    let rest = match rest {
        [b'_' | b'-', after @ ..] => after,
        _ => rest,
    };
    let has_usual_ending =
        rest.iter().all(u8::is_ascii_digit) || is_container(rest) || rest == b"set";
    (is_split_word(word) && has_usual_ending).then(|| as_text(word).to_lowercase())
}

/// The split folders directly below `top`, if it has any, in the order of their splits' names.
fn split_roots(builder: &SourceBuilder<'_>, top: &[u8]) -> Result<Vec<SplitRoot>> {
    let (splits, others): (Vec<&[u8]>, Vec<&[u8]>) = image_folders(builder, top)
        .into_iter()
        .partition(|name| split_of(name).is_some());
    let path_of = |name: &[u8]| [top, name, b"/"].concat();
    let has_folders = |name: &&[u8]| !image_folders(builder, &path_of(name)).is_empty();
    // A lone `train` beside `bus` and `car` is a class, unless it alone has folders within.
    let is_class = |name| {
        !others.is_empty()
            && (!has_folders(name) || (others.len() > 2 && others.iter().all(has_folders)))
    };
    if splits.is_empty() || matches!(splits.as_slice(), [only] if is_class(only)) {
        return Ok(Vec::new());
    }
    let mut roots: Vec<SplitRoot> = Vec::new();
    for name in &splits {
        let split = split_of(name);
        if let Err(at) = roots.binary_search_by(|root| root.split.cmp(&split)) {
            let path = path_of(name);
            roots.insert(at, SplitRoot { split, path });
        }
    }
    let has_one_folder_each = roots.len() == splits.len();
    if others.is_empty() && has_one_folder_each {
        return Ok(roots);
    }
    let names = examples(splits.iter().take(3).chain(&others));
    let cause = format!("its folders could be splits or classes: {names}");
    let mut error = Error::usage(cause);
    if let Some(masks) = others.iter().find(|name| is_for_annotations(name)) {
        let path = printable([top, masks].concat());
        error = error.remedy(format!("if {path} holds masks, pass --with mask={path}"));
    }
    Err(error.remedy(format!(
        "pass --layout classes, leave some out with --exclude, or {PACK_EACH}"
    )))
}

/// The class folders of one split. An empty folder counts, so that it keeps the ids of later ones.
fn class_folders<'a>(builder: &mut SourceBuilder<'a>, root: &[u8]) -> FolderNames<'a> {
    let mut classes = image_folders(builder, root);
    let are_containers =
        builder.source.layout != CLASSES.name && classes.iter().all(|name| is_container(name));
    if classes.is_empty() || are_containers {
        warn_if_container(builder, root);
        return FolderNames::new();
    }
    let listing = builder.listing;
    // Excluded images count here: a folder that the options empty is no class.
    let with_images = folders_of_files(root, &listing.images[listing.images_under(root)]);
    let with_other_files = folders_of_files(root, &listing.others);
    let mut empty = Vec::new();
    let mut not_classes = Vec::new();
    for path in &listing.folders {
        let Some(name) = path.strip_prefix(root) else {
            continue;
        };
        if name.contains(&b'/') || with_images.contains(name) {
            continue;
        }
        if with_other_files.contains(name) {
            not_classes.push(path);
        } else {
            empty.push(path);
            classes.insert(name);
        }
    }
    if !empty.is_empty() {
        let message = format!("empty class folders keep their ids: {}", examples(empty));
        builder.warn("empty-class", message);
    }
    if !not_classes.is_empty() {
        let paths = examples(not_classes);
        let message = format!("folders with files but no images are not classes: {paths}");
        builder.warn("not-a-class", message);
    }
    classes
}

fn warn_if_container(builder: &mut SourceBuilder<'_>, root: &[u8]) {
    if let Some((name, _)) = folders(root).last()
        && is_container(name)
    {
        let name = printable(name);
        let root = printable(root);
        let message =
            format!("{name} is not taken for a class, so the images in {root} have no labels");
        builder.warn("no-labels", message);
    }
}
