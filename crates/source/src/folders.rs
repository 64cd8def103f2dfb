//! The layout in which folders give the splits and the classes: `[split/][class/]…/image`.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_storage::{Error, Result, printable};

use crate::listing::{Listing, split_first};
use crate::{Options, Sample, Source, Split, keys};

const SPLIT_WORDS: [&str; 10] =
    ["train", "training", "val", "valid", "validation", "dev", "test", "testing", "eval", "evaluation"];
/// Names that say what a folder holds, not what its images show.
const CONTAINER_WORDS: [&str; 6] = ["images", "image", "imgs", "img", "jpegimages", "data"];

/// A split's folder with its closing slash, or nothing for the whole tree.
type Root = Vec<u8>;

pub(crate) fn arrange(tree: &mut Listing, options: &Options) -> Result<Source> {
    let roots = split_roots(tree, options)?;
    let mut source = Source::default();
    let mut class_folders = Vec::new();
    for (name, root) in &roots {
        class_folders.push(if options.no_labels {
            BTreeSet::new()
        } else {
            classes(tree, name, root, &mut source)
        });
    }
    let all: BTreeSet<&Vec<u8>> = class_folders.iter().flatten().collect();
    let ids: BTreeMap<&[u8], u32> = all.iter().map(|name| name.as_slice()).zip(0..).collect();
    source.classes = all.iter().map(|name| keys::text(name)).collect();
    source.splits = roots.keys().map(|name| Split { name: name.clone(), samples: Vec::new() }).collect();
    for image in std::mem::take(&mut tree.images) {
        let mut places = roots.values().zip(&class_folders).zip(&mut source.splits);
        let Some(((root, folders), split)) = places.find(|((root, _), _)| image.path.starts_with(root))
        else {
            let reason = "it lies outside the split folders; move it into one";
            source.skipped.push(crate::Skip::new(&image.path, crate::SkipKind::BadLabel, reason));
            continue;
        };
        let path = &image.path[root.len()..];
        let label =
            split_first(path).filter(|(folder, _)| folders.contains(*folder)).map(|(folder, _)| ids[folder]);
        split.samples.push(Sample {
            key: keys::key(path),
            labels: label.into_iter().collect(),
            files: vec![image],
        });
    }
    let splits = if roots.values().any(Vec::is_empty) { "" } else { "split folders with " };
    source.layout = format!("{splits}{}", if all.is_empty() { "unlabelled images" } else { "class folders" });
    warn_of_odd_classes(&mut source);
    Ok(source)
}

fn is_one_of(words: &[&str], name: &[u8]) -> bool {
    words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(name))
}

/// The folders directly below `root` in which any of these paths lie.
fn folders_below<'a>(root: &[u8], paths: impl Iterator<Item = &'a Vec<u8>>) -> BTreeSet<&'a [u8]> {
    let mut names: Vec<&[u8]> =
        paths.filter_map(|path| Some(split_first(path.strip_prefix(root)?)?.0)).collect();
    names.dedup();
    names.into_iter().collect()
}

fn image_folders<'a>(tree: &'a Listing, root: &[u8]) -> BTreeSet<&'a [u8]> {
    folders_below(root, tree.images.iter().map(|image| &image.path))
}

fn split_roots(tree: &Listing, options: &Options) -> Result<BTreeMap<String, Root>> {
    let (splits, others): (Vec<&[u8]>, Vec<&[u8]>) =
        image_folders(tree, b"").into_iter().partition(|name| is_one_of(&SPLIT_WORDS, name));
    let root = |name: &[u8]| [name, b"/"].concat();
    let nested = |name: &&[u8]| !image_folders(tree, &root(name)).is_empty();
    // A lone `train` beside `bus` and `car` is a class, unless it alone has folders within.
    let is_class =
        |name| !others.is_empty() && (!nested(name) || others.len() > 2 && others.iter().all(nested));
    if splits.is_empty() || matches!(splits.as_slice(), [only] if is_class(only)) {
        return Ok([(options.split.clone().unwrap_or_else(|| "train".into()), Root::new())].into());
    }
    let roots: BTreeMap<String, Root> =
        splits.iter().map(|name| (keys::text(name).to_lowercase(), root(name))).collect();
    if !others.is_empty() || roots.len() < splits.len() {
        let cause = format!(
            "its folders could be splits or classes: {}",
            examples(splits.iter().take(3).chain(&others).map(printable))
        );
        return Err(
            Error::usage(cause).remedy("pack each split by itself, as in `pack SOURCE/val DEST --split val`")
        );
    }
    match &options.split {
        Some(name) if !roots.contains_key(name) => {
            Err(Error::usage(format!("it has split folders, and none is {name:?}"))
                .remedy("leave out --split, or give one split's folder as the source"))
        }
        _ => Ok(roots),
    }
}

