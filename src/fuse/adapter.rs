//! Each of the kernel's requests, as a call on the session.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashSet;
use fuser::*;
use nix::errno::Errno as Code;
use parking_lot::Mutex;

use super::follow::Follower;
use super::later::Later;
use super::locks;
use super::reply::{Answer, GENERATION, TTL, errno, file_attr, mode_bits};
use crate::attribution::Processes;
use crate::store::Time;
use crate::workspace::HandleId;
use crate::workspace::session::{
    Allocation, AttributeChanges, Caller, Fault, FsResult, NewNode, NodeId, RenameMode, Room,
    Session, WriteRequest, XattrMode,
};

/// Not the writeback cache: it acknowledges writes that the daemon has not seen.
const WANTED: InitFlags = InitFlags::FUSE_ATOMIC_O_TRUNC
    .union(InitFlags::FUSE_DO_READDIRPLUS)
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_CACHE_SYMLINKS)
    .union(InitFlags::FUSE_HANDLE_KILLPRIV_V2);
const LOCKS: InitFlags = InitFlags::FUSE_POSIX_LOCKS.union(InitFlags::FUSE_FLOCK_LOCKS);
/// Older kernels may keep a page that was read while a direct write to it was under way.
const COHERENT_DIRECT_WRITES: Version = Version(7, 46);
/// Older kernels may leave stale memory after the end of a page that they are handed.
const CLEAN_PRELOAD: Version = Version(7, 41);

type Labels<'a> = [SecurityContext<'a>];

pub struct Adapter {
    session: Arc<Session>,
    processes: Mutex<Processes>,
    follower: Mutex<Follower>,
    /// The threads whose open was answered with `ESTALE`.
    looking_again: Mutex<HashSet<u32>>,
    /// Set once the mount exists.
    notifier: Arc<OnceLock<Notifier>>,
    may_preload: bool,
    max_write: u32,
    later: Later,
}

impl Adapter {
    pub fn new(session: Arc<Session>, max_write: u32, notifier: Arc<OnceLock<Notifier>>) -> Self {
        let processes =
            Processes::new(session.agent.clone(), session.workspace.attribution()).into();
        let follower = Follower::new().into();
        Self {
            session,
            processes,
            follower,
            looking_again: Mutex::default(),
            notifier,
            may_preload: false,
            max_write,
            later: Later::default(),
        }
    }

    fn follow(&self, request: &Request) {
        self.follower.lock().note(request.pid());
    }

    fn caller(&self, request: &Request) -> Caller {
        self.follow(request);
        let (uid, gid) = (request.uid().unwrap_or(u32::MAX), request.gid().unwrap_or(u32::MAX));
        Caller { uid, gid, origin: self.processes.lock().identify(request.pid(), uid) }
    }

    fn make(&self, request: &Request, dir: INodeNo, name: &OsStr, new: NewNode, reply: ReplyEntry) {
        self.pace(reply, self.session.make(&self.caller(request), node(dir), name.as_bytes(), new));
    }

    fn send(&self, reply: impl FnOnce() + Send + 'static) {
        self.follower.lock().send(reply);
    }

    fn answer<T: Send + 'static>(&self, reply: impl Answer<T>, result: FsResult<T>) {
        self.send(|| reply.answer(result));
    }

    /// Answers a change, as late as the agent's `rate_limit` asks.
    fn pace<T: Send + 'static>(&self, reply: impl Answer<T>, result: FsResult<T>) {
        match self.session.pace() {
            None => self.answer(reply, result),
            Some(due) => self.later.send_at(due, || reply.answer(result)),
        }
    }

    fn name_ttl(&self, dir: INodeNo) -> Duration {
        if self.session.names_last(node(dir)) { TTL } else { Duration::ZERO }
    }
}

fn node(ino: INodeNo) -> NodeId {
    NodeId(ino.0)
}

fn handle(handle: FileHandle) -> HandleId {
    HandleId(handle.0)
}

fn bits(mode: Mode) -> u32 {
    mode.bits().into()
}

fn time(time: TimeOrNow) -> Time {
    match time {
        TimeOrNow::SpecificTime(time) => time.into(),
        TimeOrNow::Now => Time::now(),
    }
}

