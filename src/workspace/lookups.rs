//! What each mount's kernel knows of the tree.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::session::NodeId;
use super::watch::SessionId;
use crate::store::{Ino, Link, Seq, TreeId};

/// An earlier state.
type At = (TreeId, Seq);

/// An older name that the kernel still holds as missing gets the right answer, but with no event
/// should it come to be hidden.
const MOST_MISSING: usize = 16 << 10;

#[derive(Default)]
struct Known {
    references: u32,
    /// Changes through other mounts since this one's cache was last known to be true.
    changes_elsewhere: u32,
}

#[derive(Default)]
struct Kernel {
    agent: String,
    shares_locks: bool,
    /// Whether any node has been changed through another mount. If not, no open need look.
    has_lagged: bool,
    nodes: HashMap<Ino, Known>,
    /// The nodes of earlier states, each with its state and its references.
    frozen: HashMap<NodeId, (At, u64)>,
    /// The names last found missing, and whether in the live tree. A directory is its node's id.
    missing: VecDeque<(Link, bool)>,
}

/// All that one kernel may have cached.
pub struct Cached {
    pub agent: String,
    /// Each with its state, unless it is live.
    pub nodes: Vec<(NodeId, Option<At>)>,
    pub missing: Vec<(Link, bool)>,
}

#[derive(Default)]
pub struct Lookups(HashMap<SessionId, Kernel>);

impl Lookups {
    /// `at` is the state of a frozen mount.
    pub fn begin(&mut self, session: SessionId, agent: String, at: Option<At>, shares_locks: bool) {
        let frozen = at.map(|at| (NodeId::TOP, (at, u64::MAX / 2))).into_iter().collect();
        self.0.insert(session, Kernel { agent, shares_locks, frozen, ..Kernel::default() });
    }

    /// The mounts, each with its agent.
    pub fn agents(&self) -> Vec<(SessionId, String)> {
        self.0.iter().map(|(session, kernel)| (*session, kernel.agent.clone())).collect()
    }

    pub fn has_mount_with_own_locks(&self) -> bool {
        self.0.values().any(|kernel| !kernel.shares_locks)
    }

    pub fn cached(&self, session: SessionId) -> Option<Cached> {
        let Kernel { agent, nodes, frozen, missing, .. } = self.0.get(&session)?;
        let top = (!frozen.contains_key(&NodeId::TOP)).then_some(&Ino::TOP);
        let live = nodes.keys().chain(top).map(|&ino| (ino.into(), None));
        let nodes = live.chain(frozen.iter().map(|(id, (at, _))| (*id, Some(*at)))).collect();
        Some(Cached { agent: agent.clone(), nodes, missing: missing.iter().cloned().collect() })
    }

    pub fn add_missing(&mut self, session: SessionId, dir: NodeId, name: &[u8], is_live: bool) {
        let Some(Kernel { missing, .. }) = self.0.get_mut(&session) else { return };
        if missing.len() >= MOST_MISSING {
            missing.pop_front();
        }
        missing.push_back((Link::new(Ino(dir.0), name), is_live));
    }

    pub fn add_frozen(&mut self, session: SessionId, id: NodeId, at: At) {
        if let Some(kernel) = self.0.get_mut(&session) {
            kernel.frozen.entry(id).or_insert((at, 0)).1 += 1;
        }
    }

    pub fn remove_frozen(&mut self, session: SessionId, id: NodeId, count: u64) {
        let Some(Kernel { frozen, .. }) = self.0.get_mut(&session) else { return };
        match frozen.get_mut(&id) {
            Some((_, references)) if *references > count => *references -= count,
            _ => drop(frozen.remove(&id)),
        }
    }

    pub fn add(&mut self, session: SessionId, ino: Ino) {
        let known = self.0.entry(session).or_default().nodes.entry(ino).or_default();
        known.references = known.references.saturating_add(1);
    }

    /// Returns how many references there were to drop.
    pub fn remove(&mut self, session: SessionId, ino: Ino, count: u64) -> u64 {
        let Some(Kernel { nodes, .. }) = self.0.get_mut(&session) else { return 0 };
        let Some(known) = nodes.get_mut(&ino) else { return 0 };
        let dropped = count.min(known.references.into());
        known.references -= dropped as u32;
        if known.references == 0 {
            nodes.remove(&ino);
        }
        dropped
    }

    /// Drops every kernel's references, and returns how many there were.
    pub fn remove_node(&mut self, ino: Ino) -> u64 {
        let known = self.0.values_mut().filter_map(|kernel| kernel.nodes.remove(&ino));
        known.map(|known| u64::from(known.references)).sum()
    }

    pub fn remove_all(&mut self, session: SessionId) -> impl Iterator<Item = (Ino, u64)> + use<> {
        let nodes = self.0.remove(&session).unwrap_or_default().nodes;
        nodes.into_iter().map(|(ino, known)| (ino, known.references.into()))
    }

    pub fn note_change(&mut self, by: SessionId, ino: Ino) {
        for (_, kernel) in self.0.iter_mut().filter(|(session, _)| **session != by) {
            if let Some(known) = kernel.nodes.get_mut(&ino) {
                known.changes_elsewhere = known.changes_elsewhere.saturating_add(1);
                kernel.has_lagged = true;
            }
        }
    }

    pub fn changes_elsewhere(&self, session: SessionId, ino: Ino) -> u32 {
        let kernel = self.0.get(&session).filter(|kernel| kernel.has_lagged);
        kernel.and_then(|kernel| kernel.nodes.get(&ino)).map_or(0, |known| known.changes_elsewhere)
    }

    pub fn catch_up(&mut self, session: SessionId, ino: Ino, changes: u32) {
        if let Some(known) = self.0.get_mut(&session).and_then(|k| k.nodes.get_mut(&ino)) {
            known.changes_elsewhere = known.changes_elsewhere.saturating_sub(changes);
        }
    }
}
