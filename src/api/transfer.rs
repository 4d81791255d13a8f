//! Sending a workspace out of the store, and taking one in.

use serde::{Deserialize, Serialize};

use super::{Phase, Target};
use crate::audit::Head;
use crate::config::WorkspaceConfig;
use crate::path::RawPath;
use crate::store::Seq;
use crate::transfer::Need;

calls! {
    Lineage { target: Target } -> (), Descent;

    /// Each block of bytes is a blob. An item says how many are still to come.
    Emit {
        target: Target,
        /// In hex: the manifest that the destination has, to go on from.
        previous: Option<String>,
        /// In hex: its last one of this chain, if `previous` is not.
        earlier: Option<String>,
        with_secrets: bool,
        record_only: bool,
    } -> u64, Emitted;

    /// The daemon asks for blobs with a block of digests and an item. The client answers with a
    /// `Bytes` frame for each blob, and then an empty one.
    Receive {
        /// In hex.
        manifest: String,
        /// The receiving user's own root, and configuration if that has a `source`.
        own: Option<WorkspaceConfig>,
        /// Asks even for the chunks that the store has.
        asks_for_all: bool,
    } -> Need, Received;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Descent {
    pub name: String,
    pub id: String,
    /// The id of the workspace that it descends from, which may be its own.
    pub family: String,
    /// The last heads that it sent or received.
    pub shared: Vec<Head>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Emitted {
    /// In hex.
    Manifest(String),
    /// The previous manifest says it all.
    UpToDate,
    /// The previous manifest goes on from this store's head.
    Behind,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Received {
    pub name: String,
    pub id: String,
    pub outcome: Arrived,
    /// Of what was offered.
    pub head_seq: Seq,
    pub snapshots: u64,
    pub state: Phase,
    /// Where a line that has diverged is.
    pub fork: Option<String>,
    /// The file with the events of that line.
    pub events: Option<RawPath>,
    pub root: Option<RawPath>,
    /// The paths that this sender or an earlier one kept to itself.
    pub withheld: Vec<RawPath>,
    /// The sender's settings that do not apply here.
    pub left_out: Vec<String>,
    /// The public keys that signed the new events.
    pub keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrived {
    Created,
    Updated,
    UpToDate,
    /// The chains have diverged, but no file had changed here.
    Followed,
    Forked,
}
