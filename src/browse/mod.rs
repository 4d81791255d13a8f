//! The auditor's tree: every workspace of a store, with its states and its record, read-only.
//!
//! It holds nothing back from retention or `destroy`, and adds no event. What has gone is `ESTALE`.

mod layout;
mod log;

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use nix::errno::Errno;
use parking_lot::Mutex;

use self::layout::{Node, Part};
use self::log::Pieces;
use crate::store::catalog::Listed;
use crate::store::{Content, Draft, Inode, TreeId};
use crate::workspace::Workspaces;
use crate::workspace::session::{Attr, FsResult, NodeId};

pub struct Entry {
    pub name: Vec<u8>,
    pub id: NodeId,
    /// As in `st_mode`.
    pub file_type: u32,
}

/// An open file.
pub enum Contents {
    Stored(TreeId, Content),
    Text(Vec<u8>),
    Log(TreeId, Box<Mutex<log::Cursor>>),
}

pub struct Archive {
    workspaces: Arc<Workspaces>,
    /// The directory beneath the mount, whose mode and group say who may enter.
    top: Inode,
    /// Other users come in, so what any agent may not see is left out.
    pub is_shared: bool,
    /// What the kernel knows, with its count of lookups.
    nodes: Mutex<HashMap<NodeId, (Node, u64)>>,
    ids: foldhash::quality::RandomState,
    logs: Mutex<HashMap<TreeId, Arc<Pieces>>>,
}

impl Archive {
    pub fn new(workspaces: Arc<Workspaces>, top: Inode, is_shared: bool) -> Self {
        let (nodes, ids, logs) = Default::default();
        Self { workspaces, top, is_shared, nodes, ids, logs }
    }

    /// A hash, so that a listing takes no memory and a forgotten node gets its number again.
    fn id_of(&self, node: Node) -> NodeId {
        if node == Node::Top { NodeId::TOP } else { NodeId(self.ids.hash_one(node) >> 1 | 2) }
    }

    fn node(&self, id: NodeId) -> FsResult<Node> {
        if id == NodeId::TOP {
            return Ok(Node::Top);
        }
        Ok(self.nodes.lock().get(&id).ok_or(Errno::ESTALE)?.0)
    }

    /// Whether the kernel may keep the node's name, attributes and pages for a moment.
    pub fn is_frozen(&self, id: NodeId) -> bool {
        self.node(id).is_ok_and(Node::is_frozen)
    }

    pub fn lookup(&self, dir: NodeId, name: &[u8]) -> FsResult<Attr> {
        let node = self.child(self.node(dir)?, name)?.ok_or(Errno::ENOENT)?;
        let (id, inode) = (self.id_of(node), self.inode(node)?);
        match self.nodes.lock().entry(id).or_insert((node, 0)) {
            (known, lookups) if *known == node => *lookups += 1,
            _ => return Err(Errno::EOVERFLOW.into()),
        }
        Ok(Attr { id, inode })
    }

    pub fn forget(&self, id: NodeId, lookups: u64) {
        let mut nodes = self.nodes.lock();
        let kept = nodes.remove(&id).filter(|(_, all)| *all > lookups);
        nodes.extend(kept.map(|(node, all)| (id, (node, all - lookups))));
    }

    pub fn attr(&self, id: NodeId) -> FsResult<Attr> {
        Ok(Attr { id, inode: self.inode(self.node(id)?)? })
    }

    pub fn list(&self, dir: NodeId) -> FsResult<Vec<Entry>> {
        let dots =
            [".", ".."].map(|name| Entry { name: name.into(), id: dir, file_type: libc::S_IFDIR });
        let entry = |(name, node, file_type)| Entry { name, id: self.id_of(node), file_type };
        Ok(dots.into_iter().chain(self.children(self.node(dir)?)?.into_iter().map(entry)).collect())
    }

    pub fn open(&self, id: NodeId) -> FsResult<Contents> {
        let node @ Node::In(tree, part) = self.node(id)? else { return Err(Errno::EISDIR.into()) };
        Ok(match part {
            Part::Info => Contents::Text(layout::info(&self.listed(tree)?)),
            Part::Log => Contents::Log(tree, Box::new(self.log(&self.listed(tree)?)?.into())),
            _ => Contents::Stored(tree, self.inode(node)?.content),
        })
    }

    pub fn read(&self, contents: &Contents, offset: u64, length: usize) -> FsResult<Vec<u8>> {
        Ok(match contents {
            Contents::Stored(tree, content) => {
                self.workspace(*tree)?;
                let chunks = self.workspaces.store.chunks_for(*tree);
                Draft::new(*content).read(chunks, offset, length)?
            }
            Contents::Text(text) => {
                text.iter().skip(offset as usize).take(length).copied().collect()
            }
            Contents::Log(tree, cursor) => {
                self.listed(*tree)?;
                cursor.lock().read(offset, length)?
            }
        })
    }

    fn log(&self, listed: &Listed) -> FsResult<log::Cursor> {
        let store = &self.workspaces.store;
        if self.workspaces.head(listed).0 > listed.tip.head.seq {
            store.checkpoint()?;
        }
        let reader = store.read_record(&listed.identity.id)?;
        Ok(log::Cursor::new(reader, self.logs.lock().entry(listed.tree).or_default().clone()))
    }
}
