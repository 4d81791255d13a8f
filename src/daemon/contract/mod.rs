//! Contracts in the daemon: the gate before a task or a mount, and the guard that watches it.

mod examiner;
mod reading;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::Mutex;

pub use self::examiner::Examiner;

use self::watch::Watch;
use super::Daemon;
use super::tasks::{OpenTask, TaskOptions};
use crate::api::{Environment, Mount, Verdict};
use crate::audit::{Origin, mask};
use crate::config::contract::{Item, OnDrift};
use crate::config::{Agent, SandboxMode};
use crate::contract;
use crate::error::Result;
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::workspace::Workspace;
use crate::workspace::contract::{Inspection, Moment};
use crate::workspace::tasks::Ending;

#[derive(Default)]
pub struct Guards(Mutex<Vec<Arc<Guard>>>);

struct Guard {
    workspace_id: String,
    agent: String,
    env: Arc<Environment>,
    /// None for a task's.
    mount: Option<RawPath>,
    /// None once it is over.
    watch: Mutex<Option<Watch>>,
}

/// A contract that was found green, with what the check has to say.
pub struct Cleared {
    examiner: Examiner,
    inspection: Inspection,
    verdict: Verdict,
}

/// A guard on duty, until this is dropped.
pub struct Posted {
    daemon: Arc<Daemon>,
    guard: Arc<Guard>,
    _wakes_its_thread: Sender<()>,
}

impl Guards {
    fn of(&self, workspace_id: &str) -> Vec<Arc<Guard>> {
        self.0.lock().iter().filter(|guard| guard.workspace_id == workspace_id).cloned().collect()
    }

    /// Those of its tasks, else that of one of its mounts.
    fn on_duty(&self, workspace_id: &str) -> Vec<Arc<Guard>> {
        let (mounts, tasks): (Vec<_>, _) =
            self.of(workspace_id).into_iter().partition(|guard| guard.mount.is_some());
        if tasks.is_empty() { mounts.into_iter().take(1).collect() } else { tasks }
    }

    fn plain_mount(&self, workspace: &Workspace, agent: &str) -> Option<RawPath> {
        self.of(&workspace.identity.id)
            .iter()
            .filter(|guard| guard.agent == agent)
            .find_map(|guard| guard.mount.clone())
    }
}

impl Guard {
    /// False if that failed. The items stay due, so they are checked again by the task's end.
    fn look(&self, moment: Moment) -> bool {
        let looked = self.with_watch(|watch| watch.look(moment, |_| false));
        looked
            .inspect_err(|error| tracing::warn!("a contract could not be checked: {error}"))
            .is_ok()
    }

    fn with_watch<T>(&self, act: impl FnOnce(&mut Watch) -> Result<T>) -> Result<Option<T>> {
        let mut watch = self.watch.lock();
        let Some(watch) = watch.as_mut() else { return Ok(None) };
        // A task keeps the contract that it started with, but a mount follows the workspace's.
        let config = watch.examiner.workspace.config();
        if self.mount.is_some() && !Arc::ptr_eq(&config, &watch.examiner.config) {
            let old = std::mem::replace(&mut watch.examiner.config, config);
            if old.contract != watch.examiner.config.contract {
                let examiner = watch.examiner.clone();
                *watch = Watch::new(examiner.clone(), Inspection::unchecked(&examiner.items()));
                watch.look(Moment::StepEnd, |_| true)?;
            }
        }
        (!watch.examiner.config.contract.is_empty()).then(|| act(watch)).transpose()
    }
}

impl Cleared {
    /// In sentences, as far as the agent's view shows them.
    pub fn warnings(&self) -> Vec<String> {
        let Examiner { workspace, agent, .. } = &self.examiner;
        let seen = workspace.view(&agent.name).map(|view| self.verdict.clone().seen_through(&view));
        let seen = seen.unwrap_or_default();
        seen.mended().into_iter().chain(seen.warnings.iter().map(ToString::to_string)).collect()
    }

    /// What a run's command gets over its own environment.
    pub fn variables(&self) -> Result<Vec<(String, String)>> {
        Ok(self.examiner.secrets()?.values().0.into_iter().collect())
    }

    /// Records the check as part of the task, and watches over that. None without a contract.
    pub fn guard_task(mut self, task: &Arc<OpenTask>) -> Result<Option<Posted>> {
        if self.examiner.config.contract.is_empty() {
            return Ok(None);
        }
        let origin =
            Origin { task_id: Some(task.task.id.clone()), ..Origin::clone(&self.examiner.origin) };
        (self.examiner.origin, self.examiner.start) = (origin.into(), Some(task.task.before));
        self.examiner.record(&self.verdict, "start", &self.inspection)?;
        self.post(None, Arc::downgrade(task)).map(Some)
    }

