//! `wardfs snapshots`

use crate::api::{SnapshotInfo, Snapshots};
use crate::cli::format::{local_time, or_dash, table};
use crate::cli::{Context, Exit, Output};
use crate::error::Result;

pub fn run(context: &mut Context) -> Result<Exit> {
    let snapshots = context.client()?.collect(Snapshots { target: context.target() })?;
    context.report_list(&snapshots, |out| print(out, &snapshots))
}

pub fn print(out: &mut Output, snapshots: &[SnapshotInfo]) -> Result<()> {
    table(out, ["ID", "TIME", "LABEL", "CAUSE", "KEPT"], snapshots.iter().map(row))
}

fn row(snapshot: &SnapshotInfo) -> [String; 5] {
    let SnapshotInfo { id, ts, label, cause, mut kept, until, .. } = snapshot.clone();
    kept.extend(until.map(|end| format!(", until {}", local_time(end))));
    [id, local_time(ts), or_dash(label), cause, kept]
}
