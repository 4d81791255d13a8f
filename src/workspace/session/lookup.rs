//! Finding files by name, and listing directories.

use std::sync::Arc;

use nix::errno::Errno;

use super::access::{MAX_NAME, Placed, require_visible};
use super::fault::{Fault, FsResult};
use super::frozen::{Node, SNAPSHOTS, hide_if_hidden_now, is_snapshots_name, place_frozen};
use super::open::Opened;
use super::{Attr, Caller, NodeId, Session};
use crate::audit::kind;
use crate::path::RawPath;
use crate::store::{Demand, Ino, Inode, Seq, Tree};
use crate::view::View;
use crate::workspace::HandleId;
use crate::workspace::directory::FIRST_COOKIE;
use crate::workspace::state::State;

pub struct DirEntry<'a> {
    /// Where the listing goes on after this entry.
    pub cookie: u64,
    pub name: &'a [u8],
    pub id: NodeId,
    pub inode: &'a Inode,
}

enum Found {
    Visible(Option<Attr>),
    Hidden { path: RawPath, refusal: Fault, at: Option<Seq> },
}

impl Session {
    /// Whether the kernel may remember what a name in this directory leads to. A label moves on,
    /// and nothing tells the kernel of a new snapshot.
    pub fn names_last(&self, dir: NodeId) -> bool {
        !matches!(self.node(dir), Ok(Node::Snapshots))
    }

    /// A hidden name is a fault, so that the kernel asks again and each try is recorded.
    pub fn lookup(
        &self,
        dir: NodeId,
        name: &[u8],
        caller: impl FnOnce() -> Caller,
    ) -> FsResult<Option<Attr>> {
        if name.len() > MAX_NAME {
            return Err(Errno::ENAMETOOLONG.into());
        }
        let mut state = self.workspace.state.lock();
        match self.find(&mut state, dir, name)? {
            Found::Visible(Some(attr)) => {
                self.count_lookup(&mut state, attr.id);
                Ok(Some(self.present(&state, attr)))
            }
            Found::Visible(None) => {
                let is_live = matches!(self.node(dir)?, Node::Live(_));
                state.lookups.add_missing(self.id, dir, name, is_live);
                Ok(None)
            }
            Found::Hidden { path, refusal, at } => {
                drop(state);
                self.operate(&caller(), kind::LOOKUP, |op| {
                    op.concerns(&path);
                    at.inspect(|&seq| op.note("at", seq));
                    Err(refusal.clone())
                })
            }
        }
    }

    /// Counts a reply that gives the kernel one more reference to a node.
    fn count_lookup(&self, state: &mut State, id: NodeId) {
        match self.node(id) {
            Ok(Node::Live(ino)) => state.add_lookup(self.id, ino),
            Ok(Node::Frozen(node)) => state.lookups.add_frozen(self.id, id, (node.tree, node.seq)),
            _ => {}
        }
    }

    /// What a name leads to in this mount: a file of the live tree, else a scratch file.
    pub(super) fn find_live(
        &self,
        view: &View,
        state: &mut State,
        dir: &Placed,
        name: &[u8],
    ) -> FsResult<Option<Placed>> {
        if let Some(found) = dir.find(view, &mut state.tree, name)? {
            return Ok(Some(found));
        }
        let scratch = state.scratch.find(self.id, dir.ino, name);
        Ok(scratch.map(|ino| Placed::of(view, &mut state.tree, ino)).transpose()?)
    }

    fn find(&self, state: &mut State, dir: NodeId, name: &[u8]) -> FsResult<Found> {
        let view = &*state.policy.view_of(&self.agent).clone();
        let node = self.node(dir)?;
        let (parent, child, at) = match node {
            Node::Snapshots => return Ok(Found::Visible(self.find_snapshot(state, name)?)),
            Node::Live(ino) => {
                let parent = Placed::of(view, &mut state.tree, ino)?;
                let child = self.find_live(view, state, &parent, name)?;
                (parent, child, None)
            }
            Node::Frozen(node) => {
                let parent = place_frozen(view, state, node)?;
                let child = parent.find(view, &mut self.frozen_tree(node), name)?;
                let child =
                    child.map(|child| hide_if_hidden_now(view, state, child)).transpose()?;
                (parent, child, Some(node.seq))
            }
        };
        let Some(child) = child else {
            if dir == NodeId::TOP && is_snapshots_name(view, Ino::TOP, name) {
                return Ok(Found::Visible(Some(self.snapshots_attr(state)?)));
            }
            let path = parent.path.join(name);
            let standing = view.enter(parent.standing, &path, false);
            return Ok(match require_visible(view, standing) {
                Ok(()) => Found::Visible(None),
                Err(refusal) => Found::Hidden { path, refusal, at },
            });
        };
        if let Err(refusal) = require_visible(view, child.standing) {
            return Ok(Found::Hidden { path: child.path, refusal, at });
        }
        let id = match node {
            Node::Frozen(node) => node.id_of(child.ino),
            _ => {
                // Later requests name only the inode; their events give the name used last.
                let links = &mut state.tree.node(child.ino)?.links;
                let used = links.iter().position(|l| l.dir == parent.ino && *l.name == *name);
                used.inspect(|&used| links.swap(0, used));
                child.ino.into()
            }
        };
        Ok(Found::Visible(Some(Attr { id, inode: child.inode })))
    }

