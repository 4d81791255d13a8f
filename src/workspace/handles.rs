//! The files that are open.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::watch::SessionId;
use crate::audit::Origin;
use crate::store::{Ino, Seq};

/// The default is that of a handle which needs no state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct HandleId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// The only kind through which a file can be mapped for writing.
    ReadWrite,
}

pub struct Handle {
    pub ino: Ino,
    pub session: SessionId,
    pub access: Access,
    /// Its reads and writes go past the kernel's page cache.
    pub is_direct: bool,
    /// An approval covers its writes.
    pub is_approved: bool,
    /// Writes that the kernel makes on its own, from mappings, are put down to it.
    pub opener: Arc<Origin>,
}

#[derive(Default)]
pub struct Handles {
    open: HashMap<HandleId, Handle>,
    files: HashMap<Ino, OpenFile>,
    /// The files of earlier states.
    frozen: HashMap<HandleId, (SessionId, Seq)>,
    last: u64,
}

#[derive(Default)]
struct OpenFile {
    handles: usize,
    direct_writers: usize,
    /// The mounts through which it is open for writing, each with its handles. Only a lock lets a
    /// second one in.
    writers: SmallVec<(SessionId, usize), 1>,
}

impl Handles {
    pub fn add(&mut self, handle: Handle) -> HandleId {
        let file = self.files.entry(handle.ino).or_default();
        file.handles += 1;
        if handle.access != Access::Read {
            match file.writers.iter_mut().find(|(session, _)| *session == handle.session) {
                Some((_, handles)) => *handles += 1,
                None => file.writers.push((handle.session, 1)),
            }
            file.direct_writers += usize::from(handle.is_direct);
        }
        self.last += 1;
        self.open.insert(HandleId(self.last), handle);
        HandleId(self.last)
    }

    pub fn add_frozen(&mut self, session: SessionId, seq: Seq) -> HandleId {
        self.last += 1;
        self.frozen.insert(HandleId(self.last), (session, seq));
        HandleId(self.last)
    }

    pub fn frozen_states(&self) -> impl Iterator<Item = Seq> {
        self.frozen.values().map(|(_, seq)| *seq)
    }

    pub fn remove_frozen(&mut self, session: SessionId) {
        self.frozen.retain(|_, (owner, _)| *owner != session);
    }

    pub fn remove(&mut self, id: HandleId) -> Option<Handle> {
        self.frozen.remove(&id);
        let handle = self.open.remove(&id)?;
        let file = self.files.get_mut(&handle.ino)?;
        file.handles -= 1;
        if handle.access != Access::Read {
            file.writers.retain_mut(|(session, handles)| {
                *handles -= usize::from(*session == handle.session);
                *handles > 0
            });
            file.direct_writers -= usize::from(handle.is_direct);
        }
        if file.handles == 0 {
            self.files.remove(&handle.ino);
        }
        Some(handle)
    }

    pub fn has_direct_writer(&self, ino: Ino) -> bool {
        self.files.get(&ino).is_some_and(|file| file.direct_writers > 0)
    }

    pub fn count(&self, ino: Ino) -> usize {
        self.files.get(&ino).map_or(0, |file| file.handles)
    }

    pub fn get(&self, id: HandleId) -> Option<&Handle> {
        self.open.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (HandleId, &Handle)> {
        self.open.iter().map(|(id, handle)| (*id, handle))
    }

    pub fn writer(&self, ino: Ino) -> Option<SessionId> {
        self.writers(ino).next()
    }

    pub fn writers(&self, ino: Ino) -> impl Iterator<Item = SessionId> {
        self.files.get(&ino).into_iter().flat_map(|file| &file.writers).map(|(session, _)| *session)
    }

    pub fn approve(&mut self, id: HandleId) {
        self.open.entry(id).and_modify(|handle| handle.is_approved = true);
    }

    /// The files that may have dirty mapped pages, each with the mount that has them.
    pub fn mappable(&self) -> impl Iterator<Item = (SessionId, Ino)> {
        self.open.values().filter(|h| h.access == Access::ReadWrite).map(|h| (h.session, h.ino))
    }
}
