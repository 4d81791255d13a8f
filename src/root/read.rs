//! Reads one file of a root into the store, by its directory's descriptor and following no symlink.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, readlinkat};
use nix::sys::stat::{FileStat, Mode, fstat, fstatat};
use nix::unistd::{Whence, lseek};
use xattr::FileExt as _;

use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{CHUNK, Content, Digest, Inode, MAX_FILE_SIZE, Store, Time, TreeId, put_piece};

/// A large file tells of its progress after this many chunks.
const CHUNKS_PER_REPORT: usize = 256;
/// How far a file's times may lag the clock, where they have fractions of a second and where not.
const TICK_MICROS: [i64; 2] = [20_000, 2_020_000];

/// What is not a directory, as yet without its content.
pub struct Found {
    pub stat: FileStat,
    pub inode: Inode,
    /// Only of a regular file.
    pub file: Option<File>,
}

pub fn stat(dir: &File, name: &[u8]) -> Result<Option<FileStat>> {
    match fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => Ok(None),
        stat => Ok(Some(stat?)),
    }
}

pub fn is_dir(stat: &FileStat) -> bool {
    stat.st_mode & libc::S_IFMT == libc::S_IFDIR
}

/// `None` if no directory is there.
pub fn open_dir(parent: &File, name: &[u8]) -> Result<Option<File>> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    match openat(parent, name, flags, Mode::empty()) {
        Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) => Ok(None),
        dir => Ok(Some(dir?.into())),
    }
}

/// `None` if it has vanished. A caller that has seen a regular file there spares a `stat`.
pub fn open(dir: &File, name: &[u8], is_file: bool) -> Result<Option<Found>> {
    if !is_file {
        let Some(stat) = stat(dir, name)? else { return Ok(None) };
        let mut inode = from_stat(&stat);
        if inode.is_symlink() {
            let target = RawPath::from(&readlinkat(dir, name)?);
            inode.edit_extra(|extra| extra.target = target);
        }
        if !inode.is_file() && !inode.is_dir() {
            return Ok(Some(Found { stat, inode, file: None }));
        }
    }
    let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
    let file = match openat(dir, name, flags, Mode::empty()) {
        Err(Errno::ENOENT) => return Ok(None),
        file => File::from(file?),
    };
    let (stat, inode) = attributes(&file)?;
    if !inode.is_file() {
        return Err(Error::new(Reason::Io, "it changed its type while it was read"));
    }
    Ok(Some(Found { stat, inode, file: Some(file) }))
}

/// Stores the content up to the size that `stat` saw, and says how much of it is not holes.
/// `report` hears of each further number of bytes.
pub fn content(
    (store, tree): (&Store, TreeId),
    file: &File,
    stat: &FileStat,
    buffer: &mut Vec<u8>,
    mut report: impl FnMut(u64) -> Result<()>,
) -> Result<(Content, u64)> {
    let (chunks, size, chunk) = (store.chunks_for(tree), stat.st_size as u64, CHUNK as u64);
    if size <= chunk {
        store.space_for(tree).claim(size, 0)?;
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
        let piece = read_at(file, offset, size.saturating_sub(offset).min(chunk) as usize, buffer)?;
        store.space_for(tree).claim(piece.len() as u64, 0)?;
        allocated += piece.len() as u64;
        let digest = put_piece(chunks, piece)?;
        if digest != Digest::HOLE {
            pieces.push((offset / chunk, digest));
            if pieces.len() % CHUNKS_PER_REPORT == 0 {
                report(chunk * CHUNKS_PER_REPORT as u64)?;
            }
        }
        offset += chunk;
    }
    Ok((Content::from_pieces(chunks, size, pieces)?, allocated))
}

/// Shorter than `length` only at the end of the file.
pub fn read_at<'a>(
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

/// Whether the file could change again and keep these times.
pub fn is_fresh(stat: &FileStat, now: Time) -> bool {
    let tick = TICK_MICROS[usize::from(stat.st_ctime_nsec == 0)];
    now.micros() - Time::new(stat.st_ctime, stat.st_ctime_nsec).micros() < tick
}

/// Whether a file is known, without reading it, to be what `inode` was read from.
pub fn is_unchanged(stat: &FileStat, inode: &Inode) -> bool {
    let mtime = Time::new(stat.st_mtime, stat.st_mtime_nsec);
    let ctime = Time::new(stat.st_ctime, stat.st_ctime_nsec);
    (stat.st_mode, mtime, ctime) == (inode.mode, inode.mtime, inode.ctime)
        && (!inode.is_file() || stat.st_size as u64 == inode.size())
}

fn from_stat(stat: &FileStat) -> Inode {
    // A ctime that is off by a nanosecond makes the next comparison read the file.
    let doubt = i64::from(is_fresh(stat, Time::now()));
    let ctime = Time::new(stat.st_ctime, stat.st_ctime_nsec ^ doubt);
    Inode {
        rdev: stat.st_rdev as u32,
        atime: Time::new(stat.st_atime, stat.st_atime_nsec),
        mtime: Time::new(stat.st_mtime, stat.st_mtime_nsec),
        ..Inode::new(stat.st_mode, stat.st_uid, stat.st_gid, ctime)
    }
}
