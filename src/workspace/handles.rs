//! The files that are open.

use std::sync::Arc;

use foldhash::HashMap;

use super::watch::SessionId;
use crate::audit::Origin;
use crate::store::Ino;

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
    /// Writes that the kernel makes on its own, from mappings, are put down to it.
    pub opener: Arc<Origin>,
}

#[derive(Default)]
pub struct Handles {
    open: HashMap<HandleId, Handle>,
    /// The one mount through which each file is open for writing, and how many times.
    writers: HashMap<Ino, (SessionId, usize)>,
    last: u64,
}

impl Handles {
    pub fn add(&mut self, handle: Handle) -> HandleId {
        if handle.access != Access::Read {
            self.writers.entry(handle.ino).or_insert((handle.session, 0)).1 += 1;
        }
        self.last += 1;
        self.open.insert(HandleId(self.last), handle);
        HandleId(self.last)
    }

    pub fn remove(&mut self, id: HandleId) -> Option<Handle> {
        let handle = self.open.remove(&id)?;
        if handle.access != Access::Read
            && let Some((_, count)) = self.writers.get_mut(&handle.ino)
        {
            *count -= 1;
            if *count == 0 {
                self.writers.remove(&handle.ino);
            }
        }
        Some(handle)
    }

    pub fn get(&self, id: HandleId) -> Option<&Handle> {
        self.open.get(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (HandleId, &Handle)> {
        self.open.iter().map(|(id, handle)| (*id, handle))
    }

    pub fn writer(&self, ino: Ino) -> Option<SessionId> {
        self.writers.get(&ino).map(|(session, _)| *session)
    }

    /// The files that may have dirty mapped pages, each with the mount that has them.
    pub fn mappable(&self) -> impl Iterator<Item = (SessionId, Ino)> {
        self.open.values().filter(|h| h.access == Access::ReadWrite).map(|h| (h.session, h.ino))
    }
}
