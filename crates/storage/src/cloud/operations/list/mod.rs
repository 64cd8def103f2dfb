//! Folders, which a bucket only implies by the slashes in its keys.
//!
//! The pages of one listing come one after another, so a walk goes down level by level until it has
//! enough folders, and then lists everything below each of them side by side.

mod hub;

use std::collections::BTreeMap;
use std::mem;

use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map, warning};

use super::get::file_size;
use crate::cloud::config::object_key;
use crate::cloud::folder::CloudFolder;
use crate::cloud::session::retry::retry;
use crate::cloud::transport::{ENCODED_KEYS, Trace, no_bucket};
use crate::errors::storage_error;
use crate::path::file_name;
use crate::{Entry, EntryKind, Filter};

const ENOUGH_FOLDERS: usize = 16;
const MAX_LEVELS: usize = 3;
const NO_PATH: &str =
    "its key has `//`, a part that is `.` or `..`, or a control character; rename it in the store";

type Tree = BTreeMap<Vec<u8>, EntryKind>;

/// How far a listing goes.
#[derive(Clone, Copy)]
pub(crate) enum Depth {
    /// The objects and folders directly in a folder.
    Children,
    /// Every object below it.
    Recursive,
}

/// A name may come twice: as a folder, and as the empty object that marks it.
pub(crate) fn list(
    root: &CloudFolder,
    folder: &[u8],
    depth: Depth,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    if root.settings.hub().is_some() {
        return hub::list(root, folder, depth, progress);
    }
    if root.settings.is_web() {
        return Err(Error::usage("a web server cannot list its files")
            .remedy("give a folder or an s3://, gs:// or az:// location"));
    }
    let prefix = with_slash(root.key(folder)?.as_ref());
    list_below(root, &prefix, depth, progress)
}

fn list_below(
    root: &CloudFolder,
    prefix: &str,
    depth: Depth,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let root_bytes = with_slash(&root.prefix).len();
    let mut entries = Vec::new();
    let mut token = None;
    loop {
        let page = request_page(root, prefix, depth, token.clone())?;
        progress.advance(page.entries.len() as u64);
        for (key, kind) in page.entries {
            // `object_store` drops the slash, so no request can name them.
            if key.is_empty() && kind == EntryKind::Folder {
                let address = &root.address;
                warning::report(&format!(
                    "{address}: objects whose names start with / are left out"
                ));
            }
            // The folder's own marker comes without its slash, and so falls out here.
            if key.starts_with(prefix) && !key.is_empty() {
                let path = key[root_bytes..].into();
                entries.push(Entry { path, kind });
            }
        }
        if let Depth::Children = depth {
            for folder in &page.unreadable_folders {
                entries.extend(list_below(root, folder, Depth::Recursive, progress)?);
            }
        }
        if page.next.is_none() {
            return Ok(entries);
        }
        if page.next == token {
            return Err(repeats_page());
        }
        token = page.next;
    }
}

fn repeats_page() -> Error {
    storage_error("the server repeats a page of the listing")
}

fn with_slash(key: &str) -> String {
    if key.is_empty() {
        String::new()
    } else {
        format!("{key}/")
    }
}

fn request_page(
    root: &CloudFolder,
    prefix: &str,
    depth: Depth,
    page_token: Option<String>,
) -> Result<Page> {
    let prefix = (!prefix.is_empty()).then(|| prefix.to_owned());
    let delimiter = match depth {
        Depth::Children => Some("/".into()),
        Depth::Recursive => None,
    };
    let options = PaginatedListOptions {
        delimiter,
        page_token,
        ..Default::default()
    };
    let page = root.run(|session| async move {
        let prefix = prefix.as_deref();
        let options = &options;
        retry(&session, &Trace::new(), |client| async move {
            let bucket = client.bucket()?;
            let request = || bucket.list_paginated(prefix, options.clone());
            match request().await {
                Err(object_store::Error::InvalidPath { .. }) => {
                    let encoded = ENCODED_KEYS.scope((), request()).await?;
                    Ok(Page::new(encoded).decoded())
                }
                listed => Ok(Page::new(listed?)),
            }
        })
        .await
    });
    match page {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(no_bucket(&root.settings)),
        page => page,
    }
}

struct Page {
    /// Whole keys, and what each stands for.
    entries: Vec<(String, EntryKind)>,
    /// Prefixes such as `a//`, below which no key is a path.
    unreadable_folders: Vec<String>,
    next: Option<String>,
}

impl Page {
    fn new(listed: PaginatedListResult) -> Self {
        let mut entries = Vec::new();
        for key in listed.result.common_prefixes {
            entries.push((key.into(), EntryKind::Folder));
        }
        for object in listed.result.objects {
            let kind = EntryKind::File {
                bytes: object.size,
                stamp: stamp(&object),
            };
            entries.push((object.location.into(), kind));
        }
        Self {
            entries,
            unreadable_folders: Vec::new(),
            next: listed.page_token.filter(|next| !next.is_empty()),
        }
    }

    /// The page with its percent-encoded keys decoded. Those that are no paths become unreadable.
    fn decoded(mut self) -> Self {
        for (encoded, kind) in mem::take(&mut self.entries) {
            let key = percent_decode_str(&encoded)
                .decode_utf8_lossy()
                .into_owned();
            match (Path::parse(&key), kind) {
                (Ok(path), kind) => self.entries.push((path.into(), kind)),
                (Err(_), EntryKind::Folder) => self.unreadable_folders.push(key),
                // A folder's marker holds nothing that could be missed.
                (Err(_), EntryKind::File { bytes: 0, .. }) if key.ends_with('/') => {}
                (Err(_), _) => self
                    .entries
                    .push((key, EntryKind::Unreadable(NO_PATH.into()))),
            }
        }
        self
    }
}

