//! Reading and changing modes, owners, times, sizes and extended attributes.

use nix::errno::Errno;

use super::access::Placed;
use super::fault::FsResult;
use super::frozen::Node;
use super::operation::Operation;
use super::{Attr, Caller, NodeId, Session};
use crate::audit::kind;
use crate::path::RawPath;
use crate::store::{ContentIs, Demand, Edit, Ino, Inode, MAX_FILE_SIZE, Time, Tree};
use crate::view::Class;
use crate::workspace::handles::Handle;
use crate::workspace::state::State;

/// Of one file's names and values together; every version of the file carries them.
const MAX_XATTR_BYTES: usize = 128 << 10;
/// So many of the longest names fill the 64 KiB that the kernel can list.
const MAX_XATTRS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AttributeChanges {
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Time>,
    pub mtime: Option<Time>,
    /// Clears the setuid and setgid bits, as a change by an unprivileged process does.
    pub drop_privileges: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XattrMode {
    Set,
    Create,
    Replace,
}

/// The mode without the bits that run a program as its owner or group.
pub fn unprivileged(mode: u32) -> u32 {
    mode & !(libc::S_ISUID | if mode & libc::S_IXGRP == 0 { 0 } else { libc::S_ISGID })
}

/// Other namespaces hold ACLs, capabilities and labels, which nothing here would enforce.
fn user_xattr(name: &[u8]) -> FsResult<RawPath> {
    match name.strip_prefix(b"user.") {
        Some([]) => Err(Errno::EINVAL.into()),
        Some(_) => Ok(RawPath(name.to_vec())),
        None => Err(Errno::EOPNOTSUPP.into()),
    }
}

impl Session {
    pub(super) fn inode(&self, state: &mut State, id: NodeId) -> FsResult<Inode> {
        Ok(match self.node(id)? {
            Node::Live(ino) => state.tree.inode(ino)?,
            Node::Frozen(node) => self.frozen_tree(node).inode(node.ino)?,
            Node::Snapshots => self.snapshots_attr(state)?.inode,
        })
    }

    pub fn attr(&self, id: NodeId) -> FsResult<Attr> {
        let state = &mut *self.workspace.state.lock();
        let inode = self.inode(state, id)?;
        Ok(self.present(state, Attr { id, inode }))
    }

    /// For a symlink's target and extended attributes, which are contents of a kind.
    pub fn visible_inode(&self, id: NodeId, caller: impl FnOnce() -> Caller) -> FsResult<Inode> {
        self.while_visible(id, caller, |state| self.inode(state, id))
    }

    pub fn set_attributes(
        &self,
        caller: &Caller,
        id: NodeId,
        changes: AttributeChanges,
    ) -> FsResult<Attr> {
        // The presented owner stands for whoever owns the file.
        let uid = changes.uid.filter(|&uid| Some(uid) != self.owner.uid);
        let gid = changes.gid.filter(|&gid| Some(gid) != self.owner.gid);
        let changes = AttributeChanges { uid, gid, ..changes };
        let kind = if changes.size.is_some() { kind::TRUNCATE } else { kind::SETATTR };
        self.operate(caller, kind, |op| {
            let file = op.target(id)?;
            op.require_adjustable(&file)?;
            op.set_attributes(file.ino, changes)?;
            op.attr(file.ino)
        })
    }

    pub fn xattr(
        &self,
        id: NodeId,
        name: &[u8],
        caller: impl FnOnce() -> Caller,
    ) -> FsResult<Vec<u8>> {
        let name = user_xattr(name)?;
        Ok(self.visible_inode(id, caller)?.xattrs().get(&name).ok_or(Errno::ENODATA)?.clone())
    }

    /// Without a value, removes the attribute.
    pub fn set_xattr(
        &self,
        caller: &Caller,
        id: NodeId,
        name: &[u8],
        value: Option<&[u8]>,
        mode: XattrMode,
    ) -> FsResult<()> {
        // Not recorded: tools probe for ACLs on every file that they copy.
        let name = user_xattr(name)?;
        self.operate(caller, kind::SETATTR, |op| {
            let file = op.target(id)?;
            op.note("xattr", &name);
            op.require_adjustable(&file)?;
            let mut inode = file.inode;
            match (mode, inode.xattrs().contains_key(&name)) {
                (XattrMode::Create, true) => return Err(Errno::EEXIST.into()),
                (XattrMode::Replace, false) => return Err(Errno::ENODATA.into()),
                _ => {}
            }
            inode.edit_extra(|extra| match value {
                Some(value) => drop(extra.xattrs.insert(name.clone(), value.to_vec())),
                None => drop(extra.xattrs.remove(&name)),
            });
            let bytes = inode.xattrs().iter().map(|(name, value)| name.len() + value.len());
            if value.is_none() {
                op.note("removed", true);
            } else if bytes.len() > MAX_XATTRS || bytes.sum::<usize>() > MAX_XATTR_BYTES {
                return Err(Errno::ENOSPC.into());
            }
            op.change(file.ino, |live| live.extra = inode.extra)?;
            op.commit(Demand::Grows)
        })
    }
}

impl Operation<'_> {
    /// A process that is writing a file by approval may also set its size and attributes.
    fn require_adjustable(&mut self, file: &Placed) -> FsResult<()> {
        let caller = (self.session.id, self.caller.origin.actor.pid);
        let is_writing_it = |handle: &Handle| {
            handle.is_approved
                && handle.ino == file.ino
                && (handle.session, handle.opener.actor.pid) == caller
        };
        if file.standing.class() == Class::Ask
            && self.state.handles.iter().any(|(_, handle)| is_writing_it(handle))
        {
            return Ok(());
        }
        self.require_writable(file)
    }

    pub fn note_mode(&mut self, mode: u32) {
        self.note("mode", format!("{:04o}", mode & 0o7777));
    }

    /// Commits the changes to a file that the view lets the caller change.
    pub fn set_attributes(&mut self, ino: Ino, changes: AttributeChanges) -> FsResult<()> {
        let mut inode = self.state.tree.inode(ino)?;
        let old_mode = inode.mode;
        if let Some(size) = changes.size {
            self.truncate(ino, &mut inode, size)?;
        }
        if changes.drop_privileges && !inode.is_dir() {
            inode.mode = unprivileged(inode.mode);
        }
        inode.mode = changes.mode.map_or(inode.mode, |mode| inode.file_type() | mode & 0o7777);
        if changes.mode.is_some() || inode.mode != old_mode {
            self.note_mode(inode.mode);
        }
        for (key, new, id) in
            [("uid", changes.uid, &mut inode.uid), ("gid", changes.gid, &mut inode.gid)]
        {
            *id = new.inspect(|&new| self.note(key, u64::from(new))).unwrap_or(*id);
        }
        for (key, new, time) in
            [("atime", changes.atime, &mut inode.atime), ("mtime", changes.mtime, &mut inode.mtime)]
        {
            *time = new.inspect(|new| self.note(key, new.timestamp().to_string())).unwrap_or(*time);
        }
        // The live content may have settled since it was read above.
        let now = self.now;
        self.change(ino, |live| {
            let content = crate::store::Content { size: inode.content.size, ..live.content };
            *live = Inode { content, ctime: now, ..inode };
        })?;
        if changes.size.is_some() {
            self.effects
                .inodes
                .iter_mut()
                .for_each(|version| version.content = ContentIs::AsEdited);
        }
        self.commit(match (changes.size, changes.mode) {
            // Emptying a file frees space, and a mode may stand in the way of deleting.
            (Some(0), _) | (None, Some(_)) => Demand::Essential,
            (Some(_), _) => Demand::Modest,
            (None, None) => Demand::Grows,
        })
    }

    fn truncate(&mut self, ino: Ino, inode: &mut Inode, size: u64) -> FsResult<()> {
        match &inode {
            _ if size > MAX_FILE_SIZE => return Err(Errno::EFBIG.into()),
            inode if inode.is_dir() => return Err(Errno::EISDIR.into()),
            inode if !inode.is_file() => return Err(Errno::EINVAL.into()),
            _ => self.note("size", size),
        }
        self.require_quota_to_resize(ino, size)?;
        self.state.seal(ino)?;
        (inode.content.size, inode.allocated, inode.mtime) =
            (size, inode.allocated.min(size), self.now);
        self.edit = Some(Edit {
            ino,
            range: 0..0,
            size,
            allocated: inode.allocated,
            time: self.now,
            copy_of: None,
        });
        self.effects.names_content_of = Some(ino);
        Ok(())
    }
}