/// The class folders of one split. An empty folder counts, so that it keeps the ids of later ones.
fn classes(tree: &Listing, split: &str, root: &[u8], source: &mut Source) -> BTreeSet<Vec<u8>> {
    let with_images = image_folders(tree, root);
    if with_images.iter().all(|name| is_one_of(&CONTAINER_WORDS, name)) {
        if let Some(name) = with_images.first().map(|name| printable([root, name].concat())) {
            let advice = format!("if the folders in it are classes, pack {name} itself");
            source.warn(
                "no-labels",
                format!("{name} is not taken for a class, so {split} has no labels; {advice}"),
            );
        }
        return BTreeSet::new();
    }
    let with_files = folders_below(root, tree.others.iter().map(|(file, _)| &file.path));
    let all =
        tree.folders.iter().filter_map(|path| path.strip_prefix(root)).filter(|name| !name.contains(&b'/'));
    let (no_class, empty): (Vec<&[u8]>, Vec<&[u8]>) =
        all.filter(|name| !with_images.contains(name)).partition(|name| with_files.contains(name));
    let shown = |names: &[&[u8]]| examples(names.iter().map(|name| printable([root, name].concat())));
    if !empty.is_empty() {
        source.warn("empty-class", format!("empty class folders keep their ids: {}", shown(&empty)));
    }
    if !no_class.is_empty() {
        source.warn(
            "not-a-class",
            format!("folders with files but no images are not classes: {}", shown(&no_class)),
        );
    }
    with_images.into_iter().chain(empty).map(<[u8]>::to_vec).collect()
}

fn warn_of_odd_classes(source: &mut Source) {
    let classes = source.classes.clone();
    let numbers: Option<Vec<usize>> = classes.iter().map(|name| name.parse().ok()).collect();
    if let Some((id, _)) =
        numbers.and_then(|all| all.into_iter().enumerate().find(|(id, number)| id != number))
    {
        let example = format!("the folder {} has the label {id}", classes[id]);
        source.warn(
            "numbered-classes",
            format!("class folders are sorted as text and counted from 0: {example}"),
        );
    }
    if let [only] = classes.as_slice() {
        let only = printable(only);
        source.warn(
            "one-class",
            format!("{only} is the only class; if the folders in it are classes, pack it itself"),
        );
    }
    let labels = |split: &Split| {
        split.samples.iter().flat_map(|sample| sample.labels.clone()).collect::<BTreeSet<_>>()
    };
    let trained =
        source.splits.iter().find(|split| split.name.starts_with("train")).map(labels).unwrap_or_default();
    let mut warnings = Vec::new();
    for split in &source.splits {
        let own = labels(split);
        let loose = split.samples.iter().filter(|sample| sample.labels.is_empty());
        if !own.is_empty() && loose.clone().next().is_some() {
            let shown = examples(loose.map(|sample| printable(&sample.files[0].path)));
            warnings.push(("unlabelled", format!("images beside the class folders have no label: {shown}")));
        }
        if !trained.is_empty() && !own.is_subset(&trained) {
            let shown = examples(own.difference(&trained).map(|&id| printable(&classes[id as usize])));
            warnings.push((
                "untrained-class",
                format!("{} has classes that training lacks: {shown}", split.name),
            ));
        }
    }
    warnings.into_iter().for_each(|(code, message)| source.warn(code, message));
}

/// The first few names, and how many more there are.
fn examples(mut names: impl Iterator<Item = String>) -> String {
    let first = names.by_ref().take(5).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
