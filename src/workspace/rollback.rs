//! Rollback: brings an earlier state back, live, as one event that can itself be reversed.

use std::sync::Arc;

use super::restore::{Plan, Scope};
use super::state::{Commit, State};
use super::{Held, Workspace, confined, session};
use crate::api::RolledBack;
use crate::audit::{Origin, Payload, kind};
use crate::config::Class;
use crate::error::{Error, Reason, Result};
use crate::path::{RawPath, Subtrees};
use crate::reference::snapshot_id;
use crate::store::catalog::Cause;
use crate::store::{Change, Frozen, Item, Tree};
use crate::view::View;

#[derive(Clone, Debug, Default)]
pub struct RollbackOptions {
    /// None means the whole tree.
    pub paths: Vec<RawPath>,
    pub dry_run: bool,
    /// Stamps what is restored with the current time, as restoring chosen paths always does.
    pub touch: bool,
    /// An agent that asks by its socket, and may restore only what it may write.
    pub agent: Option<String>,
}

impl Workspace {
    /// When this returns, every mount shows the restored tree.
    pub fn rollback(
        self: &Arc<Self>,
        reference: &str,
        options: &RollbackOptions,
        origin: &Arc<Origin>,
    ) -> Result<RolledBack> {
        let _alone = self.exchanging.lock();
        let target = self.at(Some(reference))?;
        let (edition, mut in_base) = (self.state.lock().base.edition, Vec::new());
        let (report, caught_up) = self.settled(|state| {
            let Plan { effects, changes, mut moved } = self.plan(state, &target, options)?;
            let mut undo = None;
            if !options.dry_run {
                let base = state.base_as_at(target.seq, &options.paths)?;
                in_base.extend(base.iter().map(|scion| scion.path.clone()));
                let id = snapshot_id(state.snapshot(None, Cause::Rollback, false, origin)?.seq);
                let payload = Payload::default()
                    .with("to_seq", target.seq)
                    .with("ref", reference.to_owned())
                    .with("undo", undo.insert(id).clone())
                    .with("changes", changes.len() as u64)
                    .with_some("paths", Some(&options.paths[..]).filter(|paths| !paths.is_empty()))
                    .with_some("touch", options.touch.then_some(true));
                let commit = Commit { effects, ..Commit::new(kind::ROLLBACK, payload, origin) };
                state.commit_with_base(commit, base, None)?;
            }
            moved.retain(|path| {
                let is_visible = |view: &View| view.standing(path, true).class() != Class::Hidden;
                !options.dry_run && state.policy.views().all(is_visible)
            });
            let report =
                RolledBack { moved, to: target.seq, undo, dry_run: options.dry_run, changes };
            Ok((report, state.watchers.barrier()))
        })?;
        self.keep_clean_but_for(&in_base, edition);
        caught_up.wait();
        Ok(report)
    }

    fn plan(&self, state: &mut State, target: &Held, options: &RollbackOptions) -> Result<Plan> {
        self.store.drain()?;
        let (mut now, mut then) = (self.store.frozen(state.id, state.head), target.tree());
        let mut present_then = Vec::new();
        for path in &options.paths {
            if let Some(agent) = &options.agent {
                confined::check_named(state.policy.view_of(agent), [now, then], path)?;
            }
            if then.resolve(path)?.is_some() {
                present_then.push(path);
            } else if now.resolve(path)?.is_none() {
                let cause = format!("{path} exists neither now nor at @{}", target.seq);
                return Err(Error::new(Reason::UnknownPath, cause).hint("check its spelling"));
            }
        }
        let (chosen, present_then) = (Subtrees::new(&options.paths), Subtrees::new(present_then));
        let is_chosen = |path: &RawPath| options.paths.is_empty() || chosen.contain(path);
        let mut changes = target.changes_from(now, &options.paths)?;
        changes.retain(|c| is_chosen(&c.path) || present_then.begin_within(&c.path));
        if let Some(agent) = &options.agent {
            confined::check_writable(state.policy.view_of(agent), [now, then], &changes)?;
            let sides = changes.iter().map(|Change { path, before, after }| {
                (path, [before, after].map(|item| item.as_ref().map(|item| &item.inode)))
            });
            state.require_room_for(agent, sides)?;
        }
        let is_whole = is_chosen(&RawPath::default());
        if !is_whole {
            for change in &changes {
                for view in state.policy.views() {
                    Self::check_stays_protected(view, target, change, &is_chosen)?;
                    Self::check_leaves_protected(view, now, change, &is_chosen)?;
                }
            }
        }
        let stamp = options.touch || !options.paths.is_empty();
        let scope = Scope { now, then, is_whole, stamp, is_chosen: &is_chosen };
        Plan::new(state, scope, &changes)
    }

    /// A file restored under only some of its names would lose the class that the others gave it.
    fn check_stays_protected(
        view: &View,
        target: &Held,
        change: &Change,
        is_chosen: &dyn Fn(&RawPath) -> bool,
    ) -> Result<()> {
        let Some(item) = &change.after else { return Ok(()) };
        let own = view.standing(&change.path, item.inode.is_dir());
        match session::strictest(view, &mut target.tree(), item.ino, &item.inode, own)? {
            (_, Some(other)) if !is_chosen(&other) => {
                let cause = format!("{} was a hard link to the protected {other}", change.path);
                Err(Error::new(Reason::BadUsage, cause).hint("restore both together"))
            }
            _ => Ok(()),
        }
    }

    /// The names that a file is left with must not be looser than one that it loses.
    fn check_leaves_protected(
        view: &View,
        mut now: Frozen,
        change: &Change,
        is_chosen: &dyn Fn(&RawPath) -> bool,
    ) -> Result<()> {
        let class = |path: &RawPath| view.standing(path, false).class();
        let is_protected_link =
            |item: &&Item| item.inode.has_other_names() && class(&change.path) != Class::ReadWrite;
        let stays = |item: &Item| change.after.as_ref().is_some_and(|after| after.ino == item.ino);
        let lost = change.before.as_ref().filter(is_protected_link).filter(|item| !stays(item));
        let Some(lost) = lost else { return Ok(()) };
        let mut left = Vec::new();
        for link in now.links(lost.ino)? {
            left.push(now.path(link.dir)?.join(&link.name));
        }
        left.retain(|path| !is_chosen(path) && *path != change.path);
        match left.iter().max_by_key(|path| class(path)) {
            Some(other) if class(other) < class(&change.path) => {
                let cause = format!("{other} is a hard link to the protected {}", change.path);
                Err(Error::new(Reason::BadUsage, cause).hint("restore both together"))
            }
            _ => Ok(()),
        }
    }
}
