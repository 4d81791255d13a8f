//! Each of the kernel's requests, as a call on the auditor's tree. The kernel refuses all changes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use fuser::*;
use parking_lot::Mutex;

use super::reply::{Answer, GENERATION, errno, file_attr, file_type};
use super::{Options, refused};
use crate::browse::{Archive, Contents, Entry};
use crate::workspace::session::{FsResult, NodeId};

/// Nothing tells the kernel of a change, so even a snapshot's files are soon asked about again.
const FROZEN_TTL: Duration = Duration::from_secs(1);
/// A far seek in a long log takes seconds, and must not stop the other readers.
const THREADS: usize = 4;

/// A mount whose requests wait until it is served. Dropping it unmounts.
pub struct Browsing(Session<Browser>);

impl Browsing {
    pub fn mount(archive: Archive, options: Options) -> crate::Result<Self> {
        let (dir, mut config) = (options.dir, options.config());
        config.mount_options.extend([MountOption::RO, MountOption::NoExec]);
        // The store's owner may read everything, whatever its mode.
        config
            .mount_options
            .retain(|it| archive.is_shared || *it != MountOption::DefaultPermissions);
        config.n_threads = Some(THREADS);
        let browser = Browser { archive, files: Handles::new(), dirs: Handles::new() };
        Session::new(browser, dir, &config).map(Self).map_err(refused)
    }

    /// Returns once the mount is gone.
    pub fn serve(self) -> crate::Result<()> {
        Ok(self.0.run()?)
    }
}

struct Handles<T> {
    open: Mutex<HashMap<u64, Arc<T>>>,
    next: AtomicU64,
}

impl<T> Handles<T> {
    fn new() -> Self {
        Self { open: Mutex::default(), next: 1.into() }
    }

    fn add(&self, opened: FsResult<T>, flags: FopenFlags, reply: ReplyOpen) {
        match opened {
            Ok(opened) => {
                let handle = self.next.fetch_add(1, Ordering::Relaxed);
                self.open.lock().insert(handle, Arc::new(opened));
                reply.opened(FileHandle(handle), flags);
            }
            Err(fault) => reply.error(errno(fault)),
        }
    }

    fn get(&self, handle: FileHandle) -> FsResult<Arc<T>> {
        Ok(self.open.lock().get(&handle.0).cloned().ok_or(nix::errno::Errno::EBADF)?)
    }

    fn release(&self, handle: FileHandle, reply: ReplyEmpty) {
        self.open.lock().remove(&handle.0);
        reply.ok();
    }
}

struct Browser {
    archive: Archive,
    files: Handles<Contents>,
    dirs: Handles<Vec<Entry>>,
}

impl Browser {
    fn ttl(&self, id: NodeId) -> Duration {
        if self.archive.is_frozen(id) { FROZEN_TTL } else { Duration::ZERO }
    }
}

#[rustfmt::skip]
impl Filesystem for Browser {
    fn lookup(&self, _: &Request, dir: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.archive.lookup(NodeId(dir.0), name.as_bytes()) {
            Ok(found) => reply.entry(&self.ttl(found.id), &file_attr(found.id, &found.inode), GENERATION),
            Err(fault) => reply.error(errno(fault)),
        }
    }

    fn forget(&self, _: &Request, ino: INodeNo, lookups: u64) {
        self.archive.forget(NodeId(ino.0), lookups);
    }

    fn getattr(&self, _: &Request, ino: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.archive.attr(NodeId(ino.0)) {
            Ok(found) => reply.attr(&self.ttl(found.id), &file_attr(found.id, &found.inode)),
            Err(fault) => reply.error(errno(fault)),
        }
    }

    fn readlink(&self, _: &Request, ino: INodeNo, reply: ReplyData) {
        reply.answer(self.archive.attr(NodeId(ino.0)).map(|link| link.inode.target().to_vec()));
    }

    fn open(&self, _: &Request, ino: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        // Two handles of a file that changes may each have their own version.
        let mut flags = FopenFlags::FOPEN_NOFLUSH;
        flags.set(FopenFlags::FOPEN_DIRECT_IO, !self.archive.is_frozen(NodeId(ino.0)));
        self.files.add(self.archive.open(NodeId(ino.0)), flags, reply);
    }

    fn read(&self, _: &Request, _: INodeNo, fh: FileHandle, offset: u64, size: u32, _: OpenFlags,
            _: Option<LockOwner>, reply: ReplyData) {
        reply.answer(self.files.get(fh).and_then(|file| self.archive.read(&file, offset, size as usize)));
    }

    fn release(&self, _: &Request, _: INodeNo, fh: FileHandle, _: OpenFlags, _: Option<LockOwner>,
               _: bool, reply: ReplyEmpty) {
        self.files.release(fh, reply);
    }

    fn opendir(&self, _: &Request, ino: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.dirs.add(self.archive.list(NodeId(ino.0)), FopenFlags::empty(), reply);
    }

    fn readdir(&self, _: &Request, _: INodeNo, fh: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        let Ok(entries) = self.dirs.get(fh) else { return reply.error(Errno::EBADF) };
        for (index, entry) in entries.iter().enumerate().skip(offset as usize) {
            let (kind, name) = (file_type(entry.file_type), OsStr::from_bytes(&entry.name));
            if reply.add(INodeNo(entry.id.0), index as u64 + 1, kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn releasedir(&self, _: &Request, _: INodeNo, fh: FileHandle, _: OpenFlags, reply: ReplyEmpty) {
        self.dirs.release(fh, reply);
    }
}
