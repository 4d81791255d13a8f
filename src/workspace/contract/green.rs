//! Green: the last state that is known to be good, and bringing parts of it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Counts, Inspection};
use crate::audit::{Field, Origin, Payload, kind};
use crate::config::WorkspaceConfig;
use crate::config::contract::Item;
use crate::contract::Checked;
use crate::error::Result;
use crate::merge::{Source, Stored};
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::store::catalog::{Cause, Snapshot};
use crate::store::{Seq, Tree};
use crate::view::View;
use crate::workspace::facts::Fact;
use crate::workspace::state::{Commit, State};
use crate::workspace::tasks::Step;
use crate::workspace::{Held, RollbackOptions, Workspace};

/// How far back steps are looked for.
const MOST_STEPS_NAMED: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Green {
    /// Its snapshot.
    pub seq: Seq,
    pub(super) counts: Counts,
}

impl Fact for Green {
    const KIND: &'static str = "green";
}

impl State {
    /// None too if its snapshot was unpinned and has expired.
    pub fn green(&self) -> Option<Seq> {
        let green = self.facts.get::<Green>("").ok()??;
        self.snapshots.contains_key(&green.seq).then_some(green.seq)
    }
}

impl Workspace {
    pub fn green(&self) -> Option<Seq> {
        self.state.lock().green()
    }

    /// The pinned variables whose values differ from those of the last green.
    pub fn changed_since_green(&self, fingerprints: &BTreeMap<String, String>) -> Vec<String> {
        let known = &self.state.lock().ledger.fingerprints;
        let differs =
            |(key, now): &(&String, &String)| known.get(*key).is_some_and(|then| then != *now);
        fingerprints.iter().filter(differs).map(|(key, _)| key.clone()).collect()
    }

    /// Marks the present green, unless what was inspected has changed since.
    pub fn mark_green(
        &self,
        config: &WorkspaceConfig,
        inspection: &Inspection,
        fingerprints: BTreeMap<String, String>,
        origin: &Arc<Origin>,
    ) -> Result<Option<Seq>> {
        self.settled(|state| {
            let paths = inspection.results.iter().map(|result| &result.paths);
            if paths.flat_map(|paths| state.wires_tripped(paths, inspection.seq)).next().is_some() {
                return Ok(None);
            }
            let tools = inspection.results.iter().filter_map(|result| result.tool.clone());
            let pins = fingerprints.iter().map(|(key, fingerprint)| format!("{key} {fingerprint}"));
            let payload = Payload::default()
                .with("contract", config.contract.digest())
                .with_some("version", config.version.clone())
                .with("tools", Field::Texts(tools.collect()))
                .with("fingerprints", Field::Texts(pins.collect()));
            let mut commit = Commit::new(kind::GREEN, payload, origin);
            let old = state.green().and_then(|seq| state.snapshots.get(&seq).cloned());
            let seq = match old {
                Some(old)
                    if old.pinned && state.last_change.is_some_and(|last| last <= old.seq) =>
                {
                    old.seq
                }
                old => {
                    let seq = state.snapshot(None, Cause::Green, true, origin)?.seq;
                    state.advance_counts();
                    let mut counts = state.ledger.counts.clone();
                    counts.retain(|_, counted| counted.seq == seq);
                    commit.effects.facts.push(Green { seq, counts }.put("")?);
                    let ours = old.filter(|old| old.cause == Cause::Green);
                    commit.effects.snapshot = ours.map(|old| Snapshot { pinned: false, ..old });
                    seq
                }
            };
            commit.payload = commit.payload.with("snapshot", snapshot_id(seq));
            state.ledger.fingerprints = fingerprints;
            state.commit_ledger(commit).map(|_| Some(seq))
        })
    }

    /// Gives the violated items' paths the versions that they had after an event, and returns
    /// those that changed. All else stays as it is, and so does an item that did not hold then.
    pub fn restore_violated(
        self: &Arc<Self>,
        items: &[&Item],
        view: &View,
        inspection: &Inspection,
        seq: Seq,
        origin: &Arc<Origin>,
    ) -> Result<Vec<RawPath>> {
        let reference = format!("@{seq}");
        let (then, now) = (self.at(Some(&reference))?, self.at(None)?);
        let mut paths = Vec::new();
        for result in inspection.violated() {
            let Some(item) = items.iter().find(|item| item.key == result.item) else { continue };
            for path in self.paths_at_fault(item, result, &then, view)? {
                let exists = then.tree().resolve(&path)?.or(now.tree().resolve(&path)?).is_some();
                paths.extend((exists && !paths.contains(&path)).then_some(path));
            }
        }
        let changes = if paths.is_empty() { Vec::new() } else { now.changes_to(&then, &paths)? };
        paths.retain(|path| changes.iter().any(|change| change.path.is_within(path)));
        if !paths.is_empty() {
            let options = RollbackOptions { paths: paths.clone(), ..RollbackOptions::default() };
            self.rollback(&reference, &options, origin)?;
        }
        Ok(paths)
    }

    /// The paths whose earlier versions could mend an item, at no cost to other work.
    fn paths_at_fault(
        self: &Arc<Self>,
        item: &Item,
        result: &Checked,
        then: &Held,
        view: &View,
    ) -> Result<Vec<RawPath>> {
        if item.need.path().is_none() {
            return Ok(if result.tool.is_some() { result.paths.clone() } else { Vec::new() });
        }
        let earlier = self.check_state(then, &[item], view, None)?.pop().unwrap_or_default();
        // A probe cannot be run on the past, but what was missing did not pass it.
        let mut could_hold = item.health.is_none();
        for path in &earlier.paths {
            could_hold |= then.tree().resolve(path)?.is_some();
        }
        let is_about_paths = result.violations.iter().any(|finding| finding.path.is_some());
        if !could_hold || !is_about_paths || !earlier.violations.is_empty() {
            return Ok(Vec::new());
        }
        // Where a symlink has since been pointed is not the item's, nor is the whole workspace.
        let mut paths = earlier.paths;
        paths.retain(|path| result.paths.contains(path) && !path.is_empty());
        // Nor are a directory's contents at fault for its mode.
        if result.violations.iter().all(|finding| finding.key.ends_with("].writable")) {
            for finding in &result.violations {
                let path = finding.path.clone().unwrap_or_default();
                if Stored::new(then.tree()).get(&path)?.is_some_and(|inode| inode.is_dir()) {
                    paths.retain(|other| *other != path);
                }
            }
        }
        Ok(paths)
    }

    /// The steps that ran since the damage was done, or if that is not known since green.
    pub fn steps_on_damage(&self, inspection: &Inspection) -> Result<Vec<u64>> {
        let seen_at =
            inspection.violated().filter_map(|result| Some(self.culprit(result)?.seq)).min();
        let state = self.state.lock();
        let damaged_at = state.ledger.damaged_at.or(seen_at);
        let Some(since) = damaged_at.or(state.green()) else { return Ok(Vec::new()) };
        let mut numbers = Vec::new();
        for key in state.facts.keys::<Step>(MOST_STEPS_NAMED)?.iter().rev() {
            let step = state.facts.get::<Step>(key)?;
            let is_after = |step: &Step| match damaged_at {
                Some(_) => step.ended.is_none_or(|ended| ended > since),
                None => step.began > since,
            };
            numbers.extend(step.filter(is_after).map(|step| step.number));
        }
        Ok(numbers)
    }
}
