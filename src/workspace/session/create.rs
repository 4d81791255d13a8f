//! Operations that add a name.

use nix::errno::Errno;
use nix::unistd::{getegid, geteuid};

use super::access::{Placed, require_creatable, require_no_detour};
use super::fault::FsResult;
use super::open::{Opened, access};
use super::operation::{Operation, Slot};
use super::{Attr, Caller, NodeId, Session};
use crate::audit::kind;
use crate::path::RawPath;
use crate::store::{ContentIs, Demand, Ino, Inode, InodeVersion, MAX_DEPTH};
use crate::view::Class;

/// Each operation on a file weighs all of its names.
const MAX_LINKS: u32 = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct NewNode<'a> {
    /// As in `st_mode`, with the file type and after the umask.
    pub mode: u32,
    pub rdev: u32,
    /// Of a symlink.
    pub target: &'a [u8],
}

impl NewNode<'_> {
    fn event_kind(&self) -> &'static str {
        match self.mode & libc::S_IFMT {
            libc::S_IFDIR => kind::MKDIR,
            libc::S_IFLNK => kind::SYMLINK,
            _ => kind::CREATE,
        }
    }
}

impl Session {
    /// Makes a file of any type.
    pub fn make(&self, caller: &Caller, dir: NodeId, name: &[u8], new: NewNode) -> FsResult<Attr> {
        self.operate(caller, new.event_kind(), |op| {
            let slot = op.slot(dir, name)?;
            let ino = op.make(&slot, new, Errno::EEXIST)?;
            op.hand_out(ino)
        })
    }

    /// Makes a regular file and opens it.
    pub fn create(
        &self,
        caller: &Caller,
        dir: NodeId,
        name: &[u8],
        mode: u32,
        flags: i32,
    ) -> FsResult<(Attr, Opened)> {
        // The kernel thought that the name was free. If another mount has taken it, ESTALE makes
        // the kernel look again and open that file.
        let if_taken = if flags & libc::O_EXCL == 0 { Errno::ESTALE } else { Errno::EEXIST };
        self.operate(caller, kind::CREATE, |op| {
            let slot = op.slot(dir, name)?;
            let is_asked = slot.standing(op.view, false).class() == Class::Ask;
            let ino =
                if is_asked && slot.existing.is_none() && op.is_for_scratch(&slot, mode, flags)? {
                    op.note("temporary", true);
                    let ino = op.make_unnamed(&slot, mode)?;
                    op.name_scratch(slot.link, ino);
                    ino
                } else {
                    op.make(
                        &slot,
                        NewNode { mode: libc::S_IFREG | mode, ..NewNode::default() },
                        if_taken,
                    )?
                };
            Ok((op.hand_out(ino)?, op.add_handle(ino, access(flags), is_asked)))
        })
    }

    /// Makes a regular file that has no name, and opens it. Its path is `DIR/#INODE`.
    pub fn create_unnamed(
        &self,
        caller: &Caller,
        dir: NodeId,
        mode: u32,
        flags: i32,
    ) -> FsResult<(Attr, Opened)> {
        self.operate(caller, kind::CREATE, |op| {
            let slot = op.slot(dir, format!("#{}", op.state.tree.next_ino().0).as_bytes())?;
            let standing = slot.standing(op.view, false);
            let is_asked = standing.class() == Class::Ask;
            if !is_asked {
                require_creatable(op.view, standing)?;
            }
            op.note("unlinked", true);
            let ino = op.make_unnamed(&slot, mode)?;
            Ok((op.hand_out(ino)?, op.add_handle(ino, access(flags), is_asked)))
        })
    }

