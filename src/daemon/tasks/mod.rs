//! What happens at the start and the end of every task, be it a `run` or one under a plain mount.

mod attended;
mod forks;
mod policy;
mod runs;
mod summary;

use std::io::{PipeReader, PipeWriter};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

pub use self::attended::Attended;
pub use self::runs::{RunMount, clear_leftovers};
pub use self::summary::describe_start;

use self::policy::Unused;
use self::runs::{RunMounts, Seat};
use super::Daemon;
use super::contract::Posted;
use crate::api::{Ending, Environment, Results, TaskSummary};
use crate::attribution::Lane;
use crate::audit::Origin;
use crate::config::{Agent, OnTaskEnd, SandboxMode};
use crate::error::{Error, Reason, Result};
use crate::store::catalog;
use crate::text::slug;
use crate::workspace::tasks::{Task, check_task_id};
use crate::workspace::{Held, MergeOptions, Workspace};

/// The most of a workspace's, an agent's or a task's name that goes into a fork's.
const NAME_PART: usize = 14;

#[derive(Default)]
pub struct Tasks {
    open: Mutex<Vec<Arc<OpenTask>>>,
    mounts: RunMounts,
    /// Held while rules or approvals pass between a workspace and its tasks' forks.
    passing_on: Mutex<()>,
}

pub struct OpenTask {
    pub workspace: Arc<Workspace>,
    /// The one that was forked for it.
    pub parent: Option<Arc<Workspace>>,
    pub task: Task,
    /// With the sandbox that it really has.
    pub agent: Agent,
    pub lane: Lane,
    /// A run's mount and socket.
    pub seat: Mutex<Option<Seat>>,
    /// Held, so that the summary can be made however long the task takes.
    before: Mutex<Option<Held>>,
    /// It watches the contract, if there is one.
    guard: Mutex<Option<Posted>>,
    /// As it was when the task began.
    policy: OnTaskEnd,
    stopped_for: OnceLock<String>,
    /// Hangs up when the task must stop or has ended.
    pub bell: PipeReader,
    ringer: Mutex<Option<PipeWriter>>,
}

#[derive(Default)]
pub struct TaskOptions {
    pub agent: Option<String>,
    pub id: Option<String>,
    /// The process whose descendants a run's task is for.
    pub leader: Option<u32>,
    /// The leader works in the mount itself, with no sandbox, and may lead other agents' tasks too.
    pub is_program: bool,
    pub fresh: bool,
    pub sandbox: Option<SandboxMode>,
    pub env: Environment,
}

impl TaskOptions {
    pub fn is_confined(&self) -> bool {
        self.leader.is_some() && !self.is_program
    }

    fn lane(&self, agent: &str) -> Lane {
        match self.leader {
            Some(pid) if self.is_program => Lane::Program(pid, agent.to_owned()),
            Some(pid) => Lane::Run(pid),
            None => Lane::Agent(agent.to_owned()),
        }
    }
}

pub struct Begun {
    pub open: Arc<OpenTask>,
    /// For a run's command. They reach it on no command line, and are recorded nowhere.
    pub variables: Vec<(String, String)>,
    pub warnings: Vec<String>,
}

impl OpenTask {
    /// Makes the task fail. A `run` ends its command, gives the reason, and exits with 125.
    pub fn stop(&self, reason: impl Into<String>) {
        self.stopped_for.get_or_init(|| reason.into());
        self.ringer.lock().take();
    }

    /// Whether `on_task_end` was to do something with these results, and could not.
    pub fn has_missed_policy(&self, summary: &TaskSummary) -> bool {
        !summary.failed && summary.outcome == Results::Kept && self.policy != OnTaskEnd::Keep
    }

    pub fn stopped_for(&self) -> Option<&str> {
        self.stopped_for.get().map(String::as_str)
    }
}

impl Tasks {
    pub fn of(&self, workspace_id: &str) -> Vec<Arc<OpenTask>> {
        let open = self.open.lock();
        open.iter().filter(|open| open.workspace.identity.id == workspace_id).cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.open.lock().is_empty()
    }

