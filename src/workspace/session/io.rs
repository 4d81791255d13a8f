//! Reading and writing a file's bytes.

use std::ops::{ControlFlow, Range};

use nix::errno::Errno;

use super::access::Placed;
use super::attributes::{AttributeChanges, unprivileged};
use super::fault::FsResult;
use super::frozen::Node;
use super::operation::Operation;
use super::{Caller, NodeId, Session};
use crate::audit::kind;
use crate::error::Result;
use crate::store::{Chunks, Demand, Draft, Edit, Ino, MAX_FILE_SIZE};
use crate::workspace::edits::Tally;
use crate::workspace::handles::{Access, HandleId};
use crate::workspace::watch::Stale;

const MAX_PRELOAD: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct WriteRequest<'a> {
    pub handle: HandleId,
    pub offset: u64,
    pub data: &'a [u8],
    pub appends: bool,
    pub drop_privileges: bool,
}

/// What `fallocate` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    Reserve { extends: bool },
    Zero { extends: bool },
    PunchHole,
}

impl Session {
    fn with_bytes<T>(
        &self,
        id: NodeId,
        caller: impl FnOnce() -> Caller,
        read: impl FnOnce(&Draft, &Chunks) -> Result<T>,
    ) -> FsResult<T> {
        let chunks = self.workspace.store.chunks();
        self.while_visible(id, caller, |state| {
            Ok(match self.node(id)? {
                Node::Live(ino) => state.with_bytes(ino, |draft| read(draft, chunks))?,
                _ => read(&Draft::new(self.inode(state, id)?.content), chunks)?,
            })
        })
    }

    pub fn read(
        &self,
        id: NodeId,
        offset: u64,
        length: usize,
        caller: impl FnOnce() -> Caller,
    ) -> FsResult<Vec<u8>> {
        self.with_bytes(id, caller, |draft, chunks| draft.read(chunks, offset, length))
    }

    /// Hands over the bytes of a small file that was just opened for reading, to be put in the
    /// kernel's cache. That saves a read, and the `stat` which the kernel would repeat after it.
    /// It takes page locks, so it is done only while no other handle could hold one.
    pub fn preload(&self, handle: HandleId, cache: impl FnOnce(&[u8])) {
        let (state, chunks) = (&mut *self.workspace.state.lock(), self.workspace.store.chunks());
        let reader = state.handles.get(handle).filter(|handle| handle.access == Access::Read);
        if let Some(ino) = reader.map(|handle| handle.ino)
            && state.handles.count(ino) == 1
            && self.is_still_visible(state, ino)
            && let Some(node) = state.tree.loaded(ino)
            && (1..=MAX_PRELOAD as u64).contains(&node.inode.content.size)
            && !std::mem::replace(&mut node.is_preloaded, true)
            && let Ok(bytes) = state.with_bytes(ino, |draft| draft.read(chunks, 0, MAX_PRELOAD))
        {
            // Under the lock, so that it cannot undo the withdrawal that follows a later write.
            cache(&bytes);
        }
    }

    /// Where the next data, or the next hole, begins.
    pub fn seek(
        &self,
        id: NodeId,
        offset: u64,
        to_hole: bool,
        caller: impl FnOnce() -> Caller,
    ) -> FsResult<u64> {
        let found = self.with_bytes(id, caller, |draft, chunks| {
            let rest = offset..draft.size();
            if rest.is_empty() || !to_hole {
                return draft.walk_data(chunks, rest, |data| ControlFlow::Break(data.start));
            }
            let mut hole = offset;
            draft.walk_data(chunks, rest, |data| match data.start > hole {
                true => ControlFlow::Break(()),
                false => {
                    hole = data.end;
                    ControlFlow::Continue(())
                }
            })?;
            Ok(Some(hole))
        })?;
        Ok(found.ok_or(Errno::ENXIO)?)
    }

    /// The process that opened a handle, for the writes that the kernel makes on its own.
    pub fn opener(&self, handle: HandleId) -> FsResult<Caller> {
        let state = self.workspace.state.lock();
        let origin = state.handles.get(handle).ok_or(Errno::EBADF)?.opener.clone();
        Ok(Caller { uid: origin.actor.uid, gid: 0, origin })
    }

    pub fn write(&self, caller: &Caller, request: WriteRequest) -> FsResult<()> {
        let WriteRequest { handle, mut offset, data, .. } = request;
        self.operate_on_handle(caller, handle, |op, ino| {
            let inode = &op.state.tree.node(ino)?.inode;
            let (mode, size, allocated) = (inode.mode, inode.content.size, inode.allocated);
            if request.appends && offset != size && op.state.watchers.were_several {
                offset = size;
                op.state.watchers.tell(self.id, Stale::Pages(ino, None));
            }
            let range = checked_range(offset, data.len() as u64)?;
            if request.drop_privileges && unprivileged(mode) != mode {
                op.target(ino.into())?;
                op.follow_with(kind::SETATTR);
                op.set_attributes(
                    ino,
                    AttributeChanges { drop_privileges: true, ..AttributeChanges::default() },
                )?;
                op.follow_with(kind::WRITE);
            }
            let size = size.max(range.end);
            let allocated = size.min(allocated + data.len() as u64);
            let edit = Edit { ino, range, size, allocated, time: op.now, copy_of: None };
            op.write(handle, edit, data, Demand::Grows)
        })
    }

