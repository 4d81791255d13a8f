//! Where a store is, and the names of the files in it.

use std::env;
use std::path::{Path, PathBuf};

use crate::error::{Error, Reason, Result};

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self(dir.into())
    }

    /// `$WARDFS_HOME`, else `wardfs` under the XDG data directory.
    pub fn from_env() -> Result<Self> {
        let dir = env_dir("WARDFS_HOME")
            .or_else(|| Some(xdg_dir("XDG_DATA_HOME", ".local/share")?.join("wardfs")))
            .ok_or_else(|| {
                Error::new(Reason::BadUsage, "there is no home directory to keep the store in")
                    .hint("set WARDFS_HOME")
            })?;
        Ok(Self(std::path::absolute(dir)?))
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn lock(&self) -> PathBuf {
        self.0.join("lock")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    pub fn sockets(&self) -> PathBuf {
        self.0.join("sockets")
    }

    pub fn run_mounts(&self) -> PathBuf {
        self.0.join("runs")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("store.db")
    }

    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn packs(&self) -> PathBuf {
        self.0.join("packs")
    }

    pub fn persistent_mounts(&self) -> PathBuf {
        self.0.join("mounts.json")
    }

    pub fn reserve(&self) -> PathBuf {
        self.0.join("reserve")
    }

    pub fn shipping(&self) -> PathBuf {
        self.0.join("shipping")
    }

    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    /// For a merge's temporary files. Nothing in it outlives the daemon's need.
    pub fn scratch(&self) -> PathBuf {
        self.0.join("scratch")
    }

    pub fn intents(&self) -> PathBuf {
        self.0.join("applying")
    }

    /// It exists while the workspace's root may be half written.
    pub fn intent(&self, workspace_id: &str) -> PathBuf {
        self.intents().join(workspace_id)
    }

    /// It names the workspace whose record a pull is extending.
    pub fn arriving(&self) -> PathBuf {
        self.0.join("arriving")
    }

    pub fn records(&self) -> PathBuf {
        self.0.join("records")
    }

    pub fn damaged_records(&self, workspace_id: &str) -> PathBuf {
        self.records().join(format!("{workspace_id}.damaged"))
    }

    pub fn audit_db(&self, workspace_id: &str) -> PathBuf {
        self.records().join(format!("{workspace_id}.db"))
    }
}

/// The directory that an XDG variable names, else its default under the home directory.
pub fn xdg_dir(variable: &str, default: &str) -> Option<PathBuf> {
    env_dir(variable).or_else(|| Some(env::home_dir()?.join(default)))
}

fn env_dir(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
