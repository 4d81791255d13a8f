//! What each operation that succeeds does to the tree, and the events that it leaves.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::rules::Rules;
use super::step::*;
use super::tree::{Id, Node, Span, Tree};

#[derive(Clone, Copy)]
pub struct Handle {
    pub id: Id,
    pub access: Access,
    pub was_protected: bool,
}

#[derive(Debug, Default)]
pub struct Expected {
    pub kind: &'static str,
    /// It may name any of these, or anything if there are none.
    pub paths: Vec<String>,
    pub to: Option<String>,
    pub bytes: Option<u64>,
    /// Known for a file of one chunk.
    pub content: Option<String>,
}

#[derive(Default)]
pub struct Reference {
    pub view: Rules,
    pub tree: Tree,
    pub handles: BTreeMap<Slot, Handle>,
    pub events: Vec<Expected>,
    pub may_give_away: bool,
    /// Every inode number that has been seen.
    numbers: BTreeSet<u64>,
}

impl Reference {
    pub fn new(now: &Span) -> Self {
        let mut reference = Self::default();
        let top = reference.new_node(&Kind::Dir, now);
        reference.tree.names.insert(String::new(), top);
        reference
    }

    pub fn apply(&mut self, step: &Step, now: &Span) {
        match step {
            Step::Make(path, kind) => drop(self.make(path, kind, now)),
            Step::Create(slot, path) => {
                let id = self.make(path, &Kind::File, now);
                self.open(*slot, id, Access::ReadWrite);
            }
            Step::Unnamed(slot, _) => {
                let id = self.new_node(&Kind::File, now);
                self.tree.nodes[id].is_linkable = true;
                self.record("create", id);
                self.open(*slot, id, Access::ReadWrite);
            }
            Step::Open(slot, path, access) => {
                let id = self.tree.names[path];
                self.seal(id);
                self.record_content("open", id);
                if *access == Access::Truncate {
                    self.change(id, &Change::Size(0), now);
                }
                self.open(*slot, id, *access);
            }
            Step::Close(slot) => {
                let id = self.handles.remove(slot).unwrap().id;
                if self.tree.nodes[id].unsealed.iter().any(|(writer, _)| writer == slot) {
                    self.seal(id);
                }
            }
            Step::Sync(slot) => self.seal(self.handles[slot].id),
            Step::Write(slot, offset, data) => {
                let appends = self.handles[slot].access == Access::Append;
                let bytes = &mut self.edit(*slot, data.1 as u64, now).body.bytes;
                bytes.write(if appends { bytes.size } else { *offset }, &data.bytes());
            }
            Step::Allocate(slot, offset, length, how) => {
                self.allocate(*slot, *offset, offset + length, *how, now);
            }
            Step::Change(target, change) => self.change(self.id(target), change, now),
            Step::Link(target, path) => {
                let id = self.id(target);
                self.record("link", id).to = Some(path.clone());
                self.tree.nodes[id].is_linkable = false;
                self.set_name(path, Some(id), now);
            }
            Step::Unlink(path) | Step::Rmdir(path) => {
                let kind = if self.tree.is_dir(path) { "rmdir" } else { "unlink" };
                self.events.push(Expected { kind, paths: vec![path.clone()], ..<_>::default() });
                self.set_name(path, None, now);
            }
            Step::Rename(from, to, how) => self.rename(from, to, *how, now),
            _ => {}
        }
    }

    pub fn id(&self, target: &Target) -> Id {
        self.target(target).unwrap().unwrap()
    }

    /// A node keeps its number, and no other node has ever had it.
    pub fn learn_number(&mut self, id: Id, number: u64) {
        match self.tree.nodes[id].number.replace(number) {
            Some(known) => ensure!(known == number, "inode {known} has become {number}"),
            None => ensure!(self.numbers.insert(number), "inode number {number} is used again"),
        }
    }

    pub fn seal_all(&mut self) {
        let ids =
            self.handles.values().map(|handle| (self.tree.nodes[handle.id].number, handle.id));
        BTreeSet::from_iter(ids).into_iter().for_each(|(_, id)| self.seal(id));
    }

    /// Recovery knows who wrote, but not through which handle.
    pub fn merge_writers(&mut self) {
        for node in self.tree.nodes.iter_mut().filter(|node| !node.unsealed.is_empty()) {
            node.unsealed = vec![(0, node.unsealed.iter().map(|(_, bytes)| bytes).sum())];
        }
    }

    fn seal(&mut self, id: Id) {
        for (_, bytes) in std::mem::take(&mut self.tree.nodes[id].unsealed) {
            self.record_content("write", id).bytes = Some(bytes);
        }
    }

