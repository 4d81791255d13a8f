//! One round of reclaiming: deciding what each workspace keeps, collecting, and noting the visit.

use super::policy::{DAY, HOUR};
use super::{Review, Squeeze};
use crate::error::Result;
use crate::process;
use crate::store::agenda::{self, REVISIT, Stir};
use crate::store::catalog::{self, Budget, Cause, Phase};
use crate::store::{Collected, Keep, Seq, TreeId};
use crate::workspace::{Grounds, Workspace, Workspaces};

/// How much of the history between snapshots goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// What is over an hour old.
    Routine,
    /// The older generation of its byte budget too.
    Generation,
    /// All of it.
    Everything,
    /// All of a destroyed workspace that never held anything, and so left no traces.
    Unused,
    /// And automatic snapshots, to make an archive small.
    Archive,
    /// And automatic snapshots, to make room.
    Short(Squeeze),
}

impl Reach {
    fn squeeze(self) -> Squeeze {
        match self {
            Self::Archive => Squeeze::Hard,
            Self::Short(squeeze) => squeeze,
            _ => Squeeze::None,
        }
    }

    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Archive => "archive",
            Self::Short(_) => "space",
            _ => "age",
        }
    }
}

pub(super) struct Plan {
    keep: Keep,
    /// False if collecting is not worth its cost yet.
    pub collects: bool,
    /// Something that will end by itself, such as an open file, holds versions.
    is_partial: bool,
    next: Option<i64>,
}

impl Plan {
    fn nothing(tree: TreeId) -> Self {
        Self { keep: Keep::nothing(tree), collects: true, is_partial: false, next: None }
    }
}

impl Workspaces {
    pub(super) fn plan(&self, tree: TreeId, reach: Reach) -> Result<Plan> {
        let Some(workspace) = self.get_if_it_has_files(tree)? else {
            return Ok(Plan::nothing(tree));
        };
        let now = self.store.now();
        let ends = self.archive_ends(&workspace)?;
        if ends.is_some_and(|end| end <= now) {
            match workspace.end(Grounds::Because("retention_days"), &process::own()) {
                Ok(()) => return Ok(Plan::nothing(tree)),
                Err(error) => tracing::info!("an expired archive stays for now: {error}"),
            }
        }
        let loose = self.store.database().read(|db| agenda::loose(db, tree))?;
        let is_routine = matches!(reach, Reach::Routine | Reach::Generation);
        let hour_ago = is_routine.then(|| self.seq_an_hour_ago(&workspace, now));

        let mut state = workspace.state.lock();
        let mut horizon = hour_ago.unwrap_or(state.head).max(state.horizon);
        if reach == Reach::Generation {
            horizon = horizon.max(state.budget.next_horizon);
            state.budget = Budget { churn: 0, next_horizon: state.head };
        } else if !is_routine {
            state.budget = Budget { churn: 0, next_horizon: state.head };
        }
        let has_moved = std::mem::replace(&mut state.horizon, horizon) < horizon;
        let Review { expired, next } = state.review(reach.squeeze())?;
        state.expire(&expired, reach)?;
        let collects = match (reach, loose) {
            // Otherwise a later visit will, when the horizon moves.
            (Reach::Routine, Some(loose)) => has_moved || loose <= horizon,
            (Reach::Routine | Reach::Short(_), _) => !expired.is_empty(),
            _ => true,
        };
        let keep = Keep { horizon, ..state.keep() };
        let is_partial = !keep.orphans.is_empty()
            || state.states_in_use().any(|seq| !state.snapshots.contains_key(&seq));
        let next =
            next.into_iter().chain(ends.map(|end| if end > now { end } else { now + REVISIT }));
        Ok(Plan { keep, collects, is_partial, next: next.min() })
    }

    /// It moves in steps, so that the versions are not surveyed at every visit.
    fn seq_an_hour_ago(&self, workspace: &Workspace, now: i64) -> Seq {
        let record = self.store.read_record(&workspace.identity.id);
        // Without the record, the byte budget still holds.
        let found = record.and_then(|record| record.seq_at((now - HOUR) / REVISIT * REVISIT));
        found.ok().flatten().unwrap_or(0)
    }

