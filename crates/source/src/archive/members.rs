//! An archive's members by path, with its links followed.

use std::collections::BTreeMap;

use shardpack_runtime::printable;

use super::stored::Stored;
use crate::file_kinds::is_hidden;
use crate::paths::{folder, is_split_word, split_first};

const MAX_LINKS: usize = 16;

#[derive(Default)]
pub(super) struct Members {
    pub(super) by_path: BTreeMap<Vec<u8>, Member>,
}

#[derive(Clone)]
pub(super) enum Member {
    File(Stored),
    Folder,
    /// To this path from the archive's top.
    Link(Vec<u8>),
    Unreadable(String),
}

impl Members {
    /// As when it is extracted, a later member takes the place of an earlier one of the same name.
    pub(super) fn add(&mut self, name: &[u8], member: Member) {
        let parts = parts(name);
        if parts.iter().any(|&part| part == b".." || part.contains(&0)) {
            let shown = printable(name).replace('/', "\\").replace('.', "%2E");
            let reason = "its name leads out of the archive".into();
            self.by_path
                .insert(shown.into(), Member::Unreadable(reason));
        } else if !parts.is_empty() {
            self.by_path.insert(parts.join(&b'/'), member);
        }
    }

    /// A hard link is to the member as it is so far. That may be itself: tar stores a file so when
    /// it is given twice.
    pub(super) fn add_hard_link(&mut self, name: &[u8], target: &[u8]) {
        let target = parts(target).join(&b'/');
        let member = match self.by_path.get(&target) {
            Some(member) => member.clone(),
            None => Member::Link(target),
        };
        self.add(name, member);
    }

    /// The target counts from the link's own folder.
    pub(super) fn add_symlink(&mut self, name: &[u8], target: &[u8]) {
        let mut path = parts(folder(name));
        let mut stays_inside = !target.starts_with(b"/");
        for part in parts(target) {
            if part == b".." {
                stays_inside &= path.pop().is_some();
            } else {
                path.push(part);
            }
        }
        let member = if stays_inside {
            Member::Link(path.join(&b'/'))
        } else {
            let target = printable(target);
            Member::Unreadable(format!("it is a link to {target}, outside the archive"))
        };
        self.add(name, member);
    }

    /// Puts in the place of each link the file that it leads to.
    pub(super) fn follow_links(&mut self) {
        let mut followed = Vec::new();
        for (path, member) in &self.by_path {
            if let Member::Link(target) = member {
                followed.push((path.clone(), self.follow(target)));
            }
        }
        self.by_path.extend(followed);
    }

    fn follow<'a>(&'a self, mut target: &'a [u8]) -> Member {
        for _ in 1..MAX_LINKS {
            match self.by_path.get(target) {
                Some(Member::Link(next)) => target = next,
                Some(file @ Member::File(_)) => return file.clone(),
                _ => break,
            }
        }
        Member::Unreadable("it is a link that leads to no file in the archive".into())
    }

    pub(super) fn drop_top_folder(&mut self) {
        let top = match self.only_top_folder() {
            Some(top) if !is_split_word(top) => top.to_vec(),
            _ => return,
        };
        self.by_path.remove(&top);
        let without_top = |(path, member): (Vec<u8>, Member)| match split_first(&path) {
            Some((first, rest)) if first == top => (rest.to_vec(), member),
            _ => (path, member),
        };
        let members = std::mem::take(&mut self.by_path);
        self.by_path = members.into_iter().map(without_top).collect();
    }

    /// The folder that holds everything that is not hidden.
    fn only_top_folder(&self) -> Option<&[u8]> {
        let mut only = None;
        for (path, member) in &self.by_path {
            let (top, is_folder) = match split_first(path) {
                Some((top, _)) => (top, true),
                None => (path.as_slice(), matches!(member, Member::Folder)),
            };
            if is_hidden(top) {
                continue;
            }
            if !is_folder || only.is_some_and(|other| other != top) {
                return None;
            }
            only = Some(top);
        }
        only
    }
}

/// The parts of a member's name that say something.
fn parts(name: &[u8]) -> Vec<&[u8]> {
    name.split(|&byte| byte == b'/')
        .filter(|part| !matches!(*part, b"" | b"."))
        .collect()
}
