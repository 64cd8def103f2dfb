//! Folders, which a bucket only implies by the slashes in its keys.
//!
//! The pages of one listing come one after another, so a walk goes down level by level until it has
//! enough folders, and then lists everything below each of them side by side.

use std::collections::{BTreeMap, HashSet};

use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::{ListResult, ObjectMeta};
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map, warning};

use super::get::file_size;
use crate::cloud::client::Remote;
use crate::cloud::folder::CloudFolder;
use crate::cloud::hub::{TreeEntry, TreePage};
use crate::cloud::session::retry::retry;
use crate::cloud::transport::{Trace, no_bucket};
use crate::errors::storage_error;
use crate::path::file_name;
use crate::{Entry, EntryKind, Filter};

const ENOUGH_FOLDERS: usize = 16;
const MAX_LEVELS: usize = 3;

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
        return list_on_hub(root, folder, depth, progress);
    }
    if root.settings.is_web() {
        return Err(Error::usage("a web server cannot list its files")
            .remedy("give a folder or an s3://, gs:// or az:// location"));
    }
    let prefix = with_slash(root.key(folder)?.as_ref());
    let mut entries = Vec::new();
    let mut token = None;
    loop {
        let page = request_page(root, &prefix, depth, token.clone())?;
        let before = entries.len();
        add_page(&mut entries, &page.result, root, &prefix);
        progress.advance((entries.len() - before) as u64);
        let next = page.page_token.filter(|next| !next.is_empty());
        if next.is_none() {
            return Ok(entries);
        }
        if next == token {
            return Err(repeats_page());
        }
        token = next;
    }
}

fn repeats_page() -> Error {
    storage_error("the server repeats a page of the listing")
}

fn list_on_hub(
    root: &CloudFolder,
    folder: &[u8],
    depth: Depth,
    progress: &dyn Progress,
) -> Result<Vec<Entry>> {
    let folder = root.key(folder)?.to_string();
    let root_prefix = with_slash(&root.prefix);
    let is_recursive = matches!(depth, Depth::Recursive);
    let mut entries = Vec::new();
    let mut pages_seen = HashSet::new();
    let mut page_url = None;
    loop {
        let page = request_hub_page(root, folder.clone(), is_recursive, page_url)?;
        progress.advance(page.entries.len() as u64);
        for entry in page.entries {
            let (path, kind) = match entry {
                TreeEntry::File { path, size, oid } => {
                    let stamp = stamp_of_tag(&oid);
                    (path, EntryKind::File { bytes: size, stamp })
                }
                TreeEntry::Directory { path } if !is_recursive => (path, EntryKind::Folder),
                _ => continue,
            };
            if let Some(path) = path.strip_prefix(&root_prefix) {
                let path = path.into();
                entries.push(Entry { path, kind });
            }
        }
        let Some(next) = page.next else {
            return Ok(entries);
        };
        if !pages_seen.insert(next.clone()) {
            return Err(repeats_page());
        }
        page_url = Some(next);
    }
}

fn request_hub_page(
    root: &CloudFolder,
    folder: String,
    is_recursive: bool,
    page_url: Option<Url>,
) -> Result<TreePage> {
    root.run(|session| async move {
        let (folder, page_url) = (&folder, &page_url);
        retry(&session, &Trace::new(), |client| async move {
            let Remote::Hub(hub) = &client.remote else {
                return Err(Error::usage("it is not on the hub").into());
            };
            hub.api.list(folder, is_recursive, page_url.clone()).await
        })
        .await
    })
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
) -> Result<PaginatedListResult> {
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
            Ok(bucket.list_paginated(prefix, options.clone()).await?)
        })
        .await
    });
    match page {
        Err(error) if error.kind() == ErrorKind::NotFound => Err(no_bucket(&root.settings)),
        page => page,
    }
}

fn add_page(entries: &mut Vec<Entry>, page: &ListResult, root: &CloudFolder, prefix: &str) {
    let root_bytes = with_slash(&root.prefix).len();
    let mut add = |key: &str, kind| {
        // The folder's own marker comes without its slash, and so falls out here.
        if key.starts_with(prefix) && !key.is_empty() {
            let path = key[root_bytes..].into();
            entries.push(Entry { path, kind });
        }
    };
    let folders = &page.common_prefixes;
    // `object_store` drops the slash, so no request can name them.
    if folders.iter().any(|key| key.as_ref().is_empty()) {
        let address = &root.address;
        warning::report(&format!(
            "{address}: objects whose names start with / are left out"
        ));
    }
    for key in folders {
        add(key.as_ref(), EntryKind::Folder);
    }
    for object in &page.objects {
        let kind = EntryKind::File {
            bytes: object.size,
            stamp: stamp(object),
        };
        add(object.location.as_ref(), kind);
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
    for (at, &byte) in entry.path.iter().enumerate() {
        if byte == b'/' && !merge(tree, &entry.path[..at], EntryKind::Folder, wanted) {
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
        EntryKind::Unreadable(_) => true,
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
