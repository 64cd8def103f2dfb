//! Folders, which a bucket only implies by the slashes in its keys.
//!
//! The pages of one listing come one after another, so a walk goes down level by level until it has
//! enough folders, and then lists everything below each of them side by side.

use std::collections::BTreeMap;

use object_store::ObjectMeta;
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map, warning};

use super::Cloud;
use super::refusal::no_bucket;
use super::watch::Watch;
use crate::backend::Filter;
use crate::{Entry, EntryKind};

const ENOUGH_FOLDERS: usize = 16;
const MAX_LEVELS: usize = 3;

impl Cloud {
    /// What is directly in a folder, or if `deep` every object below it. A name may come twice: as
    /// a folder, and as the empty object that marks it.
    pub(super) fn list(
        &self,
        folder: &[u8],
        deep: bool,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        if self.is_web() {
            return Err(Error::usage("a web server cannot list its files")
                .remedy("give a folder or an s3://, gs:// or az:// location"));
        }
        let with_slash = |key: &str| {
            if key.is_empty() {
                String::new()
            } else {
                format!("{key}/")
            }
        };
        let (root, prefix) = (
            with_slash(&self.prefix),
            with_slash(self.key(folder)?.as_ref()),
        );
        let (mut entries, mut token) = (Vec::new(), None);
        loop {
            let PaginatedListResult { result, page_token } =
                self.page(&prefix, deep, token.clone())?;
            // `object_store` drops the slash, so no request can name them.
            if result
                .common_prefixes
                .iter()
                .any(|key| key.as_ref().is_empty())
            {
                warning::report(&format!(
                    "{}: objects whose names start with / are left out",
                    self.address
                ));
            }
            let folders = result
                .common_prefixes
                .iter()
                .map(|key| (key.as_ref(), EntryKind::Folder));
            let files = result.objects.iter().map(|meta| {
                (
                    meta.location.as_ref(),
                    EntryKind::File {
                        bytes: meta.size,
                        stamp: stamp(meta),
                    },
                )
            });
            // The folder's own marker comes without its slash, and so falls out here.
            let inside = folders
                .chain(files)
                .filter(|(key, _)| key.starts_with(&prefix) && !key.is_empty());
            let before = entries.len();
            entries.extend(inside.map(|(key, kind)| Entry {
                path: key[root.len()..].into(),
                kind,
            }));
            progress.advance((entries.len() - before) as u64);
            match page_token.filter(|next| !next.is_empty()) {
                None => return Ok(entries),
                next if next == token => {
                    return Err(Error::new(
                        ErrorKind::Storage,
                        "the server repeats a page of the listing",
                    ));
                }
                next => token = next,
            }
        }
    }

    fn page(
        &self,
        prefix: &str,
        deep: bool,
        page_token: Option<String>,
    ) -> Result<PaginatedListResult> {
        let prefix = Some(prefix.to_string()).filter(|prefix| !prefix.is_empty());
        let options = PaginatedListOptions {
            delimiter: (!deep).then_some("/".into()),
            page_token,
            ..Default::default()
        };
        let page = self.run(|link| async move {
            let (prefix, options) = (prefix.as_deref(), &options);
            link.persist(&Watch::new(), |client| async move {
                Ok(client
                    .bucket()?
                    .list_paginated(prefix, options.clone())
                    .await?)
            })
            .await
        });
        page.map_err(|error| {
            if error.kind() == ErrorKind::NotFound {
                no_bucket(&self.settings)
            } else {
                error
            }
        })
    }

    pub(super) fn walk_tree(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        let (mut tree, mut level) = (Tree::new(), vec![Vec::new()]);
        for depth in 0..=MAX_LEVELS {
            let deep = depth == MAX_LEVELS || level.len() >= ENOUGH_FOLDERS;
            let listings =
                parallel_map(&level, threads, |folder| self.list(folder, deep, progress))?;
            level.clear();
            for entry in listings.into_iter().flatten() {
                if entry.kind == EntryKind::Folder && wanted(&entry.path) {
                    level.push(entry.path.clone());
                }
                add(&mut tree, entry, wanted);
            }
        }
        // The marker of an empty folder is listed just as an empty file is. Asking about each empty
        // file would be slow where there are many, as among labels, but those have an extension.
        // A marker with content, as some tools write them, is listed as a file with its folder's name.
        let is_doubtful = |(path, kind): &(&Vec<u8>, &EntryKind)| match kind {
            EntryKind::File { bytes: 0, .. } => !name(path).contains(&b'.'),
            kind => matches!(kind, EntryKind::Unreadable(_)),
        };
        let doubtful: Vec<Vec<u8>> = tree
            .iter()
            .filter(is_doubtful)
            .map(|(path, _)| path.clone())
            .collect();
        let are_folders = parallel_map(&doubtful, threads, |path| match self.file_size(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
            size => Ok(size?.is_none()),
        })?;
        let folders = doubtful
            .into_iter()
            .zip(are_folders)
            .filter(|(_, is_folder)| *is_folder);
        tree.extend(folders.map(|(path, _)| (path, EntryKind::Folder)));
        Ok(tree
            .into_iter()
            .map(|(path, kind)| Entry { path, kind })
            .collect())
    }
}

type Tree = BTreeMap<Vec<u8>, EntryKind>;

/// Adds an entry and the folders above it, as far down as they are wanted.
fn add(tree: &mut Tree, Entry { path, kind }: Entry, wanted: Filter<'_>) {
    let slashes = (0..path.len()).filter(|&at| path[at] == b'/');
    for (end, kind) in slashes
        .map(|end| (end, EntryKind::Folder))
        .chain([(path.len(), kind)])
    {
        let path = &path[..end];
        let merged = match (tree.get(path), kind) {
            (Some(EntryKind::Excluded), _) => return,
            (None, _) if !wanted(path) => {
                return drop(tree.insert(path.into(), EntryKind::Excluded));
            }
            (None, kind) => kind,
            (Some(EntryKind::File { bytes: 0, .. }), kind) => kind,
            (Some(EntryKind::File { .. }), EntryKind::Folder)
            | (Some(EntryKind::Folder), EntryKind::File { bytes: 1.., .. }) => {
                EntryKind::Unreadable("it is both a file and a folder".into())
            }
            _ => continue,
        };
        tree.insert(path.into(), merged);
    }
}

pub(super) fn name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Plans keep stamps, so the hash is one that never changes: FNV-1a.
fn stamp(meta: &ObjectMeta) -> u64 {
    match &meta.e_tag {
        Some(tag) => tag.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        }),
        None => meta.last_modified.timestamp_micros() as u64,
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
            add(
                &mut tree,
                Entry {
                    path: path.into(),
                    kind: file(bytes),
                },
                &|path| name(path) != b".git",
            );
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
