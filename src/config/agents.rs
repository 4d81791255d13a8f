//! The `agents` section: who works in a workspace, and what each adds to its restrictions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys::{self, Field, Section};
use super::rules::Rules;
use super::schema::valid_name;
use super::values::{check_name, quoted};
use super::yaml::Value;
use super::{Limits, SandboxConfig, ViewConfig, WorkspaceConfig, rebuilder, rebuilds_for};
use crate::error::{Error, Reason, Result};
use crate::text::sort_by_likeness;

/// The name in events when nothing gives one.
const DEFAULT_AGENT: &str = "agent";
/// A rename is weighed under every agent's view.
const MAX_AGENTS: usize = 256;

/// What `agents.<name>` says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentConfig {
    pub view: ViewConfig,
    pub sandbox: SandboxConfig,
    pub limits: Limits,
}

/// An agent's settings, merged with the workspace's.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub name: String,
    pub sandbox: SandboxConfig,
    pub limits: Limits,
}

impl WorkspaceConfig {
    /// The agent of that name, else the default one. With `agents` declared, it must be among them.
    pub fn agent_named(&self, name: Option<&str>) -> Result<Agent> {
        if let Some(agent) =
            name.and_then(rebuilds_for).filter(|agent| rebuilds_for(agent).is_none())
        {
            return Ok(Agent { name: rebuilder(agent), ..self.agent_named(Some(agent))? });
        }
        let only = self.agents.keys().next().filter(|_| self.agents.len() == 1);
        let given = name.or(self.agent.as_deref()).or(only.map(String::as_str));
        let name = given.unwrap_or(DEFAULT_AGENT);
        check_name("agent", name)?;
        let own = match self.agents.get(name) {
            Some(own) => own,
            None if self.agents.is_empty() => &AgentConfig::default(),
            None => return Err(self.no_such_agent(given)),
        };
        Ok(Agent {
            name: name.to_owned(),
            sandbox: self.sandbox.with(&own.sandbox),
            limits: own.limits.within(self.limits),
        })
    }

    /// Refuses to replace `old` if an agent that is at work would be left out. With no `agents` at
    /// all it would be let in, and lose its own restrictions.
    pub fn check_keeps_agent(&self, old: &Self, agent: &str) -> Result<()> {
        let is_dropped = old.agents.contains_key(agent) && !self.agents.contains_key(agent);
        if is_dropped || self.agent_named(Some(agent)).is_err() {
            let cause = format!("the agent {agent} has a mount, but would not be declared");
            let hint = "declare it, or first unmount it and end its task";
            return Err(Error::new(Reason::UnknownAgent, cause).hint(hint));
        }
        Ok(())
    }

    /// Takes what says who may do what. The secret files stay hidden.
    pub fn take_rules(&mut self, from: &Self) {
        let secrets = std::mem::take(&mut self.view.secrets);
        self.view = super::ViewConfig { secrets, ..from.view.clone() };
        (self.agent, self.agents) = (from.agent.clone(), from.agents.clone());
        (self.sandbox, self.limits) = (from.sandbox.clone(), from.limits);
    }

    fn no_such_agent(&self, asked: Option<&str>) -> Error {
        let mut names = Vec::from_iter(self.agents.keys().cloned());
        sort_by_likeness(&mut names, asked);
        let cause = match asked {
            Some(asked) => format!("{} declares no agent named {}", self.name, quoted(asked)),
            None => format!("{} declares several agents", self.name),
        };
        Error::new(Reason::UnknownAgent, cause)
            .hint(format!("pick one with --agent: {}", names.join(", ")))
            .detail("candidates", names)
    }
}

/// Reads a workspace's `agents`, and adds their patterns to its `rules`.
pub(super) fn read(
    workspace: &Section,
    rules: &mut Rules,
) -> Result<BTreeMap<String, AgentConfig>> {
    let mut agents = BTreeMap::new();
    let Some(field) = workspace.get("agents") else { return Ok(agents) };
    let entries = match field.value {
        Value::Map(entries) if entries.len() <= MAX_AGENTS => entries.as_slice(),
        Value::Null(_) => &[],
        _ => return Err(field.wrong(&format!("up to {MAX_AGENTS} names, as in `planner: {{}}`"))),
    };
    for (name, settings) in entries {
        let name = valid_name("agent", Field::new("agents", name))?;
        let agent = Field::new("agents", settings).section(&keys::AGENT)?;
        let view = rules.add_agent(&agent.section("view", &keys::VIEW)?)?;
        let (sandbox, limits) = (SandboxConfig::read(&agent)?, Limits::read(&agent)?);
        agents.insert(name, AgentConfig { view, sandbox, limits });
    }
    match workspace.get("agent") {
        Some(default) if !agents.is_empty() && !agents.contains_key(default.text()?) => {
            Err(default.wrong("one of the names under `agents`"))
        }
        _ => Ok(agents),
    }
}
