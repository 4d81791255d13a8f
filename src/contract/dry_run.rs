//! Checks a configuration against its plain root, with no workspace and no daemon.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use super::{Checker, Confined, Plain, Ran, Secrets, Shell, Surroundings, shell, verdict};
use crate::api::{Environment, Verdict};
use crate::config::{SandboxConfig, SandboxMode, WorkspaceConfig};
use crate::error::Result;
use crate::home::Home;
use crate::path::RawPath;
use crate::view::View;

pub struct DryRun<'a> {
    pub env: &'a Environment,
    pub store: Option<&'a Home>,
    /// For a machine that cannot make a sandbox, and whose files are all trusted.
    pub is_unconfined: bool,
}

impl DryRun<'_> {
    /// A CI job may install its tools under `/tmp`, which a sandbox replaces.
    pub fn check_in_ci(&self, mut config: WorkspaceConfig) -> Result<Verdict> {
        let dirs = self.env.get("PATH").unwrap_or_default().split(':');
        let tools = dirs.filter(|dir| dir.starts_with("/tmp/")).map(RawPath::from);
        config.sandbox.readable.extend(tools);
        self.check(&config)
    }

    /// With the sandbox that a `run` would have.
    pub fn check(&self, config: &WorkspaceConfig) -> Result<Verdict> {
        // It stands in for a root or a store that there is not.
        let empty = tempfile::tempdir()?;
        let dir = config.root.clone().unwrap_or_else(|| empty.path().into());
        let store = self.store.map(Home::dir).filter(|dir| dir.exists()).unwrap_or(empty.path());
        let (root, mut host) = (config.root.as_ref(), Plain::host(None));
        let secrets = Secrets::read(&config.contract, root, self.env, &mut host);
        let env = &self.env.with(secrets.values());
        let sandbox = Confined {
            config: config.sandbox_for_checks(),
            store: store.into(),
            mount: dir.clone(),
            root: config.root.clone(),
            is_read_only: true,
        };
        let shell = &RootShell { sandbox, env, is_unconfined: self.is_unconfined };
        let mut checker = Checker {
            files: &mut Plain::root(&dir, &config.exclude)?,
            host,
            root,
            view: &View::new(&config.view)?,
            warm: &BTreeSet::new(),
            surroundings: Some(Surroundings { shell, env, secrets: &secrets }),
        };
        Ok(verdict(config, &checker.check_all(&Vec::from_iter(&config.contract.items))?))
    }
}

impl WorkspaceConfig {
    /// The workspace's sandbox. A command may be any agent's program, so it is `trusted` only if
    /// every agent is.
    pub fn sandbox_for_checks(&self) -> SandboxConfig {
        let mut modes = self.agents.values().map(|agent| self.sandbox.with(&agent.sandbox).mode());
        let least = modes.any(|mode| mode > SandboxMode::Trusted).then_some(SandboxMode::Workspace);
        SandboxConfig { mode: Some(self.sandbox.mode()).max(least), ..self.sandbox.clone() }
    }
}

struct RootShell<'a> {
    sandbox: Confined,
    env: &'a Environment,
    is_unconfined: bool,
}

impl Shell for RootShell<'_> {
    fn mode(&self) -> SandboxMode {
        self.sandbox.config.mode()
    }

    fn run(&self, script: &str, arguments: &[&str], timeout: Duration) -> Result<Ran> {
        if self.is_unconfined {
            let mut sh = Command::new("/bin/sh");
            sh.current_dir(self.sandbox.mount.as_path());
            return shell::run(sh, self.env, script, arguments, timeout);
        }
        self.sandbox.run(self.env, script, arguments, timeout).map_err(|error| {
            error.hint("`wardfs doctor` says how to get a sandbox; `--unconfined` does without")
        })
    }
}
