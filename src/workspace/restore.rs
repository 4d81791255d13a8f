//! Works out the entries and inodes that turn the live tree into an earlier one.
//!
//! An inode keeps its number while it holds the same data, so caches and working directories carry
//! on. Anything else comes back under a new number, out of reach of the handles to the old one.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::state::State;
use crate::api::{ChangeStatus, PathChange};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Change, Effects, Frozen, Ino, Inode, Item, Link, Time, Tree, TreeChanges};

pub struct Scope<'a> {
    pub now: Frozen<'a>,
    pub then: Frozen<'a>,
    /// Only then may an inode be moved back from wherever it is now.
    pub is_whole: bool,
    /// Whether what changes gets the current time instead of its recorded one.
    pub stamp: bool,
    /// False for a directory that merely leads to chosen paths.
    pub is_chosen: &'a dyn Fn(&RawPath) -> bool,
}

pub struct Plan {
    pub effects: Effects,
    pub changes: Vec<PathChange>,
    /// The directories in use that go back to another path.
    pub moved: Vec<RawPath>,
}

/// An entry's target, and whether that is a directory.
type Target = Option<(Ino, bool)>;

struct Planner<'a> {
    scope: Scope<'a>,
    state: &'a State,
    time: Time,
    next_ino: Ino,
    /// For each inode of the earlier tree, the live one that plays its part.
    parts: HashMap<Ino, Ino>,
    cast: HashSet<Ino>,
    /// Link counts are still the live ones here, and none for a new inode.
    inodes: BTreeMap<Ino, Inode>,
    /// What each entry leads to now, and what it will.
    entries: BTreeMap<Link, [Target; 2]>,
}

impl Plan {
    /// `changes` lead from the live tree to the earlier one, parents first.
    pub fn new(state: &State, scope: Scope, changes: &[Change]) -> Result<Self> {
        let (parts, cast, inodes, entries) = Default::default();
        let (time, next_ino) = (Time::now(), state.tree.next_ino());
        let mut planner = Planner { scope, state, time, next_ino, parts, cast, inodes, entries };
        let (mut visible, mut moved) = (Vec::new(), Vec::new());
        for change in changes {
            let status = planner.restore(change)?;
            if let Some(want) = change.after.as_ref().filter(|want| want.inode.is_dir())
                && planner.parts.get(&want.ino) == Some(&want.ino)
                && change.before.as_ref().is_none_or(|have| have.ino != want.ino)
                && state.tree.is_in_use(want.ino)
            {
                moved.push(change.path.clone());
            }
            visible.extend(status.map(|status| PathChange { path: change.path.clone(), status }));
        }
        Ok(Self { effects: planner.finish()?, changes: visible, moved })
    }
}

