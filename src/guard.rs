//! Keeps the directory beneath a mount from being written to, should the mount go away.
//!
//! The directory loses its write permissions, and becomes immutable if this user may do that. It
//! says itself what it has lost, in an extended attribute, so lifting the guard needs no store.

use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};

use nix::errno::Errno;
use xattr::FileExt;

use crate::error::{Context, Result};
use crate::path::RawPath;

const NOTE: &str = "user.wardfs.guard";
const WRITE_BITS: u32 = 0o222;
/// `FS_IMMUTABLE_FL`
const IMMUTABLE: libc::c_int = 0x10;

/// Opened while nothing is mounted on it, it still reaches the directory afterwards.
pub struct MountPoint(File);

impl MountPoint {
    pub fn open(dir: &RawPath) -> io::Result<Self> {
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        File::options().read(true).custom_flags(flags).open(dir.as_path()).map(Self)
    }

    pub fn guard(&self) -> io::Result<()> {
        let mode = self.0.metadata()?.mode();
        if self.taken_bits().is_none() {
            self.0.set_xattr(NOTE, format!("{:o}", mode & WRITE_BITS).as_bytes())?;
        }
        if mode & WRITE_BITS != 0 {
            self.set_mode(mode & !WRITE_BITS).inspect_err(|_| drop(self.0.remove_xattr(NOTE)))?;
        }
        // Only root may, and only root needs it.
        self.set_immutable(true).unwrap_or_default();
        Ok(())
    }

    /// Puts the directory back as it was. False if it was not guarded.
    pub fn lift(&self) -> io::Result<bool> {
        let Some(taken) = self.taken_bits() else { return Ok(false) };
        self.set_immutable(false).unwrap_or_default();
        self.set_mode(self.0.metadata()?.mode() | taken)?;
        self.0.remove_xattr(NOTE).map(|()| true)
    }

    fn taken_bits(&self) -> Option<u32> {
        let note = self.0.get_xattr(NOTE).ok()??;
        Some(u32::from_str_radix(str::from_utf8(&note).ok()?, 8).ok()? & WRITE_BITS)
    }

    fn set_mode(&self, mode: u32) -> io::Result<()> {
        self.0.set_permissions(Permissions::from_mode(mode))
    }

    fn set_immutable(&self, on: bool) -> nix::Result<()> {
        let (dir, mut flags): (_, libc::c_int) = (self.0.as_raw_fd(), 0);
        // SAFETY: the call writes one int, which outlives it.
        Errno::result(unsafe { libc::ioctl(dir, libc::FS_IOC_GETFLAGS, &raw mut flags) })?;
        flags = if on { flags | IMMUTABLE } else { flags & !IMMUTABLE };
        // SAFETY: the call reads one int, which outlives it.
        Errno::result(unsafe { libc::ioctl(dir, libc::FS_IOC_SETFLAGS, &raw const flags) })
            .map(drop)
    }
}

/// Lifts the guard of a directory with no mount on it. False if it has none.
pub fn lift(dir: &RawPath) -> Result<bool> {
    let lifted = MountPoint::open(dir).map_or(Ok(false), |point| point.lift());
    lifted.context(|| format!("cannot make {dir} writable again"))
}
