//! The reference's tree, and its comparison with what a driver sees.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use super::bytes::Bytes;
use super::rules::{Class, Rules};
use super::step::{Kind, Slot, is_within, prefixes, split};

/// In nanoseconds. A time that the filesystem picks is known only to lie within its step.
pub type Span = RangeInclusive<i64>;
pub type Id = usize;
pub type Listing = BTreeMap<String, Seen>;

/// What a file has, apart from names and times.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    pub mode: u32,
    pub owner: (u32, u32),
    pub xattrs: BTreeMap<String, Vec<u8>>,
    /// A symlink's are its target.
    pub bytes: Bytes,
}

impl Body {
    pub fn is(&self, file_type: u32) -> bool {
        self.mode & libc::S_IFMT == file_type
    }

    pub fn same_data(&self, other: &Self) -> bool {
        self.is(other.mode & libc::S_IFMT) && self.bytes == other.bytes
    }
}

/// What a driver finds at a path.
#[derive(Debug)]
pub struct Seen {
    pub number: u64,
    pub links: usize,
    pub body: Body,
    pub atime: i64,
    pub mtime: i64,
    pub ctime: i64,
}

#[derive(Clone, Debug)]
pub struct Node {
    /// The inode number, once it has been seen.
    pub number: Option<u64>,
    pub body: Body,
    pub atime: Span,
    pub mtime: Span,
    pub ctime: Span,
    /// The bytes that each handle has written since the file's last `write` event.
    pub unsealed: Vec<(Slot, u64)>,
    /// What it held at that event.
    pub sealed: Bytes,
    /// Made by `O_TMPFILE`, and never named.
    pub is_linkable: bool,
}

impl Node {
    pub fn new(kind: &Kind, owner: (u32, u32), now: &Span) -> Self {
        let mut body = Body { mode: kind.first_mode(), owner, ..Body::default() };
        if let Kind::Symlink(target) = kind {
            body.bytes.write(0, target.as_bytes());
        }
        let [atime, mtime, ctime] = [now; 3].map(Span::clone);
        let (number, unsealed, sealed, is_linkable) = Default::default();
        Self { number, body, atime, mtime, ctime, unsealed, sealed, is_linkable }
    }

    pub fn modify(&mut self, now: &Span) {
        (self.mtime, self.ctime) = (now.clone(), now.clone());
    }
}

#[derive(Clone, Default)]
pub struct Tree {
    pub names: BTreeMap<String, Id>,
    /// With those that have lost their names.
    pub nodes: Vec<Node>,
}

impl Tree {
    pub fn add(&mut self, node: Node) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    pub fn at(&self, path: &str) -> Option<&Node> {
        self.names.get(path).map(|&id| &self.nodes[id])
    }

    pub fn is_dir(&self, path: &str) -> bool {
        self.at(path).is_some_and(|node| node.body.is(libc::S_IFDIR))
    }

    pub fn names_of(&self, id: Id) -> impl Iterator<Item = &String> {
        self.names.iter().filter(move |(_, named)| **named == id).map(|(path, _)| path)
    }

    /// A path and all beneath it.
    pub fn within<'a>(&'a self, dir: &'a str) -> impl Iterator<Item = &'a String> {
        self.names.keys().filter(move |path| is_within(path, dir))
    }

    /// A file is as strict as its strictest name.
    pub fn class(&self, view: &Rules, path: &str) -> Class {
        let others = self.names.get(path).into_iter().flat_map(|&id| self.names_of(id));
        others.map(|name| view.class(name)).fold(view.class(path), Class::max)
    }

    pub fn visible(&self, view: &Rules) -> BTreeSet<&String> {
        let is_visible = |path| self.class(view, path) != Class::Hidden;
        self.names.keys().filter(|path| prefixes(path).all(is_visible)).collect()
    }

    fn links(&self, id: Id) -> usize {
        match self.names_of(id).next() {
            Some(dir) if self.is_dir(dir) => {
                let is_child = |path: &&String| !path.is_empty() && split(path).0 == dir;
                2 + self.names.keys().filter(is_child).filter(|path| self.is_dir(path)).count()
            }
            _ => self.names_of(id).count(),
        }
    }

    pub fn compare_node(&self, id: Id, seen: &Seen, place: &str) {
        let (node, links) = (&self.nodes[id], self.links(id));
        let times =
            [(&node.atime, seen.atime), (&node.mtime, seen.mtime), (&node.ctime, seen.ctime)];
        let times_fit = times.iter().all(|(span, time)| span.contains(time));
        ensure!(
            seen.body == node.body && seen.links == links && times_fit,
            "{place} is\n  {seen:?}\nand should have {links} links and be\n  {node:?}"
        );
    }

    pub fn compare(&self, view: &Rules, listing: &Listing, tree: &str) {
        let (found, wanted) = (BTreeSet::from_iter(listing.keys()), self.visible(view));
        ensure!(found == wanted, "{tree} has {found:?}, not {wanted:?}");
        let (mut ids, mut numbers) = (BTreeMap::new(), BTreeMap::new());
        for (path, seen) in listing {
            let id = self.names[path];
            self.compare_node(id, seen, &format!("{tree}:{path}"));
            ensure!(
                ids.entry(id).or_insert(path) == numbers.entry(seen.number).or_insert(path),
                "{tree}:{path} shares its inode with the wrong names"
            );
        }
    }
}
