//! The check before a task or a mount.

use std::sync::Arc;

use super::watch::Watch;
use super::{Examiner, Posted};
use crate::api::{Environment, Mount, Verdict};
use crate::audit::{Origin, mask};
use crate::config::{Agent, SandboxMode};
use crate::daemon::Daemon;
use crate::daemon::tasks::{OpenTask, TaskOptions};
use crate::error::Result;
use crate::path::RawPath;
use crate::view::View;
use crate::workspace::Workspace;
use crate::workspace::contract::Inspection;

/// A contract that was found green, with what the check has to say.
pub struct Cleared {
    examiner: Examiner,
    inspection: Inspection,
    verdict: Verdict,
}

impl Cleared {
    /// In sentences. Unless they are for the owner, only as far as the agent's view shows them.
    pub fn warnings(&self, is_for_owner: bool) -> Vec<String> {
        let Examiner { workspace, agent, .. } = &self.examiner;
        let told = |view: Arc<View>| match is_for_owner {
            true => self.verdict.clone(),
            false => self.verdict.clone().seen_through(&view),
        };
        let told = workspace.view(&agent.name).map(told).unwrap_or_default();
        told.mended().into_iter().chain(told.warnings.iter().map(ToString::to_string)).collect()
    }

    /// Adds a warning for each external path that a run's sandbox will not show.
    fn look_from_the_sandbox(&mut self) -> Result<()> {
        let shell = self.examiner.sandbox(self.examiner.agent.name.clone(), Environment::default());
        for result in &self.inspection.results {
            self.verdict.warnings.extend(result.out_of_sight(&shell)?);
        }
        Ok(())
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
        let mut watch = Watch::new(self.examiner, self.inspection);
        watch.task = Arc::downgrade(task);
        Posted::new(watch, None).map(Some)
    }

    pub fn guard_mount(self, dir: &RawPath) -> Result<Posted> {
        if !self.verdict.checked.is_empty() {
            self.examiner.record(&self.verdict, "mount", &self.inspection)?;
        }
        Posted::new(Watch::new(self.examiner, self.inspection), Some(dir.clone()))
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
    pub(in crate::daemon) fn examiner_outside_runs(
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

    /// Before a task's fork is made: a parent whose files are red is recovered, or refuses the task.
    pub(in crate::daemon) fn gate_parent(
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
    pub(in crate::daemon) fn gate_task(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        parent: Option<&Workspace>,
        agent: &Agent,
        options: &TaskOptions,
        origin: &Origin,
    ) -> Result<Cleared> {
        let env = options.env.clone();
        let mut examiner = match options.is_confined() {
            true => self.examiner(workspace, agent.clone(), env, origin),
            false => self.examiner_outside_runs(workspace, Some(&agent.name), env, origin)?,
        };
        Arc::make_mut(&mut examiner.origin).task_id =
            options.id.as_deref().map(|id| mask(id).into());
        workspace.empty_session_caches(&examiner.config.contract, &examiner.origin)?;
        let mut cleared = self.gate(examiner, "start", parent)?;
        if options.is_confined() {
            cleared.look_from_the_sandbox()?;
        }
        Ok(cleared)
    }

    pub(in crate::daemon) fn gate_mount(
        self: &Arc<Self>,
        workspace: &Arc<Workspace>,
        agent: &str,
        call: &Mount,
        origin: &Arc<Origin>,
    ) -> Result<Cleared> {
        if !call.is_moved {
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
}
