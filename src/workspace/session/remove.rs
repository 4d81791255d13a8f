//! Operations that take a name away: unlink, rmdir and rename.

use nix::errno::Errno;

use super::access::{
    Placed, deny, require_creatable, require_no_detour, require_not_loosened, require_visible,
    require_writable,
};
use super::fault::FsResult;
use super::operation::{Operation, Slot};
use super::{Caller, NodeId, Session};
use crate::audit::kind;
use crate::store::{Demand, MAX_DEPTH, Tree};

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
        require_writable(self.view, file.standing)?;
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
            (RenameMode::Exchange, Some(other)) => {
                self.note("exchange", true);
                self.require_movable(other, to, from)?;
                self.change(other.ino, |_| {})?;
                swapped = Some((other.ino, &other.inode));
            }
            (_, Some(replaced)) => {
                self.drop_name(replaced, moved.inode.is_dir())?;
                self.note("replaced", true);
            }
            (_, None) => {}
        }
        self.change(moved.ino, |_| {})?;
        self.set_entry(from, swapped)?;
        self.set_entry(to, Some((moved.ino, &moved.inode)))?;
        self.commit(Demand::Essential)
    }

    fn require_movable(&mut self, moved: &Placed, from: &Slot, to: &Slot) -> FsResult<()> {
        let is_dir = moved.inode.is_dir();
        let (before, after) = (from.standing(self.view, is_dir), to.standing(self.view, is_dir));
        require_visible(self.view, moved.standing)?;
        to.require_not_hidden(self.view, is_dir)?;
        require_not_loosened(self.view, before, after)?;
        require_writable(self.view, moved.standing)?;
        require_creatable(self.view, after)?;
        require_no_detour(self.view, &to.path, &moved.inode)?;
        if !is_dir || from.path == to.path {
            return Ok(());
        }
        if to.path.is_within(&from.path) {
            return Err(Errno::EINVAL.into());
        }
        let depth = to.path.components().count();
        let classes_hold = self.view.moves_freely(&from.path, &to.path);
        if classes_hold && depth <= from.path.components().count() {
            return Ok(());
        }

        // Nothing beneath may change its class, or end up too deep.
        let (view, tree) = (self.view, &mut self.state.tree);
        let mut pending =
            vec![(moved.ino, depth, (from.path.clone(), before), (to.path.clone(), after))];
        while let Some((dir, depth, before, after)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(Errno::ENAMETOOLONG.into());
            }
            let mut cookie = 0;
            let matters = !classes_hold || tree.node(dir)?.inode.nlink > 2;
            while matters && let Some((next, name, ino)) = tree.entry_after(dir, cookie)? {
                cookie = next;
                let inode = &tree.node(ino)?.inode;
                let is_dir = inode.is_dir();
                if classes_hold && !is_dir {
                    continue;
                }
                let [before, after] = [&before, &after].map(|(path, standing)| {
                    let path = path.join(&name);
                    let standing = view.enter(*standing, &path, is_dir);
                    (path, standing)
                });
                require_not_loosened(view, before.1, after.1)?;
                if after.1.class() > before.1.class() {
                    require_creatable(view, after.1)?;
                }
                require_no_detour(view, &after.0, inode)?;
                if is_dir {
                    pending.push((ino, depth + 1, before, after));
                }
            }
        }
        Ok(())
    }
}
