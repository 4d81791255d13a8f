//! Puts results and faults into the kernel's terms.

use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, FopenFlags, Generation, INodeNo, ReplyAttr, ReplyCreate,
    ReplyData, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyXattr,
};

use crate::store::Inode;
use crate::workspace::session::{Attr, Fault, FsResult, NodeId, Opened};

/// The store owns the tree and withdraws what changes, so the kernel may cache for long.
pub const TTL: Duration = Duration::from_secs(24 * 60 * 60);
/// Inode numbers are never used twice.
pub const GENERATION: Generation = Generation(0);

const FILE_TYPES: [(u32, FileType); 7] = [
    (libc::S_IFREG, FileType::RegularFile),
    (libc::S_IFDIR, FileType::Directory),
    (libc::S_IFLNK, FileType::Symlink),
    (libc::S_IFIFO, FileType::NamedPipe),
    (libc::S_IFSOCK, FileType::Socket),
    (libc::S_IFCHR, FileType::CharDevice),
    (libc::S_IFBLK, FileType::BlockDevice),
];

pub fn mode_bits(kind: FileType) -> u32 {
    FILE_TYPES.iter().find(|(_, known)| *known == kind).map_or(libc::S_IFREG, |(bits, _)| *bits)
}

pub fn file_type(mode_bits: u32) -> FileType {
    let known = FILE_TYPES.iter().find(|(bits, _)| *bits == mode_bits);
    known.map_or(FileType::RegularFile, |(_, kind)| *kind)
}

pub fn file_attr(id: NodeId, inode: &Inode) -> FileAttr {
    let allocated = if inode.is_dir() { inode.size() } else { inode.allocated };
    FileAttr {
        ino: INodeNo(id.0),
        size: inode.size(),
        blocks: allocated.div_ceil(4096) * 8,
        atime: inode.atime.into(),
        mtime: inode.mtime.into(),
        ctime: inode.ctime.into(),
        crtime: UNIX_EPOCH,
        kind: file_type(inode.file_type()),
        perm: (inode.mode & 0o7777) as u16,
        nlink: inode.nlink,
        uid: inode.uid,
        gid: inode.gid,
        rdev: inode.rdev,
        // Programs size their buffers by it, and each write is a round trip.
        blksize: 128 << 10,
        flags: 0,
    }
}

pub fn errno(fault: Fault) -> Errno {
    if let Fault::Store(error) = &fault {
        tracing::warn!("a request failed: {error}");
    }
    Errno::from_i32(fault.errno() as i32)
}

fn open_flags(opened: &Opened) -> FopenFlags {
    let mut flags = FopenFlags::empty();
    flags.set(FopenFlags::FOPEN_NOFLUSH, !opened.reports_closing);
    flags.set(FopenFlags::FOPEN_KEEP_CACHE | FopenFlags::FOPEN_CACHE_DIR, opened.keep_cache);
    flags.set(FopenFlags::FOPEN_DIRECT_IO, opened.is_direct);
    flags
}

pub trait Answer<T>: Send + 'static {
    fn answer(self, result: FsResult<T>);
}

macro_rules! answers {
    ($($reply_type:ty, $value_type:ty: |$reply:ident, $value:pat_param| $send:expr;)*) => {$(
        impl Answer<$value_type> for $reply_type {
            fn answer(self, result: FsResult<$value_type>) {
                let $reply = self;
                match result {
                    Ok($value) => $send,
                    Err(fault) => $reply.error(errno(fault)),
                }
            }
        }
    )*};
}

answers! {
    ReplyEmpty, (): |reply, ()| reply.ok();
    ReplyData, Vec<u8>: |reply, bytes| reply.data(&bytes);
    ReplyLseek, u64: |reply, offset| reply.offset(offset);
    fuser::ReplyWrite, usize: |reply, length| reply.written(length as u32);
    fuser::ReplyCopyFileRange, u64: |reply, length| reply.copied(length);
    ReplyAttr, Attr: |reply, attr| reply.attr(&TTL, &file_attr(attr.id, &attr.inode));
    ReplyEntry, Attr: |reply, attr| reply.answer(Ok((Some(attr), TTL)));
    // Node 0 tells the kernel to remember that the name is not there.
    ReplyEntry, (Option<Attr>, Duration): |reply, (attr, ttl)| {
        let attr = attr.unwrap_or_else(|| Attr { id: NodeId(0), inode: Inode::default() });
        reply.entry_with_ttls(&TTL, &ttl, &file_attr(attr.id, &attr.inode), GENERATION)
    };
    ReplyOpen, Opened: |reply, opened| reply.opened(FileHandle(opened.handle.0), open_flags(&opened));
    ReplyCreate, (Attr, Opened): |reply, (attr, opened)| {
        let (attr, handle) = (file_attr(attr.id, &attr.inode), FileHandle(opened.handle.0));
        reply.created(&TTL, &attr, GENERATION, handle, open_flags(&opened))
    };
    // With the caller's room for it; no room asks for the size.
    ReplyXattr, (Vec<u8>, u32): |reply, (value, room)| match room as usize {
        0 => reply.size(value.len() as u32),
        room if room < value.len() => reply.error(Errno::ERANGE),
        _ => reply.data(&value),
    };
}
