//! Showing and setting the rules in force.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Workspace;
use super::import::and_more;
use super::policy::Policy;
use super::session::{self, SNAPSHOTS};
use super::usage::Scope;
use crate::api::{Explanation, Restrictions, ViewChanged, ViewReport};
use crate::audit::Origin;
use crate::config::{FILE_NAME, Source, ViewConfig, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::git;
use crate::path::RawPath;
use crate::store::{Ino, Tree};
use crate::view::{Class, View};

impl Workspace {
    /// With an agent, leaves the others out.
    pub fn describe_views(&self, agent: Option<&str>) -> Result<ViewReport> {
        let mut state = self.state.lock();
        let (policy, counts) = (state.policy.clone(), state.counts()?);
        drop(state);
        let config = &policy.config;
        agent.map(|agent| config.agent_named(Some(agent))).transpose()?;
        let describe = |view: &ViewConfig, rules, limits, scope| Restrictions {
            view: ViewConfig { default: Some(view.default_class()), ..view.clone() },
            rules,
            limits,
            used: policy.caps.iter().zip(&counts).find(|(cap, _)| cap.scope == scope).map(|c| *c.1),
        };
        let rules = Vec::from_iter(policy.shared.rules().map(str::to_owned));
        let wanted = config.agents.iter().filter(|(name, _)| agent.is_none_or(|a| a == *name));
        let agents = wanted.map(|(name, own)| {
            let added = policy.view_of(name).rules().skip(rules.len()).map(str::to_owned).collect();
            (name.clone(), describe(&own.view, added, own.limits, Scope::WritableBy(name.clone())))
        });
        let agents = agents.collect();
        let shared = describe(&config.view, rules, config.limits, Scope::Whole);
        Ok(ViewReport { workspace: self.identity.name.clone(), shared, agents })
    }

    /// Takes from `file` what says who may do what. The secret files stay hidden.
    pub fn set_views(&self, file: WorkspaceConfig, origin: &Arc<Origin>) -> Result<ViewChanged> {
        let (old, mut warnings) = (self.policy(), Vec::new());
        check_is_about(&old.config, &file)?;
        let changed = self.reconfigure(origin, |config| {
            let others = [
                ("exclude", file.exclude != config.exclude),
                ("lifecycle", file.lifecycle != config.lifecycle),
                ("contract", file.contract != config.contract),
            ];
            warnings.extend(others.iter().filter(|(_, differs)| *differs).map(|(what, _)| {
                format!("the file's {what} differs from the workspace's, which stays as it is")
            }));
            warnings.extend(warn_of_other_file(config, &file));
            config.take_rules(&file);
            config.make_own_files_read_only();
        })?;
        warnings.extend(self.policy().warn_of_hiding(&Vec::from_iter(old.views())));
        let state = self.state.lock();
        if state.policy.has_agents() && state.lookups.has_mount_with_own_locks() {
            warnings.push(
                "a mount from before `agents` was declared has locks of its own; mount it anew to share them"
                    .to_owned(),
            );
        }
        drop(state);
        Ok(ViewChanged { changed, report: self.describe_views(None)?, warnings })
    }

    /// Takes the same from its parent's configuration.
    pub fn follow_rules(&self, parent: &WorkspaceConfig, origin: &Arc<Origin>) -> Result<()> {
        let own = self.config();
        let mut wanted = WorkspaceConfig::clone(&own);
        wanted.take_rules(parent);
        if wanted != *own {
            self.reconfigure(origin, |config| config.take_rules(parent))?;
        }
        Ok(())
    }

    /// Says which rule decides a path's class: for an agent, else under the workspace's own rules.
    pub fn explain(&self, path: &RawPath, agent: Option<&str>) -> Result<Explanation> {
        let view = agent.map_or_else(|| Ok(self.shared_view()), |agent| self.view(agent))?;
        let tree = &mut self.state.lock().tree;
        let found = tree.resolve(path)?;
        if path.is_within(SNAPSHOTS)
            && view.snapshots()
            && tree.child(Ino::TOP, SNAPSHOTS)?.is_none()
        {
            let cause = format!(
                "{path} is in {}, which is read-only and filtered like the live tree",
                RawPath(SNAPSHOTS.to_vec())
            );
            return Err(Error::new(Reason::UnknownPath, cause)
                .hint("explain the same path in the live tree"));
        }
        let (standing, via) = match found {
            Some(ino) => {
                let inode = tree.inode(ino)?;
                let own = view.standing(path, inode.is_dir());
                session::strictest(&view, tree, ino, &inode, own)?
            }
            None => (view.standing(path, false), None),
        };
        Ok(Explanation {
            path: path.clone(),
            agent: agent.map(str::to_owned),
            class: standing.class(),
            rule: view.rule(standing).to_owned(),
            exists: found.is_some(),
            via,
        })
    }
}

impl Policy {
    /// Warns of the files that git tracks and some view hides, unless all of `known` hide them.
    pub fn warn_of_hiding(&self, known: &[&View]) -> Option<String> {
        let root = self.config.root.as_ref().filter(|_| self.views().any(View::hides_anything))?;
        let mut tracked = git::tracked(root, &[".".into()]);
        tracked.retain(|path| {
            let hides = |view: &View| view.standing(path, false).class() == Class::Hidden;
            self.views().any(hides) && !known.iter().copied().all(hides)
        });
        warn_of_tracked(&tracked)
    }

    /// Warns of an import that leaves no room under the workspace's limits.
    pub fn warn_of_excess(&self, bytes: u64, files: u64) -> Option<String> {
        let limits = self.config.limits;
        let taken = [("max_size", limits.max_size, bytes), ("max_files", limits.max_files, files)];
        let (key, ..) =
            taken.iter().find(|(_, most, used)| most.is_some_and(|most| *used > most))?;
        Some(format!(
            "the root is above `{key}` already, so agents can add nothing until it shrinks"
        ))
    }
}

/// A task reads the workspace's own file again once that has changed.
fn warn_of_other_file(stored: &WorkspaceConfig, given: &WorkspaceConfig) -> Option<String> {
    let own = stored.or_own_file().source?.file;
    let is_other = given.source.as_ref()?.file != own && own.as_path().is_file();
    is_other.then(|| {
        format!("these rules last until a task finds {own} changed; put them there to keep them")
    })
}

pub fn warn_of_tracked(hidden: &BTreeSet<RawPath>) -> Option<String> {
    let files = and_more(hidden.first()?, hidden.len());
    Some(format!(
        "git tracks the hidden {files}: in the mount git sees a deletion, \
         and the contents can still be read from git's history"
    ))
}

/// A workspace's own file counts whatever name it has, since `create` may have replaced that.
fn check_is_about(stored: &WorkspaceConfig, given: &WorkspaceConfig) -> Result<()> {
    let Some(Source { file, name: Some(name), .. }) = &given.source else { return Ok(()) };
    let in_root = stored.root.as_ref().map(|root| root.join(FILE_NAME.as_bytes()));
    let is_own = |own: &Source| own.file == *file || own.name.as_ref() == Some(name);
    if *name == stored.name || stored.source.iter().any(is_own) || in_root.as_ref() == Some(file) {
        return Ok(());
    }
    let cause = format!("{file} declares `{name}`, not `{}`", stored.name);
    let hint = format!("pick that workspace with `-w {name}`, or take the name out of the file");
    Err(Error::new(Reason::BadConfig, cause).hint(hint))
}
