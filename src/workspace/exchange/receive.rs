//! Brings a merge's edits into the live tree, as one event.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::stamps::{Outputs, stamp};
use super::{MergeOptions, differs, report, with_changes};
use crate::api::{Merged, Side};
use crate::audit::{Origin, Payload};
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Edit, Ignored, Outcome, Source, Stored, Terms, WAIT_FOR_GIT};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::store::catalog::Cause;
use crate::store::{Change, Demand, Frozen, Ino, Time, changes};
use crate::workspace::Workspace;
use crate::workspace::graft::{FIRST_LINK_NUMBER, Graft, Scion};
use crate::workspace::state::{Commit, State};

/// A merge is planned while agents work. If they overtake it this often, they wait for the next.
const TRIES_WITHOUT_LOCK: usize = 2;
const LOOK_AT_LOCK_EVERY: Duration = Duration::from_millis(100);

pub trait Incoming {
    const DIRECTION: Direction;

    /// Whether an agent asks for it, who is then held to its limits.
    fn is_an_agents(&self) -> bool {
        false
    }

    /// It may be called more than once, and with the workspace's lock held.
    fn plan(&mut self, now: Frozen, terms: Terms) -> Result<Plan>;

    /// What the live tree has changed that the incoming side has not seen.
    fn unseen(&mut self, now: Frozen) -> Result<Vec<Change>>;
}

#[derive(Default)]
pub struct Plan {
    pub outcome: Outcome,
    /// The paths whose base changes with the event, and to what.
    pub base: Vec<Scion>,
    /// Hidden before the edits are made.
    pub secrets: Vec<RawPath>,
    pub needs_no_event: bool,
}

pub struct Reception<'a> {
    pub kind: &'static str,
    pub payload: Payload,
    pub options: MergeOptions,
    /// Whose changes they are.
    pub from: &'a str,
    pub origin: &'a Arc<Origin>,
}

impl Workspace {
    /// The caller holds `exchanging`. When this returns, every mount shows the result.
    pub(super) fn receive<I: Incoming>(
        &self,
        incoming: &mut I,
        how: Reception,
    ) -> Result<(Merged, Outcome)> {
        self.settle()?;
        let steady = self.store.pause_collection();
        let (config, scratch) = (self.config(), self.scratch());
        let terms = Terms {
            chunks: self.chunks(),
            direction: I::DIRECTION,
            prefer: how.options.prefer,
            named: &[],
            workspace: how.from,
            root: config.root.as_ref(),
            scratch: &scratch,
        };
        let (mut state, mut tries, mut locked_since) = (self.state.lock(), 0, None);
        let (mut merged, plan, touched) = loop {
            state.seal_all()?;
            let seen = self.store.frozen(state.id, state.head);
            let mut prepare = || self.prepare(incoming, seen, terms, how.options);
            let (plan, touched) = match tries < TRIES_WITHOUT_LOCK {
                true => MutexGuard::unlocked(&mut state, prepare)?,
                false => prepare()?,
            };
            let merged = report(&plan.outcome, how.options, I::DIRECTION);
            if merged.dry_run || !merged.conflicts.is_empty() || plan.needs_no_event {
                return Ok((merged, plan.outcome));
            }
            state.seal_all()?;
            self.store.drain()?;
            if let Some(lock) = state.lock_in_the_way(&plan.outcome.edits)? {
                if locked_since.get_or_insert_with(Instant::now).elapsed() > WAIT_FOR_GIT {
                    let cause =
                        format!("nothing changed, because git holds {lock} in the workspace");
                    return Err(Error::new(Reason::MountBusy, cause)
                        .hint("let git finish, or remove the file there if git has crashed"));
                }
                MutexGuard::unlocked(&mut state, || std::thread::sleep(LOOK_AT_LOCK_EVERY));
                continue;
            }
            let since = changes(seen, Frozen { seq: state.head, ..seen }, &[])?;
            if !overtakes(&since, plan.outcome.edits.iter().chain(&touched)) {
                break (merged, plan, touched);
            }
            tries += 1;
        };

        let Plan { outcome, base, secrets, .. } = plan;
        if incoming.is_an_agents() {
            let sides = outcome.edits.iter().map(|e| (&e.path, [e.old.as_ref(), e.new.as_ref()]));
            state.require_room_for(&how.origin.actor.agent, sides)?;
        }
        self.reconfigure_locked(&mut state, how.origin, |config| {
            let all = BTreeSet::from_iter(config.view.secrets.iter().cloned().chain(secrets));
            config.view.secrets = Vec::from_iter(all);
        })?;
        let is_routine =
            I::DIRECTION == Direction::Sync && how.options.prefer != Some(Side::Theirs);
        if !outcome.edits.is_empty() {
            let cause = if is_routine { Cause::Sync } else { Cause::Merge };
            merged.undo = Some(snapshot_id(state.snapshot(None, cause, false, how.origin)?.seq));
        }
        let payload = with_changes(how.payload, &merged, how.options.prefer);
        let commit =
            Commit::new(how.kind, payload.with_some("undo", merged.undo.clone()), how.origin);
        state.commit_edits(commit, outcome.edits.iter().chain(&touched), base)?;
        // Taking back this event, or a step that it interrupts, needs the state after it too.
        if merged.undo.is_some() && (!is_routine || !state.steps.open().is_empty()) {
            state.snapshot(None, Cause::Sync, false, how.origin)?;
        }
        let caught_up = state.watchers.barrier();
        drop((state, steady));
        caught_up.wait();
        Ok((merged, outcome))
    }

