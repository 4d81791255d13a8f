//! Opening, syncing and releasing files.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use parking_lot::MutexGuard;

use super::access::require_visible;
use super::attributes::AttributeChanges;
use super::fault::{Fault, FsResult};
use super::frozen::Node;
use super::operation::Operation;
use super::{Caller, NodeId, Session};
use crate::audit::kind;
use crate::store::{Demand, Ino};
use crate::view::Class;
use crate::workspace::Workspace;
use crate::workspace::handles::{Access, Handle, HandleId};
use crate::workspace::state::State;
use crate::workspace::watch::SessionId;

/// Mounts have separate page caches, so a file is open for writing through one at a time.
const WAIT_FOR_WRITER: Duration = Duration::from_secs(2);
/// Bounded, because the kernel may be holding a notification back for this very caller.
const WAIT_FOR_KERNEL: Duration = Duration::from_secs(1);
/// The kernel's own flag on an open for `execve`.
const FOR_EXEC: i32 = 0x20;

#[derive(Debug)]
pub struct Opened {
    pub handle: HandleId,
    /// Whether what the kernel has cached from earlier opens is still good.
    pub keep_cache: bool,
    /// Whether reads and writes should go past the kernel's page cache.
    pub is_direct: bool,
    /// Whether the closing of each descriptor must be reported, since it ends locks.
    pub reports_closing: bool,
}

impl Opened {
    pub(super) fn cached(handle: HandleId) -> Self {
        Self { handle, keep_cache: true, is_direct: false, reports_closing: false }
    }
}

pub fn access(flags: i32) -> Access {
    match flags & libc::O_ACCMODE {
        libc::O_RDONLY => Access::Read,
        libc::O_WRONLY => Access::Write,
        _ => Access::ReadWrite,
    }
}

impl Session {
    /// For a kernel that keeps its cache true beside handles that go past it.
    pub fn allow_direct_writes(&self) {
        self.may_write_direct.store(true, Ordering::Relaxed);
    }

    /// Whether another mount has just taken a file's last name, so that the kernel may have found
    /// it by a name that now leads elsewhere.
    pub fn may_be_misnamed(&self, id: NodeId) -> bool {
        let (ino, state) = (Ino(id.0), &mut *self.workspace.state.lock());
        state.lookups.changes_elsewhere(self.id, ino) > 0
            && state.tree.loaded(ino).is_some_and(|node| node.inode.nlink == 0)
    }

    /// Fails with `MustWait` while another mount writes the file, or has changed it and this
    /// mount's kernel may not have heard.
    pub fn open(
        &self,
        caller: &Caller,
        id: NodeId,
        flags: i32,
        drop_privileges: bool,
    ) -> FsResult<Opened> {
        self.operate(caller, kind::OPEN, |op| {
            match op.state.lookups.changes_elsewhere(self.id, Ino(id.0)) {
                0 => op.open(id, flags, drop_privileges, Fault::MustWait),
                _ => Err(Fault::MustWait),
            }
        })
    }

    /// Opens a file once another mount has let go of it, and returns once the kernel has dropped
    /// what that mount made untrue. It blocks, so it is not for the thread that answers requests.
    pub fn open_when_free(
        &self,
        caller: &Caller,
        id: NodeId,
        flags: i32,
        drop_privileges: bool,
    ) -> FsResult<Opened> {
        let (ino, deadline) = (Ino(id.0), Instant::now() + WAIT_FOR_WRITER);
        let opened = loop {
            let busy =
                if Instant::now() < deadline { Fault::MustWait } else { Errno::EBUSY.into() };
            match self
                .operate(caller, kind::OPEN, |op| op.open(id, flags, drop_privileges, busy.clone()))
            {
                Err(Fault::MustWait) => {}
                opened => break opened?,
            }
            let mut state = self.workspace.state.lock();
            if self.must_wait_to_write(&state, ino) {
                self.workspace.writer_left.wait_until(&mut state, deadline);
            }
        };
        Ok(Opened { keep_cache: self.workspace.wait_for_kernel(self.id, ino), ..opened })
    }

    /// A file that is locked whole may be open for writing through several mounts: its writers take
    /// turns, and the next must have it open in order to wait for the lock.
    fn must_wait_to_write(&self, state: &State, ino: Ino) -> bool {
        state.handles.writers(ino).any(|writer| writer != self.id)
            && !(self.keeps_locks() && state.locks.is_taken_whole((ino.into(), None)))
    }

    pub fn release(&self, handle: HandleId) {
        self.release_locked(&mut self.workspace.state.lock(), handle);
    }

