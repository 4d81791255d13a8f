//! Steps as calls on a session.

use std::collections::BTreeMap;

use nix::errno::Errno;
use wardfs::store::Time;
use wardfs::workspace::HandleId;
use wardfs::workspace::session::{
    Allocation, Attr, AttributeChanges, Caller, FsResult, NewNode, NodeId, RenameMode, Session,
    WriteRequest, XattrMode,
};

use super::driver::read_sparse;
use super::step::*;
use super::tree::{Body, Seen};

const NANOS: i64 = 1_000_000_000;

pub struct Requests {
    pub session: Session,
    pub caller: Caller,
    pub files: BTreeMap<Slot, (NodeId, HandleId, Access)>,
    /// To be forgotten when the call ends.
    pub lookups: Vec<NodeId>,
}

impl Requests {
    pub fn call<T>(&mut self, call: impl FnOnce(&mut Self) -> FsResult<T>) -> Result<T, Errno> {
        let result = call(self);
        self.session.forget(self.lookups.drain(..).map(|id| (id, 1)));
        result.map_err(|fault| fault.errno())
    }

    fn count(&mut self, attr: Attr) -> NodeId {
        self.lookups.push(attr.id);
        attr.id
    }

    pub fn find(&mut self, target: &Target) -> FsResult<NodeId> {
        match target {
            Target::Path(path) => self.resolve(path),
            Target::Handle(slot) => Ok(self.files[slot].0),
        }
    }

    fn resolve(&mut self, path: &str) -> FsResult<NodeId> {
        if path.is_empty() {
            return Ok(NodeId::TOP);
        }
        let (dir, name) = self.parent(path)?;
        let found = self.session.lookup(dir, name, || self.caller.clone())?;
        Ok(self.count(found.ok_or(Errno::ENOENT)?))
    }

