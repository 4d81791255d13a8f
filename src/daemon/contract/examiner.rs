//! Checks one workspace's contract as one agent would meet it, and mends what it can.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::api::{Environment, Finding, Verdict};
use crate::audit::{Field, Origin, kind};
use crate::config::contract::{Item, OnDrift};
use crate::config::{Agent, SandboxMode, WorkspaceConfig, rebuilder};
use crate::contract::{self, Confined, Ran, Secrets, Shell, Surroundings};
use crate::daemon::Daemon;
use crate::daemon::tasks::RunMount;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::store::Seq;
use crate::workspace::Workspace;
use crate::workspace::contract::{Activity, Inspection, Moment};

const TIME_TO_REBUILD: Duration = Duration::from_hours(6);
/// How long a start waits for another task that is rewriting what it needs.
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(30);
const TRIES_TO_MARK: usize = 5;
/// A path that is back can show the next fault: a symlink, then its target, then its version.
const ROUNDS_OF_RECOVERY: usize = 4;

#[derive(Clone)]
pub struct Examiner {
    pub daemon: Arc<Daemon>,
    pub workspace: Arc<Workspace>,
    /// It stays, whatever becomes of the workspace's.
    pub config: Arc<WorkspaceConfig>,
    pub agent: Agent,
    /// The caller's.
    pub env: Arc<Environment>,
    /// In no step, so that `undo` leaves a recovery alone.
    pub origin: Arc<Origin>,
    /// The state that the task began with, which stands in for green.
    pub start: Option<Seq>,
}

/// The agent's sandbox. Its mount is made for the first command.
pub struct Sandbox<'a> {
    examiner: &'a Examiner,
    /// Whose view it has.
    agent: String,
    env: Environment,
    mount: OnceCell<Arc<RunMount>>,
}

impl Shell for Sandbox<'_> {
    fn mode(&self) -> SandboxMode {
        self.examiner.agent.sandbox.mode()
    }

    fn run(&self, script: &str, arguments: &[&str], timeout: Duration) -> Result<Ran> {
        let Examiner { daemon, workspace, config, agent, origin, .. } = self.examiner;
        let mount = match (daemon.guards.plain_mount(workspace, &self.agent), self.mount.get()) {
            (Some(dir), _) => dir,
            (None, Some(mount)) => mount.dir.clone(),
            (None, None) => {
                let mount = daemon.run_mount(workspace, &self.agent, origin)?;
                self.mount.get_or_init(|| mount).dir.clone()
            }
        };
        let store = RawPath::from(daemon.workspaces.store.home().dir());
        let (root, config) = (config.root.clone(), agent.sandbox.clone());
        Confined { config, store, mount, root, is_read_only: false }
            .run(&self.env, script, arguments, timeout)
    }
}

impl Examiner {
    pub fn items(&self) -> Vec<&Item> {
        self.config.contract.items.iter().collect()
    }

    pub fn secrets(&self) -> Result<Secrets> {
        let (config, host) = (&self.config, &mut self.workspace.host()?);
        Ok(Secrets::read(&config.contract, config.root.as_ref(), &self.env, host))
    }

