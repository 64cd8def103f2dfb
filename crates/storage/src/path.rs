//! Paths within a store. They have `/` between the parts, and the store itself is the empty path.
//! They are bytes, because a local file's name need not be UTF-8.

/// The folder that holds `path`.
pub(crate) fn parent(path: &[u8]) -> &[u8] {
    let last_slash = path.iter().rposition(|&byte| byte == b'/');
    &path[..last_slash.unwrap_or(0)]
}

/// The last part of `path`.
#[cfg(feature = "cloud")]
pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `path` below `folder`. Either may be empty.
pub(crate) fn join(folder: &[u8], path: &[u8]) -> Vec<u8> {
    if folder.is_empty() || path.is_empty() {
        [folder, path].concat()
    } else {
        [folder, b"/", path].concat()
    }
}
