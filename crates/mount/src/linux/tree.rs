//! The folders and files that a mount shows, held compactly. There is no I/O here.
//!
//! All names share one buffer, and all nodes one list, in which a folder's children lie together
//! and in the order of their names. So a node's place in that list serves as its inode, a name is
//! found by bisection, and the next file of a listing is the next file in the list.

use std::collections::HashMap;
use std::ops::Range;

use shardpack_runtime::{Error, ErrorExt, Result, printable};

/// The kernel fails a whole listing that has a longer name.
pub(super) const MAX_NAME_BYTES: usize = 1024;
/// The number of the outermost folder's node.
pub(super) const ROOT: usize = 0;

/// A tree whose files are described by a `T` each.
pub(super) struct Tree<T> {
    names: Vec<u8>,
    nodes: Vec<Node<T>>,
    folders: Vec<Folder>,
}

struct Node<T> {
    name_start: usize,
    name_bytes: u16,
    /// A place among the folders.
    parent: u32,
    kind: Kind<T>,
}

enum Kind<T> {
    File(T),
    /// Its place among the folders.
    Folder(u32),
}

#[derive(Clone, Default)]
struct Folder {
    node: usize,
    children: Range<usize>,
    subfolders: u32,
}

impl<T> Node<T> {
    fn name<'a>(&self, names: &'a [u8]) -> &'a [u8] {
        &names[self.name_start..][..self.name_bytes.into()]
    }
}

/// Takes files in any order.
pub(super) struct TreeBuilder<T> {
    names: Vec<u8>,
    nodes: Vec<Node<T>>,
    folders_by_path: HashMap<Box<[u8]>, u32>,
}

impl<T> TreeBuilder<T> {
    pub(super) fn new() -> Self {
        let root = Node {
            name_start: 0,
            name_bytes: 0,
            parent: 0,
            kind: Kind::Folder(0),
        };
        Self {
            names: Vec::new(),
            nodes: vec![root],
            folders_by_path: HashMap::from([(Box::default(), 0)]),
        }
    }

    /// Adds a file and the folders above it. Fails if a name is too long.
    pub(super) fn add(&mut self, path: &[u8], file: T) -> Result<()> {
        self.add_node(path, Kind::File(file))
    }

    fn add_node(&mut self, path: &[u8], kind: Kind<T>) -> Result<()> {
        let (folder, name) = match path.iter().rposition(|&byte| byte == b'/') {
            Some(slash) => (&path[..slash], &path[slash + 1..]),
            None => (&path[..0], path),
        };
        if name.len() > MAX_NAME_BYTES {
            let cause = format!("a name in a mount can have at most {MAX_NAME_BYTES} bytes");
            return Err(Error::data(cause).at(printable(path)));
        }
        let parent = self.folder(folder)?;
        self.nodes.push(Node {
            name_start: self.names.len(),
            name_bytes: name.len() as u16,
            parent,
            kind,
        });
        self.names.extend_from_slice(name);
        Ok(())
    }

    /// The place of a folder, which is added if it is new.
    fn folder(&mut self, path: &[u8]) -> Result<u32> {
        if let Some(&place) = self.folders_by_path.get(path) {
            return Ok(place);
        }
        let place = self.folders_by_path.len() as u32;
        self.folders_by_path.insert(path.into(), place);
        self.add_node(path, Kind::Folder(place))?;
        Ok(place)
    }

    /// Fails if two files, or a file and a folder, have the same path.
    pub(super) fn finish(self) -> Result<Tree<T>> {
        let Self {
            names,
            mut nodes,
            folders_by_path,
        } = self;
        let ranks = ranks_by_path(folders_by_path);
        for node in &mut nodes {
            node.parent = ranks[node.parent as usize];
            if let Kind::Folder(place) = &mut node.kind {
                *place = ranks[*place as usize];
            }
        }
        nodes[ROOT + 1..].sort_unstable_by(|a, b| {
            let by_name = || a.name(&names).cmp(b.name(&names));
            a.parent.cmp(&b.parent).then_with(by_name)
        });

        let mut folders = vec![Folder::default(); ranks.len()];
        for (number, node) in nodes.iter().enumerate().skip(ROOT + 1) {
            let parent = &mut folders[node.parent as usize];
            if parent.children.is_empty() {
                parent.children.start = number;
            }
            parent.children.end = number + 1;
            if let Kind::Folder(place) = node.kind {
                parent.subfolders += 1;
                folders[place as usize].node = number;
            }
        }
        let tree = Tree {
            names,
            nodes,
            folders,
        };
        tree.check_paths_differ()?;
        Ok(tree)
    }
}

/// For each folder's place, the one that it has in a sorted walk.
fn ranks_by_path(folders_by_path: HashMap<Box<[u8]>, u32>) -> Vec<u32> {
    let is_slash = |byte: &u8| *byte == b'/';
    let mut folders = Vec::from_iter(folders_by_path);
    folders.sort_unstable_by(|(a, _), (b, _)| a.split(is_slash).cmp(b.split(is_slash)));
    let mut ranks = vec![0; folders.len()];
    for (rank, (_, place)) in folders.into_iter().enumerate() {
        ranks[place as usize] = rank as u32;
    }
    ranks
}