    pub fn guard_mount(self, dir: &RawPath) -> Result<Posted> {
        if !self.verdict.checked.is_empty() {
            self.examiner.record(&self.verdict, "mount", &self.inspection)?;
        }
        self.post(Some(dir.clone()), Default::default())
    }

    fn post(self, mount: Option<RawPath>, task: std::sync::Weak<OpenTask>) -> Result<Posted> {
        let Examiner { daemon, workspace, agent, env, .. } = self.examiner.clone();
        let mut watch = Watch::new(self.examiner, self.inspection);
        watch.task = task;
        let (workspace_id, watch) = (workspace.identity.id.clone(), Mutex::new(Some(watch)));
        let guard = Arc::new(Guard { workspace_id, agent: agent.name, env, mount, watch });
        daemon.guards.0.lock().push(guard.clone());
        let (wakes, woken) = channel::bounded(0);
        let posted =
            Posted { daemon: daemon.clone(), guard: guard.clone(), _wakes_its_thread: wakes };
        let tick = move || {
            let config = workspace.config();
            match config.contract.is_empty() {
                // A mount may yet be given one.
                true => Duration::from_secs(30),
                false => (config.contract.grace() / 4)
                    .clamp(Duration::from_millis(10), Duration::from_secs(1)),
            }
        };
        crate::threads::spawn("contract", move || {
            while woken.recv_timeout(tick()) == Err(RecvTimeoutError::Timeout) {
                if daemon
                    .guards
                    .on_duty(&guard.workspace_id)
                    .iter()
                    .any(|other| Arc::ptr_eq(other, &guard))
                    && !guard.look(Moment::Timer)
                {
                    // The same failure would otherwise fill the log.
                    woken.recv_timeout(Duration::from_secs(5)).unwrap_or_default();
                }
            }
        })?;
        Ok(posted)
    }
}

impl Posted {
    /// The check at a task's end, which may make it a failed one.
    pub fn finish(self, parent: Option<&Workspace>, ending: &mut Ending) -> Option<Verdict> {
        let mut watch = self.guard.watch.lock().take()?;
        let mut verdict = watch.finish(ending);
        let Examiner { workspace, config, origin, .. } = &watch.examiner;
        if let Some(parent) = parent.filter(|_| verdict.is_green() && verdict.drifts.is_empty())
            && let Err(error) = parent.adopt_caches(workspace, &config.contract, origin)
        {
            verdict.drifts.push(format!("the caches were not carried over: {error}"));
        }
        Some(verdict)
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.daemon.guards.0.lock().retain(|guard| !Arc::ptr_eq(guard, &self.guard));
    }
}

impl Daemon {
    /// `env` is the caller's. An agent's own is never taken: its socket leaves it empty, which
    /// stands for that of its run or mount.
    fn examiner(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        agent: Agent,
        env: Environment,
        origin: &Origin,
    ) -> Examiner {
        let env = if env.0.is_empty() {
            let guard = self
                .guards
                .of(&workspace.identity.id)
                .into_iter()
                .rfind(|guard| guard.agent == agent.name);
            guard.map_or_else(|| Environment::current().into(), |guard| guard.env.clone())
        } else {
            env.into()
        };
        let origin = Origin { actor: origin.actor.clone(), ..Origin::default() }.into();
        let (daemon, workspace, config) = (self.clone(), workspace.clone(), workspace.config());
        Examiner { daemon, workspace, config, agent, env, origin, start: None }
    }

    /// For a command outside any run, which has the agent's view and sandbox. It may be a program
    /// that another agent wrote, so it is `trusted` only if they all are.
    pub(super) fn examiner_outside_runs(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        agent: Option<&str>,
        env: Environment,
        origin: &Origin,
    ) -> Result<Examiner> {
        let config = workspace.config();
        let first = config.agents.keys().next().map(String::as_str);
        let mut agent = config.agent_named(agent.or(config.agent.as_deref()).or(first))?;
        let least = config.sandbox_for_checks().mode().min(SandboxMode::Workspace);
        agent.sandbox.mode = Some(agent.sandbox.mode().max(least));
        Ok(self.examiner(workspace, agent, env, origin))
    }

    /// The examiner of the task or mount that an agent socket belongs to.
    pub(super) fn examiner_of(&self, workspace: &Workspace, agent: &str) -> Option<Examiner> {
        let mut guards = self.guards.of(&workspace.identity.id);
        guards.retain(|guard| guard.agent == agent);
        let guard = guards.iter().max_by_key(|guard| guard.mount.is_none())?;
        guard.with_watch(|watch| Ok(watch.examiner.clone())).ok()?
    }

