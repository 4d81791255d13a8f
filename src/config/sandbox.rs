//! `sandbox`: what a confined command gets of the host.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::file::expand;
use super::keys::{self, Field, Section};
use crate::error::Result;
use crate::path::{RawPath, normalize};

/// From loosest to strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    Trusted,
    #[default]
    Workspace,
    Strict,
}

impl SandboxMode {
    pub const NAMED: [(&str, Self); 3] =
        [("trusted", Self::Trusted), ("workspace", Self::Workspace), ("strict", Self::Strict)];
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMED[*self as usize].0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    pub mode: Option<SandboxMode>,
    /// Absolute host paths, which need not exist.
    pub writable: Vec<RawPath>,
    pub readable: Vec<RawPath>,
    pub network: Option<bool>,
}

impl SandboxConfig {
    /// Reads the `sandbox` of a workspace or an agent.
    pub(super) fn read(owner: &Section) -> Result<Self> {
        let section = owner.section("sandbox", &keys::SANDBOX)?;
        let paths = |key| section.read(key, |field| field.list()?.map(host_path).collect());
        Ok(Self {
            mode: section.read("mode", |field| field.choice(&SandboxMode::NAMED))?,
            writable: paths("writable")?.unwrap_or_default(),
            readable: paths("readable")?.unwrap_or_default(),
            network: section.read("network", Field::flag)?,
        })
    }

    /// An agent's choices replace the workspace's, and its paths add to them.
    pub fn with(&self, agent: &Self) -> Self {
        Self {
            mode: agent.mode.or(self.mode),
            writable: [&self.writable[..], &agent.writable].concat(),
            readable: [&self.readable[..], &agent.readable].concat(),
            network: agent.network.or(self.network),
        }
    }

    pub fn mode(&self) -> SandboxMode {
        self.mode.unwrap_or_default()
    }

    pub fn has_network(&self) -> bool {
        self.network.unwrap_or(self.mode() != SandboxMode::Strict)
    }
}

fn host_path(field: Field) -> Result<RawPath> {
    let dir = field.place.dir().canonicalize()?;
    let path = expand(field.path()?, &dir).map_err(|error| field.place.mark(error))?;
    let path = normalize(&path).ok_or_else(|| field.wrong("a path that stays within `/`"))?;
    Ok(RawPath::from(&path))
}
