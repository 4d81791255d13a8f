//! Holds to an agent's view what it reads or restores by its socket, where no mount stands guard.

use std::sync::Arc;

use super::{Held, Workspace, session};
use crate::audit::{Origin, Outcome, Payload, kind};
use crate::config::Class;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Change, Demand, Frozen, Item, Seq, Tree};
use crate::view::{Standing, View};
use crate::workspace::state::Commit;

/// How the file at a path stands in a state: as strictly as its strictest name.
pub fn standing_in(view: &View, mut tree: Frozen, path: &RawPath, item: &Item) -> Result<Standing> {
    let own = view.standing(path, item.inode.is_dir());
    Ok(session::strictest(view, &mut tree, item.ino, &item.inode, own)?.0)
}

/// The strictest class that either side of a change has.
pub fn class_of_change(
    view: &View,
    [before, after]: [Frozen; 2],
    change: &Change,
) -> Result<Class> {
    let mut class = Class::ReadWrite;
    for (tree, item) in [(before, &change.before), (after, &change.after)] {
        if let Some(item) = item {
            class = class.max(standing_in(view, tree, &change.path, item)?.class());
        }
    }
    Ok(class)
}

/// Whether a path leads to anything that the view shows. Without a view, to anything at all.
pub fn is_shown(view: Option<&View>, tree: Frozen, path: &RawPath) -> Result<bool> {
    let Some(item) = item_at(tree, path)? else { return Ok(false) };
    let Some(view) = view else { return Ok(true) };
    Ok(standing_in(view, tree, path, &item)?.class() != Class::Hidden)
}

fn item_at(mut tree: Frozen, path: &RawPath) -> Result<Option<Item>> {
    let Some(ino) = tree.resolve(path)? else { return Ok(None) };
    Ok(Some(Item { dir: ino, ino, inode: tree.inode(ino)? }))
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
        let cause = format!("that would change {what} which this agent may not write");
        return Err(Error::new(Reason::NotAllowed, cause).hint("name only paths that it may write"));
    }
    Ok(())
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
        let Some(item) = item_at(state.tree(), path)? else { return Ok(()) };
        let standing = standing_in(view, state.tree(), path, &item)?;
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
    fn record_for_agent(&self, commit: Commit) -> Result<()> {
        self.state.lock().commit(Commit { demand: Demand::Modest, ..commit }).map(drop)
    }
}