impl Planner<'_> {
    fn restore(&mut self, change: &Change) -> Result<Option<ChangeStatus>> {
        let (have, want) = (change.before.as_ref(), change.after.as_ref());
        let is_top = change.path.is_empty();
        if let Some(have) = have.filter(|_| !is_top) {
            let target = Some((have.ino, have.inode.is_dir()));
            self.entries.entry(change.link_in(have.dir)).or_default()[0] = target;
        }
        let Some(want) = want else { return Ok(have.map(|_| ChangeStatus::Deleted)) };
        let is_chosen = (self.scope.is_chosen)(&change.path);
        let ino = self.part_of(want, have, is_chosen)?;
        if !is_top {
            let dir = self.parts.get(&want.dir).copied().unwrap_or(want.dir);
            self.entries.entry(change.link_in(dir)).or_default()[1] =
                Some((ino, want.inode.is_dir()));
        }
        let Some(Item { inode: had, .. }) = have else { return Ok(Some(ChangeStatus::Added)) };
        let same_time = self.scope.stamp || had.is_dir() || had.mtime == want.inode.mtime;
        let same_access = !is_chosen || had.same_access(&want.inode);
        let is_same = had.same_data(&want.inode) && same_access && same_time;
        Ok((!is_same).then_some(ChangeStatus::Modified))
    }

    fn part_of(&mut self, want: &Item, have: Option<&Item>, is_chosen: bool) -> Result<Ino> {
        if let Some(ino) = self.parts.get(&want.ino) {
            return Ok(*ino);
        }
        let mtime = if self.scope.stamp { self.time } else { want.inode.mtime };
        let restored = Inode { mtime, ctime: self.time, ..want.inode.clone() };
        let ino = match self.survivor(want, have)? {
            Some((ino, live)) => {
                let same_times = (live.mtime, live.atime) == (want.inode.mtime, want.inode.atime);
                let is_in_place = have.is_some_and(|have| have.ino == ino);
                let keeps_times = if self.scope.stamp { is_in_place } else { same_times };
                if is_chosen && !(live.same_access(&want.inode) && keeps_times) {
                    self.inodes.insert(ino, Inode { nlink: live.nlink, ..restored });
                }
                ino
            }
            None => {
                let ino = self.next_ino;
                self.next_ino.0 += 1;
                self.inodes.insert(ino, Inode { nlink: 0, ..restored });
                ino
            }
        };
        self.parts.insert(want.ino, ino);
        self.cast.insert(ino);
        Ok(ino)
    }

    /// The live inode that can stand for `want`: itself, else its like at the same path.
    fn survivor(&mut self, want: &Item, have: Option<&Item>) -> Result<Option<(Ino, Inode)>> {
        if self.stays_under_another_name(want)? {
            return Ok(Some((want.ino, want.inode.clone())));
        }
        let fits = |ino, live: &Inode| {
            let is_free = self.state.handles.writer(ino).is_none() && !self.cast.contains(&ino);
            live.nlink > 0 && live.same_data(&want.inode) && is_free
        };
        if self.scope.is_whole
            && let Some(live) = self.scope.now.find(want.ino)?.filter(|live| fits(want.ino, live))
        {
            return Ok(Some((want.ino, live)));
        }
        let Some(have) = have.filter(|have| fits(have.ino, &have.inode)) else { return Ok(None) };
        let shares_names = have.inode.has_other_names() || want.inode.has_other_names();
        let is_needed_elsewhere = self.scope.is_whole && self.scope.then.find(have.ino)?.is_some();
        let can_stand_in = have.ino == want.ino || !(shares_names || is_needed_elsewhere);
        Ok(can_stand_in.then(|| (have.ino, have.inode.clone())))
    }

    /// An unchanged name is not among the changes, so its file's other names must come back to it.
    fn stays_under_another_name(&mut self, want: &Item) -> Result<bool> {
        let Scope { now, then, is_chosen, .. } = &mut self.scope;
        if want.inode.has_other_names() && now.find(want.ino)?.as_ref() == Some(&want.inode) {
            for link in then.links(want.ino)? {
                let path = then.path(link.dir)?.join(&link.name);
                if is_chosen(&path) && now.resolve(&path)? == Some(want.ino) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn finish(mut self) -> Result<Effects> {
        let mut entries = Vec::new();
        // The change in each inode's names and in its subdirectories.
        let mut counts = BTreeMap::<Ino, (i64, i64)>::new();
        for (link, targets) in std::mem::take(&mut self.entries) {
            if targets[0] == targets[1] {
                continue;
            }
            for (target, change) in targets.into_iter().zip([-1, 1]) {
                let Some((ino, is_dir)) = target else { continue };
                counts.entry(ino).or_default().0 += change;
                if is_dir {
                    counts.entry(link.dir).or_default().1 += change;
                }
            }
            if self.scope.stamp {
                self.inode(link.dir)?.mtime = self.time;
            }
            entries.push((link, targets[1].map(|(ino, _)| ino)));
        }
        for (ino, (names, subdirectories)) in counts {
            let inode = self.inode(ino)?;
            let nlink = i64::from(inode.nlink);
            inode.nlink = match inode.is_dir() {
                true if i64::from(nlink > 0) + names == 0 => 0,
                true => nlink.max(2) + subdirectories,
                false => nlink + names,
            } as u32;
        }
        Ok(TreeChanges { inodes: Vec::from_iter(self.inodes), entries }.into())
    }

    fn inode(&mut self, ino: Ino) -> Result<&mut Inode> {
        use std::collections::btree_map::Entry;
        Ok(match self.inodes.entry(ino) {
            Entry::Occupied(planned) => planned.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(Inode { ctime: self.time, ..self.scope.now.inode(ino)? })
            }
        })
    }
}
