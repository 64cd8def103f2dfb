//! A dataset as a tree of files. It is worked out from the manifest and the indexes.

use std::collections::HashSet;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::manifest::Input;
use shardpack_format::{LABEL_FIELD, LABELS_FIELD, content_hash, names};
use shardpack_reader_core::{Catalog, Dataset, DatasetExt, SegmentIndex};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, interrupt, printable};
use shardpack_storage::StoreExt;

use super::by_label::LabelLayout;
use super::entry::{EntryContent, TreeEntry};
use super::source_folders::{Prefix, separate_if_merged};
use super::sources::{PackedSource, packed_sources};
use crate::class_filter::ClassFilter;

const SAMPLES_BETWEEN_INTERRUPT_CHECKS: usize = 4096;

/// Which files a [`FileTree`] has, and where. By default, all of them, at their source paths.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct TreeOptions {
    /// Only this split.
    pub split: Option<String>,
    /// Only the samples that have one of these classes, if there are any.
    pub classes: Vec<String>,
    /// Lay files out as `<split>/<class>/<name>`, by the splits and labels that they have now.
    pub by_label: bool,
}

/// The files that [`unpack`](crate::unpack) writes.
///
/// Each sample's files are at their source paths, as are the kept files, such as a COCO file.
/// Splits that were packed from different sources each get a folder. A sample that came from no
/// files gets one for each field, called `<key>.<field>`.
///
/// With [`TreeOptions::by_label`] there are no kept files and no `.cls` files, and a sample is in
/// the folder of each of its classes.
#[derive(Debug)]
pub struct FileTree {
    catalog: Catalog,
    options: TreeOptions,
    datasets: Vec<Dataset>,
    /// One for each dataset.
    prefixes: Vec<Prefix>,
    /// Each with its path in the tree, whether the dataset has a copy of it or not.
    inputs: Vec<(Vec<u8>, Input)>,
}

impl FileTree {
    /// Fails if there is no such split or class. It reads shards only to find the objects of
    /// [`TreeOptions::classes`].
    pub fn new(catalog: &Catalog, options: &TreeOptions, progress: &dyn Progress) -> Result<Self> {
        let split = options.split.as_deref();
        let splits = catalog.splits(split)?;
        let filter = ClassFilter::new(catalog, &options.classes)?;
        let mut sources = packed_sources(catalog.manifest());
        sources.retain(|source| split.is_none_or(|split| source.splits.contains(&split)));
        if split.is_none() {
            sources = separate_if_merged(catalog, sources)?;
        }
        let prefix_of = |source: &PackedSource<'_>, split: &str| match sources.len() {
            0 | 1 => Prefix::default(),
            _ => Prefix::new(source, split),
        };

        let mut datasets = Vec::new();
        let mut prefixes = Vec::new();
        for (name, _) in splits {
            datasets.push(filter.apply(&catalog.dataset(Some(name))?, progress)?);
            let source = sources.iter().find(|source| source.splits.contains(&name));
            prefixes.push(source.map(|it| prefix_of(it, name)).unwrap_or_default());
        }
        let mut inputs = Vec::new();
        for source in &sources {
            let prefix = prefix_of(source, source.splits[0]);
            for input in source.inputs_for(split) {
                let mut path = input.path.clone().into_bytes();
                if input.kept.is_some() {
                    check_inside(&path, || catalog.store().describe(names::MANIFEST))?;
                }
                prefix.apply(&mut path);
                inputs.push((path, input.clone()));
            }
        }
        Ok(Self {
            catalog: catalog.clone(),
            options: options.clone(),
            datasets,
            prefixes,
            inputs,
        })
    }

    /// The chosen samples of each chosen split.
    pub fn datasets(&self) -> &[Dataset] {
        &self.datasets
    }

    /// Calls `visit` for each file: those of each sample in the order of [`Self::datasets`], and
    /// then the kept files. Fails if an index is damaged or gives a path outside the tree.
    ///
    /// It holds only hashes: of the paths of the files beside images, or by label of all paths.
    /// A path comes twice only if one split was filled from sources that both have it.
    pub fn for_each_entry(&self, mut visit: impl FnMut(TreeEntry) -> Result<()>) -> Result<()> {
        let mut walk = self.walk();
        for (dataset, samples) in self.datasets.iter().enumerate() {
            for index in 0..samples.len() {
                if index % SAMPLES_BETWEEN_INTERRUPT_CHECKS == 0 {
                    interrupt::check()?;
                }
                for entry in walk.sample(dataset, index)? {
                    visit(entry)?;
                }
            }
        }
        walk.kept_files().into_iter().try_for_each(visit)
    }

    pub(crate) fn walk(&self) -> Walk<'_> {
        let classes = &self.catalog.manifest().classes;
        Walk {
            tree: self,
            sidecars: HashSet::new(),
            by_label: self.options.by_label.then(|| LabelLayout::new(classes)),
        }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) fn options(&self) -> &TreeOptions {
        &self.options
    }

    /// The files that described the chosen splits, whether they were kept or not.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().map(|(_, input)| input)
    }
}

/// Gives out a tree's entries. A path may depend on those before it, so every sample must be asked
/// for once, in order.
pub(crate) struct Walk<'a> {
    tree: &'a FileTree,
    /// The hashes of paths. Images that differ only in extension share the files beside them.
    sidecars: HashSet<u128>,
    by_label: Option<LabelLayout>,
}

