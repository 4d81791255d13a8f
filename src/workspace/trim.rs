//! Keeps the versions between snapshots within a byte budget, without being asked.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::state::State;
use super::{Workspace, Workspaces};
use crate::error::Result;
use crate::store::Keep;
use crate::store::catalog::{self, Budget};
use crate::threads;

/// History is kept in two generations of this many superseded bytes; the older one goes.
const GENERATION: u64 = 1 << 30;
/// A survey costs what the store holds, so the next waits this many times its duration. Freeing
/// earns no rest: the more there is to free, the sooner it must be done.
const REST: u32 = 4;
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Workspaces {
    pub(super) fn trim_if_due(self: &Arc<Self>, workspace: &Arc<Workspace>, state: &State) {
        if state.budget.churn < GENERATION
            || self.next_trim.lock().take_if(|at| *at <= Instant::now()).is_none()
        {
            return;
        }
        let (workspaces, workspace) = (self.clone(), workspace.clone());
        let trim = move || {
            let survey_time = workspaces.trim(&workspace).unwrap_or_else(|error| {
                tracing::warn!(
                    "the history of {} was not trimmed: {error}",
                    workspace.identity.name
                );
                REST_AFTER_FAILURE
            });
            *workspaces.next_trim.lock() = Some(Instant::now() + survey_time * REST);
        };
        if threads::spawn_background("trim", trim).is_err() {
            *self.next_trim.lock() = Some(Instant::now());
        }
    }

    /// A failure only puts the next trimming off.
    pub(super) fn save_budget(&self, workspace: &Workspace) {
        let state = workspace.state.lock();
        state.save_counts();
        drop(self.store.database().write(|db| catalog::save_budget(db, state.id, state.budget)));
    }

    /// Reclaims the older generation of one workspace's history, and begins a new one.
    fn trim(&self, workspace: &Workspace) -> Result<Duration> {
        let decide = || {
            let mut state = workspace.state.lock();
            state.horizon = state.horizon.max(state.budget.next_horizon);
            state.budget = Budget { churn: 0, next_horizon: state.head };
            Ok(vec![Keep { horizon: state.horizon, ..state.keep() }])
        };
        let collected = self.store.collect(false, decide)?;
        // A collection of everything would free more.
        self.store.note_garbage();
        Ok(collected.survey_time)
    }
}