fn stamp(object: &ObjectMeta) -> u64 {
    match &object.e_tag {
        Some(tag) => stamp_of_tag(tag),
        None => object.last_modified.timestamp_micros() as u64,
    }
}

/// Plans keep stamps, so the hash is one that never changes: FNV-1a.
fn stamp_of_tag(tag: &str) -> u64 {
    let mut hash = 0xcbf2_9ce4_8422_2325;
    for byte in tag.bytes() {
        hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    }
    hash
}

pub(crate) fn walk(
    root: &CloudFolder,
    threads: usize,
    wanted: Filter<'_>,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let mut tree = Tree::new();
    let mut folders = vec![Vec::new()];
    // The hub allows few listings, and one for each folder would soon use them up.
    let last_level = if root.settings.hub().is_some() {
        0
    } else {
        MAX_LEVELS
    };
    for level in 0..=last_level {
        let depth = if level == last_level || folders.len() >= ENOUGH_FOLDERS {
            Depth::Recursive
        } else {
            Depth::Children
        };
        let listings = parallel_map(&folders, threads, |folder| {
            list(root, folder, depth, progress)
        })?;
        folders.clear();
        for entry in listings.into_iter().flatten() {
            if entry.kind == EntryKind::Folder && wanted(&entry.path) {
                folders.push(entry.path.clone());
            }
            add_with_folders(&mut tree, entry, wanted);
        }
    }
    resolve_folder_markers(&mut tree, root, threads)?;
    let entries = tree.into_iter().map(|(path, kind)| Entry { path, kind });
    Ok(entries.collect())
}

/// Adds an entry and the folders above it, as far down as they are wanted.
fn add_with_folders(tree: &mut Tree, entry: Entry, wanted: Filter<'_>) {
    let is_unreadable = matches!(entry.kind, EntryKind::Unreadable(_));
    for (at, &byte) in entry.path.iter().enumerate() {
        if byte != b'/' {
            continue;
        }
        let folder = &entry.path[..at];
        if is_unreadable && (folder.is_empty() || object_key(folder).is_err()) {
            break;
        }
        if !merge(tree, folder, EntryKind::Folder, wanted) {
            return;
        }
    }
    merge(tree, &entry.path, entry.kind, wanted);
}

/// Squares what is found at a path with what is known of it, and says whether the path is wanted.
fn merge(tree: &mut Tree, path: &[u8], found: EntryKind, wanted: Filter<'_>) -> bool {
    let merged = match (tree.get(path), found) {
        (Some(EntryKind::Excluded), _) => return false,
        (None, _) if !wanted(path) => {
            tree.insert(path.into(), EntryKind::Excluded);
            return false;
        }
        (None | Some(EntryKind::File { bytes: 0, .. }), found) => found,
        (Some(EntryKind::File { .. }), EntryKind::Folder)
        | (Some(EntryKind::Folder), EntryKind::File { bytes: 1.., .. }) => {
            EntryKind::Unreadable("it is both a file and a folder".into())
        }
        _ => return true,
    };
    tree.insert(path.into(), merged);
    true
}

/// Asks about each entry that may be a folder's marker, and makes it a folder if it is.
fn resolve_folder_markers(tree: &mut Tree, root: &CloudFolder, threads: usize) -> Result<()> {
    let candidates: Vec<Vec<u8>> = tree
        .iter()
        .filter(|(path, kind)| may_be_folder_marker(path, kind))
        .map(|(path, _)| path.clone())
        .collect();
    let are_folders = parallel_map(&candidates, threads, |path| match file_size(root, path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        size => Ok(size?.is_none()),
    })?;
    for (path, is_folder) in candidates.into_iter().zip(are_folders) {
        if is_folder {
            tree.insert(path, EntryKind::Folder);
        }
    }
    Ok(())
}

fn may_be_folder_marker(path: &[u8], kind: &EntryKind) -> bool {
    match kind {
        // The marker of an empty folder is listed just as an empty file is. Asking about each empty
        // file would be slow where there are many, as among labels, but those have an extension.
        EntryKind::File { bytes: 0, .. } => !file_name(path).contains(&b'.'),
        // A marker with content, as some tools write them, is listed as a file with its folder's
        // name.
        EntryKind::Unreadable(reason) => reason != NO_PATH,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_imply_folders_which_hide_their_markers_and_obey_the_filter() {
        let file = |bytes| EntryKind::File { bytes, stamp: 0 };
        let mut tree = Tree::new();
        for (path, bytes) in [("a", 0), ("a/b/c", 1), ("a/b", 0), ("a/.git/d/e", 1)] {
            let entry = Entry {
                path: path.into(),
                kind: file(bytes),
            };
            add_with_folders(&mut tree, entry, &|path| file_name(path) != b".git");
        }
        let expected = [
            ("a", EntryKind::Folder),
            ("a/.git", EntryKind::Excluded),
            ("a/b", EntryKind::Folder),
            ("a/b/c", file(1)),
        ];
        assert_eq!(
            tree,
            expected.map(|(path, kind)| (path.into(), kind)).into()
        );
    }
}
