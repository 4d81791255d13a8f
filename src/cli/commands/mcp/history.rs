//! The tools that keep and restore states: `snapshot`, `undo` and `rollback`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::{Merged, Rollback, RolledBack, Side, Snapshot, SnapshotInfo, Undo};
use crate::cli::Output;
use crate::cli::commands::{rollback, undo};
use crate::client::{Client, look_up_moved};
use crate::error::Result;
use crate::mcp::{Answer, Effect, Tool};
use crate::path::RawPath;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SnapshotTool {
    /// A name to find it by, such as `before-refactor`: a letter, then letters, digits and ._-
    label: Option<String>,
}

impl Tool for SnapshotTool {
    const NAME: &str = "snapshot";
    const TITLE: &str = "Take a snapshot";
    const DESCRIPTION: &str = "Keep the present state of every file, those that git ignores too, \
        and return an id such as `s42` for `diff` and `rollback`. It takes about a millisecond \
        and changes no file, so take one before any risky change.";
    const EFFECT: Effect = Effect::Adds;
    type Reply = SnapshotInfo;

    fn call(self, client: &mut Client) -> Result<Answer<SnapshotInfo>> {
        let reply = client.call(Snapshot { label: self.label, ..Snapshot::default() })?;
        Ok(Answer { text: reply.id.clone(), reply })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UndoTool {
    /// The step to take back, as `log` numbers it. By default, your last that changed anything.
    step: Option<u64>,
    /// Settles conflicts with later work: `ours` keeps the present version, `theirs` the earlier.
    #[schemars(with = "Option<String>", extend("enum" = ["ours", "theirs"]))]
    prefer: Option<Side>,
    /// Only list what would change.
    dry_run: bool,
}

impl Tool for UndoTool {
    const NAME: &str = "undo";
    const TITLE: &str = "Take back a step";
    const DESCRIPTION: &str = "Take back the file changes of one step, and keep all other work. A \
        step is one tool call where wardfs's hooks are on, and else the whole run or task so far, \
        so look with `dry_run` first. Repeated, it walks further back. With any `conflicts`, \
        nothing changes. `rollback` to the returned `undo` snapshot reverses it.";
    const EFFECT: Effect = Effect::Replaces;
    type Reply = Merged;

    fn call(self, client: &mut Client) -> Result<Answer<Merged>> {
        let Self { step, prefer, dry_run } = self;
        let reply = client.call(Undo { step, prefer, dry_run, ..Undo::default() })?;
        Ok(Answer { text: Output::text(|out| undo::print_for_agent(out, &reply))?, reply })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RollbackTool {
    /// The state to bring back: a snapshot's id (`s42`) or label, `@17` (after that event), `10m ago`, `base` (the user's own files) or `green`.
    to: String,
    /// Restore only these files and directories, from the workspace's top. By default, everything.
    #[serde(default)]
    paths: Vec<RawPath>,
    /// Only list what would change.
    #[serde(default)]
    dry_run: bool,
}

impl Tool for RollbackTool {
    const NAME: &str = "rollback";
    const TITLE: &str = "Bring back an earlier state";
    const DESCRIPTION: &str = "Restore the whole workspace, or chosen paths, to an earlier state. \
        Later changes to them are removed, whoever made them, so read those files again. It is \
        refused if it would change a path that you may not write: then name `paths`. A rollback \
        to the returned `undo` snapshot reverses it.";
    const EFFECT: Effect = Effect::Replaces;
    type Reply = RolledBack;

    fn call(self, client: &mut Client) -> Result<Answer<RolledBack>> {
        let Self { to, paths, dry_run } = self;
        let call = Rollback { to, paths, dry_run, ..Rollback::default() };
        let reply = client.stream(call, look_up_moved)?;
        Ok(Answer { text: Output::text(|out| rollback::print(out, &reply))?, reply })
    }
}
