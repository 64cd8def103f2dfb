//! The listing of a source, sorted into images, other files and folders.

use shardpack_storage::{EntryKind, Error, Progress, Result, Store, Unit, printable};

use crate::{Role, Skip, SkipKind, SourceFile, sidecars};

const IMAGE_EXTENSIONS: [&str; 14] =
    ["jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "pbm", "pgm", "ppm", "pnm"];
/// What operating systems and archivers leave behind, besides names that start with a dot.
const SYSTEM_NAMES: [&str; 8] = [
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
];

/// The files of a tree, less the hidden ones. Each list is sorted by path.
#[derive(Debug, Default)]
pub struct Listing {
    pub(crate) images: Vec<SourceFile>,
    /// Each with whether a sample has taken it.
    pub(crate) others: Vec<(SourceFile, bool)>,
    pub(crate) folders: Vec<Vec<u8>>,
    skipped: Vec<Skip>,
}

impl Listing {
    /// Lists a store on up to `threads` threads.
    pub fn new(store: &Store, threads: usize, progress: &dyn Progress) -> Result<Self> {
        progress.begin("listing", Unit::Files);
        let mut tree = Self::default();
        for entry in store.walk(threads, |path| !is_hidden(file_name(path)), progress)? {
            let path = entry.path;
            match entry.kind {
                EntryKind::File { bytes, stamp } if is_image(&path) => {
                    tree.images.push(SourceFile { path, bytes, stamp, role: Role::Image });
                }
                EntryKind::File { bytes, stamp } => {
                    tree.others
                        .push((SourceFile { path, bytes, stamp, role: Role::Field("".into()) }, false));
                }
                EntryKind::Folder => tree.folders.push(path),
                EntryKind::Unreadable(reason) => {
                    tree.skipped.push(Skip { path, kind: SkipKind::Unreadable, reason })
                }
                _ => tree.skipped.push(Skip::new(
                    &path,
                    SkipKind::Hidden,
                    "it is hidden, or the system made it",
                )),
            }
        }
        Ok(tree)
    }

    /// The files that are named as images.
    pub fn images(&self) -> &[SourceFile] {
        &self.images
    }

    /// The files that are not.
    pub fn others(&self) -> impl Iterator<Item = &SourceFile> {
        self.others.iter().map(|(file, _)| file)
    }

    /// All files.
    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.images.iter().chain(self.others())
    }

    /// The paths that lead to nothing readable, such as broken links.
    pub fn unreadable(&self) -> impl Iterator<Item = &[u8]> {
        self.skipped.iter().filter(|skip| skip.kind.is_bad()).map(|skip| skip.path.as_slice())
    }

    /// The path of an image that would take this file as a field.
    pub fn image_of(&self, file: &SourceFile) -> Option<&[u8]> {
        let (stem, extension) = split_extension(&file.path);
        sidecars::role(extension, false)?;
        let after = &self.images[self.images.partition_point(|image| image.path.as_slice() < stem)..];
        let mut near =
            after.iter().map(|image| image.path.as_slice()).take_while(|path| path.starts_with(stem));
        near.find(|path| *path == stem || split_extension(path).0 == stem)
    }

    pub(crate) fn require_images(&self) -> Result<()> {
        if !self.images.is_empty() {
            return Ok(());
        }
        let unreadable = self.skipped.iter().find(|skip| skip.kind.is_bad());
        let found = match (unreadable, self.others.first()) {
            (Some(skip), _) => format!(" that can be read ({}: {})", printable(&skip.path), skip.reason),
            (None, Some((file, _))) => format!(", only other files such as {}", printable(&file.path)),
            (None, None) => String::new(),
        };
        let remedy = format!("give a folder with files that end in {}", IMAGE_EXTENSIONS.join(", "));
        Err(Error::data(format!("it holds no images{found}")).remedy(remedy))
    }

    /// Everything that no sample has taken.
    pub(crate) fn into_skipped(self) -> impl Iterator<Item = Skip> {
        let reason = "it is neither an image of a type that can be packed nor a field of one";
        let left = self.others.into_iter().filter(|(_, taken)| !taken);
        left.map(move |(file, _)| Skip::new(&file.path, SkipKind::NotImage, reason)).chain(self.skipped)
    }
}

fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") || SYSTEM_NAMES.iter().any(|system| system.as_bytes().eq_ignore_ascii_case(name))
}

fn is_image(path: &[u8]) -> bool {
    let (_, extension) = split_extension(path);
    IMAGE_EXTENSIONS.iter().any(|known| known.as_bytes().eq_ignore_ascii_case(extension))
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// A path without its extension, and the extension without its dot.
pub(crate) fn split_extension(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| matches!(byte, b'.' | b'/')) {
        Some(dot) if path[dot] == b'.' => (&path[..dot], &path[dot + 1..]),
        _ => (path, b""),
    }
}

/// The first folder of a path and the rest, unless the path is a bare name.
pub(crate) fn split_first(path: &[u8]) -> Option<(&[u8], &[u8])> {
    path.iter().position(|&byte| byte == b'/').map(|slash| (&path[..slash], &path[slash + 1..]))
}