impl Walk<'_> {
    /// Those of a sample's files that no earlier sample has.
    pub(crate) fn sample(&mut self, dataset: usize, index: usize) -> Result<Vec<TreeEntry>> {
        let tree = self.tree;
        let samples = &tree.datasets[dataset];
        let (segment, position, _) = samples.entry(index)?;
        let fields = segment.fields(position)?;
        let mut files = source_files(segment, position, &fields)?;
        for file in &files {
            check_inside(&file.path, || index_name(samples, index))?;
        }
        if let Some(layout) = &mut self.by_label {
            files = in_class_folders(layout, tree, samples, index, files)?;
        } else {
            for file in &mut files {
                tree.prefixes[dataset].apply(&mut file.path);
            }
        }

        let mut entries = Vec::with_capacity(files.len());
        for (at, file) in files.into_iter().enumerate() {
            let may_be_shared = at > 0 && self.by_label.is_none();
            if may_be_shared && !self.sidecars.insert(content_hash(&file.path)) {
                continue;
            }
            let is_rewritten = matches!(file.original, Original::Rewritten { .. });
            let (bytes, content) = if let Original::Kept(bytes) = file.original {
                (bytes.len() as u64, EntryContent::Inline(bytes))
            } else {
                let field = file.field;
                let Some(&(_, bytes)) = fields.iter().find(|(name, _)| *name == field) else {
                    let cause = format!("it has a file for the field {field:?}, but no such field");
                    return Err(Error::data(cause).at(index_name(samples, index)));
                };
                let content = EntryContent::Field {
                    dataset,
                    index,
                    field,
                };
                (bytes.into(), content)
            };
            entries.push(TreeEntry {
                path: file.path,
                bytes,
                content,
                is_rewritten,
            });
        }
        Ok(entries)
    }

    /// The kept files that were no sample's file too. They come after all samples.
    pub(crate) fn kept_files(&self) -> Vec<TreeEntry> {
        let mut entries = Vec::new();
        if self.by_label.is_some() {
            return entries;
        }
        for (path, input) in &self.tree.inputs {
            if let Some(kept) = &input.kept
                && !self.sidecars.contains(&content_hash(path))
            {
                entries.push(TreeEntry {
                    path: path.clone(),
                    bytes: kept.bytes,
                    content: EntryContent::Kept(input.clone()),
                    is_rewritten: false,
                });
            }
        }
        entries
    }
}

/// The files that a sample was packed from, or else one for each field.
fn source_files(
    index: &SegmentIndex,
    position: u64,
    fields: &[(String, u32)],
) -> Result<Vec<SourceFile>> {
    let mut files = index.sources(position)?;
    if !files.is_empty() {
        return Ok(files);
    }
    let key = index.key(position)?;
    // `tar cf shard.tar .` puts this before every name.
    let key = key.trim_start_matches("./");
    for (field, _) in fields {
        files.push(SourceFile {
            path: format!("{key}.{field}").into(),
            field: field.clone(),
            original: Original::Same,
        });
    }
    // As among packed files, the image comes first.
    let image = shardpack_format::image_field(fields.iter().map(|(name, _)| name.as_str()));
    if let Some(image) = image {
        files[..=image].rotate_right(1);
    }
    Ok(files)
}

/// A sample's files, once for each class folder that it is in. The first keeps its name, and the
/// others have its stem and their field's name.
fn in_class_folders(
    layout: &mut LabelLayout,
    tree: &FileTree,
    samples: &Dataset,
    index: usize,
    mut files: Vec<SourceFile>,
) -> Result<Vec<SourceFile>> {
    files.retain(|file| file.field != LABEL_FIELD && file.field != LABELS_FIELD);
    let Some(first) = files.first() else {
        return Ok(files);
    };
    let name = first.path.rsplit(|&byte| byte == b'/').next();
    let name = name.unwrap_or_default();
    let dot = name.iter().rposition(|&byte| byte == b'.');
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let mut endings = vec![extension.to_vec()];
    for file in &files[1..] {
        endings.push(format!(".{}", file.field.replace('/', "%2F")).into());
    }

    let (segment, position, _) = samples.entry(index)?;
    let key = segment.key(position)?;
    let mut placed = Vec::new();
    for label in shown_labels(tree, segment.labels(position)?) {
        let folder = layout.folder(samples.split(), label);
        let start = layout.free_stem(&folder, stem, &endings, &key);
        for (file, ending) in files.iter().zip(&endings) {
            let path = [&start[..], ending].concat();
            check_inside(&path, || index_name(samples, index))?;
            placed.push(SourceFile {
                path,
                ..file.clone()
            });
        }
    }
    Ok(placed)
}

/// The labels under which a sample shows: the chosen ones, or else all that it has, or else none.
fn shown_labels(tree: &FileTree, mut labels: Vec<u32>) -> Vec<Option<u32>> {
    let classes = &tree.catalog.manifest().classes;
    let is_chosen = |&label: &u32| {
        let class = classes.get(label as usize);
        class.is_some_and(|class| tree.options.classes.contains(class))
    };
    if labels.iter().any(is_chosen) {
        labels.retain(is_chosen);
    }
    if labels.is_empty() {
        return vec![None];
    }
    labels.into_iter().map(Some).collect()
}

fn check_inside(path: &[u8], place: impl FnOnce() -> String) -> Result<()> {
    if names::is_inside(path) {
        return Ok(());
    }
    let path = printable(path);
    let cause = format!("it gives the path {path}, which leads out of the folder");
    Err(Error::data(cause).at(place()))
}

/// The full name of the index file that describes a sample.
fn index_name(samples: &Dataset, index: usize) -> String {
    let catalog = samples.catalog();
    let shard = samples.entry(index).ok().map(|(_, _, shard)| shard);
    for segment in catalog.manifest().segments() {
        if shard.is_some_and(|shard| segment.shards.contains(shard)) {
            return catalog.store().describe(&segment.index.path);
        }
    }
    catalog.store().to_string()
}