    /// Before a task's fork is made: a parent whose files are red is recovered, or refuses the task.
    pub(super) fn gate_parent(
        self: &Arc<Self>,
        parent: &Arc<Workspace>,
        agent: &Agent,
        options: &TaskOptions,
        origin: &Origin,
    ) -> Result<Vec<String>> {
        match self.contract_status(parent)? {
            Some(status) if !status.is_green() => {
                Ok(self.gate_task(parent, None, agent, options, origin)?.verdict.mended())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A refusal is also recorded in `parent`, since the fork that was made for the task may not last.
    pub(super) fn gate_task(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        parent: Option<&Workspace>,
        agent: &Agent,
        options: &TaskOptions,
        origin: &Origin,
    ) -> Result<Cleared> {
        let env = options.env.clone();
        let mut examiner = match options.leader {
            Some(_) => self.examiner(workspace, agent.clone(), env, origin),
            None => self.examiner_outside_runs(workspace, Some(&agent.name), env, origin)?,
        };
        Arc::make_mut(&mut examiner.origin).task_id =
            options.id.as_deref().map(|id| mask(id).into());
        workspace.empty_session_caches(&examiner.config.contract, &examiner.origin)?;
        self.gate(examiner, "start", parent)
    }

    pub(super) fn gate_mount(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        agent: &str,
        call: &Mount,
        origin: &Arc<Origin>,
    ) -> Result<Cleared> {
        if !call.is_moved && !workspace.config().contract.is_empty() {
            self.reread_contract(workspace, origin)?;
        }
        let examiner =
            self.examiner_outside_runs(workspace, Some(agent), call.env.clone(), origin)?;
        if !call.is_moved {
            return self.gate(examiner, "mount", None);
        }
        let inspection = examiner.inspect_files(&examiner.items())?;
        Ok(Cleared { examiner, inspection, verdict: Verdict::default() })
    }

    /// Fails if the contract is red. It then records that.
    fn gate(
        &self,
        examiner: Examiner,
        when: &'static str,
        parent: Option<&Workspace>,
    ) -> Result<Cleared> {
        let (inspection, verdict) = match examiner.config.contract.is_empty() {
            true => Default::default(),
            false => examiner.gate(when, parent)?,
        };
        Ok(Cleared { examiner, inspection, verdict })
    }

    /// Call this once a step's closing event is recorded, holding no lock. It checks the items
    /// whose paths have changed, and acts on a drift as `on-drift` says.
    pub(super) fn step_ended(&self, workspace: &Workspace) {
        for guard in self.guards.on_duty(&workspace.identity.id) {
            guard.look(Moment::StepEnd);
        }
    }

    /// Why the agent's next tool call must not go ahead, as far as its view shows it. It also checks
    /// the violated items again, so the answer is none once they are mended.
    pub(super) fn red_now(
        &self,
        workspace: &Arc<Workspace>,
        agent: &str,
    ) -> Result<Option<Verdict>> {
        let mut guards = self.guards.on_duty(&workspace.identity.id);
        guards.sort_by_key(|guard| guard.agent != agent);
        let look = |watch: &mut Watch| {
            watch.look(Moment::StepEnd, |old| !old.violations.is_empty())?;
            let blocks = watch.is_red() && watch.examiner.config.contract.on_drift != OnDrift::Warn;
            Ok(blocks.then(|| watch.verdict()))
        };
        let verdict = match guards.first() {
            Some(guard) => guard.with_watch(look)?.flatten(),
            None if workspace.config().contract.on_drift == OnDrift::Warn => None,
            None => self.contract_status(workspace)?.filter(|verdict| !verdict.is_green()),
        };
        verdict.map(|verdict| Ok(verdict.seen_through(&*workspace.view(agent)?))).transpose()
    }

    /// The workspace's files as they are now, and the rest as last found. None without a contract.
    pub(super) fn contract_status(&self, workspace: &Arc<Workspace>) -> Result<Option<Verdict>> {
        let config = workspace.config();
        if config.contract.is_empty() {
            return Ok(None);
        }
        let is_inside =
            |item: &&Item| contract::needs_only_files(item) && item.need.is_in_workspace();
        let (inside, others): (Vec<_>, Vec<_>) = config.contract.items.iter().partition(is_inside);
        let (mut rest, known) = (Inspection::unchecked(&others), workspace.known_violations());
        for result in &mut rest.results {
            result
                .violations
                .extend(known.iter().filter(|finding| finding.item == result.item).cloned());
        }
        let now = workspace.inspect(&inside, &workspace.shared_view(), None)?;
        let verdict = contract::verdict(&config, now.results.iter().chain(&rest.results));
        Ok(Some(Verdict { green: workspace.green().map(snapshot_id), ..verdict }))
    }
}
