//! Contracts in the daemon: the guards that watch tasks and mounts, and what others may ask them.

mod examiner;
mod gate;
mod reading;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::Mutex;

pub use self::examiner::Examiner;

use self::watch::Watch;
use super::Daemon;
use crate::api::{Ending, Environment, Verdict};
use crate::config::contract::{Contract, Item, OnDrift};
use crate::contract;
use crate::error::Result;
use crate::path::RawPath;
use crate::workspace::Workspace;
use crate::workspace::contract::{Inspection, Moment};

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

impl Posted {
    fn new(watch: Watch, mount: Option<RawPath>) -> Result<Self> {
        let Examiner { daemon, workspace, agent, env, .. } = watch.examiner.clone();
        let (workspace_id, watch) = (workspace.identity.id.clone(), Mutex::new(Some(watch)));
        let guard = Arc::new(Guard { workspace_id, agent: agent.name, env, mount, watch });
        daemon.guards.0.lock().push(guard.clone());
        let (wakes, woken) = channel::bounded(0);
        let posted =
            Self { daemon: daemon.clone(), guard: guard.clone(), _wakes_its_thread: wakes };
        crate::threads::spawn("contract", move || {
            let mut has_failed = false;
            while woken.recv_timeout(pause(&workspace.config().contract, has_failed))
                == Err(RecvTimeoutError::Timeout)
            {
                let on_duty = daemon.guards.on_duty(&guard.workspace_id);
                has_failed =
                    on_duty.iter().any(|it| Arc::ptr_eq(it, &guard)) && !guard.look(Moment::Timer);
            }
        })?;
        Ok(posted)
    }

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

/// Between a guard's looks. A mount with no contract may yet be given one.
fn pause(contract: &Contract, has_failed: bool) -> Duration {
    match contract.is_empty() || has_failed {
        true => Duration::from_secs(30),
        false => (contract.grace() / 4).clamp(Duration::from_millis(10), Duration::from_secs(1)),
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.daemon.guards.0.lock().retain(|guard| !Arc::ptr_eq(guard, &self.guard));
    }
}

impl Daemon {
    /// The examiner of the task or mount that an agent socket belongs to.
    pub(super) fn examiner_of(&self, workspace: &Workspace, agent: &str) -> Option<Examiner> {
        let mut guards = self.guards.of(&workspace.identity.id);
        guards.retain(|guard| guard.agent == agent);
        let guard = guards.iter().max_by_key(|guard| guard.mount.is_none())?;
        guard.with_watch(|watch| Ok(watch.examiner.clone())).ok()?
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
        Ok(Some(verdict.with_green(workspace.green())))
    }
}