    pub fn link(&self, caller: &Caller, id: NodeId, dir: NodeId, name: &[u8]) -> FsResult<Attr> {
        self.operate(caller, kind::LINK, |op| {
            let (file, slot) = (op.target(id), op.slot(dir, name));
            let (file, slot) = (file?, slot?);
            op.require_linkable(&file, &slot)?;
            match &file.inode {
                _ if slot.existing.is_some() => return Err(Errno::EEXIST.into()),
                inode if inode.is_dir() => return Err(Errno::EPERM.into()),
                inode if inode.nlink >= MAX_LINKS => return Err(Errno::EMLINK.into()),
                inode if inode.nlink == 0 && !was_never_named(&file) => {
                    return Err(Errno::ENOENT.into());
                }
                _ => {}
            }
            op.require_quota_to_name(&file, &slot)?;
            op.set_entry(&slot, Some((file.ino, &file.inode)))?;
            op.change(file.ino, |inode| inode.nlink += 1)?;
            op.commit(Demand::Grows)?;
            op.hand_out(file.ino)
        })
    }
}

/// The kernel checks this too, but may not have heard yet that a rollback replaced the file.
fn was_never_named(file: &Placed) -> bool {
    file.path.components().next_back() == Some(format!("#{}", file.ino.0).as_bytes())
}

impl Operation<'_> {
    fn make(&mut self, slot: &Slot, new: NewNode, if_taken: Errno) -> FsResult<Ino> {
        let inode = self.new_inode(&slot.dir, new);
        self.require_room(slot, inode.is_dir(), if_taken)?;
        for view in self.policy.other_views(self.view).chain([self.view]) {
            require_no_detour(view, &slot.path, &inode)?;
        }
        self.require_quota_to_make(&slot.path, inode.is_dir())?;
        let ino = self.add_inode(inode.clone());
        self.set_entry(slot, Some((ino, &inode)))?;
        self.commit(Demand::Grows)?;
        Ok(ino)
    }

    fn make_unnamed(&mut self, slot: &Slot, mode: u32) -> FsResult<Ino> {
        let new = NewNode { mode: libc::S_IFREG | mode, ..NewNode::default() };
        let inode = self.new_inode(&slot.dir, new);
        self.require_quota_to_make(&slot.path, false)?;
        let ino = self.add_inode(Inode { nlink: 0, ..inode });
        self.commit(Demand::Grows)?;
        self.state.tree.name_orphan(ino, slot.path.clone());
        Ok(ino)
    }

    fn require_room(&mut self, slot: &Slot, is_dir: bool, if_taken: Errno) -> FsResult<()> {
        slot.require_not_hidden(self.view, is_dir)?;
        if slot.existing.is_some() {
            return Err(if_taken.into());
        }
        if !(is_dir && self.view.may_create_dir(&slot.path)) {
            self.require_creatable(&slot.path, slot.standing(self.view, is_dir))?;
        }
        if is_dir && slot.path.components().count() > MAX_DEPTH {
            return Err(Errno::ENAMETOOLONG.into());
        }
        Ok(())
    }

    fn new_inode(&mut self, dir: &Placed, new: NewNode) -> Inode {
        // A presented owner exists only in its mount.
        let uid = self.session.owner.uid.map_or(self.caller.uid, |_| geteuid().as_raw());
        let gid = self.session.owner.gid.map_or(self.caller.gid, |_| getegid().as_raw());
        let mut inode = Inode { rdev: new.rdev, ..Inode::new(new.mode, uid, gid, self.now) };
        if dir.inode.mode & libc::S_ISGID != 0 {
            inode.gid = dir.inode.gid;
            inode.mode |= if inode.is_dir() { libc::S_ISGID } else { 0 };
        }
        if inode.is_symlink() {
            let target = RawPath(new.target.to_vec());
            self.note("target", &target);
            inode.edit_extra(|extra| extra.target = target);
            return inode;
        }
        self.note_mode(inode.mode);
        match inode.file_type() {
            libc::S_IFIFO => self.note("kind", "fifo"),
            libc::S_IFSOCK => self.note("kind", "socket"),
            libc::S_IFCHR | libc::S_IFBLK => self.note("kind", "device"),
            _ => {}
        }
        inode
    }

    fn add_inode(&mut self, inode: Inode) -> Ino {
        let ino = self.state.tree.next_ino();
        self.effects.inodes.push(InodeVersion { ino, inode, content: ContentIs::Given });
        ino
    }
}
