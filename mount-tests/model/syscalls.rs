//! Steps as system calls in a directory: the root, or a mount.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, AtFlags, FallocateFlags, OFlag, RenameFlags};
use nix::sys::stat::{self, Mode, SFlag, UtimensatFlags};
use nix::sys::time::TimeSpec;
use nix::unistd::{self, Whence};

use super::driver::read_sparse;
use super::step::*;
use super::tree::{Body, Seen};

const NANOS: i64 = 1_000_000_000;

pub struct Syscalls {
    top: PathBuf,
    pub files: BTreeMap<Slot, File>,
}

impl Syscalls {
    pub fn new(top: PathBuf) -> Self {
        Self { top, files: BTreeMap::new() }
    }

    /// A path to the target, and whether it is a link in `/proc` that must be followed.
    fn path(&self, target: &Target) -> (PathBuf, bool) {
        match target {
            Target::Path(path) => (self.top.join(path), false),
            Target::Handle(slot) => {
                (format!("/proc/thread-self/fd/{}", self.files[slot].as_raw_fd()).into(), true)
            }
        }
    }

    fn open(&mut self, slot: Slot, path: &str, flags: i32) -> io::Result<()> {
        let flags = OFlag::from_bits_retain(flags | libc::O_CLOEXEC);
        let file = fcntl::open(&self.top.join(path), flags, Mode::from_bits_truncate(0o600))?;
        self.files.insert(slot, file.into());
        Ok(())
    }

    pub fn perform(&mut self, step: &Step) -> io::Result<Vec<u8>> {
        match step {
            Step::Make(path, kind) => make(&self.top.join(path), kind)?,
            Step::Create(slot, path) => {
                self.open(*slot, path, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL)?;
            }
            Step::Unnamed(slot, dir) => self.open(*slot, dir, libc::O_RDWR | libc::O_TMPFILE)?,
            Step::Open(slot, path, access) => self.open(*slot, path, access.flags())?,
            Step::Close(slot) => drop(self.files.remove(slot)),
            Step::Sync(slot) => self.files[slot].sync_all()?,
            Step::Write(slot, offset, data) => {
                self.files[slot].write_all_at(&data.bytes(), *offset)?;
            }
            Step::Read(slot, offset, length) => return read(&self.files[slot], *offset, *length),
            Step::Allocate(slot, offset, length, how) => {
                let (mut flags, extends) = match *how {
                    Allocate::Reserve { extends } => (FallocateFlags::empty(), extends),
                    Allocate::Zero { extends } => (FallocateFlags::FALLOC_FL_ZERO_RANGE, extends),
                    Allocate::Punch => (FallocateFlags::FALLOC_FL_PUNCH_HOLE, false),
                };
                flags.set(FallocateFlags::FALLOC_FL_KEEP_SIZE, !extends);
                fcntl::fallocate(&self.files[slot], flags, *offset as i64, *length as i64)?;
            }
            Step::Change(target, change) => self.change(target, change)?,
            Step::Link(target, to) => {
                let ((from, follows), mut flags) = (self.path(target), AtFlags::empty());
                flags.set(AtFlags::AT_SYMLINK_FOLLOW, follows);
                unistd::linkat(AT_FDCWD, &from, AT_FDCWD, &self.top.join(to), flags)?;
            }
            Step::Unlink(path) => fs::remove_file(self.top.join(path))?,
            Step::Rmdir(path) => fs::remove_dir(self.top.join(path))?,
            Step::Rename(from, to, how) => {
                let flags = match how {
                    Rename::Replace => RenameFlags::empty(),
                    Rename::NoReplace => RenameFlags::RENAME_NOREPLACE,
                    Rename::Exchange => RenameFlags::RENAME_EXCHANGE,
                };
                let [from, to] = [from, to].map(|path| self.top.join(path));
                fcntl::renameat2(AT_FDCWD, &from, AT_FDCWD, &to, flags)?;
            }
            _ => unreachable!("{step:?} is not a system call"),
        }
        Ok(Vec::new())
    }

