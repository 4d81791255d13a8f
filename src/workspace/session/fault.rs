//! Why a filesystem operation did not happen.

use nix::errno::Errno;

use crate::audit::{Outcome, Payload};
use crate::error::{Error, Reason};

pub type FsResult<T> = Result<T, Fault>;

#[derive(Clone, Debug)]
pub enum Fault {
    /// What any filesystem would say.
    Failed(Errno),
    /// The view refused it.
    Denied {
        errno: Errno,
        rule: String,
        reason: Option<&'static str>,
    },
    Store(Error),
    /// Another mount writes the file, or just did; `open_when_free` can wait for that.
    MustWait,
}

impl Fault {
    pub fn errno(&self) -> Errno {
        match self {
            Self::Failed(errno) | Self::Denied { errno, .. } => *errno,
            Self::Store(error) if error.reason() == Reason::NoSpace => Errno::ENOSPC,
            Self::Store(_) => Errno::EIO,
            Self::MustWait => Errno::EBUSY,
        }
    }

    pub(super) fn is_lack_of_space(&self) -> bool {
        matches!(self, Self::Store(error) if error.reason() == Reason::NoSpace)
    }

    /// Completes the event of the operation that met this fault.
    pub(super) fn describe(&self, payload: Payload) -> (Outcome, Payload) {
        let payload = payload.with("errno", format!("{:?}", self.errno()));
        match self {
            Self::Denied { rule, reason, .. } => {
                (Outcome::Denied, payload.with("rule", rule.clone()).with_some("reason", *reason))
            }
            _ => (Outcome::Failed, payload),
        }
    }
}

impl From<Errno> for Fault {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}
