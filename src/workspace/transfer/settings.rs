//! The part of a configuration that travels: what restricts agents. Whatever names a host path,
//! runs a command or loosens the sandbox is the receiving user's to choose.

use std::collections::BTreeSet;

use super::replay::State;
use super::topmost;
use crate::config::{
    AgentConfig, Lifecycle, OnTaskEnd, SandboxConfig, SandboxMode, ViewConfig, WorkspaceConfig,
    check_name,
};
use crate::error::Result;
use crate::path::RawPath;
use crate::transfer::{require, unsound};
use crate::view::Patterns;
use crate::workspace::policy::Policy;

fn only_stricter(sandbox: &SandboxConfig) -> SandboxConfig {
    SandboxConfig {
        mode: sandbox.mode.filter(|mode| *mode != SandboxMode::Trusted),
        network: sandbox.network.filter(|network| !network),
        ..SandboxConfig::default()
    }
}

/// A setting that is not named here stays behind.
pub fn portable(config: &WorkspaceConfig) -> WorkspaceConfig {
    let agent = |(name, own): (&String, &AgentConfig)| {
        let (view, sandbox) = (own.view.clone(), only_stricter(&own.sandbox));
        (name.clone(), AgentConfig { view, sandbox, limits: own.limits })
    };
    WorkspaceConfig {
        name: config.name.clone(),
        version: config.version.clone(),
        agent: config.agent.clone(),
        exclude: config.exclude.clone(),
        view: config.view.clone(),
        tracked_secrets: config.tracked_secrets.clone(),
        sandbox: only_stricter(&config.sandbox),
        agents: config.agents.iter().map(agent).collect(),
        limits: config.limits,
        lifecycle: Lifecycle {
            on_task_end: OnTaskEnd::Keep,
            retention_days: None,
            ..config.lifecycle.clone()
        },
        ..WorkspaceConfig::default()
    }
}

/// The keys of what [`portable`] drops.
pub fn left_out(config: &WorkspaceConfig) -> Vec<String> {
    let kept = portable(config);
    let (given, lifecycle) = (&config.lifecycle, &kept.lifecycle);
    let keys = [
        ("root", config.root.is_some()),
        ("physical.type", config.in_memory),
        ("sandbox", config.sandbox != kept.sandbox || config.agents != kept.agents),
        ("contract", config.contract != kept.contract),
        ("on_task_end", given.on_task_end != lifecycle.on_task_end),
        ("retention_days", given.retention_days.is_some()),
    ];
    keys.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| (*key).to_owned()).collect()
}

/// A sender's configuration, cut down again here and checked.
pub fn admit(json: &str, name: &str) -> Result<WorkspaceConfig> {
    let config = serde_json::from_str(json).map_err(|_| unsound("its settings are malformed"))?;
    let config = WorkspaceConfig { name: name.to_owned(), ..portable(&config) };
    let mut agents = config.agents.keys().chain(&config.agent);
    let rates = config.agents.values().map(|own| own.limits).chain([config.limits]);
    require(
        agents.all(|agent| check_name("agent", agent).is_ok())
            && rates.map(|limits| limits.rate_limit).all(|rate| rate != Some(0))
            && Patterns::new(&config.exclude).is_ok()
            && Policy::new(config.clone()).is_ok(),
        "its settings are malformed",
    )?;
    Ok(config)
}

/// The configuration of a workspace that is new here. `own` has the user's root, and is used whole
/// if a file declared it.
pub fn for_new(sent: &WorkspaceConfig, own: Option<WorkspaceConfig>) -> WorkspaceConfig {
    let mut sent = sent.clone();
    let Some(own) = own else { return sent };
    if own.source.is_some() {
        let WorkspaceConfig { name, tracked_secrets, .. } = sent;
        return WorkspaceConfig { name, tracked_secrets, in_memory: false, ..own };
    }
    // These would show this root's secrets, or let an agent write its `wardfs.yaml`.
    for rules in [&mut sent.view.hidden, &mut sent.view.read_only] {
        rules.retain(|rule| !rule.starts_with('!'));
    }
    WorkspaceConfig { root: own.root, ..sent }
}

/// What the sender hides is hidden here too, since its files may come along. Paths that need it
/// become secret files, because those outlast a change of the configuration's file, and rules do not.
pub fn hide_too(
    config: &mut WorkspaceConfig,
    sent: &WorkspaceConfig,
    states: &[State],
    withheld: &[RawPath],
) -> Result<()> {
    let has_no_file = config.root.is_none() && config.source.is_none();
    let hidden = if has_no_file { sent.view.hidden.clone() } else { Vec::new() };
    add_hidden(config, &ViewConfig { hidden, ..sent.view.clone() });
    let (theirs, own) = (Policy::new(sent.clone())?, Policy::new(config.clone())?);
    let listed = states.iter().flat_map(|state| state.own.iter().chain(&state.base));
    let listed = listed.filter_map(|(path, node)| Some((path, node.as_ref()?.inode.is_dir())));
    let exposed = listed
        .chain(withheld.iter().flat_map(|path| [(path, false), (path, true)]))
        .filter(|&(path, is_dir)| theirs.hides(path, is_dir) && !own.hides(path, is_dir));
    let secrets = topmost(exposed.map(|(path, _)| path.clone()));
    add_hidden(config, &ViewConfig { secrets, ..ViewConfig::default() });
    Ok(())
}

pub fn add_hidden(WorkspaceConfig { view, .. }: &mut WorkspaceConfig, more: &ViewConfig) {
    let known = BTreeSet::from_iter(view.secrets.clone());
    view.secrets.extend(more.secrets.iter().filter(|path| !known.contains(path)).cloned());
    let is_new = |rule: &&String| !rule.starts_with('!') && !view.hidden.contains(rule);
    let new = Vec::from_iter(more.hidden.iter().filter(is_new).cloned());
    view.hidden.extend(new);
}
