//! What a mount loses when its view changes: the kernel's caches, and the use of open handles.

use std::sync::Arc;

use super::access::{Placed, require_visible};
use super::fault::FsResult;
use super::frozen::{FrozenNode, Node, SNAPSHOTS, place_frozen};
use super::{Caller, NodeId, Session};
use crate::error::Result;
use crate::store::{Ino, Link, Tree};
use crate::view::{Class, View};
use crate::workspace::state::State;
use crate::workspace::watch::{SessionId, Stale};

/// What a mount's kernel has cached and must forget under a new view. A name that stays visible
/// is left alone, since withdrawing a directory's would break `getcwd` in it.
pub fn outdated_by(view: &View, state: &mut State, session: SessionId) -> Result<Vec<Stale>> {
    let Some(cached) = state.lookups.cached(session) else { return Ok(Vec::new()) };
    let store = state.store.clone();
    store.drain()?;
    let mut stale = Vec::new();
    if view.snapshots() != state.policy.view_of(&cached.agent).snapshots()
        && state.tree.child(Ino::TOP, SNAPSHOTS)?.is_none()
    {
        stale.push(Stale::Entry(Link::new(Ino::TOP, SNAPSHOTS)));
    }
    for (id, at) in cached.nodes {
        let (placed, links) = match at.map(|at| FrozenNode::at(id, at)) {
            None => (Placed::of(view, &mut state.tree, Ino(id.0))?, state.tree.links(Ino(id.0))?),
            Some(node) => {
                // The snapshot may have been reclaimed since.
                let Ok(placed) = place_frozen(view, state, node) else { continue };
                let mut links = store.frozen(node.tree, node.seq).links(node.ino)?;
                links.iter_mut().for_each(|link| link.dir = Ino(node.id_of(link.dir).0));
                (placed, links)
            }
        };
        if placed.is_hidden() {
            stale.extend(links.into_iter().map(Stale::Entry));
        }
        if placed.inode.is_dir() {
            stale.push(Stale::Lookups(Ino(id.0)));
        }
        if placed.is_hidden() || placed.inode.is_dir() {
            stale.push(Stale::Pages(Ino(id.0), None));
        }
    }
    // The lookup of a hidden name is recorded even if there is no such file.
    for (link, is_live) in cached.missing {
        let is_hidden = |tree: &mut crate::workspace::live::LiveTree| -> Result<bool> {
            Ok(tree.is_in_use(link.dir)
                && tree.child(link.dir, &link.name)?.is_none()
                && view.standing(&tree.path(link.dir)?.join(&link.name), false).class()
                    == Class::Hidden)
        };
        if !is_live || is_hidden(&mut state.tree)? {
            stale.push(Stale::Entry(link));
        }
    }
    Ok(stale)
}

impl Session {
    /// Whether the rules have been replaced since the mount began.
    pub(super) fn has_new_policy(&self, state: &State) -> bool {
        !Arc::ptr_eq(&state.policy, &self.first_policy)
    }

    /// Whether a file may have become stricter since it was opened or looked up. Another agent can
    /// bring that about, by moving it.
    pub(super) fn must_check_again(&self, state: &State) -> bool {
        state.policy.has_agents() || self.has_new_policy(state)
    }

    pub(super) fn is_still_visible(&self, state: &mut State, ino: Ino) -> bool {
        !self.must_check_again(state)
            || Placed::of(state.policy.view_of(&self.agent), &mut state.tree, ino)
                .is_ok_and(|file| !file.is_hidden())
    }

    /// Reads from a node that the kernel has already. If it has been hidden since, that is refused
    /// and recorded.
    pub(super) fn while_visible<T>(
        &self,
        id: NodeId,
        caller: impl FnOnce() -> Caller,
        read: impl FnOnce(&mut State) -> FsResult<T>,
    ) -> FsResult<T> {
        let mut state = self.workspace.state.lock();
        let view = |state: &State| state.policy.view_of(&self.agent).clone();
        let placed = match self.node(id)? {
            Node::Live(ino) if self.must_check_again(&state) => {
                Some(Placed::of(&view(&state), &mut state.tree, ino)?)
            }
            Node::Frozen(node) if self.has_new_policy(&state) => {
                Some(place_frozen(&view(&state), &mut state, node)?)
            }
            _ => None,
        };
        let Some(hidden) = placed.filter(Placed::is_hidden) else { return read(&mut state) };
        let refusal = require_visible(&view(&state), hidden.standing);
        drop(state);
        self.operate(&caller(), crate::audit::kind::OPEN, |op| {
            op.concerns(&hidden.path);
            op.note("access", "read");
            refusal.clone()
        })?;
        Err(nix::errno::Errno::ENOENT.into())
    }
}