    /// False if another caller was first to end it.
    fn claim(&self, task: &Arc<OpenTask>) -> bool {
        self.open.lock().extract_if(.., |open| Arc::ptr_eq(open, task)).count() > 0
    }
}

/// Brings in the user's edits, and returns what there is to say about that.
fn sync(workspace: &Arc<Workspace>, origin: &Arc<Origin>) -> Result<Vec<String>> {
    if workspace.config().root.is_none() {
        return Ok(Vec::new());
    }
    let merged = workspace.sync_unless_red(&workspace.config(), MergeOptions::default(), origin)?;
    let Some(first) = merged.conflicts.first() else { return Ok(merged.notes) };
    let name = &workspace.identity.name;
    let cause =
        format!("the root's changes conflict with {name} at {}: {}", first.path, first.reason);
    let hint = format!(
        "`wardfs -w {name} sync` lists all conflicts; add --ours or --theirs to settle them"
    );
    let conflicts = serde_json::to_value(&merged.conflicts).unwrap_or_default();
    Err(Error::new(Reason::SyncConflict, cause).hint(hint).detail("conflicts", conflicts))
}

impl Daemon {
    pub(super) fn start_task(
        self: &Arc<Self>,
        workspace: Arc<Workspace>,
        options: TaskOptions,
        origin: &Arc<Origin>,
    ) -> Result<Begun> {
        options.id.as_deref().map(check_task_id).transpose()?;
        workspace.check_is_active()?;
        let mut warnings = Vec::new();
        if self.reread_configuration(&workspace, origin)? {
            warnings.push("the configuration file has changed, and is now in force".to_owned());
        }
        let mut agent = workspace.config().agent_named(options.agent.as_deref())?;
        agent.sandbox.mode = options.sandbox.or(agent.sandbox.mode);
        let lane = options.lane(&agent.name);

        let policy = workspace.config().lifecycle.on_task_end;
        if policy.forks() {
            options
                .leader
                .map_or_else(|| self.check_no_task_in_fork(&workspace, &agent.name), |_| Ok(()))?;
        }
        if options.fresh || policy.forks() {
            // In the parent, so that a conflict is settled once for all tasks.
            warnings.extend(sync(&workspace, origin)?);
            warnings.extend(self.gate_parent(&workspace, &agent, &options, origin)?);
        }
        let (workspace, parent) = match options.fresh || policy.forks() {
            true => (self.fork_for(&workspace, &agent.name, &options, origin)?, Some(workspace)),
            false => (workspace, None),
        };
        let fork =
            parent.clone().filter(|_| policy.forks()).map(|parent| (workspace.clone(), parent));
        let mut unused = Unused { daemon: self, fork, origin };
        workspace.check_room_for_task(&lane)?;
        match &unused.fork {
            None if parent.is_some() => {}
            None => warnings.extend(sync(&workspace, origin)?),
            Some(_) if options.leader.is_some() => {}
            Some((fork, parent)) => self.move_mounts_to_fork(parent, fork, &agent.name, origin)?,
        }
        let seat = options.leader.map(|_| self.seat(&workspace, &agent.name, &lane, origin));
        let seat = Mutex::new(seat.transpose()?);
        let stays = unused.fork.as_ref().map(|(_, parent)| &**parent);
        let cleared = self.gate_task(&workspace, stays, &agent, &options, origin)?;
        warnings.extend(cleared.warnings(options.leader.is_some()));
        let variables = cleared.variables()?;

        let (bell, ringer) = std::io::pipe()?;
        let actor = crate::audit::Actor { agent: agent.name.clone(), ..origin.actor.clone() };
        let task = workspace.start_task(options.id.as_deref(), lane.clone(), actor.clone())?;
        let before = workspace.at(Some(&format!("@{}", task.before))).inspect_err(|error| {
            drop(workspace.end_task(task.began, &Ending::cut_short(error.cause()), &actor));
        })?;
        let (stopped_for, ringer) = (OnceLock::new(), Mutex::new(Some(ringer)));
        let open = Arc::new(OpenTask {
            workspace,
            parent,
            task,
            agent,
            lane,
            seat,
            guard: Mutex::default(),
            before: Some(before).into(),
            policy,
            stopped_for,
            bell,
            ringer,
        });
        let guard = cleared.guard_task(&open).inspect_err(|error| {
            let ending = Ending::cut_short(error.cause());
            drop(open.workspace.end_task(open.task.began, &ending, &actor));
        });
        *open.guard.lock() = guard?;
        unused.fork = None;
        self.tasks.open.lock().push(open.clone());
        self.equip(&open, origin).inspect_err(|error| {
            drop(self.end_task(&open, Ending::cut_short(error.cause()), origin));
        })?;
        Ok(Begun { open, variables, warnings })
    }