    pub(super) fn release_locked(&self, state: &mut State, id: HandleId) {
        let Some(handle) = state.handles.remove(id) else { return };
        if state.edits.has_writes_through(handle.ino, id) {
            // The writes are in the journal, and whatever seals the file next tries again.
            state
                .seal(handle.ino)
                .unwrap_or_else(|error| tracing::warn!("a write awaits its event: {error}"));
        }
        state.drop_uses(handle.ino, 1);
        if handle.access != Access::Read {
            self.workspace.snapshot_if_due(state, &handle.opener);
            self.workspace.writer_left.notify_all();
        }
    }

    /// Seals a file, and calls back once all so far would survive a power loss.
    pub fn sync(&self, id: NodeId, then: impl FnOnce(FsResult<()>) + Send + 'static) {
        let sealed = match self.node(id) {
            Ok(Node::Live(ino)) => self.workspace.state.lock().seal(ino),
            _ => Ok(()),
        };
        match sealed {
            Ok(()) => self.workspace.store.when_synced(|synced| then(synced.map_err(Fault::from))),
            Err(error) => then(Err(error.into())),
        }
    }
}

impl Workspace {
    /// Waits for a mount's kernel to drop what others have made untrue of a file. False if it has not.
    pub(super) fn wait_for_kernel(&self, session: SessionId, ino: Ino) -> bool {
        let mut state = self.state.lock();
        let (changes, told) =
            (state.lookups.changes_elsewhere(session, ino), state.watchers.barrier_in(session));
        let has_heard = MutexGuard::unlocked(&mut state, || told.wait_at_most(WAIT_FOR_KERNEL));
        if has_heard {
            state.lookups.catch_up(session, ino, changes);
        }
        has_heard
    }
}

impl Operation<'_> {
    fn open(
        &mut self,
        id: NodeId,
        flags: i32,
        drop_privileges: bool,
        if_busy: Fault,
    ) -> FsResult<Opened> {
        let (access, truncates) = (access(flags), flags & libc::O_TRUNC != 0);
        let writes = access != Access::Read || truncates;
        self.note("access", ["read", "write", "read_write"][access as usize]);
        if flags & FOR_EXEC != 0 {
            self.note("exec", true);
        }
        if !writes && let Node::Frozen(node) = self.session.node(id)? {
            self.payload.content = Some(self.frozen_target(node)?.inode.content.id());
            self.commit(Demand::Modest)?;
            let handle = self.state.handles.add_frozen(self.session.id, node.seq);
            return Ok(Opened {
                reports_closing: self.session.keeps_locks(),
                ..Opened::cached(handle)
            });
        }

        let file = self.target(id)?;
        require_visible(self.view, file.standing)?;
        if writes {
            self.require_writable(&file)?;
            if self.session.must_wait_to_write(self.state, file.ino) {
                return Err(if_busy);
            }
        }
        // So that the content which the event names is a version.
        self.state.seal(file.ino)?;
        self.state.name_content(file.ino, &mut self.payload, &mut self.effects)?;
        self.commit(if truncates { Demand::Essential } else { Demand::Modest })?;
        if truncates {
            self.follow_with(kind::TRUNCATE);
            let changes =
                AttributeChanges { size: Some(0), drop_privileges, ..AttributeChanges::default() };
            self.set_attributes(file.ino, changes)?;
        }
        Ok(self.add_handle(file.ino, access, writes && file.standing.class() == Class::Ask))
    }

    /// A handle that only writes needs no cache, and without one the kernel neither splits writes
    /// at pages nor asks for `security.capability` first. Whoever opens the file meanwhile goes
    /// without it too, since a cached last page could lag behind the file's size.
    pub fn add_handle(&mut self, ino: Ino, access: Access, is_approved: bool) -> Opened {
        self.is_writing = access != Access::Read;
        let handles = &self.state.handles;
        let is_lone_writer = access == Access::Write && handles.count(ino) == 0;
        let is_direct = handles.has_direct_writer(ino)
            || (is_lone_writer && self.session.may_write_direct.load(Ordering::Relaxed));
        self.state.tree.add_use(ino);
        let (session, opener) = (self.session.id, self.caller.origin.clone());
        let is_approved = is_approved && access != Access::Read;
        let handle =
            self.state.handles.add(Handle { ino, session, access, is_direct, is_approved, opener });
        Opened { is_direct, reports_closing: self.session.keeps_locks(), ..Opened::cached(handle) }
    }
}
