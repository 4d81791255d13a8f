//! The parts of a workspace whose size is capped.

use crate::api::Usage;
use crate::config::{Class, Limits, WorkspaceConfig};
use crate::path::RawPath;
use crate::store::Inode;
use crate::workspace::policy::Policy;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Whole,
    /// The paths that this agent may change. The cap binds only that agent.
    WritableBy(String),
    /// What is inside this directory.
    Beneath(RawPath),
}

#[derive(Clone, Debug)]
pub struct Cap {
    pub scope: Scope,
    pub max_size: Option<u64>,
    pub max_files: Option<u64>,
}

impl Cap {
    pub fn binds(&self, agent: &str) -> bool {
        !matches!(&self.scope, Scope::WritableBy(other) if other != agent)
    }

    /// The limit, in words, past which adding `need` would take the scope.
    pub fn rule_broken(&self, need: Usage, after: Usage) -> Option<String> {
        let (key, most) = match (self.max_size, self.max_files) {
            (Some(most), _) if need.bytes > 0 && after.bytes > most => ("max_size", most),
            (_, Some(most)) if need.files > 0 && after.files > most => ("max_files", most),
            _ => return None,
        };
        Some(match &self.scope {
            Scope::Whole => format!("{key}: {most}"),
            Scope::WritableBy(agent) => format!("{key}: {most} (agent {agent})"),
            Scope::Beneath(dir) => format!("{key}: {most} (cache {})", dir.encoded()),
        })
    }

    pub fn all_of(config: &WorkspaceConfig) -> Vec<Self> {
        let limit = |scope, Limits { max_size, max_files, .. }| Self { scope, max_size, max_files };
        let agents = config.agents.iter();
        let agents =
            agents.map(|(name, agent)| limit(Scope::WritableBy(name.clone()), agent.limits));
        let caches = config.contract.caps().map(|(dir, most)| Self {
            scope: Scope::Beneath(dir.clone()),
            max_size: Some(most),
            max_files: None,
        });
        let all = [limit(Scope::Whole, config.limits)].into_iter().chain(agents).chain(caches);
        all.filter(|cap| cap.max_size.or(cap.max_files).is_some()).collect()
    }
}

impl Usage {
    /// Of a file, however many names it has. Holes count, as they would in a copy.
    pub(in crate::workspace) fn of(inode: &Inode) -> Self {
        Self { bytes: if inode.is_file() { inode.content.size } else { 0 }, files: 1 }
    }

    pub(in crate::workspace) fn plus(self, more: Self) -> Self {
        Self { bytes: self.bytes.saturating_add(more.bytes), files: self.files + more.files }
    }

    pub(in crate::workspace) fn minus(self, less: Self) -> Self {
        let files = self.files.saturating_sub(less.files);
        Self { bytes: self.bytes.saturating_sub(less.bytes), files }
    }
}

impl Policy {
    pub fn covers(&self, scope: &Scope, path: &RawPath, is_dir: bool) -> bool {
        match scope {
            Scope::Whole => !path.is_empty(),
            Scope::WritableBy(agent) => {
                !path.is_empty() && self.view_of(agent).standing(path, is_dir).class() <= Class::Ask
            }
            Scope::Beneath(dir) => path != dir && path.is_within(dir),
        }
    }

    /// True only if moving the directory leaves all that is beneath it in the same scopes.
    pub(super) fn moves_within_scopes(&self, from: &RawPath, to: &RawPath) -> bool {
        self.caps.iter().all(|cap| match &cap.scope {
            Scope::Whole => true,
            Scope::WritableBy(agent) => self.view_of(agent).moves_freely(from, to),
            Scope::Beneath(dir) => {
                from.is_within(dir) == to.is_within(dir)
                    && !dir.is_within(from)
                    && !dir.is_within(to)
            }
        })
    }

    /// Whether counts made under the other policy hold under this one.
    pub fn counts_as(&self, other: &Self) -> bool {
        let is_same = |(own, theirs): (&Cap, &Cap)| match &own.scope {
            Scope::WritableBy(agent) if !self.gives_same_view(other, agent) => false,
            scope => *scope == theirs.scope,
        };
        self.caps.len() == other.caps.len() && self.caps.iter().zip(&other.caps).all(is_same)
    }
}
