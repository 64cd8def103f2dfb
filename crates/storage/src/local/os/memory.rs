//! How much memory there is, and memory that processes share. Most of it is read from Linux's `/proc` and `/sys`,
//! so that elsewhere the answer is that nothing is known.

use std::fs::{self, File, OpenOptions};
use std::io;

/// A worker's parent may be a fork server, and that one's a rank.
const MAX_ANCESTORS: usize = 3;
/// The limit and the statistics of a container, in the two versions of control groups.
const CONTROL_GROUPS: [[&str; 2]; 2] = [
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.stat"],
    [
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
        "/sys/fs/cgroup/memory/memory.stat",
    ],
];

/// The memory of the machine or of a container.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MemoryUse {
    pub free_bytes: u64,
    /// What processes share, as memory caches do.
    pub shared_bytes: u64,
}

/// The number on the line of a file in `/proc` that starts with this word.
pub fn number_after(word: &str, text: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    let mut line = lines.find(|line| line.clone().next() == Some(word))?;
    line.nth(1)?.parse().ok()
}

/// That of the machine, and that of the container if it has a limit.
pub fn memory_use() -> Vec<MemoryUse> {
    let containers = CONTROL_GROUPS.into_iter().filter_map(container_memory);
    machine_memory().into_iter().chain(containers).collect()
}

fn machine_memory() -> Option<MemoryUse> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    Some(MemoryUse {
        free_bytes: number_after("MemAvailable:", &text)? << 10,
        shared_bytes: number_after("Shmem:", &text).unwrap_or(0) << 10,
    })
}

fn container_memory([limit, statistics]: [&str; 2]) -> Option<MemoryUse> {
    let limit: u64 = fs::read_to_string(limit).ok()?.trim().parse().ok()?;
    let shared_bytes =
        number_after("shmem", &fs::read_to_string(statistics).unwrap_or_default()).unwrap_or(0);
    Some(MemoryUse {
        free_bytes: limit.saturating_sub(shared_bytes),
        shared_bytes,
    })
}

/// A file of zeros that lies in memory, takes room only where it is used, and goes with its last user.
#[cfg(target_os = "linux")]
pub fn memory_file(name: &str, bytes: u64) -> io::Result<File> {
    use rustix::process::{Resource, getrlimit};

    // Going past this limit is answered with a signal.
    if getrlimit(Resource::Fsize)
        .current
        .is_some_and(|limit| limit < bytes)
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = File::from(rustix::fs::memfd_create(
        name,
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    file.set_len(bytes)?;
    Ok(file)
}

#[cfg(not(target_os = "linux"))]
pub fn memory_file(_: &str, _: u64) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// The [`memory_file`] of this name that a process has open which started this one.
pub fn ancestors_memory_file(name: &str) -> Option<File> {
    let wanted = format!("/memfd:{name} (deleted)");
    let mut process = "self".to_owned();
    for _ in 0..MAX_ANCESTORS {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        process = number_after("PPid:", &status)?.to_string();
        for descriptor in fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten() {
            let path = descriptor.path();
            if fs::read_link(&path).is_ok_and(|target| target.as_os_str() == wanted.as_str()) {
                return OpenOptions::new().read(true).write(true).open(path).ok();
            }
        }
    }
    None
}