/// A node is known by its number, which must be below [`Tree::len`].
impl<T> Tree<T> {
    /// How many files and folders there are.
    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn name(&self, node: usize) -> &[u8] {
        self.nodes[node].name(&self.names)
    }

    pub(super) fn path(&self, mut node: usize) -> Vec<u8> {
        let mut names = Vec::new();
        while node != ROOT {
            names.push(self.name(node));
            node = self.parent(node);
        }
        names.reverse();
        names.join(&b'/')
    }

    /// The root is its own parent.
    pub(super) fn parent(&self, node: usize) -> usize {
        self.folders[self.nodes[node].parent as usize].node
    }

    /// `None` for a folder.
    pub(super) fn file(&self, node: usize) -> Option<&T> {
        match &self.nodes[node].kind {
            Kind::File(file) => Some(file),
            Kind::Folder(_) => None,
        }
    }

    /// The files from a node on, in the order of a sorted walk.
    pub(super) fn files_from(&self, first: usize) -> impl Iterator<Item = (usize, &T)> {
        (first..self.len()).filter_map(|node| Some((node, self.file(node)?)))
    }

    pub(super) fn children(&self, node: usize) -> Range<usize> {
        self.folder(node)
            .map_or(0..0, |folder| folder.children.clone())
    }

    pub(super) fn subfolders(&self, node: usize) -> u32 {
        self.folder(node).map_or(0, |folder| folder.subfolders)
    }

    pub(super) fn find(&self, parent: usize, name: &[u8]) -> Option<usize> {
        let children = self.children(parent);
        let first = children.start;
        let found = self.nodes[children].binary_search_by(|node| node.name(&self.names).cmp(name));
        Some(first + found.ok()?)
    }

    fn folder(&self, node: usize) -> Option<&Folder> {
        match self.nodes[node].kind {
            Kind::File(_) => None,
            Kind::Folder(place) => Some(&self.folders[place as usize]),
        }
    }

    fn check_paths_differ(&self) -> Result<()> {
        for node in ROOT + 2..self.len() {
            let is_sibling = self.nodes[node - 1].parent == self.nodes[node].parent;
            if is_sibling && self.name(node - 1) == self.name(node) {
                let error = Error::usage("two files, or a file and a folder, would have this path");
                return Err(error
                    .at(printable(self.path(node)))
                    .remedy("if they are of different splits, mount one at a time with --split"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file is described by its place among the paths.
    fn tree_of(paths: &[&str]) -> Result<Tree<usize>> {
        let mut builder = TreeBuilder::new();
        for (place, path) in paths.iter().enumerate() {
            builder.add(path.as_bytes(), place)?;
        }
        builder.finish()
    }

    fn node_at(tree: &Tree<usize>, path: &str) -> Option<usize> {
        let mut names = path.split('/');
        names.try_fold(ROOT, |parent, name| tree.find(parent, name.as_bytes()))
    }

    const PATHS: [&str; 7] = ["b/2", "a-b/1", "a/x/y/1", "top", "b/10", "a/z", "b/1"];

    #[test]
    fn every_file_is_found_at_its_path_and_nothing_else_is() {
        let tree = tree_of(&PATHS).unwrap();
        for (place, path) in PATHS.iter().enumerate() {
            let node = node_at(&tree, path).unwrap();
            assert_eq!(tree.file(node), Some(&place));
            assert_eq!(tree.path(node), path.as_bytes());
        }
        for path in ["", "b/3", "1", "top/1", "a/y", "B/1"] {
            assert_eq!(node_at(&tree, path), None, "{path}");
        }
    }

    #[test]
    fn folders_list_by_name_and_files_follow_as_in_a_sorted_walk() {
        let tree = tree_of(&PATHS).unwrap();
        let names = Vec::from_iter(tree.children(ROOT).map(|node| tree.name(node)));
        assert_eq!(names, ["a", "a-b", "b", "top"].map(str::as_bytes));
        assert_eq!(tree.subfolders(ROOT), 3);
        let walk = Vec::from_iter(tree.files_from(ROOT).map(|(_, &place)| PATHS[place]));
        assert_eq!(
            walk,
            ["top", "a/z", "a/x/y/1", "a-b/1", "b/1", "b/10", "b/2"]
        );
    }

    #[test]
    fn a_tree_may_be_empty() {
        let tree = tree_of(&[]).unwrap();
        assert!(tree.children(ROOT).is_empty());
        assert_eq!(tree.parent(ROOT), ROOT);
    }

    #[test]
    fn a_path_that_is_taken_twice_or_has_too_long_a_name_is_named() {
        let long = format!("a/{}", "n".repeat(MAX_NAME_BYTES + 1));
        for paths in [["a/b", "a/b"], ["a/b", "a/b/c"], [&long, "b"]] {
            let error = tree_of(&paths).err().unwrap();
            assert_eq!(error.place(), Some(paths[0]));
        }
    }
}
