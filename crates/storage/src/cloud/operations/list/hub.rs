//! Lists a folder of a dataset on the Hugging Face Hub.

use std::collections::HashSet;

use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};

use super::{Depth, repeats_page, stamp_of_tag, with_slash};
use crate::cloud::client::Remote;
use crate::cloud::folder::CloudFolder;
use crate::cloud::hub::{TreeEntry, TreePage};
use crate::cloud::session::retry::retry;
use crate::cloud::transport::Trace;
use crate::{Entry, EntryKind};

pub(super) fn list(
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
        let page = request_page(root, folder.clone(), is_recursive, page_url)?;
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

fn request_page(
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
