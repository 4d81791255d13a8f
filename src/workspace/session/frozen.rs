//! Earlier states in a mount: `.snapshots/`, and the whole of a mount that is frozen `--at` one.

use std::sync::Arc;

use foldhash::HashMap;
use nix::errno::Errno;

use super::access::Placed;
use super::fault::FsResult;
use super::{Attr, NodeId, Session};
use crate::error::Result;
use crate::reference::{Reference, snapshot_id};
use crate::store::{Frozen, Ino, NOW, Name, Seq, Tree, TreeId};
use crate::view::{View, ViewId};
use crate::workspace::state::State;
use crate::workspace::{HandleId, Held};

pub const SNAPSHOTS: &[u8] = b".snapshots";

/// A frozen node's id is its inode number with its tree's place, from 1, in the bits above.
const INO_BITS: u32 = 40;
const MOST_TREES: usize = 1 << 22;
const SNAPSHOTS_ID: NodeId = NodeId((1 << INO_BITS) - 1);

#[derive(Clone, Copy)]
pub enum Node {
    Live(Ino),
    Frozen(FrozenNode),
    Snapshots,
}

#[derive(Clone, Copy)]
pub struct FrozenNode {
    place: u64,
    pub tree: TreeId,
    pub seq: Seq,
    pub ino: Ino,
}

impl FrozenNode {
    pub fn at(id: NodeId, (tree, seq): (TreeId, Seq)) -> Self {
        Self { place: id.0 >> INO_BITS, tree, seq, ino: Ino(id.0 & SNAPSHOTS_ID.0) }
    }

    pub fn is_in_snapshots(self) -> bool {
        self.place > 0
    }

    pub fn id_of(self, ino: Ino) -> NodeId {
        NodeId(self.place << INO_BITS | ino.0)
    }
}

pub type Listing = Arc<Vec<(Name, Attr)>>;

pub struct Past {
    /// The state at each place. The first is the mount's own, which is live if it is none.
    trees: Vec<Option<(TreeId, Seq)>>,
    /// A label has a place apart from its snapshot's id, since a directory can have only one name.
    places: HashMap<(TreeId, Seq, bool), u64>,
    /// Read whole when they are opened, each with the view that filtered it.
    pub listings: HashMap<HandleId, (ViewId, Listing)>,
    pub last_handle: u64,
}

impl Past {
    pub fn new(own: Option<(TreeId, Seq)>) -> Self {
        Self {
            trees: vec![own],
            places: HashMap::default(),
            listings: HashMap::default(),
            last_handle: 0,
        }
    }
}

impl Session {
    pub(super) fn node(&self, id: NodeId) -> FsResult<Node> {
        let (place, ino) = (id.0 >> INO_BITS, Ino(id.0 & SNAPSHOTS_ID.0));
        if id == SNAPSHOTS_ID {
            return Ok(Node::Snapshots);
        } else if place == 0 && self.at.is_none() {
            return Ok(Node::Live(ino));
        }
        let state = self.past.lock().trees.get(place as usize).copied().flatten();
        let (tree, seq) = state.ok_or(Errno::ESTALE)?;
        Ok(Node::Frozen(FrozenNode { place, tree, seq, ino }))
    }

