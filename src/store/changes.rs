//! The paths that differ between two states of a tree, at the cost of what changed.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::inode::{Ino, Inode, Link, Name};
use super::tree::{Frozen, Tree};
use crate::error::Result;
use crate::path::{RawPath, Subtrees};

/// What stands at a path.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// The directory that holds it; the top's is itself.
    pub dir: Ino,
    pub ino: Ino,
    pub inode: Inode,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: RawPath,
    pub before: Option<Item>,
    pub after: Option<Item>,
}

impl Change {
    pub fn link_in(&self, dir: Ino) -> Link {
        Link::new(dir, self.path.components().next_back().unwrap_or_default())
    }
}

/// Of two states of one tree, lists each path whose inode differs in number or in any field, parents first and in order of
/// name. With `within`, only those paths, what is beneath them, and their ancestors.
pub fn changes(before: Frozen, after: Frozen, within: &[RawPath]) -> Result<Vec<Change>> {
    let touched = touched_names(before, after)?;
    compare(before, after, within, |_, dir| Some(touched.get(&dir).unwrap_or(&NO_NAMES)))
}

static NO_NAMES: BTreeSet<Name> = BTreeSet::new();

/// The paths at which two trees may differ, for trees whose own versions cannot tell.
#[derive(Default)]
pub struct Suspects {
    /// For each directory, the names that lead to a suspect.
    names: HashMap<RawPath, BTreeSet<Name>>,
    subtrees: HashSet<RawPath>,
}

impl Suspects {
    pub fn add(&mut self, path: &RawPath) {
        let mut path = path.clone();
        while let Some((dir, name)) = path.split_last()
            && self.names.entry(dir.clone()).or_default().insert(name.into())
        {
            path = dir;
        }
    }

    pub fn add_subtree(&mut self, top: &RawPath) {
        self.add(top);
        self.subtrees.insert(top.clone());
    }

    /// Like [`changes`], among the suspects.
    pub fn changes(
        &self,
        before: Frozen,
        after: Frozen,
        within: &[RawPath],
    ) -> Result<Vec<Change>> {
        compare(before, after, within, |dir, _| {
            let is_whole = dir.as_path().ancestors().any(|top| self.subtrees.contains(&top.into()));
            (!is_whole).then(|| self.names.get(dir).unwrap_or(&NO_NAMES))
        })
    }
}

/// `touched` gives the names to compare in a directory that both trees have, or none for all.
fn compare<'a>(
    mut before: Frozen,
    mut after: Frozen,
    within: &[RawPath],
    touched: impl Fn(&RawPath, Ino) -> Option<&'a BTreeSet<Name>>,
) -> Result<Vec<Change>> {
    let chosen = Subtrees::new(within);
    let is_wanted =
        |path: &RawPath| within.is_empty() || chosen.contain(path) || chosen.begin_within(path);
    let top = |inode| Some(Item { dir: Ino::TOP, ino: Ino::TOP, inode });
    let (top_before, top_after) = (top(before.inode(Ino::TOP)?), top(after.inode(Ino::TOP)?));
    let mut pending =
        vec![Change { path: RawPath::default(), before: top_before, after: top_after }];
    let mut found = Vec::new();
    while let Some(change) = pending.pop() {
        let as_dir =
            |item: &Option<Item>| item.as_ref().filter(|i| i.inode.is_dir()).map(|i| i.ino);
        let mut children = BTreeMap::<Name, [Option<Item>; 2]>::new();
        match [as_dir(&change.before), as_dir(&change.after)] {
            [Some(dir), Some(same)]
                if dir == same
                    && let Some(names) = touched(&change.path, dir) =>
            {
                for name in names {
                    let items = [item(&mut before, dir, name)?, item(&mut after, dir, name)?];
                    children.insert(name.clone(), items);
                }
            }
            dirs => {
                for (side, (tree, dir)) in [before, after].into_iter().zip(dirs).enumerate() {
                    let Some(dir) = dir else { continue };
                    for (name, ino, inode) in tree.list(dir)? {
                        children.entry(name).or_default()[side] = Some(Item { dir, ino, inode });
                    }
                }
            }
        }
        for (name, [before, after]) in children.into_iter().rev() {
            let path = change.path.join(&name);
            if is_wanted(&path) {
                pending.push(Change { path, before, after });
            }
        }
        if change.before != change.after {
            found.push(change);
        }
    }
    Ok(found)
}

fn item(tree: &mut Frozen, dir: Ino, name: &[u8]) -> Result<Option<Item>> {
    let Some(ino) = tree.child(dir, name)? else { return Ok(None) };
    Ok(Some(Item { dir, ino, inode: tree.inode(ino)? }))
}

/// For each directory, the names through which a changed inode may be reached.
fn touched_names(a: Frozen, b: Frozen) -> Result<HashMap<Ino, BTreeSet<Name>>> {
    let mut pending =
        Vec::from_iter(a.versions.changed(a.tree, a.seq.min(b.seq), a.seq.max(b.seq))?);
    let mut seen = HashSet::from_iter(pending.iter().copied());
    let mut touched = HashMap::<Ino, BTreeSet<Name>>::default();
    while let Some(ino) = pending.pop() {
        for Link { dir, name } in a.versions.past_links(a.tree, ino)? {
            touched.entry(dir).or_default().insert(name);
            if seen.insert(dir) {
                pending.push(dir);
            }
        }
    }
    Ok(touched)
}
