//! What must be true of a workspace for it to be green, in the form that the store keeps.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::SandboxMode;
use super::version::VersionRange;
use crate::path::RawPath;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const DEFAULT_GRACE: Duration = Duration::from_secs(2);

/// A path in it is relative if it means the workspace, and absolute if it is external.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Contract {
    pub items: Vec<Item>,
    pub on_drift: OnDrift,
    pub drift_grace: Option<Duration>,
    pub notify: Option<String>,
}

impl Contract {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn grace(&self) -> Duration {
        self.drift_grace.unwrap_or(DEFAULT_GRACE)
    }

    pub fn caches(&self) -> impl Iterator<Item = &Cache> {
        self.items.iter().filter_map(|item| match &item.need {
            Need::Cache(cache) => Some(cache),
            _ => None,
        })
    }

    /// The directories of the workspace whose size is capped, and their most bytes.
    pub fn caps(&self) -> impl Iterator<Item = (&RawPath, u64)> {
        let inside = self.caches().filter(|cache| cache.path.as_path().is_relative());
        inside.filter_map(|cache| Some((&cache.path, cache.max_size?)))
    }

    pub fn pins(&self) -> impl Iterator<Item = &Pin> {
        self.items.iter().filter_map(|item| item.need.pin())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnDrift {
    #[default]
    Stop,
    Rollback,
    Warn,
}

impl OnDrift {
    pub const NAMED: [(&str, Self); 3] =
        [("stop", Self::Stop), ("rollback", Self::Rollback), ("warn", Self::Warn)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// How reports name it, such as `required-indexes[papers]`. No other item has the same.
    pub key: String,
    pub need: Need,
    pub is_optional: bool,
    pub allow_symlink: bool,
    pub health: Option<Health>,
    pub rebuild: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Index(Index),
    Toolchain(Toolchain),
    Pin(Pin),
    Cache(Cache),
    File(RequiredFile),
    Host(Host),
}

impl Need {
    pub fn path(&self) -> Option<&RawPath> {
        match self {
            Self::Index(Index { path, .. })
            | Self::Cache(Cache { path, .. })
            | Self::File(RequiredFile { path, .. }) => Some(path),
            Self::Toolchain(_) | Self::Pin(_) | Self::Host(_) => None,
        }
    }

    pub fn is_in_workspace(&self) -> bool {
        self.path().is_some_and(|path| path.as_path().is_relative())
    }

    pub fn pin(&self) -> Option<&Pin> {
        match self {
            Self::Pin(pin) => Some(pin),
            _ => None,
        }
    }

    pub(super) fn paths_mut(&mut self) -> Vec<&mut RawPath> {
        match self {
            Self::Index(Index { path, version_file, .. }) => {
                [path].into_iter().chain(version_file).collect()
            }
            Self::Cache(Cache { path, .. })
            | Self::File(RequiredFile { path, .. })
            | Self::Pin(Pin { source: SecretSource::File(path), .. }) => vec![path],
            Self::Toolchain(_) | Self::Pin(_) | Self::Host(_) => vec![],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub path: RawPath,
    /// Without it, one entry is enough, or none where `health` decides.
    pub min_entries: Option<u64>,
    pub count: Count,
    pub version: Option<String>,
    pub version_file: Option<RawPath>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    Files,
    Lines,
    /// The rows of this SQLite table.
    Rows(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Toolchain {
    /// At least one.
    pub binaries: Vec<String>,
    pub version: Option<VersionRange>,
    pub version_command: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub key: String,
    pub source: SecretSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SecretSource {
    Env,
    /// A relative one is read from the root, and never imported.
    File(RawPath),
    /// `STORE/PROFILE`, under the user's `secrets` directory.
    Profile(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cache {
    pub path: RawPath,
    pub min_files: u64,
    pub max_size: Option<u64>,
    /// Whether it is emptied before each task.
    pub is_per_session: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RequiredFile {
    pub path: RawPath,
    pub kind: Option<FileKind>,
    pub min_size: Option<u64>,
    /// In lower-case hex.
    pub sha256: Option<String>,
    pub writable: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    Socket,
    Fifo,
    Device,
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::File => "a file",
            Self::Directory => "a directory",
            Self::Symlink => "a symlink",
            Self::Socket => "a socket",
            Self::Fifo => "a FIFO",
            Self::Device => "a device",
        })
    }
}

/// Of `os` and `arch`, any one will do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub os: Vec<String>,
    pub arch: Vec<String>,
    pub container: Option<bool>,
    pub virtualenv: Option<bool>,
    pub sandbox: Option<SandboxMode>,
    pub min_tmp_space: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub probe: Probe,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    Mountpoint,
    Command(String),
    Url(String),
}
