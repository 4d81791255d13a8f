//! The calls that only a program with the SDK makes.

use serde::{Deserialize, Serialize};

use super::{Ending, Environment, Target, TaskStarted, TaskSummary, Verdict};
use crate::config::WorkspaceConfig;
use crate::path::RawPath;

calls! {
    /// Says whose socket this is.
    Hello {} -> (), Greeting;

    /// The id of the workspace of this name. Refused if that obeys another configuration.
    Declared { config: WorkspaceConfig } -> (), String;

    /// Starts a task, which fails if this connection closes before `Leave`. The owner's has a mount
    /// and an agent socket, as a run's does. An agent's is in the mount that the agent has.
    Enter {
        target: Target,
        agent: Option<String>,
        task: Option<String>,
        /// Works in a new fork.
        fresh: bool,
        env: Environment,
    } -> (), Entered;

    /// On the connection of `Enter`.
    Leave { ending: Ending } -> (), Left;

    /// `RedNow`, then `Append` of a tool call, in one round trip.
    StartStep { target: Target, lines: String } -> (), StepStarted;

    /// `Append` of a tool result, for a caller that was interrupted and so cannot know whether the
    /// call was recorded, or has ended.
    EndStepIfOpen { target: Target, call_id: String, lines: String } -> (), ();

    /// On an agent socket: where a path leads from the workspace's top, through any symlinks.
    /// One that leaves the view is refused, and that is recorded.
    Resolve {
        target: Target,
        path: RawPath,
        /// Where the caller has the mount, for absolute paths.
        top: RawPath,
    } -> (), RawPath;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "holder", rename_all = "snake_case")]
pub enum Greeting {
    Owner {
        store: RawPath,
    },
    Agent {
        workspace: String,
        workspace_id: String,
        agent: String,
        root: Option<RawPath>,
        /// Of its mounts. Unlike their paths, these are the same in every mount namespace.
        devices: Vec<(u32, u32)>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entered {
    pub task: TaskStarted,
    /// None if the caller has one already.
    pub socket: Option<RawPath>,
    /// For the task's processes. They may be secrets.
    pub variables: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Left {
    pub summary: TaskSummary,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepStarted {
    pub seq: Option<u64>,
    pub number: Option<u64>,
    /// Why the call must not go ahead.
    pub red: Option<Verdict>,
}