    /// The plan with its times, and the edits that only stamp files.
    fn prepare(
        &self,
        incoming: &mut impl Incoming,
        now: Frozen,
        terms: Terms,
        options: MergeOptions,
    ) -> Result<(Plan, Vec<Edit>)> {
        self.store.drain()?;
        let (mut plan, mut touched) = (incoming.plan(now, terms)?, Vec::new());
        if options.dry_run || !plan.outcome.conflicts.is_empty() || plan.needs_no_event {
            return Ok((plan, touched));
        }
        let mut outputs =
            Outputs { ignored: Ignored::new(now, terms.chunks), chunks: terms.chunks };
        if outputs.are_among(&plan.outcome.edits)? {
            let edited = BTreeSet::from_iter(plan.outcome.edits.iter().map(|edit| &edit.path));
            for Change { path, after, .. } in incoming.unseen(now)?.into_iter().filter(differs) {
                let Some(inode) = after.map(|item| item.inode) else { continue };
                if !edited.contains(&path) && outputs.is_source(&path, &inode)? {
                    touched.push(Edit::new(path, Some(inode.clone()), Some(inode)));
                }
            }
        }
        stamp(&mut plan.outcome.edits);
        stamp(&mut touched);
        self.store.save_contents()?;
        Ok((plan, touched))
    }
}

/// Whether something has changed at, beneath or on the way to an edit.
fn overtakes<'a>(since: &[Change], edits: impl Iterator<Item = &'a Edit>) -> bool {
    let (mut edited, mut ways) = (BTreeSet::new(), BTreeSet::new());
    for edit in edits {
        edited.insert(edit.path.as_path());
        ways.extend(edit.path.as_path().ancestors());
    }
    since.iter().filter(|change| differs(change)).any(|change| {
        let path = change.path.as_path();
        ways.contains(path) || path.ancestors().any(|above| edited.contains(above))
    })
}

impl State {
    /// The git that holds it would write its own version over the edit's. With no mount, none can
    /// be running. The store must be drained.
    fn lock_in_the_way(&self, edits: &[Edit]) -> Result<Option<RawPath>> {
        if self.lookups.agents().is_empty() {
            return Ok(None);
        }
        let mut now = Stored::new(self.store.frozen(self.id, self.head));
        let mut locks = BTreeSet::from_iter(edits.iter().filter_map(Edit::lock));
        for edit in edits {
            locks.remove(&edit.path);
        }
        for lock in locks {
            if now.resolve(&lock)?.is_some() {
                return Ok(Some(lock));
            }
        }
        Ok(None)
    }

    fn commit_edits<'a>(
        &mut self,
        commit: Commit,
        edits: impl Iterator<Item = &'a Edit>,
        mut base: Vec<Scion>,
    ) -> Result<()> {
        let store = self.store.clone();
        store.drain()?;
        let now = store.frozen(self.id, self.head);
        let (mut stored, mut scions) = (Stored::new(now), Vec::new());
        for Edit { path, old, new, link, .. } in edits {
            // A file whose bytes stay keeps its number, and so its handles and cached pages.
            let stays = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.same_data(new));
            let ino = match link {
                Some(link) => Some(Ino(FIRST_LINK_NUMBER | (link % FIRST_LINK_NUMBER))),
                None if stays => stored.identity(path)?.map(Ino),
                None => None,
            };
            scions.push(Scion { path: path.clone(), inode: new.clone(), ino });
        }
        let mut graft = Graft::new(now, self.tree.next_ino(), Some(Time::now()));
        graft.set(scions)?;
        for scion in &mut base {
            scion.ino = graft.resolve(&scion.path)?;
        }
        let commit = Commit { effects: graft.finish()?.into(), demand: Demand::Grows, ..commit };
        self.commit_with_base(commit, base, None).map(drop)
    }
}
