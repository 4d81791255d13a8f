//! `wardfs status`

use indicatif::HumanBytes;

use crate::api::{MountInfo, Space, Status, WorkspaceStatus};
use crate::cli::format::{local_time, or_dash, pad};
use crate::cli::output::BOLD;
use crate::cli::{Context, Exit, Output, verdict};
use crate::error::Result;
use crate::store::ContentsSpace;

/// Measuring this many versions or chunks takes a few milliseconds.
const QUICK_TO_MEASURE: usize = 2000;

#[derive(clap::Args)]
pub struct Args {
    /// Measure the contents even of a large workspace
    #[arg(long)]
    space: bool,
}

pub fn run(Args { space }: Args, context: &mut Context) -> Result<Exit> {
    let measure_up_to = if space { usize::MAX } else { QUICK_TO_MEASURE };
    let status = context.call(Status { target: context.target(), measure_up_to })?;
    context.report(&status, |out| print(out, fields(&status)))
}

pub fn print(out: &mut Output, fields: Vec<(&str, String)>) -> Result<()> {
    fields.into_iter().try_for_each(|(name, value)| {
        out.styled(BOLD, pad(name, 11))?;
        out.line(value)
    })
}

pub fn fields(status: &WorkspaceStatus) -> Vec<(&'static str, String)> {
    let workspace = &status.summary;
    let mut snapshots = status.snapshots.to_string();
    if let Some(last) = &status.last_snapshot {
        let label = last.label.as_ref().unwrap_or(&last.cause);
        snapshots += &format!(", the last {} ({label}) at {}", last.id, local_time(last.ts));
    }
    let mut state = workspace.state.name().to_owned();
    state.extend(status.expires.map(|end| format!(" until {}", local_time(end))));
    state.extend(status.in_memory.then_some(", in memory: a reboot destroys it"));
    let mut fields = vec![
        ("workspace", workspace.name.clone()),
        ("id", workspace.id.clone()),
        ("state", state),
        ("root", or_dash(workspace.root.as_ref())),
        ("created", local_time(workspace.created)),
        ("events", workspace.head_seq.to_string()),
        ("snapshots", snapshots),
        ("store", status.store.to_string()),
        ("record", status.audit_db.to_string()),
        ("daemon", format!("pid {}", status.daemon_pid)),
    ];
    fields.extend(space_fields(status));
    fields.extend(status.contract.iter().flat_map(verdict::fields));
    fields.extend(workspace.mounts.iter().map(|mount| {
        let is_fork = mount.workspace != workspace.name;
        let fork = is_fork.then(|| format!(" shows the fork {}", mount.workspace));
        ("mount", describe_mount(mount) + &fork.unwrap_or_default())
    }));
    fields
}

fn space_fields(status: &WorkspaceStatus) -> [(&'static str, String); 2] {
    let list = |parts: &[(&str, u64)]| {
        let parts = parts.iter().map(|(name, bytes)| format!("{name} {}", HumanBytes(*bytes)));
        Vec::from_iter(parts).join(", ")
    };
    let Space { contents, record, store } = status.space;
    let own = match contents {
        Some(ContentsSpace { files, snapshots, recent }) => list(&[
            ("files", files),
            ("snapshots", snapshots),
            ("recent versions", recent),
            ("record", record),
        ]),
        None if !status.summary.state.has_files() => list(&[("record", record)]),
        None => list(&[("record", record)]) + "; `wardfs status --space` measures the rest",
    };
    let mut all = vec![
        ("contents", store.contents),
        ("versions", store.versions),
        ("journal", store.journal),
    ];
    all.extend((store.memory > 0).then_some(("in memory", store.memory)));
    [("space", own), ("in store", format!("{}; room for {}", list(&all), HumanBytes(store.room)))]
}

pub fn describe_mount(mount: &MountInfo) -> String {
    let frozen = mount.at.map(|seq| format!(", read-only at @{seq}")).unwrap_or_default();
    let shared = if mount.allow_other { ", open to other users" } else { "" };
    let lasting = if mount.persist { ", persistent" } else { "" };
    format!("{} (as `{}`{frozen}{shared}{lasting})", mount.path, mount.agent)
}
