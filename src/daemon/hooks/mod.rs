//! The sessions of harnesses, as their hooks report them.

mod advice;
mod pen;
mod session;
mod speaker;

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use self::session::Session;
use super::Daemon;
use super::tasks::{OpenTask, TaskOptions};
use crate::api::{Advice, Ending, Happening, Hook, MAX_HOOK_NAME_BYTES};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::error::{Error, Reason, Result};
use crate::process;
use crate::workspace::Workspace;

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
    fn find(&self, Reporter { workspace, lane, origin }: &Reporter, call: &Hook) -> Arc<Known> {
        let (workspace_id, head, id) = (&workspace.identity.id, workspace.head(), &call.session);
        let mut open = self.open.lock();
        let is_it = |it: &Arc<Known>| it.id == *id && it.is_in(workspace_id, lane);
        let known = open.iter().rposition(is_it).map(|at| open.remove(at)).unwrap_or_else(|| {
            Arc::new(Known {
                workspace_id: workspace_id.clone(),
                lane: lane.clone(),
                id: id.clone(),
                process: Mutex::default(),
                session: Mutex::new(Session::new(call, head)),
            })
        });
        // Another process may have resumed it.
        let is_lost = known.process.lock().is_none() || !known.is_alive();
        if is_lost && matches!(lane, Lane::Agent(_)) {
            *known.process.lock() = process::caller_of(origin.actor.pid);
        }
        if open.len() == MOST_SESSIONS {
            // A session that is forgotten counts as dead, so one that is merely idle goes last.
            let has_ended = |it: &Arc<Known>| it.session.try_lock().is_some_and(|it| it.has_ended);
            let is_sibling = |it: &Arc<Known>| it.is_in(workspace_id, lane);
            let spare =
                open.iter().position(has_ended).or_else(|| open.iter().position(is_sibling));
            open.remove(spare.unwrap_or(0));
        }
        open.push(known.clone());
        known
    }

    fn all_in(&self, workspace: &Workspace, lane: &Lane) -> Vec<Arc<Known>> {
        self.open
            .lock()
            .iter()
            .filter(|it| it.is_in(&workspace.identity.id, lane))
            .cloned()
            .collect()
    }

    /// Ends the calls of harnesses that have died, which would take a share in all that follows.
    fn give_up_dead(&self, by: &Reporter, going_on: Option<&String>) -> Result<()> {
        for known in
            self.all_in(&by.workspace, &by.lane).iter().filter(|it| Some(&it.id) != going_on)
        {
            let session = known.session.try_lock().filter(|it| it.has_open_calls());
            session.filter(|_| !known.is_alive()).map(|mut it| it.give_up_all(by)).transpose()?;
        }
        Ok(())
    }

    /// None while a session is at work in it. The last that was heard of decides how it ends.
    fn ending_of(&self, task: &OpenTask) -> Option<Ending> {
        let own = self.all_in(&task.workspace, &task.lane);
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
    fn is_in(&self, workspace_id: &str, lane: &Lane) -> bool {
        self.lane == *lane && self.workspace_id == workspace_id
    }

    fn is_alive(&self) -> bool {
        self.process.lock().is_none_or(|pid| process::parent_of(pid).is_some())
    }
}

/// They are kept in memory, and any agent may send them.
fn check_names(call: &Hook) -> Result<()> {
    let mut names = vec![&call.harness, &call.session];
    names.extend(call.subagent.iter().flat_map(|it| it.name.iter().chain([&it.id])));
    match &call.happening {
        Happening::ToolCall { call, .. } => names.extend([&call.id, &call.tool]),
        Happening::ToolResult { call, started, .. } => {
            names.extend(started.iter().chain([&call.id]))
        }
        _ => {}
    }
    if names.iter().all(|name| name.len() <= MAX_HOOK_NAME_BYTES) {
        return Ok(());
    }
    let cause = format!("a hook's id or name is over {MAX_HOOK_NAME_BYTES} bytes");
    Err(Error::new(Reason::BadUsage, cause).hint("shorten it"))
}

impl Daemon {
    pub(super) fn hook(self: &Arc<Self>, call: Hook, by: &Reporter) -> Result<Advice> {
        let is_start = matches!(call.happening, Happening::SessionStart { .. });
        let is_end = call.happening == Happening::SessionEnd;
        let mut warning = None;
        check_names(&call)?;
        self.sessions.give_up_dead(by, (!is_start).then_some(&call.session))?;
        if is_start && matches!(by.lane, Lane::Agent(_)) {
            self.end_deserted_tasks(&by.origin);
            let known = self.sessions.find(by, &call);
            // A hook that is installed twice waits here, and then finds the task.
            let mut session = known.session.lock();
            session.has_ended = false;
            let failure = self.start_sessions_task(&call.session, by).err();
            warning = failure.map(|error| format!("this session is in no task: {error}"));
        }
        let advice = self.sessions.find(by, &call).session.lock().hear(call, by, self);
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
