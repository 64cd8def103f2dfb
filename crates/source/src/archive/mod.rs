//! A tar or zip file as a folder that can be read. No member's name is ever used as a path on a disk.

mod tar;
mod zip;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::foreign::is_tar_start;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, printable};
use shardpack_storage::{
    Backend, Deflation, Entry, EntryKind, File, Filter, Scratch, Store, StoreExt, Stream,
};

use crate::file_kinds::is_hidden;
use crate::paths::{folder, folders, is_one_of, is_split_word, split_extension, split_first};

const MAX_LINKS: usize = 16;

struct Archive {
    file: Arc<dyn File>,
    is_remote: bool,
    members: BTreeMap<Vec<u8>, Member>,
}

#[derive(Clone)]
enum Member {
    File(Stored),
    Folder,
    /// To this path from the archive's top.
    Link(Vec<u8>),
    Unreadable(String),
}

#[derive(Clone)]
struct Stored {
    range: Range<u64>,
    bytes: u64,
    stamp: u64,
    /// For a zip file's member, whose range begins with its header.
    zipped: Option<zip::Zipped>,
}

/// The tree at a location: the store itself if that is a folder, or else the content of the `.tar`,
/// `.tar.gz` or `.zip` file that it names, less a top folder that holds everything.
///
/// A `.tar.gz` cannot be read out of order, so it is inflated into one temporary file.
pub fn open_tree(store: &Store, progress: &dyn Progress) -> Result<Store> {
    let Ok((folder, name)) = Store::of_file(store.location(), store.options()) else {
        return Ok(store.clone());
    };
    let may_be_file = match store.local_path() {
        Some(_) => true,
        None => is_one_of(&["tar", "tgz", "gz", "zip"], split_extension(&name).1),
    };
    let bytes = match may_be_file.then(|| folder.size(&name)) {
        Some(Ok(Some(bytes))) => bytes,
        Some(Err(error)) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => {
            return Err(error.at(store.to_string()));
        }
        // It is a folder, or else the listing says what it is.
        _ => return Ok(store.clone()),
    };
    let archive = Archive::read(&folder, &name, bytes, progress);
    Ok(store.with_backend(Arc::new(
        archive.map_err(|error| error.or_at(store.to_string()))?,
    )))
}

impl Archive {
    fn read(folder: &Store, name: &[u8], bytes: u64, progress: &dyn Progress) -> Result<Self> {
        let mut archive = Self {
            file: folder.open(name, bytes)?,
            is_remote: folder.is_remote(),
            members: BTreeMap::new(),
        };
        let start = archive.file.read(0..bytes.min(512))?;
        match &start[..] {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => zip::list(&mut archive, bytes)?,
            [0x1f, 0x8b, ..] => {
                progress.begin("inflating", Unit::Bytes(bytes));
                let mut scratch = Scratch::new()?;
                let bytes = Deflation::Gzip.inflate(
                    Stream::open(folder, name, bytes)?,
                    bytes,
                    &mut scratch,
                    progress,
                )?;
                scratch.end_file(name);
                (archive.file, archive.is_remote) =
                    (scratch.into_store(folder).open(name, bytes)?, false);
                if !is_tar_start(&archive.file.read(0..bytes.min(512))?) {
                    return Err(Error::usage(
                        "it is compressed with gzip, but holds no tar file",
                    ));
                }
                tar::list(&mut archive, bytes, progress)?;
            }
            _ if is_tar_start(&start) => tar::list(&mut archive, bytes, progress)?,
            _ if start.starts_with(b"version https://git-lfs") => {
                return Err(Error::data("it is a Git LFS pointer").remedy("run `git lfs pull`"));
            }
            _ => {
                return Err(
                    Error::usage("it is not a folder, nor a tar, tar.gz or zip file")
                        .remedy("give one of those as the source"),
                );
            }
        }
        archive.follow_links();
        archive.drop_top_folder();
        Ok(archive)
    }

    /// As when it is extracted, a later member takes the place of an earlier one of the same name.
    fn add(&mut self, name: &[u8], member: Member) {
        if parts(name).any(|part| part == b".." || part.contains(&0)) {
            let shown = printable(name).replace('/', "\\").replace('.', "%2E");
            self.members.insert(
                shown.into(),
                Member::Unreadable("its name leads out of the archive".into()),
            );
        } else if parts(name).next().is_some() {
            self.members
                .insert(parts(name).collect::<Vec<_>>().join(&b'/'), member);
        }
    }

    /// A hard link is to the member as it is so far. That may be itself: tar stores a file so when it is given twice.
    fn add_hard_link(&mut self, name: &[u8], target: &[u8]) {
        let target = parts(target).collect::<Vec<_>>().join(&b'/');
        self.add(
            name,
            self.members
                .get(&target)
                .cloned()
                .unwrap_or(Member::Link(target)),
        );
    }

    /// Adds a symbolic link, whose target counts from the link's own folder.
    fn add_link(&mut self, name: &[u8], target: &[u8]) {
        let mut path: Vec<&[u8]> = parts(folder(name)).collect();
        let mut stays_inside = !target.starts_with(b"/");
        for part in target.split(|&byte| byte == b'/') {
            match part {
                b"" | b"." => {}
                b".." => stays_inside &= path.pop().is_some(),
                part => path.push(part),
            }
        }
        let outside = || {
            Member::Unreadable(format!(
                "it is a link to {}, outside the archive",
                printable(target)
            ))
        };
        self.add(
            name,
            if stays_inside {
                Member::Link(path.join(&b'/'))
            } else {
                outside()
            },
        );
    }