    pub(super) fn frozen_tree(&self, node: FrozenNode) -> Frozen<'_> {
        self.workspace.store.frozen(node.tree, node.seq)
    }

    pub(super) fn snapshots_attr(&self, state: &mut State) -> Result<Attr> {
        let mut inode = state.tree.inode(Ino::TOP)?;
        // One link says that the number of subdirectories is unknown.
        (inode.mode, inode.nlink, inode.extra) = (libc::S_IFDIR | 0o555, 1, None);
        Ok(Attr { id: SNAPSHOTS_ID, inode })
    }

    /// The top of the snapshot with this id or label.
    pub(super) fn find_snapshot(&self, state: &State, name: &[u8]) -> FsResult<Option<Attr>> {
        let reference = str::from_utf8(name).ok().and_then(|name| name.parse().ok());
        let (reference, is_label) = match reference {
            Some(label @ Reference::Label(_)) => (label, true),
            Some(id @ Reference::Snapshot(seq)) if snapshot_id(seq).as_bytes() == name => {
                (id, false)
            }
            Some(Reference::Base) if name == b"base" => (Reference::Base, false),
            _ => return Ok(None),
        };
        let Ok(seq) = state.resolve(&reference) else { return Ok(None) };
        self.workspace.store.drain()?;
        self.snapshot_top(state.tree_of(&reference), seq, is_label).map(Some)
    }

    pub(super) fn list_snapshots(&self, state: &State) -> FsResult<Vec<(Name, Attr)>> {
        self.workspace.store.drain()?;
        let snapshots = state.snapshots.values();
        let ids =
            snapshots.clone().map(|snapshot| (snapshot_id(snapshot.seq), snapshot.seq, false));
        let labels = snapshots.filter_map(|snapshot| Some((snapshot.label.clone()?, snapshot.seq)));
        let labels = std::collections::BTreeMap::from_iter(labels).into_iter();
        let names = ids.chain(labels.map(|(label, seq)| (label, seq, true)));
        let names = names.map(|(name, seq, is_label)| (name, state.id, seq, is_label));
        let names = names.chain([("base".to_owned(), state.id.base(), state.base.seq, false)]);
        names
            .map(|(name, tree, seq, is_label)| {
                Ok((name.as_bytes().into(), self.snapshot_top(tree, seq, is_label)?))
            })
            .collect()
    }

    fn snapshot_top(&self, tree: TreeId, seq: Seq, is_label: bool) -> FsResult<Attr> {
        let Past { trees, places, .. } = &mut *self.past.lock();
        if trees.len() >= MOST_TREES {
            return Err(Errno::ENFILE.into());
        }
        let place = *places.entry((tree, seq, is_label)).or_insert_with(|| {
            trees.push(Some((tree, seq)));
            trees.len() as u64 - 1
        });
        let node = FrozenNode { place, tree, seq, ino: Ino::TOP };
        Ok(Attr { id: node.id_of(Ino::TOP), inode: self.frozen_tree(node).inode(Ino::TOP)? })
    }

    pub(super) fn list_frozen(
        &self,
        view: &View,
        state: &mut State,
        node: FrozenNode,
        dir: &Placed,
    ) -> Result<Vec<(Name, Attr)>> {
        let mut tree = self.frozen_tree(node);
        let mut visible = Vec::new();
        // All names of a file share its class, and weighing them is the costly part.
        let mut linked = HashMap::default();
        for (name, ino, inode) in tree.list(node.ino)? {
            let is_hidden = match linked.get(&ino) {
                Some(is_hidden) => *is_hidden,
                None => {
                    let child = dir.child(view, &mut tree, &name, ino, inode.clone())?;
                    hide_if_hidden_now(view, state, child)?.is_hidden()
                }
            };
            linked.extend(inode.has_other_names().then_some((ino, is_hidden)));
            if !is_hidden {
                visible.push((name, Attr { id: node.id_of(ino), inode }));
            }
        }
        Ok(visible)
    }
}

pub fn is_snapshots_name(view: &View, dir: Ino, name: &[u8]) -> bool {
    dir == Ino::TOP && name == SNAPSHOTS && view.snapshots()
}

pub fn place_frozen(view: &View, state: &mut State, node: FrozenNode) -> Result<Placed> {
    let placed = Placed::of(view, &mut state.store.frozen(node.tree, node.seq), node.ino)?;
    hide_if_hidden_now(view, state, placed)
}

impl Held {
    /// Whether any agent's view hides one of this state's files.
    pub fn hides_from_anyone(&self, ino: Ino) -> Result<bool> {
        let node = FrozenNode { place: 0, tree: self.id, seq: self.seq, ino };
        for view in self.workspace.policy().views().filter(|view| view.hides_anything()) {
            if place_frozen(view, &mut self.workspace.state.lock(), node)?.is_hidden() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A file that has since been moved to a hidden path is hidden in its past too.
pub fn hide_if_hidden_now(view: &View, state: &mut State, mut placed: Placed) -> Result<Placed> {
    let ino = placed.ino;
    if !view.hides_anything() || placed.is_hidden() || placed.inode.is_dir() {
        return Ok(placed);
    }
    // A node that is not loaded is in the store as it is now, or was deleted a moment ago.
    let now = match state.tree.loaded(ino).map(|node| node.inode.nlink > 0) {
        Some(is_named) => is_named.then(|| Placed::of(view, &mut state.tree, ino)),
        None => {
            let mut stored = state.store.frozen(state.id, NOW);
            stored.find(ino)?.and_then(|_| Placed::of(view, &mut stored, ino).ok()).map(Ok)
        }
    };
    if let Some(now) = now.transpose()?.filter(Placed::is_hidden) {
        placed.standing = now.standing;
    }
    Ok(placed)
}
