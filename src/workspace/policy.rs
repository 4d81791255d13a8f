//! The configuration in force with its compiled views, and replacing it under live mounts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Workspace;
use super::session;
use super::state::{Commit, State};
use super::usage::Cap;
use crate::audit::{Field, Origin, Payload, kind};
use crate::config::{WorkspaceConfig, rebuilds_for};
use crate::error::Result;
use crate::path::RawPath;
use crate::view::{Class, View};

pub struct Policy {
    pub config: Arc<WorkspaceConfig>,
    /// The workspace's own rules, which hold for every agent.
    pub shared: Arc<View>,
    agents: BTreeMap<String, Arc<View>>,
    /// The policy under which `rebuild` commands run, if the contract has any.
    rebuilding: Option<Box<Self>>,
    pub caps: Vec<Cap>,
}

impl Policy {
    pub fn new(config: WorkspaceConfig) -> Result<Self> {
        let shared = Arc::new(View::new(&config.view)?);
        let mut agents = BTreeMap::new();
        for (name, agent) in &config.agents {
            agents.insert(name.clone(), Arc::new(shared.for_agent(name, &agent.view)?));
        }
        let rebuilding = config.for_rebuilds().map(Self::new).transpose()?.map(Box::new);
        Ok(Self {
            caps: Cap::all_of(&config),
            config: Arc::new(config),
            shared,
            agents,
            rebuilding,
        })
    }

    pub fn has_agents(&self) -> bool {
        !self.agents.is_empty()
    }

    /// For a name that `agent_named` has accepted.
    pub fn view_of(&self, agent: &str) -> &Arc<View> {
        match (rebuilds_for(agent), &self.rebuilding) {
            (Some(agent), Some(rebuilding)) => rebuilding.view_of(agent),
            (own, _) => self.agents.get(own.unwrap_or(agent)).unwrap_or(&self.shared),
        }
    }

    /// Every view that a mount can have.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let shared = self.agents.is_empty().then_some(&self.shared);
        self.agents.values().chain(shared).map(|view| &**view)
    }

    /// Whether no agent may see a path.
    pub fn hides(&self, path: &RawPath, is_dir: bool) -> bool {
        self.views().all(|view| view.standing(path, is_dir).class() == Class::Hidden)
    }

    /// The views of the other agents.
    pub fn other_views(&self, own: &View) -> impl Iterator<Item = &View> + use<'_> {
        let own = own.id();
        self.agents.values().map(|view| &**view).filter(move |view| view.id() != own)
    }

    pub fn rate_limit_of(&self, agent: &str) -> Option<u32> {
        let own = self.config.agents.get(agent).and_then(|own| own.limits.rate_limit);
        own.into_iter().chain(self.config.limits.rate_limit).min()
    }

    pub fn gives_same_view(&self, other: &Self, agent: &str) -> bool {
        let [own, others] = [self, other].map(|p| p.config.agents.get(agent).map(|a| &a.view));
        self.config.view == other.config.view && own == others
    }

    /// Every rule and limit, in words.
    fn rules(&self) -> BTreeSet<String> {
        let views = self.views().flat_map(View::rules).map(str::to_owned);
        let of_agents = self.config.agents.iter().flat_map(|(name, agent)| {
            agent.limits.rules().map(move |rule| format!("{rule} (agent {name})"))
        });
        views.chain(self.config.limits.rules()).chain(of_agents).collect()
    }
}

impl Workspace {
    /// It takes no lock that a holder of the state's must avoid.
    pub(super) fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    pub fn config(&self) -> Arc<WorkspaceConfig> {
        self.policy.read().config.clone()
    }

    /// What an agent sees. Fails for one that the workspace does not declare.
    pub fn view(&self, agent: &str) -> Result<Arc<View>> {
        let policy = self.policy();
        policy.config.agent_named(Some(agent))?;
        Ok(policy.view_of(agent).clone())
    }

    /// The rules that hold for every agent.
    pub fn shared_view(&self) -> Arc<View> {
        self.policy.read().shared.clone()
    }

    /// Changes the stored configuration, and returns once every mount obeys it. Says whether
    /// anything changed. The name and the root stay.
    pub fn reconfigure(
        &self,
        origin: &Arc<Origin>,
        edit: impl FnOnce(&mut WorkspaceConfig),
    ) -> Result<bool> {
        let caught_up = self.settled(|state| {
            let changed = self.reconfigure_locked(state, origin, edit)?;
            Ok(changed.then(|| state.watchers.barrier()))
        })?;
        let Some(caught_up) = caught_up else { return Ok(false) };
        caught_up.wait();
        // Commands that load no workspace read the database's copy.
        self.store.checkpoint().map(|()| true)
    }

    /// The same for a holder of the lock, who then waits for `state.watchers.barrier()`.
    pub(super) fn reconfigure_locked(
        &self,
        state: &mut State,
        origin: &Arc<Origin>,
        edit: impl FnOnce(&mut WorkspaceConfig),
    ) -> Result<bool> {
        let old = state.policy.clone();
        let mut config = WorkspaceConfig::clone(&old.config);
        edit(&mut config);
        (config.name, config.root) = (old.config.name.clone(), old.config.root.clone());
        config.in_memory = old.config.in_memory;
        if config == *old.config {
            return Ok(false);
        }
        let new = Arc::new(Policy::new(config)?);
        let mut stale = Vec::new();
        for (session, agent) in state.lookups.agents() {
            new.config.check_keeps_agent(&old.config, &agent)?;
            if !new.gives_same_view(&old, &agent) {
                stale.push((session, session::outdated_by(new.view_of(&agent), state, session)?));
            }
        }

        let (before, after) = (old.rules(), new.rules());
        let only_in =
            |one: &BTreeSet<String>, other| Field::Texts(one.difference(other).cloned().collect());
        let payload = Payload::default()
            .with("added", only_in(&after, &before))
            .with("removed", only_in(&before, &after));
        let mut commit = Commit::new(kind::VIEW, payload, origin);
        let stored = serde_json::to_string(&new.config).map_err(std::io::Error::from)?;
        commit.effects.config = Some(stored.into());
        state.commit(commit)?;

        state.counts.take_if(|_| !new.counts_as(&old));
        (state.policy, *self.policy.write()) = (new.clone(), new);
        state.tree.forget_standings();
        for (session, stale) in stale {
            state.withdraw_scratch(session, |_| true);
            stale.into_iter().for_each(|stale| state.watchers.tell(session, stale));
        }
        Ok(true)
    }
}
