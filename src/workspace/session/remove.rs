//! Operations that take a name away: unlink, rmdir and rename.

use nix::errno::Errno;

use super::access::{Placed, deny};
use super::fault::FsResult;
use super::operation::{Operation, Slot};
use super::{Caller, NodeId, Session};
use crate::audit::kind;
use crate::store::{Demand, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenameMode {
    Replace,
    NoReplace,
    Exchange,
}

impl Session {
    pub fn unlink(&self, caller: &Caller, dir: NodeId, name: &[u8]) -> FsResult<()> {
        self.operate(caller, kind::UNLINK, |op| op.remove(dir, name, false))
    }

    pub fn remove_dir(&self, caller: &Caller, dir: NodeId, name: &[u8]) -> FsResult<()> {
        self.operate(caller, kind::RMDIR, |op| op.remove(dir, name, true))
    }

    pub fn rename(
        &self,
        caller: &Caller,
        from: (NodeId, &[u8]),
        to: (NodeId, &[u8]),
        mode: RenameMode,
    ) -> FsResult<()> {
        self.operate(caller, kind::RENAME, |op| {
            let (from, to) = (op.slot(from.0, from.1), op.slot(to.0, to.1));
            op.rename(&from?, &to?, mode)
        })
    }
}

impl Operation<'_> {
    fn remove(&mut self, dir: NodeId, name: &[u8], is_dir: bool) -> FsResult<()> {
        let slot = self.slot(dir, name)?;
        self.drop_name(slot.existing.as_ref().ok_or(Errno::ENOENT)?, is_dir)?;
        self.set_entry(&slot, None)?;
        self.commit(Demand::Essential)
    }

    /// Stages the loss of one name, for a caller that expects a directory or expects none.
    fn drop_name(&mut self, file: &Placed, is_dir: bool) -> FsResult<()> {
        self.require_writable(file)?;
        self.require_stays_hidden(file)?;
        match (is_dir, file.inode.is_dir()) {
            (true, true) => self.require_empty(file)?,
            (true, false) => return Err(Errno::ENOTDIR.into()),
            (false, true) => return Err(Errno::EISDIR.into()),
            (false, false) => {}
        }
        Ok(self.change(file.ino, |inode| {
            inode.nlink = if is_dir { 0 } else { inode.nlink.saturating_sub(1) }
        })?)
    }

    fn require_empty(&mut self, dir: &Placed) -> FsResult<()> {
        let (tree, mut cookie, mut hidden) = (&mut self.state.tree, 0, None);
        while let Some((next, name, ino)) = tree.entry_after(dir.ino, cookie)? {
            let inode = tree.inode(ino)?;
            let child = dir.child(self.view, tree, &name, ino, inode)?;
            if !child.is_hidden() {
                return Err(Errno::ENOTEMPTY.into());
            }
            (cookie, hidden) = (next, Some(child.standing));
        }
        let reason = Some("the directory holds only hidden files");
        hidden.map_or(Ok(()), |standing| Err(deny(self.view, standing, Errno::ENOTEMPTY, reason)))
    }

    fn rename(&mut self, from: &Slot, to: &Slot, mode: RenameMode) -> FsResult<()> {
        let moved = from.existing.as_ref().ok_or(Errno::ENOENT)?;
        self.require_movable(moved, from, to)?;
        let mut swapped = None;
        match (mode, &to.existing) {
            (RenameMode::NoReplace, Some(_)) => return Err(Errno::EEXIST.into()),
            (RenameMode::Exchange, None) => return Err(Errno::ENOENT.into()),
            (_, Some(same)) if same.ino == moved.ino => return self.commit(Demand::Essential),
            (RenameMode::Exchange, _) if from.is_scratch() || to.is_scratch() => {
                return Err(Errno::EINVAL.into());
            }
            (RenameMode::Exchange, Some(other)) => {
                self.note("exchange", true);
                self.require_movable(other, to, from)?;
                self.require_quota_to_name(other, from)?;
                self.change(other.ino, |_| {})?;
                swapped = Some((other.ino, &other.inode));
            }
            (_, Some(replaced)) => {
                self.drop_name(replaced, moved.inode.is_dir())?;
                self.note("replaced", true);
            }
            (_, None) => {}
        }
        self.require_quota_to_name(moved, to)?;
        self.change(moved.ino, |inode| inode.nlink += u32::from(from.is_scratch()))?;
        self.set_entry(from, swapped)?;
        self.set_entry(to, Some((moved.ino, &moved.inode)))?;
        self.commit(Demand::Essential)
    }
}
