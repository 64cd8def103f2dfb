//! How much memory there is, giving it back, and memory that processes share.
//!
//! Most of it is read from Linux's `/proc` and `/sys`, so that elsewhere the answer is that nothing
//! is known.

#![allow(unsafe_code)]

use std::fs::{self, File, OpenOptions};
use std::io;

use crate::{Error, ErrorExt, Result, format_size};

/// Smaller buffers are asked for without a check, which would cost more than they risk.
const MAX_UNCHECKED_BYTES: u64 = 32 << 20;
/// glibc then keeps up to twice this for each of its arenas.
const REUSED_BLOCK_BYTES: usize = 8 << 20;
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
    /// What is left.
    pub free_bytes: u64,
    /// What processes share, as memory caches do.
    pub shared_bytes: u64,
}

/// The number on the line of a file in `/proc` that starts with this word.
fn number_after(word: &str, text: &str) -> Option<u64> {
    let line = text
        .lines()
        .find(|line| line.split_whitespace().next() == Some(word))?;
    line.split_whitespace().nth(1)?.parse().ok()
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
    let statistics = fs::read_to_string(statistics).unwrap_or_default();
    let shared_bytes = number_after("shmem", &statistics).unwrap_or(0);
    Some(MemoryUse {
        free_bytes: limit.saturating_sub(shared_bytes),
        shared_bytes,
    })
}

/// How much more this process could fill before the machine, its container or its own limit has
/// none left.
pub fn available_bytes() -> Option<u64> {
    let in_container = |[limit, statistics]: [&str; 2]| {
        let free_bytes = container_memory([limit, statistics])?.free_bytes;
        let statistics = fs::read_to_string(statistics).unwrap_or_default();
        let private = number_after("anon", &statistics).or(number_after("total_rss", &statistics));
        Some(free_bytes.saturating_sub(private.unwrap_or(0)))
    };
    let containers = CONTROL_GROUPS.into_iter().filter_map(in_container);
    let machine = machine_memory().map(|memory| memory.free_bytes);
    containers.chain(machine).chain(spare_address_space()).min()
}

/// Fails if a large buffer of this size cannot be had, where asking for it would abort the process.
#[inline]
pub fn check_available(bytes: u64) -> Result<()> {
    if bytes <= MAX_UNCHECKED_BYTES {
        return Ok(());
    }
    let mut probe = Vec::<u8>::new();
    let reserved = probe.try_reserve_exact(bytes.try_into().unwrap_or(usize::MAX));
    // An allocation that nothing uses may be optimised away.
    std::hint::black_box(&probe);
    if reserved.is_err() {
        let cause = format!("there is not enough memory for {}", format_size(bytes));
        return Err(Error::usage(cause).remedy("use a machine or a limit with more memory"));
    }
    Ok(())
}

/// How much more memory this process may reserve, used or not, under a limit such as `ulimit -v`.
#[cfg(unix)]
pub fn spare_address_space() -> Option<u64> {
    use rustix::process::{Resource, getrlimit};

    let spare = |resource, counter| {
        let limit = getrlimit(resource).current?;
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let used_bytes = number_after(counter, &status).unwrap_or(0) << 10;
        Some(limit.saturating_sub(used_bytes))
    };
    let in_all = spare(Resource::As, "VmSize:");
    let for_data = spare(Resource::Data, "VmData:");
    in_all.into_iter().chain(for_data).min()
}

/// Only Unix has such limits.
#[cfg(not(unix))]
pub fn spare_address_space() -> Option<u64> {
    None
}

/// Keeps what the allocator reserves for new threads within `bytes`, if address space is limited.
/// glibc takes 64 MiB for each of up to eight threads a core, and so leaves nothing for what is
/// really needed.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(crate) fn limit_allocator_reserves(bytes: u64) {
    use rustix::process::{Resource, getrlimit};

    let arenas = 1 + bytes / (64 << 20);
    if getrlimit(Resource::As).current.is_some()
        && std::env::var_os("MALLOC_ARENA_MAX").is_none()
        && arenas < 8 * crate::limits::cores() as u64
    {
        // SAFETY: the call takes no pointers.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, arenas as libc::c_int) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(crate) fn limit_allocator_reserves(_: u64) {}

/// Hands freed memory back to the system. glibc would keep millions of small blocks for good, so
/// that each stage of a large job came on top of the last.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the call takes no pointers, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0)
    };
}

/// A list's items in order, whose room is given back as they go. Turning one long list into another
/// then takes the memory of the larger, and not of both.
pub fn drain_releasing<T>(mut items: Vec<T>) -> impl ExactSizeIterator<Item = T> {
    const STEP: usize = 1 << 14;
    items.reverse();
    (0..items.len()).map(move |_| {
        if items.len().is_multiple_of(STEP) {
            items.shrink_to_fit();
        }
        items.pop().expect("it is called once for each")
    })
}

/// Has the allocator keep a few megabytes of what is freed, for the next samples that are read.
///
/// glibc starts by handing each 128 KiB back to the system, which stops every core of the process,
/// and by faulting them in again. It raises that threshold to the largest block that is freed.
pub fn reuse_freed_blocks() {
    let mut block = Vec::<u8>::new();
    let _ = block.try_reserve_exact(REUSED_BLOCK_BYTES);
    // An allocation that nothing uses may be optimised away.
    std::hint::black_box(&block);
}

/// Asks for a large buffer that is not yet written to come in huge pages. It then takes a
/// five-hundredth of the page faults, and is freed as much sooner.
#[cfg(target_os = "linux")]
pub fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let lead = start.align_offset(HUGE_PAGE_BYTES);
    let pages = size_of_val(buffer).saturating_sub(lead) / HUGE_PAGE_BYTES;
    if pages > 0 {
        let first = start.wrapping_add(lead).cast();
        // SAFETY: the range lies within the buffer, and this advice changes none of its bytes.
        unsafe { libc::madvise(first, pages * HUGE_PAGE_BYTES, libc::MADV_HUGEPAGE) };
    }
}

/// Only Linux takes such advice.
#[cfg(not(target_os = "linux"))]
pub fn prefer_huge_pages<T>(_: &mut [T]) {}

/// A file of zeros in memory, which takes room only where it is used and goes with its last user.
#[cfg(target_os = "linux")]
pub fn memory_file(name: &str, bytes: u64) -> io::Result<File> {
    use rustix::fs::{MemfdFlags, memfd_create};
    use rustix::process::{Resource, getrlimit};

    // Going past this limit is answered with a signal.
    let max_bytes = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
    if bytes > max_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
    file.set_len(bytes)?;
    Ok(file)
}

/// Only Linux has such files.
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
