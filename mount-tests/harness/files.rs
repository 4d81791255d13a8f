//! Small aids for tests that make system calls themselves.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{ptr, slice};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use super::Sandbox;

/// Each takes paths relative to the mount.
impl Sandbox {
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Opens a file for reading and writing.
    #[track_caller]
    pub fn open(&self, path: impl AsRef<Path>) -> File {
        File::options().read(true).write(true).open(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn ino(&self, path: &str) -> u64 {
        fs::symlink_metadata(self.path(path)).unwrap().ino()
    }

    pub fn rename(&self, from: &str, to: &str) -> nix::Result<()> {
        self.rename_with(from, to, RenameFlags::empty())
    }

    pub fn exchange(&self, one: &str, other: &str) -> nix::Result<()> {
        self.rename_with(one, other, RenameFlags::RENAME_EXCHANGE)
    }

    pub fn rename_with(&self, from: &str, to: &str, flags: RenameFlags) -> nix::Result<()> {
        renameat2(AT_FDCWD, &self.path(from), AT_FDCWD, &self.path(to), flags)
    }
}

/// The whole text of an open file.
#[track_caller]
pub fn read_from(mut file: &File) -> String {
    file.rewind().unwrap();
    io::read_to_string(file).unwrap()
}

#[track_caller]
pub fn assert_errno<T: Debug>(result: Result<T, impl Into<io::Error>>, expected: Errno) {
    match result.map_err(Into::into) {
        Ok(value) => panic!("expected {expected}, but got {value:?}"),
        Err(error) => assert_eq!(error.raw_os_error().map(Errno::from_raw), Some(expected)),
    }
}

/// A directory's entries, sorted.
#[track_caller]
pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    let name = |entry: io::Result<fs::DirEntry>| entry.unwrap().file_name().display().to_string();
    let mut names: Vec<_> = fs::read_dir(dir).unwrap().map(name).collect();
    names.sort();
    names
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// A shared, writable mapping of a whole file.
pub struct Mapping {
    start: *mut u8,
    length: usize,
}

impl Mapping {
    pub fn of(file: &File) -> Self {
        let length = file.metadata().unwrap().len() as usize;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so no memory in use is replaced.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), length, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        assert_ne!(start, libc::MAP_FAILED, "{}", Errno::last());
        Self { start: start.cast(), length }
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    pub fn read(&mut self, offset: usize, length: usize) -> Vec<u8> {
        self.bytes()[offset..][..length].to_vec()
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the range stays mapped until the drop, and a test does not change the file
        // during one `read` or `write`.
        unsafe { slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `of` mapped, and no slice of it outlives `self`.
        unsafe { libc::munmap(self.start.cast(), self.length) };
    }
}
