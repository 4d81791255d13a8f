//! Snapshots: positions in the chain whose state is kept.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::Workspace;
use super::state::{Commit, State};
use crate::api::SnapshotInfo;
use crate::audit::{Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::reference::{Reference, check_label, snapshot_id};
use crate::store::Seq;
use crate::store::catalog::{Cause, Snapshot};

impl State {
    /// Mapped pages must have been written out.
    pub fn snapshot(
        &mut self,
        label: Option<String>,
        cause: Cause,
        pinned: bool,
        origin: &Arc<Origin>,
    ) -> Result<Snapshot> {
        self.snapshot_with(label, cause, pinned, origin, |_, _| Ok(()))
    }

    /// `more` adds to its event, given its seq.
    pub fn snapshot_with(
        &mut self,
        label: Option<String>,
        cause: Cause,
        pinned: bool,
        origin: &Arc<Origin>,
        more: impl FnOnce(Seq, &mut Commit) -> Result<()>,
    ) -> Result<Snapshot> {
        self.seal_all()?;
        self.thin_snapshots()?;
        let seq = self.head + 1;
        let payload = Payload::default()
            .with("id", snapshot_id(seq))
            .with_some("label", label.clone())
            .with("cause", cause.name())
            .with_some("pinned", pinned.then_some(true));
        let snapshot = Snapshot { seq, micros: 0, label, cause, pinned };
        let mut commit = Commit::new(kind::SNAPSHOT, payload, origin);
        commit.effects.snapshot = Some(snapshot.clone());
        more(seq, &mut commit)?;
        self.commit(commit)?;
        self.changes_since_snapshot = 0;
        self.last_change.get_or_insert(seq);
        Ok(Snapshot { micros: self.micros, ..snapshot })
    }

    pub fn labelled(&self, label: &str) -> Option<&Snapshot> {
        self.snapshots.values().rev().find(|snapshot| snapshot.label.as_deref() == Some(label))
    }
}

impl Workspace {
    pub fn snapshot(
        &self,
        label: Option<String>,
        pin: bool,
        origin: &Arc<Origin>,
    ) -> Result<Snapshot> {
        label.as_deref().map(check_label).transpose()?;
        self.settled(|state| state.snapshot(label, Cause::Manual, pin, origin))
    }

    /// Oldest first.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        self.state.lock().snapshots.values().cloned().collect()
    }

    pub fn snapshot_named(&self, reference: &Reference) -> Option<Snapshot> {
        let state = self.state.lock();
        state.snapshots.get(&state.resolve(reference).ok()?).cloned()
    }

    pub fn pin(
        self: &Arc<Self>,
        reference: &str,
        pinned: bool,
        origin: &Arc<Origin>,
    ) -> Result<Snapshot> {
        let held = self.at(Some(reference))?;
        let mut state = self.state.lock();
        let snapshot = state.snapshots.get(&held.seq).cloned().ok_or_else(|| {
            Error::new(Reason::UnknownRef, format!("{reference} is not a snapshot"))
                .hint("`wardfs snapshots` lists those that can be pinned")
        })?;
        // A user's pin outlasts the next green.
        let cause =
            if pinned && snapshot.cause == Cause::Green { Cause::Manual } else { snapshot.cause };
        let snapshot = Snapshot { pinned, cause, ..snapshot };
        let payload = Payload::default().with("id", snapshot_id(held.seq)).with("pinned", pinned);
        let mut commit = Commit::new(kind::PIN, payload, origin);
        commit.effects.snapshot = Some(snapshot.clone());
        state.commit(commit)?;
        Ok(snapshot)
    }

    /// Follows `snapshot_interval`. Called in a request, which cannot wait for mapped pages.
    pub(super) fn snapshot_if_due(self: &Arc<Self>, state: &mut State, origin: &Arc<Origin>) {
        let Some(interval) = state.policy.config.lifecycle.snapshot_interval else { return };
        if state.changes_since_snapshot < interval {
            return;
        }
        let take = move |state: &mut State, origin: &Arc<Origin>| {
            let is_due = state.changes_since_snapshot >= interval;
            is_due
                .then(|| state.snapshot(None, Cause::Interval, false, origin))
                .transpose()
                .map(drop)
        };
        let report = |taken: Result<()>| {
            taken.unwrap_or_else(|error| tracing::warn!("an automatic snapshot failed: {error}"));
        };
        if state.handles.mappable().next().is_none() {
            report(take(state, origin));
        } else if !self.is_snapshot_planned.swap(true, Ordering::SeqCst) {
            let (workspace, origin) = (self.clone(), origin.clone());
            let spawned = crate::threads::spawn("snapshot", move || {
                report(workspace.settled(|state| {
                    workspace.is_snapshot_planned.store(false, Ordering::SeqCst);
                    take(state, &origin)
                }));
                workspace.is_snapshot_planned.store(false, Ordering::SeqCst);
            });
            self.is_snapshot_planned.fetch_and(spawned.is_ok(), Ordering::SeqCst);
            report(spawned.map(drop));
        }
    }
}

pub fn describe(snapshot: &Snapshot) -> SnapshotInfo {
    let kept = match snapshot.cause {
        Cause::Green if snapshot.pinned => "marked green",
        _ if snapshot.pinned => "pinned",
        Cause::Manual => "taken on request",
        Cause::Checkpoint => "a checkpoint to resume from",
        Cause::Interval => "taken by snapshot_interval",
        Cause::Green => "was marked green",
        Cause::Step => "bounds a task or a step",
        Cause::Rollback => "reverses a rollback",
        Cause::Sync => "taken before a sync",
        Cause::Merge => "reverses a merge or an undo",
    };
    SnapshotInfo {
        id: snapshot_id(snapshot.seq),
        seq: snapshot.seq,
        label: snapshot.label.clone(),
        ts: Timestamp::from_microsecond(snapshot.micros).unwrap_or_default(),
        cause: snapshot.cause.name().to_owned(),
        pinned: snapshot.pinned,
        kept: kept.to_owned(),
        until: None,
    }
}
