//! Answers the kernel's requests. Nothing changes while it is mounted, so the kernel may keep every
//! answer, and it refuses writes by itself.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEmpty,
    ReplyEntry, ReplyOpen, ReplyStatfs, Request,
};
use rustix::process::{getgid, getuid};

use super::files::Files;
use super::open_files::OpenFiles;
use super::tree::{MAX_NAME_BYTES, ROOT};
use crate::options::Mounted;

const KEEP_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The unit in which `stat` and `statfs` count.
const BLOCK_BYTES: u32 = 512;
/// Programs size their buffers by it.
const PREFERRED_READ_BYTES: u32 = 128 << 10;
/// The kernel holds further reads back, by default after 16, until one of these is answered.
const MAX_READS_IN_FLIGHT: u16 = 1024;

pub(super) struct FileSystem {
    files: Arc<Files>,
    open_files: OpenFiles,
    total_bytes: u64,
    /// A dataset has no times. With this one, `rsync` and thumbnail caches see that a later mount
    /// may have other bytes.
    mounted_at: SystemTime,
}

/// The kernel knows the root as 1.
fn inode(node: usize) -> INodeNo {
    INodeNo((node - ROOT) as u64 + 1)
}

/// The kernel names only inodes that it was given.
fn node(inode: INodeNo) -> usize {
    ROOT + inode.0 as usize - 1
}

impl FileSystem {
    pub(super) fn new(files: Files, mounted: &Mounted) -> Self {
        let files = Arc::new(files);
        Self {
            open_files: OpenFiles::new(Arc::clone(&files), &mounted.path),
            files,
            total_bytes: mounted.bytes,
            mounted_at: SystemTime::now(),
        }
    }

    fn kind(&self, node: usize) -> FileType {
        match self.files.tree.file(node) {
            Some(_) => FileType::RegularFile,
            None => FileType::Directory,
        }
    }

    /// The modes are the usual ones, so that a copy of the tree can be changed.
    fn attributes(&self, node: usize) -> FileAttr {
        let tree = &self.files.tree;
        let (size, perm, nlink) = match tree.file(node) {
            Some(file) => (file.bytes, 0o644, 1),
            None => (0, 0o755, 2 + tree.subfolders(node)),
        };
        FileAttr {
            ino: inode(node),
            size,
            blocks: size.div_ceil(BLOCK_BYTES.into()),
            atime: self.mounted_at,
            mtime: self.mounted_at,
            ctime: self.mounted_at,
            crtime: self.mounted_at,
            kind: self.kind(node),
            perm,
            nlink,
            uid: getuid().as_raw(),
            gid: getgid().as_raw(),
            rdev: 0,
            blksize: PREFERRED_READ_BYTES,
            flags: 0,
        }
    }
}

impl Filesystem for FileSystem {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // It refuses only zero.
        let _ = config.set_max_background(MAX_READS_IN_FLIGHT);
        Ok(())
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.files.tree.find(node(parent), name.as_bytes()) {
            Some(child) => reply.entry(&KEEP_FOR, &self.attributes(child), Generation(0)),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, _: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&KEEP_FOR, &self.attributes(node(inode)));
    }

    /// `offset` is the number of entries that the kernel has, of which `.` and `..` come first.
    fn readdir(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let tree = &self.files.tree;
        let folder = node(folder);
        let children = tree.children(folder);
        for place in offset as usize..2 + children.len() {
            let (entry, name) = match place {
                0 => (folder, &b"."[..]),
                1 => (tree.parent(folder), &b".."[..]),
                _ => {
                    let child = children.start + place - 2;
                    (child, tree.name(child))
                }
            };
            let next_offset = place as u64 + 1;
            let name = OsStr::from_bytes(name);
            let is_full = reply.add(inode(entry), next_offset, self.kind(entry), name);
            if is_full {
                break;
            }
        }
        reply.ok();
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        let flags = FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_NOFLUSH;
        reply.opened(FileHandle(self.open_files.open()), flags);
    }

    fn read(
        &self,
        _: &Request,
        inode: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let answer = move |content: Option<&[u8]>| match content {
            Some(bytes) => {
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                reply.data(&rest[..rest.len().min(size as usize)]);
            }
            None => reply.error(Errno::EIO),
        };
        self.open_files.read(handle.0, node(inode), answer);
    }

    fn release(
        &self,
        _: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.open_files.close(handle.0);
        reply.ok();
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let blocks = self.total_bytes.div_ceil(BLOCK_BYTES.into());
        let inodes = self.files.tree.len() as u64;
        let name_bytes = MAX_NAME_BYTES as u32;
        let free = 0;
        reply.statfs(
            blocks,
            free,
            free,
            inodes,
            free,
            BLOCK_BYTES,
            name_bytes,
            BLOCK_BYTES,
        );
    }
}
