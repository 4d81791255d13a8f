//! What a run of events changed, net: a file that came and went is no change.

use std::collections::BTreeMap;

use crate::api::ChangeStatus::{self, Added, Deleted, Modified};
use crate::api::PathChange;
use crate::audit::{Event, Outcome, kind};
use crate::path::RawPath;
use crate::story::renames::moved;
use crate::story::trace::is_in_git;

#[derive(Clone, Debug)]
pub struct Changes {
    paths: BTreeMap<RawPath, ChangeStatus>,
    /// The first name of each file or directory that was there before, and has been renamed.
    first_names: BTreeMap<RawPath, RawPath>,
    /// Further paths are not tracked.
    room: usize,
    pub is_cut: bool,
}

impl Changes {
    pub fn new(room: usize) -> Self {
        Self { paths: BTreeMap::new(), first_names: BTreeMap::new(), room, is_cut: false }
    }

    /// True if the event deletes a file that was there before the first.
    pub fn add(&mut self, event: &Event) -> bool {
        let payload = &event.payload;
        let is_change = event.outcome == Outcome::Ok && !payload.is_set("unlinked");
        let Some(path) = payload.path.as_ref().filter(|_| is_change) else { return false };
        match (&*event.kind, &payload.to) {
            (kind::CREATE | kind::MKDIR | kind::SYMLINK, _) => self.set(path, Added),
            (kind::WRITE | kind::TRUNCATE, _) => self.set(path, Modified),
            (kind::SETATTR, _) if payload.get("mode").is_some() => self.set(path, Modified),
            (kind::RMDIR | kind::UNLINK, _) => {
                let first = self.leave(path);
                return event.kind == kind::UNLINK
                    && first.is_some_and(|first| self.is_gone(&first));
            }
            (kind::LINK, Some(to)) => self.set(to, Added),
            (kind::RENAME, Some(to)) if payload.is_set("exchange") => {
                self.set(path, Modified);
                self.set(to, Modified);
            }
            (kind::RENAME, Some(to)) if to != path => {
                carry(&mut self.paths, path, to, |how| *how != Deleted);
                carry(&mut self.first_names, path, to, |_| true);
                let first = self.leave(path).filter(|_| self.first_names.len() < self.room);
                self.first_names.extend(first.map(|first| (to.clone(), first)));
                self.set(to, if payload.is_set("replaced") { Modified } else { Added });
            }
            _ => {}
        }
        false
    }

    /// Takes a name away. If its file was there before, it returns the name that it had then.
    fn leave(&mut self, path: &RawPath) -> Option<RawPath> {
        let is_added = self.paths.get(path) == Some(&Added);
        if let Some(first) = self.first_names.remove(path) {
            self.set(path, Deleted);
            return Some(first);
        }
        let slashes = (0..path.len()).rev().filter(|&end| path.get(end) == Some(&b'/'));
        let first = slashes.filter(|_| !is_added).find_map(|end| {
            let dir = RawPath(path.get(..end)?.to_vec());
            moved(path, &dir, self.first_names.get(&dir)?)
        });
        if first.is_some() {
            self.paths.remove(path);
        }
        let first = first.unwrap_or_else(|| path.clone());
        self.set(&first, Deleted);
        (!is_added).then_some(first)
    }

    /// False for a file that has been made anew, as after an editor has moved it to a backup.
    fn is_gone(&self, path: &RawPath) -> bool {
        self.paths.get(path).map_or(self.is_cut && !is_in_git(path), |how| *how == Deleted)
    }

    fn set(&mut self, path: &RawPath, status: ChangeStatus) {
        let status = match (self.paths.remove(path), status) {
            (Some(Added), Deleted) => return,
            (Some(Added), _) => Added,
            (Some(Deleted), Added) => Modified,
            _ if is_in_git(path) => return,
            _ => status,
        };
        if self.paths.len() < self.room {
            self.paths.insert(path.clone(), status);
        } else {
            self.is_cut = true;
        }
    }

    /// The first `most`, and whether there are others.
    pub fn list(self, most: usize) -> (Vec<PathChange>, bool) {
        let is_cut = self.is_cut || self.paths.len() > most;
        let changes = self.paths.into_iter().map(|(path, status)| PathChange { path, status });
        (changes.take(most).collect(), is_cut)
    }
}

/// Renames the keys beneath `from` whose values it `takes`.
fn carry<T>(map: &mut BTreeMap<RawPath, T>, from: &RawPath, to: &RawPath, takes: fn(&T) -> bool) {
    let beneath = from.join(b"")..RawPath([&from[..], b"0"].concat());
    let taken = Vec::from_iter(map.extract_if(beneath, |_, value| takes(value)));
    map.extend(taken.into_iter().filter_map(|(old, value)| Some((moved(&old, from, to)?, value))));
}