    fn follow_links(&mut self) {
        let next = |member: &&Member| {
            if let Member::Link(target) = member {
                self.members.get(target)
            } else {
                None
            }
        };
        let followed = |link| match std::iter::successors(Some(link), next)
            .take(MAX_LINKS)
            .last()
        {
            Some(file @ Member::File(_)) => file.clone(),
            _ => Member::Unreadable("it is a link that leads to no file in the archive".into()),
        };
        let links = self
            .members
            .iter()
            .filter(|(_, member)| matches!(member, Member::Link(_)));
        let files: Vec<_> = links
            .map(|(path, link)| (path.clone(), followed(link)))
            .collect();
        self.members.extend(files);
    }

    fn drop_top_folder(&mut self) {
        let seen = self
            .members
            .iter()
            .filter(|(path, _)| !is_hidden(split_first(path).map_or(path, |(top, _)| top)));
        let tops = seen.map(|(path, member)| {
            split_first(path)
                .map(|(top, _)| top)
                .or(matches!(member, Member::Folder).then_some(path))
        });
        let top = match Vec::from_iter(BTreeSet::from_iter(tops))[..] {
            [Some(top)] if !is_split_word(top) => top.to_vec(),
            _ => return,
        };
        self.members.remove(&top);
        let below = |(path, member): (Vec<u8>, _)| match split_first(&path) {
            Some((first, rest)) if first == top => (rest.to_vec(), member),
            _ => (path, member),
        };
        self.members = std::mem::take(&mut self.members)
            .into_iter()
            .map(below)
            .collect();
    }

    fn stored(&self, path: &[u8]) -> Result<&Stored> {
        match self.members.get(path) {
            Some(Member::File(stored)) => Ok(stored),
            _ => Err(io::Error::from(io::ErrorKind::NotFound).into()),
        }
    }
}

/// The parts of a member's name that say something.
fn parts(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    name.split(|&byte| byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
}

impl Backend for Archive {
    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let prefix = if folder.is_empty() {
            Vec::new()
        } else {
            [folder, b"/"].concat()
        };
        let below = self
            .members
            .keys()
            .filter_map(|path| path.strip_prefix(&*prefix));
        let names: BTreeSet<&[u8]> = below
            .map(|path| split_first(path).map_or(path, |(name, _)| name))
            .collect();
        Ok(names.into_iter().map(Vec::from).collect())
    }

    fn walk(&self, _: usize, wanted: Filter<'_>, _: &dyn Progress) -> Result<Vec<Entry>> {
        let mut entries = BTreeMap::new();
        'members: for (path, member) in &self.members {
            // An archive need not list the folders that its files lie in.
            for folder in folders(path).map(|(_, end)| &path[..end - 1]) {
                let kind = entries.entry(folder).or_insert_with(|| {
                    if wanted(folder) {
                        EntryKind::Folder
                    } else {
                        EntryKind::Excluded
                    }
                });
                if *kind == EntryKind::Excluded {
                    continue 'members;
                }
            }
            let kind = match member {
                _ if !wanted(path) => EntryKind::Excluded,
                Member::File(Stored { bytes, stamp, .. }) => EntryKind::File {
                    bytes: *bytes,
                    stamp: *stamp,
                },
                Member::Unreadable(reason) => EntryKind::Unreadable(reason.clone()),
                Member::Folder | Member::Link(_) => EntryKind::Folder,
            };
            entries.insert(path.as_slice(), kind);
        }
        Ok(entries
            .into_iter()
            .map(|(path, kind)| Entry {
                path: path.to_vec(),
                kind,
            })
            .collect())
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        Ok(self.stored(path)?.bytes)
    }

    fn open(&self, path: &[u8], _: u64, _: String) -> Result<Box<dyn File>> {
        Ok(Box::new(Opened {
            file: Arc::clone(&self.file),
            stored: self.stored(path)?.clone(),
        }))
    }

    fn read_into(&self, path: &[u8], _: u64, out: &mut Vec<u8>) -> Result<()> {
        let stored = self.stored(path)?;
        stored.read_into(&*self.file, stored.bytes, out)
    }
}

impl Stored {
    /// Appends the member's first bytes.
    fn read_into(&self, file: &dyn File, bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        match &self.zipped {
            // The kind makes it a file that cannot be read, and not one that has changed.
            Some(zipped) => zipped
                .unzip(
                    &file.read(self.range.clone())?,
                    bytes,
                    bytes == self.bytes,
                    out,
                )
                .map_err(|error| error.with_kind(ErrorKind::Denied)),
            None => file
                .read(self.range.start..self.range.start + bytes)
                .map(|read| out.extend_from_slice(&read)),
        }
    }
}

struct Opened {
    file: Arc<dyn File>,
    stored: Stored,
}

impl File for Opened {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut content = Vec::new();
        self.stored
            .read_into(&*self.file, range.end.min(self.stored.bytes), &mut content)?;
        Ok(content
            .get(range.start as usize..)
            .unwrap_or_default()
            .to_vec()
            .into())
    }
}