    pub fn sandbox(&self, agent: String, variables: Environment) -> Sandbox<'_> {
        Sandbox { examiner: self, agent, env: self.env.with(variables), mount: OnceCell::new() }
    }

    pub fn inspect(&self, items: &[&Item]) -> Result<Inspection> {
        if items.iter().all(|item| contract::needs_only_files(item)) {
            return self.inspect_files(items);
        }
        let secrets = &self.secrets()?;
        let shell = &self.sandbox(self.agent.name.clone(), secrets.values());
        let view = self.workspace.view(&self.agent.name)?;
        self.workspace.inspect(items, &view, Some(Surroundings { shell, env: &shell.env, secrets }))
    }

    pub fn inspect_files(&self, items: &[&Item]) -> Result<Inspection> {
        self.workspace.inspect(items, &*self.workspace.view(&self.agent.name)?, None)
    }

    pub fn verdict(&self, inspection: &Inspection) -> Verdict {
        contract::verdict(&self.config, &inspection.results).with_green(self.workspace.green())
    }

    /// Checks everything. It adds a warning for each pinned value that has changed since green.
    pub fn inspect_all(&self) -> Result<Inspection> {
        let mut inspection = self.inspect(&self.items())?;
        let fingerprints = self.secrets()?.fingerprints(self.daemon.workspaces.store.home())?;
        let changed = self.workspace.changed_since_green(&fingerprints);
        for (item, result) in self.items().into_iter().zip(&mut inspection.results) {
            let has_changed = item.need.pin().is_some_and(|pin| changed.contains(&pin.key));
            result.warnings.extend(has_changed.then(|| Finding {
                key: item.key.clone(),
                item: item.key.clone(),
                expected: "the value that it had at green".into(),
                found: "another".into(),
                fix: "if that is meant, run `wardfs green`".into(),
                path: None,
            }));
        }
        Ok(inspection)
    }

    /// The check before a start. Red is recorded, and is an error.
    pub fn gate(
        &self,
        when: &'static str,
        parent: Option<&Workspace>,
    ) -> Result<(Inspection, Verdict)> {
        let (began, grace) = (Instant::now(), self.config.contract.grace());
        let mut inspection = self.inspect_all()?;
        let is_being_rewritten = |inspection: &Inspection| {
            let violated = inspection.violated().map(|result| (result, 0));
            self.workspace.activity(violated, Moment::Apart(None), grace).contains(&Activity::Busy)
        };
        if is_being_rewritten(&inspection) {
            while is_being_rewritten(&inspection) && began.elapsed() < WAIT_FOR_OTHERS {
                std::thread::sleep(grace.min(WAIT_FOR_OTHERS) / 8);
            }
            inspection = self.inspect_all()?;
        }
        let verdict = match self.config.contract.on_drift {
            OnDrift::Rollback => self.recover(&mut inspection)?,
            _ => self.verdict(&inspection),
        };
        if verdict.is_green() {
            return Ok((inspection, verdict));
        }
        for workspace in parent.into_iter().chain([&*self.workspace]) {
            workspace.record_results(
                kind::CHECK,
                verdict.payload(when),
                &inspection.results,
                &self.origin,
            )?;
        }
        let name = parent.map_or(&self.config.name, |parent| &parent.identity.name);
        let hint = "follow each fix; what you mend in the root comes in with the next task or sync";
        Err(verdict.refusal(format!("the contract of {name} is red")).hint(hint))
    }

    pub fn record(
        &self,
        verdict: &Verdict,
        when: &'static str,
        inspection: &Inspection,
    ) -> Result<()> {
        let payload = verdict.payload(when);
        self.workspace
            .record_results(kind::CHECK, payload, &inspection.results, &self.origin)
            .map(drop)
    }

    /// Restores the violated paths, and checks their items again.
    pub fn recover(&self, inspection: &mut Inspection) -> Result<Verdict> {
        let (mut restored, mut from) = (Vec::new(), Vec::new());
        if inspection.is_green() {
            return Ok(self.verdict(inspection));
        }
        let steps = self.workspace.steps_on_damage(inspection)?;
        let (workspace, items) = (&self.workspace, self.items());
        let view = workspace.view(&self.agent.name)?;
        for seq in workspace.green().into_iter().chain(self.start) {
            for _ in 0..ROUNDS_OF_RECOVERY {
                let paths =
                    workspace.restore_violated(&items, &view, inspection, seq, &self.origin)?;
                if paths.is_empty() {
                    break;
                }
                self.inspect_again(inspection, |result| !result.violations.is_empty())?;
                restored.extend(paths);
                from.push(snapshot_id(seq));
            }
        }
        from.dedup();
        let mut verdict = self.verdict(inspection);
        if restored.is_empty() {
            return Ok(verdict);
        }
        restored.sort_unstable();
        restored.dedup();
        let payload = (verdict.payload("recovery").with("restored", &restored[..]))
            .with("from", Field::Texts(from))
            .with("steps", Field::Texts(steps.iter().map(u64::to_string).collect()));
        self.workspace.record_results(kind::RECOVER, payload, &inspection.results, &self.origin)?;
        (verdict.restored, verdict.damaged_steps) = (restored, steps);
        Ok(verdict)
    }

    fn inspect_again(
        &self,
        inspection: &mut Inspection,
        is_due: impl Fn(&contract::Checked) -> bool,
    ) -> Result<()> {
        let mut items = self.items();
        items.retain(|item| {
            inspection.results.iter().any(|old| old.item == item.key && is_due(old))
        });
        for new in self.inspect(&items)?.results {
            inspection
                .results
                .iter_mut()
                .filter(|old| old.item == new.item)
                .for_each(|old| *old = new.clone());
        }
        Ok(())
    }

    /// Runs the `rebuild` command of each item that does not hold, and returns those that succeeded.
    pub fn rebuild(&self, inspection: &mut Inspection) -> Result<Vec<String>> {
        let sandbox = self.sandbox(rebuilder(&self.agent.name), self.secrets()?.values());
        let (mut rebuilt, mut failures) = (Vec::new(), Vec::new());
        for (item, result) in self.items().into_iter().zip(&inspection.results) {
            let Some(command) = item.rebuild.as_ref().filter(|_| result.is_lacking) else {
                continue;
            };
            match sandbox.run(command, &[], TIME_TO_REBUILD)?.failure() {
                None => rebuilt.push(item.key.clone()),
                Some(found) => failures.push(contract::failed_rebuild(item, &found)),
            }
        }
        drop(sandbox);
        if !rebuilt.is_empty() || !failures.is_empty() {
            *inspection = self.inspect_all()?;
        }
        // What a command left half-made may look whole.
        for (item, result) in self.items().into_iter().zip(&mut inspection.results) {
            let findings =
                if item.is_optional { &mut result.warnings } else { &mut result.violations };
            findings.extend(failures.iter().filter(|failure| failure.item == item.key).cloned());
        }
        Ok(rebuilt)
    }

    /// Marks a state green that was found to be so. If it has changed since, its files are checked
    /// again; probes are not, since they may be what changes it.
    pub fn mark_green(&self, mut inspection: Inspection) -> Result<Seq> {
        let fingerprints = self.secrets()?.fingerprints(self.daemon.workspaces.store.home())?;
        for _ in 0..TRIES_TO_MARK {
            let (config, origin) = (&self.config, &self.origin);
            if let Some(seq) =
                self.workspace.mark_green(config, &inspection, fingerprints.clone(), origin)?
            {
                return Ok(seq);
            }
            let again = self.inspect_files(&self.items())?;
            if !again.is_green() {
                break;
            }
            inspection.seq = again.seq;
        }
        let cause = "what the contract requires keeps changing, so no state was marked green";
        Err(Error::new(Reason::MountBusy, cause)
            .hint("try again once the tools at work have finished"))
    }
}