    fn parent<'a>(&mut self, path: &'a str) -> FsResult<(NodeId, &'a [u8])> {
        let (dir, name) = split(path);
        let dir = self.resolve(dir)?;
        match self.session.attr(dir)?.inode.is_dir() {
            true => Ok((dir, name.as_bytes())),
            false => Err(Errno::ENOTDIR.into()),
        }
    }

    pub fn perform(&mut self, step: &Step) -> FsResult<Vec<u8>> {
        let caller = &self.caller.clone();
        match step {
            Step::Make(path, kind) => {
                let (dir, name) = self.parent(path)?;
                let target = if let Kind::Symlink(target) = kind { target.as_bytes() } else { &[] };
                let new = NewNode { mode: kind.first_mode(), rdev: 0, target };
                self.count(self.session.make(caller, dir, name, new)?);
            }
            Step::Create(slot, path) | Step::Unnamed(slot, path) => {
                let flags = libc::O_RDWR | libc::O_EXCL;
                let (attr, opened) = if matches!(step, Step::Create(..)) {
                    let (dir, name) = self.parent(path)?;
                    self.session.create(caller, dir, name, 0o600, flags)?
                } else {
                    let dir = self.resolve(path)?;
                    self.session.create_unnamed(caller, dir, 0o600, libc::O_RDWR)?
                };
                let id = self.count(attr);
                self.files.insert(*slot, (id, opened.handle, Access::ReadWrite));
            }
            Step::Open(slot, path, access) => {
                let id = self.resolve(path)?;
                let opened = self.session.open(caller, id, access.flags(), false)?;
                self.files.insert(*slot, (id, opened.handle, *access));
            }
            Step::Close(slot) => self.session.release(self.files.remove(slot).unwrap().1),
            Step::Sync(slot) => {
                let (sender, synced) = crossbeam::channel::bounded(1);
                self.session.sync(self.files[slot].0, move |result| sender.send(result).unwrap());
                synced.recv().unwrap()?;
            }
            Step::Write(slot, offset, data) => {
                let (id, handle, access) = self.files[slot];
                let (data, appends) = (&data.bytes(), access == Access::Append);
                let offset = if appends { self.session.attr(id)?.inode.size() } else { *offset };
                let request =
                    WriteRequest { handle, offset, data, appends, drop_privileges: false };
                self.session.write(caller, request)?;
            }
            Step::Read(slot, offset, length) => {
                return self.session.read(
                    self.files[slot].0,
                    *offset,
                    *length as usize,
                    never_hidden,
                );
            }
            Step::Allocate(slot, offset, length, how) => {
                let how = match *how {
                    Allocate::Reserve { extends } => Allocation::Reserve { extends },
                    Allocate::Zero { extends } => Allocation::Zero { extends },
                    Allocate::Punch => Allocation::PunchHole,
                };
                self.session.allocate(caller, self.files[slot].1, *offset, *length, how)?;
            }
            Step::Change(target, change) => self.change(target, change)?,
            Step::Link(target, path) => {
                let (id, (dir, name)) = (self.find(target)?, self.parent(path)?);
                self.count(self.session.link(caller, id, dir, name)?);
            }
            Step::Unlink(path) => {
                let (dir, name) = self.parent(path)?;
                self.session.unlink(caller, dir, name)?;
            }
            Step::Rmdir(path) => {
                let (dir, name) = self.parent(path)?;
                self.session.remove_dir(caller, dir, name)?;
            }
            Step::Rename(from, to, how) => {
                let mode = match how {
                    Rename::Replace => RenameMode::Replace,
                    Rename::NoReplace => RenameMode::NoReplace,
                    Rename::Exchange => RenameMode::Exchange,
                };
                let is_same = self.resolve(from)? == self.resolve(to).unwrap_or(NodeId(0));
                // A kernel sends no request to rename a file onto itself.
                if !is_same || mode == RenameMode::NoReplace {
                    let (from, to) = (self.parent(from)?, self.parent(to)?);
                    self.session.rename(caller, from, to, mode)?;
                }
            }
            _ => unreachable!("{step:?} is not a request"),
        }
        Ok(Vec::new())
    }

    fn change(&mut self, target: &Target, change: &Change) -> FsResult<()> {
        let (id, mut set) = (self.find(target)?, AttributeChanges::default());
        let time = |time: i64| Some(Time::new(time.div_euclid(NANOS), time.rem_euclid(NANOS)));
        let set_xattr = |name: &str, value: Option<&[u8]>, how| {
            let mode = match how {
                Xattr::Set => XattrMode::Set,
                Xattr::Create => XattrMode::Create,
                Xattr::Replace => XattrMode::Replace,
            };
            self.session.set_xattr(&self.caller, id, name.as_bytes(), value, mode)
        };
        match change {
            Change::Size(size) => set.size = Some(*size),
            Change::Mode(mode) => set.mode = Some(*mode),
            Change::Owner(uid, gid) => (set.uid, set.gid) = (Some(*uid), Some(*gid)),
            Change::Times(atime, mtime) => (set.atime, set.mtime) = (time(*atime), time(*mtime)),
            Change::SetXattr(name, value, how) => {
                return set_xattr(name, Some(&value.bytes()), *how);
            }
            Change::RemoveXattr(name) => return set_xattr(name, None, Xattr::Replace),
        }
        self.session.set_attributes(&self.caller, id, set).map(drop)
    }

    pub fn look(&mut self, target: &Target) -> FsResult<Seen> {
        let (id, session) = (self.find(target)?, &self.session);
        let inode = session.attr(id)?.inode;
        let mut body = Body { mode: inode.mode, owner: (inode.uid, inode.gid), ..Body::default() };
        for name in inode.xattrs().keys() {
            body.xattrs.insert(name.to_string(), session.xattr(id, name, never_hidden)?);
        }
        body.bytes.write(0, inode.target());
        if inode.is_file() {
            let seek = |at, to_hole| {
                session.seek(id, at, to_hole, never_hidden).map_err(|fault| fault.errno())
            };
            let read = |at, most| session.read(id, at, most as usize, never_hidden).unwrap();
            body.bytes = read_sparse(inode.size(), seek, read);
        }
        let [atime, mtime, ctime] = [inode.atime, inode.mtime, inode.ctime]
            .map(|time| time.timestamp().as_nanosecond() as i64);
        Ok(Seen { number: id.0, links: inode.nlink as usize, body, atime, mtime, ctime })
    }

    /// Takes two entries to a request, so that listings have to resume.
    pub fn list(&mut self, dir: &str) -> FsResult<Vec<String>> {
        let id = self.resolve(dir)?;
        let handle = self.session.open_dir(&self.caller, id)?.handle;
        let (mut entries, mut cookie) = (Vec::new(), 0);
        loop {
            let full_at = entries.len() + 2;
            self.session.read_dir(id, handle, cookie, |entry| {
                let fits = entries.len() < full_at;
                if fits {
                    entries.push((String::from_utf8_lossy(entry.name).into_owned(), entry.id));
                    cookie = entry.cookie;
                }
                fits
            })?;
            if entries.len() < full_at {
                break;
            }
        }
        self.session.release_dir(handle);
        let (names, ids): (Vec<_>, Vec<_>) = entries.split_off(2).into_iter().unzip();
        ensure!(entries[0] == (".".into(), id) && entries[1].0 == "..", "{dir} has {entries:?}");
        self.lookups.extend(ids);
        Ok(names)
    }
}

/// A session asks who is reading only in order to record a refusal.
fn never_hidden() -> Caller {
    panic!("a file was hidden after it had been opened")
}
