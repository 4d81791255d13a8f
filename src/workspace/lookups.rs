//! What each mount's kernel knows of the live tree.

use foldhash::HashMap;

use super::watch::SessionId;
use crate::store::Ino;

#[derive(Default)]
struct Known {
    references: u32,
    /// Changes through other mounts since this one's cache was last known to be true.
    changes_elsewhere: u32,
}

#[derive(Default)]
pub struct Lookups(HashMap<SessionId, HashMap<Ino, Known>>);

impl Lookups {
    pub fn add(&mut self, session: SessionId, ino: Ino) {
        let known = self.0.entry(session).or_default().entry(ino).or_default();
        known.references = known.references.saturating_add(1);
    }

    /// Returns how many references there were to drop.
    pub fn remove(&mut self, session: SessionId, ino: Ino, count: u64) -> u64 {
        let Some(nodes) = self.0.get_mut(&session) else { return 0 };
        let Some(known) = nodes.get_mut(&ino) else { return 0 };
        let dropped = count.min(known.references.into());
        known.references -= dropped as u32;
        if known.references == 0 {
            nodes.remove(&ino);
        }
        dropped
    }

    pub fn remove_all(&mut self, session: SessionId) -> impl Iterator<Item = (Ino, u64)> + use<> {
        let nodes = self.0.remove(&session).unwrap_or_default();
        nodes.into_iter().map(|(ino, known)| (ino, known.references.into()))
    }

    pub fn note_change(&mut self, by: SessionId, ino: Ino) {
        let others = self.0.iter_mut().filter(|(session, _)| **session != by);
        for known in others.filter_map(|(_, nodes)| nodes.get_mut(&ino)) {
            known.changes_elsewhere = known.changes_elsewhere.saturating_add(1);
        }
    }

    pub fn changes_elsewhere(&self, session: SessionId, ino: Ino) -> u32 {
        self.0.get(&session).and_then(|nodes| nodes.get(&ino)).map_or(0, |k| k.changes_elsewhere)
    }

    pub fn catch_up(&mut self, session: SessionId, ino: Ino, changes: u32) {
        if let Some(known) = self.0.get_mut(&session).and_then(|nodes| nodes.get_mut(&ino)) {
            known.changes_elsewhere = known.changes_elsewhere.saturating_sub(changes);
        }
    }
}
