//! The typed API that every front end calls, and its form on the daemon's socket.

#[macro_use]
mod macros;

mod auditing;
mod calls;
mod contract;
mod exchange;
mod hooks;
mod lifecycle;
mod place;
mod programs;
mod record;
mod replies;
mod tasks;
mod teams;
mod transfer;
pub mod wire;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use auditing::*;
pub use calls::*;
pub use contract::*;
pub use exchange::*;
pub use hooks::*;
pub use lifecycle::*;
pub use place::{Place, Target};
pub use programs::*;
pub use record::*;
pub use replies::*;
pub use tasks::*;
pub use teams::*;
pub use transfer::*;

/// A request, answered by any number of items and blocks of bytes and then one reply.
pub trait Call: Into<Request> {
    type Item: Serialize + DeserializeOwned;
    type Reply: Serialize + DeserializeOwned;
}

requests! {
    // Workspaces
    Create,
    List,
    Describe,
    Status,
    Archive,
    Revive,
    Destroy,
    // Mounts
    Mount,
    Browse,
    Unmount,
    // Tasks
    StartTask,
    EndTask,
    StartRun,
    WatchRun,
    EndRun,
    Hook,
    // Programs that use the SDK
    Hello,
    Declared,
    Enter,
    Leave,
    StartStep,
    EndStepIfOpen,
    Resolve,
    // Views
    Explain,
    ShowView,
    SetView,
    Approvals,
    Approve,
    Deny,
    // Contracts
    Check,
    RedNow,
    MarkGreen,
    // History
    Snapshot,
    Snapshots,
    Pin,
    Rollback,
    Resume,
    // The three-way merge
    Sync,
    Apply,
    Unapply,
    Undo,
    Redo,
    Fork,
    Merge,
    // Reading
    Diff,
    Show,
    Export,
    // The record
    Record,
    AgentLog,
    Append,
    Blame,
    // Bundles and remotes
    Lineage,
    Emit,
    Receive,
    // Upkeep
    Fsck,
    Gc,
    Stop,
}
