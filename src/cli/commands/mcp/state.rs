//! The tools that say how things stand: `status`, `check` and `explain`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{
    Check, Explain, Explanation, SnapshotInfo, Snapshots, Status, Target, Verdict, WorkspaceStatus,
};
use crate::cli::commands::{explain, snapshots, status};
use crate::cli::{Output, verdict};
use crate::client::Client;
use crate::error::Result;
use crate::mcp::{Answer, Effect, Tool};
use crate::path::RawPath;

const MOST_SNAPSHOTS: usize = 100;
/// The others are about the host.
const STATUS_FIELDS: [&str; 6] =
    ["workspace", "id", "events", "snapshots", "contract", "violation"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StatusTool {
    /// Also list this many of the newest snapshots, up to 100.
    snapshots: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Standing {
    name: String,
    id: String,
    /// The number of the last event. `@` and this number name the present state.
    head_seq: u64,
    snapshots: u64,
    last_snapshot: Option<SnapshotInfo>,
    /// As many as were asked for, oldest first.
    newest_snapshots: Vec<SnapshotInfo>,
    contract: Option<Verdict>,
}

impl Tool for StatusTool {
    const NAME: &str = "status";
    const TITLE: &str = "Describe the workspace";
    const DESCRIPTION: &str = "Describe your workspace: its name, its last event, its snapshots, \
        and whether its contract holds. Set `snapshots` to find states to give `diff` or \
        `rollback`. For the changed files, use `diff`.";
    const EFFECT: Effect = Effect::Reads;
    type Reply = Standing;

    fn call(self, client: &mut Client) -> Result<Answer<Standing>> {
        let status = client.call(Status::default())?;
        let mut newest_snapshots = Vec::new();
        if self.snapshots > 0 {
            let mut all = client.collect(Snapshots { target: Target::default() })?;
            newest_snapshots =
                all.split_off(all.len().saturating_sub(self.snapshots.min(MOST_SNAPSHOTS)));
        }
        let mut fields = status::fields(&status);
        fields.retain(|(name, _)| STATUS_FIELDS.contains(name));
        let text = Output::text(|out| {
            status::print(out, fields).and_then(|()| snapshots::print(out, &newest_snapshots))
        })?;
        let WorkspaceStatus { summary, snapshots, last_snapshot, contract, .. } = status;
        let (name, id, head_seq) = (summary.name, summary.id, summary.head_seq);
        let reply =
            Standing { name, id, head_seq, snapshots, last_snapshot, newest_snapshots, contract };
        Ok(Answer { text, reply })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckTool {}

impl Tool for CheckTool {
    const NAME: &str = "check";
    const TITLE: &str = "Check the contract";
    const DESCRIPTION: &str = "Check the workspace's contract: the files, tools, variables and \
        commands that its owner requires. The status is green or red, and each violation says \
        what was expected, what was found and how to fix it. It repairs nothing.";
    const EFFECT: Effect = Effect::Reads;
    type Reply = Verdict;

    fn call(self, client: &mut Client) -> Result<Answer<Verdict>> {
        let reply = client.call(Check::default())?;
        Ok(Answer { text: Output::text(|out| verdict::print(out, &reply))?, reply })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainTool {
    /// From the workspace's top. It need not exist.
    path: RawPath,
}

impl Tool for ExplainTool {
    const NAME: &str = "explain";
    const TITLE: &str = "Explain a path's rule";
    const DESCRIPTION: &str = "Say what you may do with a path, and which rule decides that: \
        `read_write`, `ask` (a change needs the owner's approval), `read_only` or `hidden`. Use \
        it when a read or a write was refused. Only the owner can change the rules.";
    const EFFECT: Effect = Effect::Reads;
    type Reply = Explanation;

    fn call(self, client: &mut Client) -> Result<Answer<Explanation>> {
        let reply = client.call(Explain { path: self.path, ..Explain::default() })?;
        Ok(Answer { text: Output::text(|out| explain::print(out, &reply))?, reply })
    }
}
