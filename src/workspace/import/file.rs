//! Imports what is not a directory.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use nix::dir::Type;
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::unistd::{Whence, lseek};
use xattr::FileExt as _;

use super::{Import, OpenDir};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{CHUNK, Content, Digest, Inode, Link, MAX_FILE_SIZE, Time, put_piece};
use crate::view::secrets;

/// A large file tells the store of its progress after this many chunks.
const CHUNKS_PER_REPORT: usize = 256;

impl Import<'_> {
    pub(super) fn files(
        &self,
        dir: &OpenDir,
        names: Vec<(CString, Option<Type>)>,
        buffer: &mut Vec<u8>,
    ) -> Result<()> {
        let (mut inodes, mut entries, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (name, kind) in names {
            let path = dir.path.join(name.as_bytes());
            let found = self.reading(&path, || self.file(dir, &name, kind, &path, buffer))?;
            let Some((stat, inode)) = found else { continue };
            bytes += inode.content.size;
            let ino = if stat.st_nlink > 1 {
                let mut linked = self.linked.lock();
                let first = || (self.new_ino(), Inode { nlink: 0, ..inode });
                let (ino, inode) = linked.entry((stat.st_dev, stat.st_ino)).or_insert_with(first);
                inode.nlink += 1;
                *ino
            } else {
                let ino = self.new_ino();
                inodes.push((ino, inode));
                ino
            };
            entries.push((Link::new(dir.ino, name.as_bytes()), Some(ino)));
        }
        let files = entries.len() as u64;
        self.store.import(self.tree, inodes, entries, bytes)?;
        let mut result = self.result.lock();
        result.files += files;
        result.bytes += bytes;
        Ok(())
    }

    /// `None` if it has vanished since it was listed.
    fn file(
        &self,
        dir: &OpenDir,
        name: &CStr,
        kind: Option<Type>,
        path: &RawPath,
        buffer: &mut Vec<u8>,
    ) -> Result<Option<(FileStat, Inode)>> {
        if kind != Some(Type::File) {
            let stat = match fstatat(&dir.file, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
                Err(Errno::ENOENT) => return Ok(None),
                stat => stat?,
            };
            let mut inode = from_stat(&stat);
            if inode.is_symlink() {
                let target =
                    self.symlink_target(path, RawPath::from(&readlinkat(&dir.file, name)?));
                inode.edit_extra(|extra| extra.target = target);
            }
            if !inode.is_file() && !inode.is_dir() {
                return Ok(Some((stat, inode)));
            }
        }
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let file = match openat(&dir.file, name, flags, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(None),
            file => File::from(file?),
        };
        let (stat, mut inode) = attributes(&file)?;
        if !inode.is_file() {
            return Err(Error::new(Reason::Io, "it changed its type while it was read"));
        }
        if secrets::may_be_secret(path)
            && secrets::is_secret(path, read_at(&file, 0, CHUNK, buffer)?)
        {
            self.result.lock().secrets.push(path.clone());
        }
        if name == c".git" {
            self.check_git_file(path, read_at(&file, 0, CHUNK, buffer)?);
        }
        let is_known =
            stat.st_nlink > 1 && self.linked.lock().contains_key(&(stat.st_dev, stat.st_ino));
        if !is_known {
            (inode.content, inode.allocated) = self.content(&file, &stat, buffer)?;
        }
        Ok(Some((stat, inode)))
    }

    /// The content up to the size that `stat` saw, and how much of it is not holes.
    fn content(
        &self,
        file: &File,
        stat: &FileStat,
        buffer: &mut Vec<u8>,
    ) -> Result<(Content, u64)> {
        let (chunks, size, chunk) = (self.store.chunks(), stat.st_size as u64, CHUNK as u64);
        if size <= chunk {
            self.store.space().claim(size, 0)?;
            let content = Content::put_small(chunks, read_at(file, 0, size as usize, buffer)?)?;
            return Ok((content, content.size));
        }
        if size > MAX_FILE_SIZE {
            return Err(Errno::EFBIG.into());
        }
        let is_sparse = (stat.st_blocks as u64) * 512 < size;
        let (mut pieces, mut offset, mut allocated) = (Vec::new(), 0, 0);
        while offset < size {
            if is_sparse {
                match lseek(file, offset as i64, Whence::SeekData) {
                    Err(Errno::ENXIO) => break,
                    data => offset = data? as u64 / chunk * chunk,
                }
            }
            let piece =
                read_at(file, offset, size.saturating_sub(offset).min(chunk) as usize, buffer)?;
            self.store.space().claim(piece.len() as u64, 0)?;
            allocated += piece.len() as u64;
            let digest = put_piece(chunks, piece)?;
            if digest != Digest::HOLE {
                pieces.push((offset / chunk, digest));
                if pieces.len() % CHUNKS_PER_REPORT == 0 {
                    self.jobs.lock().failure.clone().map_or(Ok(()), Err)?;
                    self.store.import(
                        self.tree,
                        Vec::new(),
                        Vec::new(),
                        chunk * CHUNKS_PER_REPORT as u64,
                    )?;
                }
            }
            offset += chunk;
        }
        Ok((Content::from_pieces(chunks, size, pieces)?, allocated))
    }
}

/// Shorter than `length` only at the end of the file.
fn read_at<'a>(
    file: &File,
    offset: u64,
    length: usize,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8]> {
    buffer.resize(CHUNK, 0);
    let mut filled = 0;
    while filled < length {
        match file.read_at(&mut buffer[filled..length], offset + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(&buffer[..filled])
}

/// An open file's inode, with its user attributes and as yet no content.
pub fn attributes(file: &File) -> Result<(FileStat, Inode)> {
    let stat = fstat(file)?;
    let mut inode = from_stat(&stat);
    let names = match file.list_xattr() {
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => return Ok((stat, inode)),
        names => names?,
    };
    for name in names.filter(|name| name.as_bytes().starts_with(b"user.")) {
        let value = file.get_xattr(&name)?;
        inode.edit_extra(|extra| {
            extra.xattrs.extend(value.map(|value| (RawPath::from(&name), value)))
        });
    }
    Ok((stat, inode))
}

fn from_stat(stat: &FileStat) -> Inode {
    Inode {
        rdev: stat.st_rdev as u32,
        atime: Time::new(stat.st_atime, stat.st_atime_nsec),
        mtime: Time::new(stat.st_mtime, stat.st_mtime_nsec),
        ..Inode::new(
            stat.st_mode,
            stat.st_uid,
            stat.st_gid,
            Time::new(stat.st_ctime, stat.st_ctime_nsec),
        )
    }
}
