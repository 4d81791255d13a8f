//! Keeps the versions between snapshots within a byte budget, without being asked.

use std::sync::Arc;
use std::time::Instant;

use super::state::State;
use super::{Workspace, Workspaces};
use crate::error::Result;
use crate::store::Keep;
use crate::threads;

/// History is kept in two generations of this many superseded bytes; the older one goes.
const GENERATION: u64 = 1 << 30;
/// A collection costs what the store holds, so it waits this many times its own duration.
const REST: u32 = 10;

impl Workspaces {
    pub(super) fn trim_if_due(self: &Arc<Self>, workspace: &Arc<Workspace>, state: &State) {
        if state.churn < GENERATION
            || self.next_trim.lock().take_if(|at| *at <= Instant::now()).is_none()
        {
            return;
        }
        let (workspaces, workspace) = (self.clone(), workspace.clone());
        let trim = move || {
            let began = Instant::now();
            if let Err(error) = workspaces.trim(&workspace) {
                tracing::warn!(
                    "the history of {} was not trimmed: {error}",
                    workspace.identity.name
                );
            }
            *workspaces.next_trim.lock() = Some(Instant::now() + began.elapsed() * REST);
        };
        if threads::spawn_background("trim", trim).is_err() {
            *self.next_trim.lock() = Some(Instant::now());
        }
    }

    /// Reclaims the older generation of one workspace's history, and begins a new one.
    pub fn trim(&self, workspace: &Workspace) -> Result<()> {
        let decide = || {
            let mut state = workspace.state.lock();
            state.horizon = state.horizon.max(state.next_horizon);
            (state.next_horizon, state.churn) = (state.head, 0);
            Ok(vec![Keep { horizon: state.horizon, ..state.keep() }])
        };
        self.store.collect(false, decide)?;
        // A collection of everything would free more.
        self.store.note_garbage();
        Ok(())
    }
}
