//! Tasks that last no longer than a client's connection.

use std::sync::Arc;

use super::OpenTask;
use crate::api::{Ending, TaskSummary};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::daemon::Daemon;
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::Workspace;

#[derive(Clone)]
pub enum Attended {
    Own(Arc<OpenTask>),
    /// It began with this event inside another task, and only groups events.
    Inner(Arc<Workspace>, Seq),
}

impl Daemon {
    pub(in crate::daemon) fn end_attended(
        self: &Arc<Self>,
        task: &Attended,
        ending: Ending,
        origin: &Arc<Origin>,
    ) -> Result<TaskSummary> {
        match task {
            Attended::Own(open) => self.end_task(open, ending, origin),
            Attended::Inner(workspace, began) => {
                let (task, tally) = workspace.end_task(*began, &ending, &origin.actor)?;
                let before = workspace.at(Some(&format!("@{}", task.before)))?;
                self.summarize(workspace, &before, &task, &tally, &ending)
            }
        }
    }

    /// For a connection that has closed. Its task has usually ended already.
    pub(in crate::daemon) fn abandon(self: &Arc<Self>, task: &Attended, origin: &Arc<Origin>) {
        let reason = match task {
            Attended::Own(open) if matches!(open.lane, Lane::Run(_)) => "`run` was killed",
            _ => "its program went away without ending it",
        };
        drop(self.end_attended(task, Ending::cut_short(reason), origin));
    }
}
