//! The one error type, and the table that classifies it for scripts.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something failed. Its snake-case name is the error object's `reason_code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    BadUsage,
    BadConfig,
    MissingRoot,
    RedContract,
    UnknownWorkspace,
    AmbiguousWorkspace,
    WorkspaceExists,
    Archived,
    Unapplied,
    UnknownAgent,
    UnknownApproval,
    UnknownRef,
    BadLabel,
    UnknownPath,
    BadMountPoint,
    NotMounted,
    MountBusy,
    RootBusy,
    NothingToUndo,
    NotAllowed,
    Diverged,
    WrongKey,
    BadTransfer,
    RemoteFailed,
    NoFuse,
    NoCheckpoint,
    StateLost,
    NoSandbox,
    SyncConflict,
    Stopped,
    NoSpace,
    BadRepository,
    Io,
    Damaged,
    StoreFormat,
    DaemonVersion,
    DaemonUnavailable,
    Internal,
}

struct Class {
    taxonomy: &'static str,
    source: &'static str,
    recoverability: &'static str,
    exit_code: u8,
}

impl Reason {
    fn class(self) -> Class {
        use Reason::*;
        let (taxonomy, source, recoverability, exit_code) = match self {
            BadUsage | UnknownWorkspace | AmbiguousWorkspace | WorkspaceExists | UnknownRef
            | BadLabel | UnknownPath | BadMountPoint | NotMounted => {
                ("usage_failure", "caller", "fix_input", 2)
            }
            UnknownAgent | UnknownApproval => ("usage_failure", "caller", "fix_input", 2),
            BadConfig | MissingRoot => ("config_failure", "config", "fix_input", 2),
            RedContract => ("contract_failure", "workspace", "fix_environment", 1),
            MountBusy | RootBusy => ("environment_failure", "host", "retry", 3),
            NothingToUndo | Archived | Unapplied => ("usage_failure", "caller", "fix_input", 3),
            SyncConflict => ("merge_failure", "root", "fix_input", 1),
            BadRepository | NoFuse | Io => ("environment_failure", "host", "fix_environment", 3),
            NoCheckpoint => ("resume_failure", "caller", "fix_input", 3),
            StateLost => ("degraded_recovery", "store", "restore", 3),
            NoSandbox => ("sandbox_failure", "host", "fix_environment", 3),
            Diverged => ("merge_failure", "remote", "fix_input", 1),
            WrongKey | BadTransfer => ("transfer_failure", "caller", "fix_input", 3),
            RemoteFailed => ("transfer_failure", "remote", "retry", 3),
            NotAllowed => ("policy_failure", "caller", "fix_input", 3),
            Stopped => ("task_failure", "task", "retry", 3),
            NoSpace | StoreFormat => ("storage_failure", "store", "fix_environment", 3),
            Damaged => ("storage_failure", "store", "restore", 3),
            DaemonVersion => ("daemon_failure", "daemon", "fix_environment", 3),
            DaemonUnavailable | Internal => ("daemon_failure", "daemon", "retry", 3),
        };
        Class { taxonomy, source, recoverability, exit_code }
    }
}

/// A failure with its cause in words and, where there is one, the next thing to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Parts {
    reason: Reason,
    cause: String,
    hint: Option<String>,
    details: Map<String, Value>,
}

impl Error {
    pub fn new(reason: Reason, cause: impl Into<String>) -> Self {
        Self(Box::new(Parts { reason, cause: cause.into(), hint: None, details: Map::new() }))
    }

    /// Adds the next thing to do.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Adds a member to the error object's `details`.
    pub fn detail(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.details.insert(key.to_owned(), value.into());
        self
    }

    /// Rewrites its message, and each text in its details.
    pub fn with_texts(mut self, rewrite: fn(&str) -> Cow<'_, str>) -> Self {
        let Parts { cause, hint, details, .. } = &mut *self.0;
        let (mut texts, mut pending) = (Vec::from_iter(hint), Vec::from_iter(details.values_mut()));
        while let Some(value) = pending.pop() {
            match value {
                Value::String(text) => texts.push(text),
                Value::Array(items) => pending.extend(items),
                Value::Object(members) => pending.extend(members.values_mut()),
                _ => {}
            }
        }
        texts.into_iter().chain([cause]).for_each(|text| *text = rewrite(text).into_owned());
        self
    }

    pub fn has_detail(&self, key: &str) -> bool {
        self.0.details.contains_key(key)
    }

    pub fn read_detail<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.0.details.get(key)?).ok()
    }

    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub fn next_step(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    pub fn exit_code(&self) -> u8 {
        self.0.reason.class().exit_code
    }

    /// The object that `--json` prints. `stage` is the command that failed.
    pub fn to_object(&self, stage: &str) -> Value {
        let class = self.0.reason.class();
        json!({"error": {
            "taxonomy": class.taxonomy,
            "stage": stage,
            "source": class.source,
            "reason_code": self.0.reason,
            "recoverability": class.recoverability,
            "message": self.to_string(),
            "details": self.0.details,
        }})
    }

    fn no_space(cause: impl Display) -> Self {
        Self::new(Reason::NoSpace, cause.to_string()).hint("free some space and try again")
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)?;
        self.0.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::no_space(error),
            _ => Self::new(Reason::Io, error.to_string()),
        }
    }
}

impl From<nix::Error> for Error {
    fn from(errno: nix::Error) -> Self {
        io::Error::from(errno).into()
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{DatabaseCorrupt, DiskFull, NotADatabase};
        match error.sqlite_error_code() {
            Some(DiskFull) => Self::no_space(error),
            Some(DatabaseCorrupt | NotADatabase) | None => {
                Self::new(Reason::Damaged, format!("a database is damaged or unreadable: {error}"))
                    .hint("check the disk for I/O errors")
            }
            Some(_) => Self::new(Reason::Io, error.to_string()),
        }
    }
}

/// Puts what was being done in front of an error's cause.
pub trait Context<T> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<D: Display>(self, doing: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let mut error = error.into();
            error.0.cause = format!("{}: {}", doing(), error.0.cause);
            error
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_classifies_every_reason_as_the_code_does() {
        // The complaint about an unknown name lists those that there are.
        let complaint = serde_json::from_value::<Reason>("?".into()).unwrap_err().to_string();
        let names = Vec::from_iter(complaint.split('`').skip(3).step_by(2));
        assert!(names.contains(&"bad_usage") && names.contains(&"internal"), "{complaint}");
        for name in names {
            let Class { taxonomy, source, recoverability, exit_code } =
                serde_json::from_value::<Reason>(name.into()).unwrap().class();
            let class = format!("| `{taxonomy}` | `{source}` | `{recoverability}` | {exit_code} |");
            let has_row = |row: &str| {
                row.split_once(&class)
                    .is_some_and(|(codes, _)| codes.contains(&format!("`{name}`")))
            };
            assert!(include_str!("../docs/errors.md").lines().any(has_row), "{name} {class}");
        }
    }
}