    /// Makes an empty file a copy of all of another without touching a byte, and returns its size.
    /// None for any other copy, or while the source is still to be hashed.
    pub fn copy_whole(
        &self,
        caller: &Caller,
        source: NodeId,
        target: HandleId,
        most: u64,
    ) -> FsResult<Option<u64>> {
        self.while_visible(source, || caller.clone(), |_| Ok(()))?;
        self.operate_on_handle(caller, target, |op, ino| {
            let original = self.inode(op.state, source)?;
            let stored = match self.node(source)? {
                Node::Live(from) => op.state.stored_content(from)?,
                _ => Some(original.content),
            };
            let is_empty = op.state.tree.node(ino)?.inode.content.size == 0;
            let Some(content) = stored.filter(|content| is_empty && content.size <= most) else {
                return Ok(None);
            };
            let (size, allocated) = (content.size, original.allocated);
            let edit = Edit { ino, range: 0..size, size, allocated, time: op.now, copy_of: stored };
            op.write(target, edit, &[], Demand::Grows).map(|()| Some(size))
        })
    }

    /// Space cannot be set aside in a store that never overwrites, so it is only checked for.
    pub fn allocate(
        &self,
        caller: &Caller,
        handle: HandleId,
        offset: u64,
        length: u64,
        how: Allocation,
    ) -> FsResult<()> {
        self.operate_on_handle(caller, handle, |op, ino| {
            let asked = checked_range(offset, length)?;
            let inode = &op.state.tree.node(ino)?.inode;
            let (old_size, allocated) = (inode.content.size, inode.allocated);
            let within = asked.start.min(old_size)..asked.end.min(old_size);
            let (chunks, mut data) = (self.workspace.store.chunks(), 0);
            let count = |run: Range<u64>| {
                data += run.end - run.start;
                ControlFlow::<()>::Continue(())
            };
            op.state.with_bytes(ino, |draft| draft.walk_data(chunks, within.clone(), count))?;

            let (size, allocated, demand) = match how {
                Allocation::PunchHole => {
                    // Tools take a file without blocks to be all holes.
                    let least = u64::from(within != (0..old_size));
                    (old_size, allocated.saturating_sub(data).max(least), Demand::Modest)
                }
                Allocation::Reserve { extends } | Allocation::Zero { extends } => {
                    self.workspace.store.space_for(self.workspace.tree).claim(length - data, 0)?;
                    let size = if extends { old_size.max(asked.end) } else { old_size };
                    (size, size.min(allocated + length - data), Demand::Grows)
                }
            };
            let range = if matches!(how, Allocation::Reserve { .. }) { 0..0 } else { within };
            let edit = Edit { ino, range, size, allocated, time: op.now, copy_of: None };
            op.write(handle, edit, &[], demand)
        })
    }

    /// Only a fault has an event at once, so only then is the path worked out.
    fn operate_on_handle<T>(
        &self,
        caller: &Caller,
        id: HandleId,
        mut body: impl FnMut(&mut Operation, Ino) -> FsResult<T>,
    ) -> FsResult<T> {
        self.operate(caller, kind::WRITE, |op| {
            let handle = op.state.handles.get(id).filter(|handle| handle.access != Access::Read);
            let ino = handle.ok_or(Errno::EBADF)?.ino;
            let allowed = if self.must_check_again(op.state) {
                op.require_still_writable(id, ino)
            } else {
                Ok(())
            };
            allowed
                .and_then(|()| body(op, ino))
                .inspect_err(|_| drop(op.payload.path.is_none().then(|| op.target(ino.into()))))
        })
    }
}

fn checked_range(offset: u64, length: u64) -> FsResult<Range<u64>> {
    let end = offset.checked_add(length).filter(|&end| end <= MAX_FILE_SIZE);
    Ok(offset..end.ok_or(Errno::EFBIG)?)
}

impl Operation<'_> {
    /// A handle on a file that has come under an `ask` rule needs approval as a new one would.
    fn require_still_writable(&mut self, handle: HandleId, ino: Ino) -> FsResult<()> {
        let file = Placed::of(self.view, &mut self.state.tree, ino)?;
        self.require_writable(&file)?;
        if self.state.handles.get(handle).is_some_and(|handle| handle.is_approved) {
            self.asked = None;
        } else if self.asked.is_some() {
            self.concerns(&file.path);
            self.follow_with(kind::OPEN);
            self.note("access", "write");
            self.commit(Demand::Modest)?;
            self.follow_with(kind::WRITE);
            self.state.handles.approve(handle);
        }
        Ok(())
    }

    fn write(&mut self, handle: HandleId, edit: Edit, data: &[u8], demand: Demand) -> FsResult<()> {
        self.require_quota_to_resize(edit.ino, edit.size)?;
        let (origin, bytes) = (self.caller.origin.clone(), edit.range.end - edit.range.start);
        let tally = Tally { session: Some(self.session.id), handle, origin, bytes };
        Ok(self.state.write(edit, data, demand, tally)?)
    }
}
