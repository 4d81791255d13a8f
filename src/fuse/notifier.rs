//! The thread that withdraws what a mount's kernel has cached. No reply ever waits for it: the
//! kernel holds a notification back while a request in the same directory is unanswered.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::thread::JoinHandle;

use crossbeam::channel::Receiver;
use fuser::{Filesystem, INodeNo, Notifier};

use crate::error::Result;
use crate::workspace::Stale;

pub struct Running {
    thread: JoinHandle<()>,
    /// The device must be closed from the daemon's descriptor table, not the thread's own.
    _device: Notifier,
}

pub fn start<F: Filesystem>(mount: &fuser::Session<F>, stale: Receiver<Stale>) -> Result<Running> {
    let (notifier, device) = (mount.notifier(), mount.as_fd().as_raw_fd());
    let thread = crate::threads::spawn("notifier", move || {
        keep_only(device);
        // These fail only when the mount is going away.
        stale.iter().for_each(|stale| drop(notify(&notifier, stale)));
    })?;
    Ok(Running { thread, _device: mount.notifier() })
}

impl Running {
    pub fn join(self) {
        drop(self.thread.join());
    }
}

/// If the daemon is killed while the kernel holds a notification back, this thread cannot die
/// until the mount is aborted. It must not keep the store's lock and socket open meanwhile, since
/// it is the next daemon that aborts the mount.
fn keep_only(device: RawFd) {
    for (first, last) in [(device as u32 + 1, u32::MAX), (0, device as u32 - 1)] {
        // SAFETY: the flag first gives this thread a descriptor table of its own, and nothing on
        // this thread uses or closes any descriptor but `device`.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE) };
    }
}

fn notify(notifier: &Notifier, stale: Stale) -> io::Result<()> {
    match stale {
        Stale::Entry(link) => {
            notifier.inval_entry(INodeNo(link.dir.0), OsStr::from_bytes(&link.name))
        }
        // No entry has this name, but looking for it takes the directory's lock.
        Stale::Lookups(dir) => notifier.inval_entry(INodeNo(dir.0), "/".as_ref()),
        Stale::Attributes(ino) => notifier.inval_inode(INodeNo(ino.0), -1, 0),
        Stale::Pages(ino, range) => {
            // A length of 0 means the rest of the file.
            let range = range.unwrap_or_default();
            notifier.inval_inode(
                INodeNo(ino.0),
                range.start as i64,
                (range.end - range.start) as i64,
            )
        }
        Stale::Barrier(_) => Ok(()),
    }
}
