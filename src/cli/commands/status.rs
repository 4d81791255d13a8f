//! `wardfs status`

use crate::api::{MountInfo, Status, WorkspaceStatus};
use crate::cli::format::{local_time, or_dash, pad};
use crate::cli::output::BOLD;
use crate::cli::{Context, Exit};
use crate::error::Result;

pub fn run(context: &mut Context) -> Result<Exit> {
    let status = context.call(Status { target: context.target() })?;
    context.report(&status, |out| {
        fields(&status).into_iter().try_for_each(|(name, value)| {
            out.styled(BOLD, pad(name, 11))?;
            out.line(value)
        })
    })
}

fn fields(status: &WorkspaceStatus) -> Vec<(&'static str, String)> {
    let workspace = &status.summary;
    let mut snapshots = status.snapshots.to_string();
    if let Some(last) = &status.last_snapshot {
        let label = last.label.as_ref().unwrap_or(&last.cause);
        snapshots += &format!(", the last {} ({label}) at {}", last.id, local_time(last.ts));
    }
    let mut fields = vec![
        ("workspace", workspace.name.clone()),
        ("id", workspace.id.clone()),
        ("root", or_dash(workspace.root.as_ref())),
        ("created", local_time(workspace.created)),
        ("events", workspace.head_seq.to_string()),
        ("snapshots", snapshots),
        ("store", status.store.to_string()),
        ("record", status.audit_db.to_string()),
        ("daemon", format!("pid {}", status.daemon_pid)),
    ];
    fields.extend(workspace.mounts.iter().map(|mount| ("mount", describe_mount(mount))));
    fields
}

pub fn describe_mount(mount: &MountInfo) -> String {
    let frozen = mount.at.map(|seq| format!(", read-only at @{seq}")).unwrap_or_default();
    let shared = if mount.allow_other { ", open to other users" } else { "" };
    let lasting = if mount.persist { ", persistent" } else { "" };
    format!("{} (as `{}`{frozen}{shared}{lasting})", mount.path, mount.agent)
}