    pub fn forget(&self, nodes: impl IntoIterator<Item = (NodeId, u64)>) {
        let mut state = self.workspace.state.lock();
        for (id, lookups) in nodes {
            match self.node(id) {
                Ok(Node::Live(ino)) => state.drop_lookups(self.id, ino, lookups),
                _ => state.lookups.remove_frozen(self.id, id, lookups),
            }
        }
    }

    /// Records the listing here, since the kernel's cache may answer the reads that follow.
    pub fn open_dir(&self, caller: &Caller, id: NodeId) -> FsResult<Opened> {
        self.operate(caller, kind::LIST, |op| {
            let listing = match self.node(id)? {
                Node::Live(_) => {
                    require_visible(op.view, op.target(id)?.standing)?;
                    op.commit(Demand::Essential)?;
                    return Ok(Opened::cached(HandleId::default()));
                }
                Node::Snapshots => {
                    op.concerns(&RawPath(SNAPSHOTS.to_vec()));
                    self.list_snapshots(op.state)?
                }
                Node::Frozen(node) => {
                    let dir = op.frozen_target(node)?;
                    self.list_frozen(op.view, op.state, node, &dir)?
                }
            };
            op.commit(Demand::Essential)?;
            let keep_cache = self.names_last(id);
            let mut past = self.past.lock();
            past.last_handle += 1;
            let handle = HandleId(past.last_handle);
            past.listings.insert(handle, (op.view.id(), Arc::new(listing)));
            Ok(Opened { keep_cache, ..Opened::cached(handle) })
        })
    }

    pub fn release_dir(&self, handle: HandleId) {
        if handle != HandleId::default() {
            self.past.lock().listings.remove(&handle);
        }
    }

    /// Offers the entries after `cookie` until `take` says that there is no room. Each one taken,
    /// apart from `.` and `..`, counts as a lookup.
    pub fn read_dir(
        &self,
        id: NodeId,
        handle: HandleId,
        mut cookie: u64,
        mut take: impl FnMut(DirEntry) -> bool,
    ) -> FsResult<()> {
        let state = &mut *self.workspace.state.lock();
        let view = &*state.policy.view_of(&self.agent).clone();
        let (node, inode) = (self.node(id)?, self.inode(state, id)?);
        if cookie < FIRST_COOKIE - 1 {
            let parent = match node {
                Node::Live(ino) => state.tree.first_link(ino)?.map(|link| link.dir.into()),
                Node::Frozen(node) => {
                    self.frozen_tree(node).first_link(node.ino)?.map(|l| node.id_of(l.dir))
                }
                Node::Snapshots => Some(NodeId::TOP),
            };
            for (name, id) in
                [(&b"."[..], id), (b"..", parent.unwrap_or(id))].into_iter().skip(cookie as usize)
            {
                cookie += 1;
                if !take(DirEntry { cookie, name, id, inode: &inode }) {
                    return Ok(());
                }
            }
        }
        let Node::Live(dir) = node else {
            let opened = self.past.lock().listings.get(&handle).cloned();
            let (filtered_by, mut listing) = opened.ok_or(Errno::EBADF)?;
            if filtered_by != view.id()
                && let Node::Frozen(node) = node
            {
                let dir = place_frozen(view, state, node)?;
                listing = Arc::new(self.list_frozen(view, state, node, &dir)?);
                self.past.lock().listings.insert(handle, (view.id(), listing.clone()));
            }
            let rest = (FIRST_COOKIE..).zip(&*listing).skip((cookie + 1 - FIRST_COOKIE) as usize);
            for (cookie, (name, attr)) in rest {
                if !take(DirEntry { cookie, name, id: attr.id, inode: &attr.inode }) {
                    break;
                }
                self.count_lookup(state, attr.id);
            }
            return Ok(());
        };
        let placed =
            view.hides_anything().then(|| Placed::of(view, &mut state.tree, dir)).transpose()?;
        while let Some((next, name, ino)) = state.tree.entry_after(dir, cookie)? {
            cookie = next;
            let inode = state.tree.inode(ino)?;
            if let Some(dir) = &placed
                && dir.child(view, &mut state.tree, &name, ino, inode.clone())?.is_hidden()
            {
                continue;
            }
            if !take(DirEntry { cookie, name: &name, id: ino.into(), inode: &inode }) {
                break;
            }
            state.add_lookup(self.id, ino);
        }
        Ok(())
    }
}