    /// Then does the same for the destroyed parents that are no longer needed.
    pub(super) fn carry_out(&self, mut plans: Vec<Plan>, reach: Reach) -> Result<Collected> {
        let collects = plans.iter().filter(|plan| plan.collects);
        let keep = Vec::from_iter(collects.map(|plan| plan.keep.clone()));
        let mut collected = Collected::default();
        if reach == Reach::Everything || !keep.is_empty() {
            let scrub = reach != Reach::Unused && keep.iter().any(|keep| keep.is_destroyed);
            collected = self.store.collect(&keep, scrub)?;
        } else {
            // What expiring has committed must not make the workspace due again.
            self.store.checkpoint()?;
        }
        let parents = self.store.insist(|| self.note_visits(&plans))?;
        plans.retain(|plan| plan.keep.is_destroyed);
        plans.iter().for_each(|plan| self.unload(plan.keep.tree));
        if !parents.is_empty() {
            collected += self
                .carry_out(parents.into_iter().map(Plan::nothing).collect(), Reach::Everything)?;
        }
        Ok(collected)
    }

    /// Returns the destroyed workspaces that have just lost a fork.
    fn note_visits(&self, plans: &[Plan]) -> Result<Vec<TreeId>> {
        let now = self.store.now();
        self.store.database().write_lazily(|db| {
            let mut parents = Vec::new();
            for Plan { keep, collects, is_partial, next } in plans {
                let pruned = (*collects && !is_partial).then_some(keep.horizon);
                agenda::visited(db, keep.tree, pruned, *next, now)?;
                if keep.is_destroyed {
                    parents.extend(catalog::detach(db, keep.tree)?);
                }
            }
            parents.sort_unstable();
            parents.dedup();
            let mut destroyed = Vec::new();
            for parent in parents {
                Stir { loose: Some(0), due: Some(now + REVISIT) }.save(db, parent)?;
                let listed = catalog::by_tree(db, parent)?;
                destroyed.extend(listed.filter(|listed| !listed.phase.has_files()).map(|_| parent));
            }
            Ok(destroyed)
        })
    }

    /// What [`Reach::Everything`] would keep.
    pub(super) fn dry_plan(&self, tree: TreeId) -> Result<Keep> {
        let Some(workspace) = self.get_if_it_has_files(tree)? else {
            return Ok(Keep::nothing(tree));
        };
        if self.archive_ends(&workspace)?.is_some_and(|end| end <= self.store.now()) {
            return Ok(Keep::nothing(tree));
        }
        let mut state = workspace.state.lock();
        let (Review { expired, .. }, mut keep) = (state.review(Squeeze::None)?, state.keep());
        keep.held.retain(|seq| expired.binary_search(seq).is_err());
        Ok(keep)
    }

    /// When `retention_days` ends an archive, in microseconds, which a user's pin prevents. A fork's
    /// own value is a copy, so it lasts longer if its parent's has since been raised or removed.
    pub fn archive_ends(&self, workspace: &Workspace) -> Result<Option<i64>> {
        let state = workspace.state.lock();
        let is_pinned =
            || state.snapshots.values().any(|kept| kept.pinned && kept.cause != Cause::Green);
        if state.phase != Phase::Archived || is_pinned() {
            return Ok(None);
        }
        let (mut days, since) = (state.policy.config.lifecycle.retention_days, state.phase_micros);
        let parent = state.parent;
        drop(state);
        if let Some(parent) = parent
            && let Some(listed) =
                self.store.database().read(|db| catalog::by_tree(db, parent.tree))?
        {
            days = days.zip(listed.config.lifecycle.retention_days).map(|(own, its)| own.max(its));
        }
        Ok(days.map(|days| since.saturating_add(i64::from(days).saturating_mul(DAY))))
    }
}
