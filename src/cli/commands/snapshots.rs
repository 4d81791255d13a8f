//! `wardfs snapshots`

use crate::api::{SnapshotInfo, Snapshots};
use crate::cli::format::{local_time, or_dash, table};
use crate::cli::{Context, Exit};
use crate::client::Part;
use crate::error::Result;

pub fn run(context: &mut Context) -> Result<Exit> {
    let mut snapshots = Vec::new();
    context.client()?.stream(Snapshots { target: context.target() }, |part| {
        if let Part::Item(snapshot) = part {
            snapshots.push(snapshot);
        }
        Ok(())
    })?;
    context.report_list(&snapshots, |out| {
        table(out, ["ID", "TIME", "LABEL", "CAUSE", "KEPT"], snapshots.iter().map(row))
    })
}

fn row(snapshot: &SnapshotInfo) -> [String; 5] {
    let SnapshotInfo { id, ts, label, cause, mut kept, until, .. } = snapshot.clone();
    kept.extend(until.map(|end| format!(", until {}", local_time(end))));
    [id, local_time(ts), or_dash(label), cause, kept]
}
