//! Tells the kinds of file system apart on Unix.

use std::io;
use std::path::Path;

use rustix::fs::{StatFs, statfs};
use rustix::io::retry_on_intr;

use super::{FileSystem, Medium};
use crate::Naming;

/// What an existing path lies on.
pub fn file_system(path: &Path) -> io::Result<FileSystem> {
    let stat = retry_on_intr(|| statfs(path))?;
    Ok(classify(&stat))
}

#[cfg(any(target_os = "linux", target_os = "android"))]
fn classify(stat: &StatFs) -> FileSystem {
    const FUSE: u32 = 0x6573_5546;
    const SMB: [u32; 3] = [0x517B, 0xFE53_4D42, 0xFF53_4D42];
    const OTHER_SHARES: [u32; 12] = [
        0x6969,      // NFS
        0x0102_1997, // 9p
        0x00C3_6400, // Ceph
        0x0BD0_0BD0, // Lustre
        0x4750_4653, // GPFS
        0x1983_0326, // BeeGFS
        0x1803_1977, // Weka
        0xAAD7_AAEA, // PanFS
        0x2003_0528, // OrangeFS
        0x5346_414F, // OpenAFS
        0x6B41_4653, // the kernel's AFS
        0x786F_4256, // VirtualBox
    ];
    const FAT_AND_EXFAT: [u32; 2] = [0x4D44, 0x2011_BAB0];
    let (medium, naming) = match stat.f_type as u32 {
        FUSE => (Medium::Fuse, Naming::Any),
        magic if SMB.contains(&magic) => (Medium::Share, Naming::Windows),
        magic if OTHER_SHARES.contains(&magic) => (Medium::Share, Naming::Any),
        magic if FAT_AND_EXFAT.contains(&magic) => (Medium::Disk, Naming::Windows),
        _ => (Medium::Disk, Naming::Any),
    };
    FileSystem { medium, naming }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn classify(stat: &StatFs) -> FileSystem {
    let name = stat.f_fstypename.map(|letter| letter as u8);
    let medium = if String::from_utf8_lossy(&name).contains("fuse") {
        Medium::Fuse
    } else if stat.f_flags as u64 & libc::MNT_LOCAL as u64 == 0 {
        Medium::Share
    } else {
        Medium::Disk
    };
    let naming = if cfg!(target_vendor = "apple") {
        Naming::Apple
    } else {
        Naming::Any
    };
    FileSystem { medium, naming }
}