    pub(super) fn end_task(
        self: &Arc<Self>,
        open: &Arc<OpenTask>,
        mut ending: Ending,
        origin: &Arc<Origin>,
    ) -> Result<TaskSummary> {
        if !self.tasks.claim(open) {
            let cause = format!("the task `{}` has ended already", open.task.id);
            return Err(Error::new(Reason::BadUsage, cause));
        }
        let seat = open.seat.lock().take();
        if let Some(reason) = open.stopped_for() {
            (ending.failed, ending.reason) = (true, Some(reason.to_owned()));
        }
        let guard = open.guard.lock().take();
        let contract = guard.and_then(|guard| guard.finish(open.parent.as_deref(), &mut ending));
        let ended = open.workspace.end_task(open.task.began, &ending, &origin.actor);
        open.ringer.lock().take();
        drop(seat);
        let (task, tally) = ended?;
        let before = open.before.lock().take().map_or_else(|| open.workspace.at(None), Ok)?;
        let mut summary = self.summarize(&open.workspace, &before, &task, &tally, &ending)?;
        drop(before);
        summary.parent = open.parent.as_ref().map(|parent| parent.identity.name.clone());
        summary.contract = contract;
        if let Err(error) = self.take_back_approvals(open, &mut summary, origin) {
            tracing::warn!("the approvals of {} were not handed back: {error}", summary.workspace);
        }
        self.apply_policy(open, &mut summary, origin);
        Ok(summary)
    }

    fn reread_configuration(&self, workspace: &Workspace, origin: &Arc<Origin>) -> Result<bool> {
        let Some(mut new) = self.reread(workspace)? else { return Ok(false) };
        self.check_agents_in_forks_stay(workspace, &new)?;
        let changed = workspace.reconfigure(origin, |config| {
            new.view.secrets = std::mem::take(&mut config.view.secrets);
            new.tracked_secrets = std::mem::take(&mut config.tracked_secrets);
            *config = new;
        })?;
        self.pass_on_rules(workspace, origin).map(|()| changed)
    }

    fn fork_for(
        &self,
        parent: &Arc<Workspace>,
        agent: &str,
        options: &TaskOptions,
        origin: &Arc<Origin>,
    ) -> Result<Arc<Workspace>> {
        let parts = [Some(parent.identity.name.as_str()), Some(agent), options.id.as_deref()];
        let part = |text: &str| slug(text, NAME_PART) + "-";
        let stem = String::from_iter(parts.into_iter().flatten().map(part));
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let stem = format!("{}{time}", stem.trim_start_matches('-'));
        let (mut name, mut number) = (stem.clone(), 1);
        loop {
            // A destroyed task's record must go on answering to its name.
            let database = self.workspaces.store.database();
            if database.read(|db| catalog::destroyed(db, &name))?.is_none() {
                match self.workspaces.fork(parent, &name, None, origin) {
                    Err(error) if error.reason() == Reason::WorkspaceExists => {}
                    forked => return Ok(forked?.0),
                }
            }
            number += 1;
            name = format!("{stem}-{number}");
        }
    }
}
