//! A dataset's files: their tree, and the way from each to its checked bytes.

use std::collections::HashMap;

use shardpack_audit::{EntryContent, FileTree, TreeOptions};
use shardpack_format::manifest::Input;
use shardpack_reader_core::{Catalog, Dataset};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit};

use super::tree::{Tree, TreeBuilder};
use crate::options::Mounted;

/// Showing progress for each file would take longer than listing it.
const FILES_PER_REPORT: u64 = 4096;

pub(super) struct Files {
    pub(super) tree: Tree<File>,
    origins: Vec<Origin>,
    datasets: Vec<Dataset>,
    catalog: Catalog,
}

/// There may be many millions, so what files have in common is in their origin.
pub(super) struct File {
    pub(super) bytes: u64,
    /// A place among the origins.
    origin: u32,
    /// The sample's index, if the origin is a field.
    sample: u32,
}

enum Origin {
    Shared(SharedOrigin),
    Kept(Input),
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum SharedOrigin {
    Field {
        dataset: usize,
        name: String,
    },
    /// The bytes themselves, such as those of all the `.cls` files of a class.
    Inline(Vec<u8>),
}

#[derive(Default)]
struct Origins {
    list: Vec<Origin>,
    places: HashMap<SharedOrigin, u32>,
}

impl Origins {
    fn file(&mut self, content: EntryContent, bytes: u64) -> Result<File> {
        let mut sample = 0;
        let origin = match content {
            EntryContent::Field {
                dataset,
                index,
                field: name,
            } => {
                sample = index.try_into().map_err(|_| too_many_samples())?;
                self.share(SharedOrigin::Field { dataset, name })
            }
            EntryContent::Inline(bytes) => self.share(SharedOrigin::Inline(bytes)),
            EntryContent::Kept(input) => self.push(Origin::Kept(input)),
        };
        Ok(File {
            bytes,
            origin,
            sample,
        })
    }

    fn share(&mut self, origin: SharedOrigin) -> u32 {
        if let Some(&place) = self.places.get(&origin) {
            return place;
        }
        let place = self.push(Origin::Shared(origin.clone()));
        self.places.insert(origin, place);
        place
    }

    fn push(&mut self, origin: Origin) -> u32 {
        self.list.push(origin);
        self.list.len() as u32 - 1
    }
}

fn too_many_samples() -> Error {
    let most = u32::MAX;
    Error::usage(format!("a mount shows at most {most} samples of a split"))
}

impl Files {
    /// Works the tree out from the indexes, and sums it up.
    pub(super) fn list(
        catalog: &Catalog,
        options: &TreeOptions,
        progress: &dyn Progress,
    ) -> Result<(Self, Mounted)> {
        let entries = FileTree::new(catalog, options, progress)?;
        let mut builder = TreeBuilder::new();
        let mut origins = Origins::default();
        let mut mounted = Mounted::default();
        let mut rewritten = 0;
        progress.begin("listing", Unit::Files);
        entries.for_each_entry(|entry| {
            mounted.files += 1;
            mounted.bytes += entry.bytes;
            rewritten += u64::from(entry.is_rewritten);
            if mounted.files.is_multiple_of(FILES_PER_REPORT) {
                progress.advance(FILES_PER_REPORT);
            }
            builder.add(&entry.path, origins.file(entry.content, entry.bytes)?)
        })?;

        let datasets = entries.datasets().to_vec();
        mounted.samples = datasets.iter().map(|dataset| dataset.len() as u64).sum();
        mounted.warnings = entries.warnings(rewritten)?;
        let files = Self {
            tree: builder.finish()?,
            origins: origins.list,
            datasets,
            catalog: catalog.clone(),
        };
        Ok((files, mounted))
    }

    /// All of a file, since a checksum covers no less. It may wait for storage.
    pub(super) fn read(&self, node: usize) -> Result<Vec<u8>> {
        let Some(file) = self.tree.file(node) else {
            return Err(Error::usage("it is a folder"));
        };
        let bytes = match &self.origins[file.origin as usize] {
            Origin::Shared(SharedOrigin::Field { dataset, name }) => {
                let sample = self.datasets[*dataset].get(file.sample as usize)?;
                let field = sample.field(name);
                // It is copied, since a few bytes of labels would keep their whole image alive.
                field
                    .map_err(|error| error.with_kind(ErrorKind::Data))?
                    .into_owned()
            }
            Origin::Shared(SharedOrigin::Inline(bytes)) => bytes.clone(),
            Origin::Kept(input) => self.catalog.read_kept(input)?.unwrap_or_default(),
        };
        // The kernel would cut the file to the size that it was told, or take it for shorter.
        if bytes.len() as u64 != file.bytes {
            let (found, listed) = (bytes.len(), file.bytes);
            let cause = format!("it has {found} bytes, where the dataset lists {listed}");
            return Err(Error::data(cause).remedy("run `shardpack validate`"));
        }
        Ok(bytes)
    }
}
