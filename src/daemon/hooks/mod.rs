//! The sessions of harnesses, as their hooks report them.

mod advice;
mod pen;
mod session;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use self::session::Session;
use super::Daemon;
use super::tasks::{OpenTask, TaskOptions};
use crate::api::{Advice, Happening, Hook};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::error::Result;
use crate::process;
use crate::workspace::Workspace;
use crate::workspace::tasks::Ending;

const MOST_SESSIONS: usize = 1024;
const LOOK_FOR_HARNESS_EVERY: Duration = Duration::from_secs(1);

/// Where a hook's events go.
pub struct Reporter {
    pub workspace: Arc<Workspace>,
    pub lane: Lane,
    /// The hook's process, as the agent.
    pub origin: Arc<Origin>,
}

#[derive(Default)]
pub struct Sessions {
    /// The one that was last heard of comes last.
    open: Mutex<Vec<Arc<Known>>>,
    /// The tasks that sessions under plain mounts have started.
    tasks: Mutex<Vec<Weak<OpenTask>>>,
}

struct Known {
    workspace_id: String,
    lane: Lane,
    id: String,
    /// The harness's process, under a plain mount.
    process: Mutex<Option<u32>>,
    session: Mutex<Session>,
}

impl Sessions {
    fn find(&self, Reporter { workspace, lane, origin }: &Reporter, id: &str) -> Arc<Known> {
        let (workspace_id, head) = (&workspace.identity.id, workspace.head());
        let mut open = self.open.lock();
        let is_it =
            |it: &Arc<Known>| it.id == id && it.lane == *lane && it.workspace_id == *workspace_id;
        let known = open.iter().rposition(is_it).map(|at| open.remove(at)).unwrap_or_else(|| {
            Arc::new(Known {
                workspace_id: workspace_id.clone(),
                lane: lane.clone(),
                id: id.to_owned(),
                process: Mutex::default(),
                session: Mutex::new(Session::new(head)),
            })
        });
        // Another process may have resumed it.
        let is_lost = known.process.lock().is_none() || !known.is_alive();
        if is_lost && matches!(lane, Lane::Agent(_)) {
            *known.process.lock() = process::caller_of(origin.actor.pid);
        }
        if open.len() == MOST_SESSIONS {
            open.remove(0);
        }
        open.push(known.clone());
        known
    }

    /// None while a session is at work in it. The last that was heard of decides how it ends.
    fn ending_of(&self, task: &OpenTask) -> Option<Ending> {
        let mut own = self.open.lock().clone();
        own.retain(|it| it.workspace_id == task.workspace.identity.id && it.lane == task.lane);
        let has_ended = |known: &Arc<Known>| known.session.lock().has_ended;
        if own.iter().any(|known| known.is_alive() && !has_ended(known)) {
            return None;
        }
        Some(match own.last().is_some_and(has_ended) {
            true => Ending::default(),
            false => Ending::cut_short("the harness exited without ending its session"),
        })
    }
}

impl Known {
    fn is_alive(&self) -> bool {
        self.process.lock().is_none_or(|pid| process::parent_of(pid).is_some())
    }
}

impl Daemon {
    pub(super) fn hook(self: &Arc<Self>, call: Hook, by: &Reporter) -> Result<Advice> {
        let is_start = matches!(call.happening, Happening::SessionStart { .. });
        let is_end = call.happening == Happening::SessionEnd;
        let mut warning = None;
        if is_start && matches!(by.lane, Lane::Agent(_)) {
            self.end_deserted_tasks(&by.origin);
            let known = self.sessions.find(by, &call.session);
            // A hook that is installed twice waits here, and then finds the task.
            let mut session = known.session.lock();
            session.has_ended = false;
            let failure = self.start_sessions_task(&call.session, by).err();
            warning = failure.map(|error| format!("this session is in no task: {error}"));
        }
        let advice = self.sessions.find(by, &call.session).session.lock().hear(call, by, self);
        if is_end {
            self.end_deserted_tasks(&by.origin);
        }
        advice.map(|advice| Advice { warning, ..advice })
    }

    /// Not where a task moves the mount, which the harness is standing in.
    fn start_sessions_task(self: &Arc<Self>, session: &str, by: &Reporter) -> Result<()> {
        let Reporter { workspace, lane, origin } = by;
        if workspace.config().lifecycle.on_task_end.forks()
            || workspace.check_room_for_task(lane).is_err()
        {
            return Ok(());
        }
        let id = Some(session.to_owned()).filter(|id| !id.is_empty());
        let agent = Some(origin.actor.agent.clone());
        let options = TaskOptions { agent, id, ..TaskOptions::default() };
        let task = Arc::downgrade(&self.start_task(workspace.clone(), options, origin)?.open);
        self.sessions.tasks.lock().push(task.clone());
        let daemon = self.clone();
        let watch = move || {
            while task.strong_count() > 0 {
                std::thread::sleep(LOOK_FOR_HARNESS_EVERY);
                daemon.end_deserted_tasks(&process::own());
            }
        };
        crate::threads::spawn("session", watch).map(drop)
    }

    /// Ends the tasks that sessions have started and that none is at work in.
    fn end_deserted_tasks(self: &Arc<Self>, origin: &Arc<Origin>) {
        let mut tasks = self.sessions.tasks.lock();
        tasks.retain(|task| task.strong_count() > 0);
        let open = Vec::from_iter(tasks.iter().filter_map(Weak::upgrade));
        drop(tasks);
        for task in &open {
            if let Some(ending) = self.sessions.ending_of(task) {
                // Another thread may have been first.
                drop(self.end_task(task, ending, origin));
            }
        }
    }
}