    fn change(&self, target: &Target, change: &Change) -> io::Result<()> {
        let (path, follows) = self.path(target);
        match *change {
            Change::Size(size) => Ok(unistd::truncate(&path, size as i64)?),
            Change::Mode(mode) => fs::set_permissions(path, fs::Permissions::from_mode(mode)),
            Change::Owner(uid, gid) if follows => {
                std::os::unix::fs::chown(path, Some(uid), Some(gid))
            }
            Change::Owner(uid, gid) => std::os::unix::fs::lchown(path, Some(uid), Some(gid)),
            Change::Times(atime, mtime) => {
                let [atime, mtime] =
                    [atime, mtime].map(|t| TimeSpec::new(t.div_euclid(NANOS), t.rem_euclid(NANOS)));
                let flags = match follows {
                    true => UtimensatFlags::FollowSymlink,
                    false => UtimensatFlags::NoFollowSymlink,
                };
                Ok(stat::utimensat(AT_FDCWD, &path, &atime, &mtime, flags)?)
            }
            Change::SetXattr(ref name, value, how) => set_xattr(&path, name, &value.bytes(), how),
            Change::RemoveXattr(ref name) => xattr::remove_deref(path, name),
        }
    }

    pub fn metadata(&self, target: &Target) -> io::Result<Metadata> {
        match target {
            Target::Path(path) => self.top.join(path).symlink_metadata(),
            Target::Handle(slot) => self.files[slot].metadata(),
        }
    }

    pub fn look(&self, target: &Target) -> io::Result<Seen> {
        let (found, (path, _)) = (self.metadata(target)?, self.path(target));
        let owner = (found.uid(), found.gid());
        let mut body = Body { mode: found.mode(), owner, ..Body::default() };
        if found.is_symlink() {
            body.bytes.write(0, path.read_link()?.as_os_str().as_bytes());
        } else {
            for name in xattr::list_deref(&path)? {
                let value = xattr::get_deref(&path, &name)?.unwrap();
                body.xattrs.insert(name.into_string().unwrap(), value);
            }
        }
        if found.is_file() {
            let file = match target {
                Target::Path(_) => File::open(path)?,
                Target::Handle(slot) => self.files[slot].try_clone()?,
            };
            let seek = |offset, to_hole| {
                let whence = if to_hole { Whence::SeekHole } else { Whence::SeekData };
                unistd::lseek(&file, offset as i64, whence).map(|found| found as u64)
            };
            body.bytes = read_sparse(found.len(), seek, |at, most| read(&file, at, most).unwrap());
        }
        Ok(Seen {
            number: found.ino(),
            links: found.nlink() as usize,
            body,
            atime: found.atime() * NANOS + found.atime_nsec(),
            mtime: found.mtime() * NANOS + found.mtime_nsec(),
            ctime: found.ctime() * NANOS + found.ctime_nsec(),
        })
    }
}

fn make(path: &Path, kind: &Kind) -> io::Result<()> {
    let mode = kind.first_mode();
    let (file_type, mode) = (SFlag::from_bits_truncate(mode), Mode::from_bits_truncate(mode));
    match kind {
        Kind::Symlink(target) => std::os::unix::fs::symlink(target, path),
        Kind::Dir => Ok(unistd::mkdir(path, mode)?),
        Kind::File | Kind::Fifo => Ok(stat::mknod(path, file_type, mode, 0)?),
    }
}

fn read(file: &File, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut buffer = vec![0; length as usize];
    let read = file.read_at(&mut buffer, offset)?;
    buffer.truncate(read);
    Ok(buffer)
}

/// The `xattr` crate passes no flags.
fn set_xattr(path: &Path, name: &str, value: &[u8], how: Xattr) -> io::Result<()> {
    let (path, name) = (CString::new(path.as_os_str().as_bytes())?, CString::new(name)?);
    let flags = match how {
        Xattr::Set => 0,
        Xattr::Create => libc::XATTR_CREATE,
        Xattr::Replace => libc::XATTR_REPLACE,
    };
    // SAFETY: both strings end in NUL, and the value has the length that is given.
    let result = unsafe {
        libc::setxattr(path.as_ptr(), name.as_ptr(), value.as_ptr().cast(), value.len(), flags)
    };
    Ok(Errno::result(result).map(drop)?)
}
