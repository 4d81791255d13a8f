//! `wardfs snapshots`

use crate::api::{SnapshotInfo, Snapshots, Target};
use crate::cli::format::{local_time, or_dash, table};
use crate::cli::{Context, Exit, Output};
use crate::client::{Client, Part};
use crate::error::Result;

pub fn run(context: &mut Context) -> Result<Exit> {
    let snapshots = fetch(&mut context.client()?, context.target())?;
    context.report_list(&snapshots, |out| print(out, &snapshots))
}

pub fn fetch(client: &mut Client, target: Target) -> Result<Vec<SnapshotInfo>> {
    let mut snapshots = Vec::new();
    client.stream(Snapshots { target }, |part| {
        if let Part::Item(snapshot) = part {
            snapshots.push(snapshot);
        }
        Ok(())
    })?;
    Ok(snapshots)
}

pub fn print(out: &mut Output, snapshots: &[SnapshotInfo]) -> Result<()> {
    table(out, ["ID", "TIME", "LABEL", "CAUSE", "KEPT"], snapshots.iter().map(row))
}

fn row(snapshot: &SnapshotInfo) -> [String; 5] {
    let SnapshotInfo { id, ts, label, cause, mut kept, until, .. } = snapshot.clone();
    kept.extend(until.map(|end| format!(", until {}", local_time(end))));
    [id, local_time(ts), or_dash(label), cause, kept]
}