// The trait's long parameter lists are easier to scan when they are not one to a line.
#[rustfmt::skip]
impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let refused = |what| io::Error::other(format!("the kernel does not offer {what}"));
        config.add_capabilities(WANTED).map_err(|missing| refused(format!("{missing:?}")))?;
        if self.session.keeps_locks() {
            config.add_capabilities(LOCKS).map_err(|_| refused("locks".into()))?;
        }
        config.set_max_write(self.max_write).map_err(|_| refused("large writes".into()))?;
        self.may_preload = config.kernel_abi() >= CLEAN_PRELOAD;
        if config.kernel_abi() >= COHERENT_DIRECT_WRITES
            && config.add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP).is_ok()
        {
            self.session.allow_direct_writes();
        }
        // Releases past this number would be held back behind later requests.
        config.set_max_background(1024).map_err(|_| refused("background requests".into()))?;
        Ok(())
    }

    fn lookup(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.follow(request);
        let found = self.session.lookup(node(dir), name.as_bytes(), || self.caller(request));
        if !matches!(found, Ok(Some(_))) {
            self.looking_again.lock().remove(&request.pid());
        }
        self.answer(reply, found.map(|attr| (attr, self.name_ttl(dir))));
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.session.forget([(node(ino), lookups)]);
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.session.forget(nodes.iter().map(|forget| (node(forget.ino()), forget.nlookup())));
    }

    fn getattr(&self, request: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.follow(request);
        self.answer(reply, self.session.attr(node(ino)));
    }

    fn setattr(&self, request: &Request, ino: INodeNo, set: SetAttr, _: Option<FileHandle>,
               drop_privileges: bool, reply: ReplyAttr) {
        let mut changes = AttributeChanges {
            mode: set.mode.map(bits), uid: set.uid, gid: set.gid, size: set.size,
            atime: set.atime.map(time), mtime: set.mtime.map(time), drop_privileges,
        };
        // An empty request is how the kernel asks for the setuid bits to go.
        changes.drop_privileges |= changes == AttributeChanges::default();
        self.pace(reply, self.session.set_attributes(&self.caller(request), node(ino), changes));
    }

    fn readlink(&self, request: &Request, ino: INodeNo, reply: ReplyData) {
        self.follow(request);
        let inode = self.session.visible_inode(node(ino), || self.caller(request));
        self.answer(reply, inode.map(|inode| inode.target().to_vec()));
    }

    fn mknod(&self, request: &Request, dir: INodeNo, name: &OsStr, kind: FileType, mode: Mode,
             _: Mode, rdev: u32, _: Owner, _: &Labels, reply: ReplyEntry) {
        let new = NewNode { mode: mode_bits(kind) | bits(mode), rdev, target: &[] };
        self.make(request, dir, name, new, reply);
    }

    fn mkdir(&self, request: &Request, dir: INodeNo, name: &OsStr, mode: Mode, _: Mode, _: Owner,
             _: &Labels, reply: ReplyEntry) {
        let new = NewNode { mode: libc::S_IFDIR | bits(mode), rdev: 0, target: &[] };
        self.make(request, dir, name, new, reply);
    }

    fn symlink(&self, request: &Request, dir: INodeNo, name: &OsStr, target: &Path, _: Owner,
               _: &Labels, reply: ReplyEntry) {
        let target = target.as_os_str().as_bytes();
        self.make(request, dir, name, NewNode { mode: libc::S_IFLNK | 0o777, rdev: 0, target }, reply);
    }

    fn create(&self, request: &Request, dir: INodeNo, name: &OsStr, mode: Mode, _: Mode,
              flags: OpenFlags, _: bool, _: Owner, _: &Labels, reply: ReplyCreate) {
        let caller = self.caller(request);
        self.pace(reply, self.session.create(&caller, node(dir), name.as_bytes(), bits(mode), flags.0));
    }

    fn tmpfile(&self, request: &Request, dir: INodeNo, mode: Mode, _: Mode, flags: OpenFlags,
               _: bool, _: Owner, _: &Labels, reply: ReplyCreate) {
        let caller = self.caller(request);
        self.pace(reply, self.session.create_unnamed(&caller, node(dir), bits(mode), flags.0));
    }

    fn link(&self, request: &Request, ino: INodeNo, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let caller = self.caller(request);
        self.pace(reply, self.session.link(&caller, node(ino), node(dir), name.as_bytes()));
    }

    fn unlink(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.pace(reply, self.session.unlink(&self.caller(request), node(dir), name.as_bytes()));
    }

    fn rmdir(&self, request: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.pace(reply, self.session.remove_dir(&self.caller(request), node(dir), name.as_bytes()));
    }

    fn rename(&self, request: &Request, dir: INodeNo, name: &OsStr, new_dir: INodeNo,
              new_name: &OsStr, flags: RenameFlags, _: Option<Owner>, reply: ReplyEmpty) {
        let mode = match flags.bits() {
            0 => RenameMode::Replace,
            libc::RENAME_NOREPLACE => RenameMode::NoReplace,
            libc::RENAME_EXCHANGE => RenameMode::Exchange,
            _ => return reply.error(Errno::EINVAL),
        };
        let (from, to) = ((node(dir), name.as_bytes()), (node(new_dir), new_name.as_bytes()));
        self.pace(reply, self.session.rename(&self.caller(request), from, to, mode));
    }

    fn open(&self, request: &Request, ino: INodeNo, flags: OpenFlags, drop_privileges: bool,
            reply: ReplyOpen) {
        let (caller, id) = (self.caller(request), node(ino));
        // On ESTALE the kernel looks the path up anew and tries again, but only once.
        let is_second_try = self.looking_again.lock().remove(&request.pid());
        if !is_second_try && self.session.may_be_misnamed(id) {
            self.looking_again.lock().insert(request.pid());
            return reply.error(Errno::ESTALE);
        }
        match self.session.open(&caller, id, flags.0, drop_privileges) {
            Err(Fault::MustWait) => {
                let session = self.session.clone();
                // Should the thread not start, the dropped reply answers EIO.
                drop(crate::threads::spawn("open", move || {
                    reply.answer(session.open_when_free(&caller, id, flags.0, drop_privileges));
                }));
            }
            opened if flags.0 & libc::O_TRUNC != 0 => self.pace(reply, opened),
            opened => {
                if self.may_preload && let (Ok(opened), Some(notifier)) = (&opened, self.notifier.get()) {
                    self.session.preload(opened.handle, |bytes| drop(notifier.store(ino, 0, bytes)));
                }
                self.answer(reply, opened);
            }
        }
    }

    fn read(&self, request: &Request, ino: INodeNo, _: FileHandle, offset: u64, size: u32,
            _: OpenFlags, _: Option<LockOwner>, reply: ReplyData) {
        self.answer(reply, self.session.read(node(ino), offset, size as usize, || self.caller(request)));
    }

    fn write(&self, request: &Request, _: INodeNo, fh: FileHandle, offset: u64, data: &[u8],
             how: WriteFlags, flags: OpenFlags, _: Option<LockOwner>, reply: ReplyWrite) {
        let is_mapped = how.contains(WriteFlags::FUSE_WRITE_CACHE);
        let write = WriteRequest {
            handle: handle(fh), offset, data,
            appends: flags.0 & libc::O_APPEND != 0 && !is_mapped,
            drop_privileges: how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID),
        };
        let caller = if is_mapped { self.session.opener(write.handle) } else { Ok(self.caller(request)) };
        let written = caller.and_then(|caller| self.session.write(&caller, write)).map(|()| data.len());
        // It is a snapshot that waits for a mapped page, not the agent.
        if is_mapped { self.answer(reply, written) } else { self.pace(reply, written) }
    }

    fn copy_file_range(&self, request: &Request, from: INodeNo, _: FileHandle, from_offset: u64,
                       _: INodeNo, to: FileHandle, to_offset: u64, length: u64,
                       _: CopyFileRangeFlags, reply: ReplyCopyFileRange) {
        let copied = match (from_offset, to_offset) {
            (0, 0) => self.session.copy_whole(&self.caller(request), node(from), handle(to), length),
            _ => Ok(None),
        };
        match copied.transpose() {
            Some(copied) => self.pace(reply, copied),
            // The kernel then reads and writes.
            None => reply.error(Errno::EOPNOTSUPP),
        }
    }

    fn fallocate(&self, request: &Request, _: INodeNo, fh: FileHandle, offset: u64, length: u64,
                 flags: FallocateFlags, reply: ReplyEmpty) {
        let extends = !flags.contains(FallocateFlags::FALLOC_FL_KEEP_SIZE);
        let how = match flags.difference(FallocateFlags::FALLOC_FL_KEEP_SIZE) {
            FallocateFlags::FALLOC_FL_PUNCH_HOLE => Allocation::PunchHole,
            FallocateFlags::FALLOC_FL_ZERO_RANGE => Allocation::Zero { extends },
            other if other.is_empty() => Allocation::Reserve { extends },
            _ => return reply.error(Errno::EOPNOTSUPP),
        };
        self.pace(reply, self.session.allocate(&self.caller(request), handle(fh), offset, length, how));
    }

    fn lseek(&self, request: &Request, ino: INodeNo, _: FileHandle, offset: u64, whence: Whence,
             reply: ReplyLseek) {
        let to_hole = whence == Whence::Hole;
        self.answer(reply, self.session.seek(node(ino), offset, to_hole, || self.caller(request)));
    }

    fn release(&self, _: &Request, ino: INodeNo, fh: FileHandle, _: OpenFlags,
               _: Option<LockOwner>, _: bool, reply: ReplyEmpty) {
        self.session.release(handle(fh));
        self.session.release_locks(node(ino), handle(fh));
        reply.ok();
    }

    fn flush(&self, _: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner, reply: ReplyEmpty) {
        if !self.session.keeps_locks() {
            // A kernel that sends this unasked then stops.
            return reply.error(Errno::ENOSYS);
        }
        self.session.close_descriptor(node(ino), handle(fh), owner.0);
        self.send(|| reply.ok());
    }

    fn getlk(&self, _: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner, start: u64,
             end: u64, kind: LockType, reply: ReplyLock) {
        let wanted = locks::request(fh, owner, Some((start, end)), kind, 0);
        locks::describe(self.session.lock_in_the_way(node(ino), wanted), reply);
    }

    fn setlk(&self, request: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner, start: u64,
             end: u64, kind: LockType, pid: u32, waits: bool, reply: ReplyEmpty) {
        let wanted = locks::request(fh, owner, Some((start, end)), kind, pid);
        self.session.lock(node(ino), wanted, (request.request_id().0, waits), locks::answer(reply));
    }

    fn flock(&self, request: &Request, ino: INodeNo, fh: FileHandle, owner: LockOwner,
             kind: LockType, pid: u32, waits: bool, reply: ReplyEmpty) {
        let wanted = locks::request(fh, owner, None, kind, pid);
        self.session.lock(node(ino), wanted, (request.request_id().0, waits), locks::answer(reply));
    }

    fn interrupt(&self, _: &Request, interrupted: RequestId) -> Result<(), Errno> {
        if !self.session.keeps_locks() {
            return Err(Errno::ENOSYS);
        }
        self.session.interrupt(interrupted.0);
        Ok(())
    }

    fn fsync(&self, _: &Request, ino: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.session.sync(node(ino), |synced| reply.answer(synced));
    }

    fn fsyncdir(&self, request: &Request, ino: INodeNo, fh: FileHandle, data: bool, reply: ReplyEmpty) {
        self.fsync(request, ino, fh, data, reply);
    }

    fn opendir(&self, request: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.answer(reply, self.session.open_dir(&self.caller(request), node(ino)));
    }

    fn readdirplus(&self, request: &Request, ino: INodeNo, fh: FileHandle, offset: u64,
                   mut reply: ReplyDirectoryPlus) {
        self.follow(request);
        let (ttl, owner, mut taken) = (self.name_ttl(ino), self.session.owner, 0);
        let listed = self.session.read_dir(node(ino), handle(fh), offset, |entry| {
            let (name, attr) = (OsStr::from_bytes(entry.name), file_attr(entry.id, entry.inode));
            let (uid, gid) = (owner.uid.unwrap_or(attr.uid), owner.gid.unwrap_or(attr.gid));
            let attr = FileAttr { uid, gid, ..attr };
            let is_full = reply.add_with_ttls(entry.cookie, name, &TTL, &ttl, &attr, GENERATION);
            taken += usize::from(!is_full);
            !is_full
        });
        match listed {
            // Entries that were counted as lookups must reach the kernel.
            Err(fault) if taken == 0 => reply.error(errno(fault)),
            _ => self.send(|| reply.ok()),
        }
    }

    fn releasedir(&self, _: &Request, _: INodeNo, fh: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.session.release_dir(handle(fh));
        reply.ok();
    }

    fn statfs(&self, _: &Request, ino: INodeNo, reply: ReplyStatfs) {
        const BLOCK: u32 = 4096;
        match self.session.room(node(ino)) {
            Ok(Room { total, free }) => {
                let [blocks, left] = [total, free].map(|usage| usage.bytes / u64::from(BLOCK));
                reply.statfs(blocks, left, left, total.files, free.files, BLOCK, 255, BLOCK);
            }
            Err(fault) => reply.error(errno(fault)),
        }
    }

    fn getxattr(&self, request: &Request, ino: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.follow(request);
        let value = self.session.xattr(node(ino), name.as_bytes(), || self.caller(request));
        self.answer(reply, value.map(|value| (value, room)));
    }

    fn listxattr(&self, request: &Request, ino: INodeNo, room: u32, reply: ReplyXattr) {
        self.follow(request);
        self.answer(reply, self.session.visible_inode(node(ino), || self.caller(request)).map(|inode| {
            (inode.xattrs().keys().flat_map(|name| name.iter().chain(&[0])).copied().collect(), room)
        }));
    }

    fn setxattr(&self, request: &Request, ino: INodeNo, name: &OsStr, value: &[u8],
                flags: XattrFlags, _: u32, _: bool, reply: ReplyEmpty) {
        let mode = match flags.bits() {
            0 => XattrMode::Set,
            libc::XATTR_CREATE => XattrMode::Create,
            libc::XATTR_REPLACE => XattrMode::Replace,
            _ => return reply.answer(Err(Code::EINVAL.into())),
        };
        let caller = self.caller(request);
        self.pace(reply, self.session.set_xattr(&caller, node(ino), name.as_bytes(), Some(value), mode));
    }

    fn removexattr(&self, request: &Request, ino: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (caller, name) = (self.caller(request), name.as_bytes());
        self.pace(reply, self.session.set_xattr(&caller, node(ino), name, None, XattrMode::Replace));
    }
}
