//! Holds to an agent's view what it reads or restores by its socket, where no mount stands guard.

use std::sync::Arc;

use super::session::{class_at, strictest};
use super::{Held, Workspace};
use crate::audit::{Origin, Outcome, Payload, kind};
use crate::config::Class;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Change, Demand, Frozen, Seq, Tree};
use crate::view::View;
use crate::workspace::state::Commit;

/// The strictest class that either side of a change has.
pub fn class_of_change(
    view: &View,
    [before, after]: [Frozen; 2],
    change: &Change,
) -> Result<Class> {
    let classes = [class_at(view, before, &change.path)?, class_at(view, after, &change.path)?];
    Ok(classes.into_iter().flatten().max().unwrap_or(Class::ReadWrite))
}

/// Whether a path leads to anything that the view shows. Without a view, to anything at all.
pub fn is_shown(view: Option<&View>, mut tree: Frozen, path: &RawPath) -> Result<bool> {
    match view {
        Some(view) => Ok(class_at(view, tree, path)?.is_some_and(|class| class != Class::Hidden)),
        None => Ok(tree.resolve(path)?.is_some()),
    }
}

/// Refuses changes that the agent could not make through its mount.
pub fn check_writable(view: &View, trees: [Frozen; 2], changes: &[Change]) -> Result<()> {
    for change in changes {
        let has_only_new_times = matches!((&change.before, &change.after), (Some(old), Some(new))
            if old.inode.is_dir() && old.ino == new.ino && old.inode.mode == new.inode.mode);
        let what = match class_of_change(view, trees, change)? {
            Class::ReadWrite => continue,
            Class::Hidden => "a path".to_owned(),
            _ if has_only_new_times => continue,
            _ => format!("{},", change.path),
        };
        return Err(unwritable(&what));
    }
    Ok(())
}

/// Refuses a hidden name whether it exists or not, so that the answer does not tell which.
pub fn check_named(view: &View, trees: [Frozen; 2], path: &RawPath) -> Result<()> {
    let classes = [class_at(view, trees[0], path)?, class_at(view, trees[1], path)?];
    let is_hidden = match classes.into_iter().flatten().max() {
        Some(class) => class == Class::Hidden,
        None => {
            [false, true].iter().any(|&is_dir| view.standing(path, is_dir).class() == Class::Hidden)
        }
    };
    if is_hidden { Err(unwritable("a path")) } else { Ok(()) }
}

fn unwritable(what: &str) -> Error {
    let cause = format!("that would change {what} which this agent may not write");
    Error::new(Reason::NotAllowed, cause).hint("name only paths that it may write")
}

impl Workspace {
    /// Records that an agent was sent a file of an earlier state.
    pub fn record_reading(&self, path: &RawPath, at: Seq, origin: &Arc<Origin>) -> Result<()> {
        let payload = Payload::at(path.clone()).with("access", "read").with("at", at);
        self.record_for_agent(Commit::new(kind::OPEN, payload, origin))
    }

    /// Records that an agent asks to be shown a path, unless there is nothing to show or refuse.
    pub fn record_showing(
        &self,
        view: &View,
        state: &Held,
        path: &RawPath,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let tree = &mut state.tree();
        let Some(ino) = tree.resolve(path)? else { return Ok(()) };
        let inode = tree.inode(ino)?;
        let (standing, _) =
            strictest(view, tree, ino, &inode, view.standing(path, inode.is_dir()))?;
        if standing.class() != Class::Hidden {
            return self.record_reading(path, state.seq, origin);
        }
        let payload = Payload::at(path.clone()).with("at", state.seq).with("errno", "ENOENT");
        let payload = payload.with("rule", view.rule(standing).to_owned());
        let commit = Commit::new(kind::LOOKUP, payload, origin);
        self.record_for_agent(Commit { outcome: Outcome::Denied, ..commit })
    }

    /// Records a call that an agent socket has refused.
    pub fn record_refusal(&self, payload: Payload, origin: &Arc<Origin>) -> Result<()> {
        let commit = Commit::new(kind::REQUEST, payload.with("errno", "EACCES"), origin);
        self.record_for_agent(Commit { outcome: Outcome::Denied, ..commit })
    }

    /// An agent's events must not use up the reserve.
    pub(super) fn record_for_agent(&self, commit: Commit) -> Result<()> {
        self.state.lock().commit(Commit { demand: Demand::Modest, ..commit }).map(drop)
    }
}
