//! Notices the changes to the paths that a contract depends on, and who made them. This is all
//! that a contract costs a request: a few comparisons of paths for each change.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::audit::{Origin, Payload, kind};
use crate::path::RawPath;
use crate::store::{Effects, Seq, Tree};
use crate::workspace::live::LiveTree;

#[derive(Default)]
pub struct Tripwires(BTreeMap<RawPath, Wire>);

#[derive(Clone)]
pub struct Wire {
    /// Nothing at, above or beneath its path has changed after this event.
    pub quiet_after: Seq,
    pub quiet_since: Instant,
    /// The latest stretch of changes by one process, and the most harmful before it.
    pub latest: Option<Suspect>,
    worst: Option<Suspect>,
}

#[derive(Clone)]
pub struct Suspect {
    pub origin: Arc<Origin>,
    /// Its first change.
    pub seq: Seq,
    /// How many of its changes took something away.
    harm: u64,
}

/// A change that is about to be committed.
pub struct Trip<'a> {
    pub seq: Seq,
    pub kind: &'static str,
    pub origin: &'a Arc<Origin>,
}

impl Wire {
    /// Of those who changed the path since it was last sound, who took away the most.
    pub fn culprit(&self) -> Option<&Suspect> {
        self.worst.iter().chain(&self.latest).max_by_key(|suspect| suspect.harm)
    }

    fn trip(&mut self, &Trip { seq, kind, origin }: &Trip) {
        (self.quiet_after, self.quiet_since) = (seq, Instant::now());
        let adds = [kind::CREATE, kind::WRITE, kind::MKDIR, kind::LINK, kind::SYMLINK];
        let harm = u64::from(!adds.contains(&kind));
        match &mut self.latest {
            Some(latest) if latest.origin == *origin => latest.harm += harm,
            _ => {
                self.worst = self.culprit().cloned();
                self.latest = Some(Suspect { origin: origin.clone(), seq, harm });
            }
        }
    }
}

impl Tripwires {
    pub fn get(&self, path: &RawPath) -> Option<&Wire> {
        self.0.get(path)
    }

    /// `quiet_after` is the tree's last change, since it is not known what that touched.
    pub fn lay(&mut self, path: &RawPath, quiet_after: Seq) {
        let wire = || Wire { quiet_after, quiet_since: Instant::now(), latest: None, worst: None };
        self.0.entry(path.clone()).or_insert_with(wire);
    }

    /// The path was sound after that event, so the changes up to it did no harm.
    pub fn acquit(&mut self, path: &RawPath, seq: Seq) {
        if let Some(wire) = self.0.get_mut(path).filter(|wire| wire.quiet_after <= seq) {
            (wire.latest, wire.worst) = (None, None);
        }
    }

    /// A change that then cannot be written only costs a check.
    pub fn note(&mut self, trip: Trip, payload: &Payload, effects: &Effects, tree: &mut LiveTree) {
        if self.0.is_empty() || effects.inodes.is_empty() {
            return;
        }
        let is_request = kind::CHANGES.contains(&trip.kind) || trip.kind == kind::OPEN;
        // A file also changes under the names that the request did not use.
        let shared = effects.inodes.iter().filter(|v| is_request && v.inode.has_other_names());
        let links = Vec::from_iter(shared.flat_map(|v| tree.links(v.ino).unwrap_or_default()));
        let names =
            links.iter().filter_map(|link| Some(tree.path(link.dir).ok()?.join(&link.name)));
        let names = Vec::from_iter(names);
        for (watched, wire) in &mut self.0 {
            let touches = |path: &RawPath| path.is_within(watched) || watched.is_within(path);
            if !is_request || payload.paths().chain(&names).any(touches) {
                wire.trip(&trip);
            }
        }
    }
}