    fn record(&mut self, kind: &'static str, id: Id) -> &mut Expected {
        let paths = self.tree.names_of(id).cloned().collect();
        self.events.push(Expected { kind, paths, ..Expected::default() });
        self.events.last_mut().unwrap()
    }

    fn record_content(&mut self, kind: &'static str, id: Id) -> &mut Expected {
        let bytes = &self.tree.nodes[id].body.bytes;
        let hash = (bytes.size <= 1 << 16).then(|| Sha256::digest(bytes.read(0, bytes.size)));
        let event = self.record(kind, id);
        event.content = hash.map(|hash| format!("sha256:{}", hex::encode(hash)));
        event
    }

    fn new_node(&mut self, kind: &Kind, now: &Span) -> Id {
        self.tree.add(Node::new(kind, super::own_ids(), now))
    }

    fn make(&mut self, path: &str, kind: &Kind, now: &Span) -> Id {
        let id = self.new_node(kind, now);
        self.set_name(path, Some(id), now);
        let event = match kind {
            Kind::Dir => "mkdir",
            Kind::Symlink(_) => "symlink",
            Kind::File | Kind::Fifo => "create",
        };
        self.record(event, id);
        id
    }

    fn open(&mut self, slot: Slot, id: Id, access: Access) {
        self.handles.insert(slot, Handle { id, access, was_protected: self.is_protected(id) });
    }

    fn set_name(&mut self, path: &str, id: Option<Id>, now: &Span) {
        let Tree { names, nodes } = &mut self.tree;
        for changed in names.remove(path).into_iter().chain(id) {
            nodes[changed].ctime = now.clone();
        }
        names.extend(id.map(|id| (path.to_owned(), id)));
        nodes[names[split(path).0]].modify(now);
    }

    fn rename(&mut self, from: &str, to: &str, how: Rename, now: &Span) {
        let (moved, other) = (self.tree.names[from], self.tree.names.get(to).copied());
        if other == Some(moved) {
            return;
        }
        let (paths, target) = (vec![from.into()], Some(to.into()));
        self.events.push(Expected { kind: "rename", paths, to: target, ..<_>::default() });
        let follow = |(path, id): (String, Id)| {
            let beneath =
                |old: &str, new| path.strip_prefix(&format!("{old}/")).map(|rest| join(new, rest));
            (beneath(from, to).or(beneath(to, from)).unwrap_or(path), id)
        };
        self.tree.names = std::mem::take(&mut self.tree.names).into_iter().map(follow).collect();
        self.set_name(from, other.filter(|_| how == Rename::Exchange), now);
        self.set_name(to, Some(moved), now);
    }

    /// The file, for a change to this many of its bytes whose event comes later.
    fn edit(&mut self, slot: Slot, bytes: u64, now: &Span) -> &mut Node {
        let node = &mut self.tree.nodes[self.handles[&slot].id];
        if node.unsealed.is_empty() {
            node.sealed = node.body.bytes.clone();
        }
        match node.unsealed.iter_mut().find(|(writer, _)| *writer == slot) {
            Some((_, sum)) => *sum += bytes,
            None => node.unsealed.push((slot, bytes)),
        }
        node.modify(now);
        node
    }

    fn allocate(&mut self, slot: Slot, from: u64, to: u64, how: Allocate, now: &Span) {
        let size = self.tree.nodes[self.handles[&slot].id].body.bytes.size;
        let (zeroes, extends) = match how {
            Allocate::Reserve { extends } => (false, extends),
            Allocate::Zero { extends } => (true, extends),
            Allocate::Punch => (true, false),
        };
        let zeroed = if zeroes { to.min(size).saturating_sub(from) } else { 0 };
        let bytes = &mut self.edit(slot, zeroed, now).body.bytes;
        bytes.zero(from, from + zeroed);
        bytes.resize(if extends { size.max(to) } else { size });
    }

    fn change(&mut self, id: Id, change: &Change, now: &Span) {
        let truncates = matches!(change, Change::Size(_));
        if truncates {
            self.seal(id);
        }
        let node = &mut self.tree.nodes[id];
        node.ctime = now.clone();
        match *change {
            Change::Size(size) => {
                node.body.bytes.resize(size);
                node.modify(now);
            }
            Change::Mode(mode) => node.body.mode = node.body.mode & libc::S_IFMT | mode,
            Change::Owner(uid, gid) => node.body.owner = (uid, gid),
            Change::Times(atime, mtime) => {
                (node.atime, node.mtime) = (atime..=atime, mtime..=mtime)
            }
            Change::SetXattr(ref name, value, _) => {
                node.body.xattrs.insert(name.clone(), value.bytes());
            }
            Change::RemoveXattr(ref name) => drop(node.body.xattrs.remove(name)),
        }
        match truncates {
            true => self.record_content("truncate", id),
            false => self.record("setattr", id),
        };
    }
}
