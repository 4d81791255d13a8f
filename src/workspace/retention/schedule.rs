//! When space is reclaimed: as time passes, past a byte budget, on request, and on a full disk.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::policy::KEEP_LAST;
use super::{Reach, Squeeze};
use crate::error::Result;
use crate::store::{Collected, TreeId, agenda, catalog};
use crate::threads;
use crate::workspace::state::State;
use crate::workspace::{Workspace, Workspaces};

/// History is kept in two generations of this many superseded bytes; the older one goes.
const GENERATION: u64 = 1 << 30;
/// A survey costs what its workspace holds, so the next waits this many times its duration. Freeing
/// earns no rest: the more there is to free, the sooner it must be done.
const REST: u32 = 4;
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// A way to make room.
#[derive(Clone, Copy)]
pub enum Remedy {
    /// Gives back what was set aside for saving, and costs no history.
    Checkpoint,
    /// Gives up the versions between snapshots.
    Collect,
    /// Every workspace gives up its automatic snapshots but for the last.
    Thin(TreeId),
    /// The workspace that needs the room gives up those too.
    Strip(TreeId),
}

impl Remedy {
    /// From the cheapest on.
    pub fn all_for(tree: TreeId) -> [Self; 4] {
        [Self::Checkpoint, Self::Collect, Self::Thin(tree), Self::Strip(tree)]
    }
}

impl Workspaces {
    /// Applies retention now, and frees every version between snapshots that nothing holds.
    pub fn collect(&self, dry_run: bool) -> Result<Collected> {
        if !dry_run {
            self.store.clear_garbage_note();
        }
        let collect = || {
            self.store.checkpoint()?;
            let trees =
                self.store.database().read(|db| agenda::loose_or_due(db, self.store.now()))?;
            if !dry_run {
                return self.reclaim_from(&trees, Reach::Everything);
            }
            let keep = trees.into_iter().map(|tree| self.dry_plan(tree));
            self.store.estimate(&keep.collect::<Result<Vec<_>>>()?)
        };
        collect().inspect_err(|_| self.store.note_garbage())
    }

    pub(in crate::workspace) fn reclaim_from(
        &self,
        trees: &[TreeId],
        reach: Reach,
    ) -> Result<Collected> {
        // One that cannot be planned holds up no other.
        let (mut plans, mut failure) = (Vec::new(), None);
        for tree in trees {
            plans.extend(self.plan(*tree, reach).map_err(|error| failure = Some(error)));
        }
        let collected = self.carry_out(plans, reach)?;
        failure.map_or(Ok(collected), Err)
    }

    pub(in crate::workspace) fn reclaim(&self, remedy: Remedy) {
        // A collection that is under way may be about to make the room.
        drop(self.store.pause_collection());
        // No history is given up for a request that would not fit however much were.
        let is_short = |tree| self.store.space_for(tree).is_short();
        let reclaimed = match remedy {
            Remedy::Collect if self.store.may_have_garbage() => self.collect(false).map(drop),
            Remedy::Checkpoint | Remedy::Collect => self.store.checkpoint(),
            Remedy::Thin(tree) if is_short(tree) => self.thin_beside(tree),
            Remedy::Strip(tree) if is_short(tree) => {
                self.reclaim_from(&[tree], Reach::Short(Squeeze::Utmost)).map(drop)
            }
            Remedy::Thin(_) | Remedy::Strip(_) => Ok(()),
        };
        reclaimed.unwrap_or_else(|error| tracing::warn!("no space could be freed: {error}"));
    }

    fn thin_beside(&self, tree: TreeId) -> Result<()> {
        let database = self.store.database();
        let mut trees = database.read(|db| agenda::with_more_snapshots_than(db, KEEP_LAST))?;
        trees
            .retain(|other| std::ptr::eq(self.store.space_for(*other), self.store.space_for(tree)));
        self.reclaim_from(&trees, Reach::Short(Squeeze::Hard)).map(drop)
    }

    /// Visits the workspaces that are due, one at a time. One that fails is tried again later.
    pub fn tidy(&self) -> Result<()> {
        let (database, now) = (self.store.database(), self.store.now());
        for tree in database.read(|db| agenda::due(db, now))? {
            match self.reclaim_from(&[tree], Reach::Routine) {
                Ok(collected) => std::thread::sleep(collected.survey_time * REST),
                Err(error) => {
                    self.store.checkpoint()?;
                    tracing::warn!("old history was not reclaimed: {error}");
                    let later = Some(now + agenda::REVISIT);
                    database.write_lazily(|db| agenda::visited(db, tree, None, later, now))?;
                }
            }
        }
        Ok(())
    }

    pub(in crate::workspace) fn trim_if_due(self: &Arc<Self>, state: &State) {
        if state.budget.churn < GENERATION
            || self.next_trim.lock().take_if(|at| *at <= Instant::now()).is_none()
        {
            return;
        }
        let (workspaces, tree) = (self.clone(), state.id);
        let trim = move || {
            let trimmed = workspaces.reclaim_from(&[tree], Reach::Generation);
            let survey_time =
                trimmed.map(|collected| collected.survey_time).unwrap_or_else(|error| {
                    tracing::warn!("a history was not trimmed to its budget: {error}");
                    REST_AFTER_FAILURE
                });
            *workspaces.next_trim.lock() = Some(Instant::now() + survey_time * REST);
        };
        if threads::spawn_background("trim", trim).is_err() {
            *self.next_trim.lock() = Some(Instant::now());
        }
    }

    /// A failure only puts the next trimming off.
    pub(in crate::workspace) fn save_budget(&self, workspace: &Workspace) {
        let state = workspace.state.lock();
        state.save_counts();
        let save = |db: &_| catalog::save_budget(db, state.id, state.budget);
        drop(self.store.database().write_lazily(save));
    }
}
