//! What the system allows this process: cores and open files.

/// How many cores this process may use, within its container's quota.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many files this process may have open at once.
#[cfg(unix)]
pub fn open_files() -> usize {
    use rustix::process::{Resource, getrlimit};

    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    limit.try_into().unwrap_or(usize::MAX)
}

/// How many files this process may have open at once.
#[cfg(not(unix))]
pub fn open_files() -> usize {
    1 << 24
}

/// How many files the datasets of this process may keep open between reads.
pub fn max_kept_files() -> usize {
    (open_files() / 4).max(1)
}
