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
    /// Further paths are not tracked.
    room: usize,
    pub is_cut: bool,
}

impl Changes {
    pub fn new(room: usize) -> Self {
        Self { paths: BTreeMap::new(), room, is_cut: false }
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
            (kind::RMDIR, _) => self.set(path, Deleted),
            (kind::UNLINK, _) => {
                let was_there = self.paths.get(path) != Some(&Added) && !is_in_git(path);
                self.set(path, Deleted);
                return was_there;
            }
            (kind::LINK, Some(to)) => self.set(to, Added),
            (kind::RENAME, Some(to)) if payload.is_set("exchange") => {
                self.set(path, Modified);
                self.set(to, Modified);
            }
            (kind::RENAME, Some(to)) if to != path => {
                let beneath = path.join(b"")..RawPath([&path[..], b"0"].concat());
                let beneath = Vec::from_iter(self.paths.extract_if(beneath, |_, _| true));
                let beneath = beneath
                    .into_iter()
                    .filter_map(|(old, how)| Some((moved(&old, path, to)?, how)));
                self.paths.extend(beneath);
                self.set(path, Deleted);
                self.set(to, if payload.is_set("replaced") { Modified } else { Added });
            }
            _ => {}
        }
        false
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
