//! A workspace's side of its contract: checking a state, and what is remembered between checks.

mod caches;
mod counts;
mod green;
mod tripwires;
mod vetting;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::green::Green;
pub use self::tripwires::{Suspect, Trip, Tripwires};

use self::counts::{Counted, Counts, count_afresh};
use self::tripwires::Wire;
use super::facts::Fact;
use super::state::{Commit, State};
use super::{Held, Workspace};
use crate::api::Finding;
use crate::attribution::Lane;
use crate::audit::{Origin, Payload};
use crate::config::contract::{Count, Index, Item, Need};
use crate::contract::{Checked, Checker, Plain, StoredFiles, Surroundings};
use crate::error::Result;
use crate::merge::Stored;
use crate::mounts;
use crate::path::RawPath;
use crate::store::{IMPORT_SEQ, Seq};
use crate::view::View;

/// What checks have learned. It changes in memory, and is saved with each event about the contract.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    /// The caches that have had their least number of files.
    warm: BTreeSet<String>,
    counts: Counts,
    /// Of the pinned secrets, when the workspace was last marked green.
    fingerprints: BTreeMap<String, String>,
    /// As last found.
    violations: Vec<Finding>,
    /// The event that did the damage, if that is known.
    damaged_at: Option<Seq>,
}

impl Fact for Ledger {
    const KIND: &'static str = "ledger";
}

/// Some items, as they were after one event.
#[derive(Clone, Default)]
pub struct Inspection {
    pub seq: Seq,
    pub results: Vec<Checked>,
    /// Whether a cache has held for the first time, which must be saved.
    pub has_news: bool,
}

impl Inspection {
    /// With no findings yet.
    pub fn unchecked(items: &[&Item]) -> Self {
        let blank = |item: &&Item| Checked { item: item.key.clone(), ..Checked::default() };
        Self { results: items.iter().map(blank).collect(), ..Self::default() }
    }

    pub fn violated(&self) -> impl Iterator<Item = &Checked> {
        self.results.iter().filter(|result| !result.violations.is_empty())
    }

    pub fn is_green(&self) -> bool {
        self.violated().next().is_none()
    }
}

/// How the paths that an item depends on stand since it was checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Untouched,
    /// A tool may be half-way through rewriting them.
    Busy,
    /// They have changed, and can be judged.
    Settled,
}

/// Why the question is asked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment<'a> {
    StepEnd,
    Timer,
    /// A task starts, or that of this lane ends, while others may be at work.
    Apart(Option<&'a Lane>),
}

impl State {
    fn wires_tripped<'a>(
        &'a self,
        paths: &'a [RawPath],
        after: Seq,
    ) -> impl Iterator<Item = &'a Wire> {
        let wires = paths.iter().filter_map(|path| self.tripwires.get(path));
        wires.filter(move |wire| wire.quiet_after > after)
    }

    fn lay_wires<'a>(&mut self, paths: impl IntoIterator<Item = &'a RawPath>) {
        let quiet_after = self.last_change.unwrap_or(self.head);
        let inside = paths.into_iter().filter(|path| path.as_path().is_relative());
        inside.for_each(|path| self.tripwires.lay(path, quiet_after));
    }

    /// Saves the ledger with an event.
    fn commit_ledger(&mut self, mut commit: Commit) -> Result<Seq> {
        commit.effects.facts.push(self.ledger.put("")?);
        self.commit(commit)
    }
}

impl Workspace {
    /// Checks items against the present. Not for a request's own thread.
    pub fn inspect(
        self: &Arc<Self>,
        items: &[&Item],
        view: &View,
        surroundings: Option<Surroundings>,
    ) -> Result<Inspection> {
        self.state.lock().lay_wires(items.iter().filter_map(|item| item.need.path()));
        let now = self.at(None)?;
        let results = self.check_state(&now, items, view, surroundings)?;
        let state = &mut *self.state.lock();
        let mut has_news = false;
        for result in &results {
            state.lay_wires(&result.paths);
            has_news |= result.warm.clone().is_some_and(|cache| state.ledger.warm.insert(cache));
        }
        let inspection = Inspection { seq: now.seq, results, has_news };
        let suspect = BTreeSet::from_iter(inspection.violated().flat_map(|result| &result.paths));
        let sound = inspection.results.iter().flat_map(|result| &result.paths);
        sound
            .filter(|path| !suspect.contains(path))
            .for_each(|path| state.tripwires.acquit(path, now.seq));
        Ok(inspection)
    }

    fn check_state(
        self: &Arc<Self>,
        held: &Held,
        items: &[&Item],
        view: &View,
        surroundings: Option<Surroundings>,
    ) -> Result<Vec<Checked>> {
        let (config, warm) = (self.config(), self.state.lock().ledger.warm.clone());
        let (source, count) =
            (&mut Stored::new(held.tree()), &mut |dir: &RawPath| self.count(held.tree(), dir));
        let files = &mut StoredFiles { source, chunks: held.chunks(), count };
        let (host, root) = (self.host()?, config.root.as_ref());
        Checker { files, host, root, view, warm: &warm, surroundings }.check_all(items)
    }

    /// The host, less this store's mounts.
    pub fn host(&self) -> Result<Plain> {
        Ok(Plain::host(Some(mounts::source(self.store.home())?)))
    }

    /// For each result, with the event after which it was found.
    pub fn activity<'a>(
        &self,
        results: impl Iterator<Item = (&'a Checked, Seq)>,
        moment: Moment,
        grace: Duration,
    ) -> Vec<Activity> {
        let state = &mut *self.state.lock();
        state.advance_counts();
        let calls = || state.steps.open().iter().filter(|open| !open.is_task());
        let is_busy = |wire: &Wire| {
            let (is_recent, has_calls) =
                (wire.quiet_since.elapsed() < grace, calls().next().is_some());
            let is_at_work = |by: &Suspect| calls().any(|call| call.stamp.is_on(&by.origin));
            let is_of_another = |own: Option<&Lane>, by: &Suspect| {
                let of_task =
                    state.steps.open().iter().filter(|open| open.step.task_id == by.origin.task_id);
                of_task.map(|open| Some(&open.stamp.lane) != own).min() == Some(true)
            };
            match moment {
                Moment::Apart(own) => wire
                    .latest
                    .as_ref()
                    .is_some_and(|by| is_of_another(own, by) && (is_recent || is_at_work(by))),
                Moment::Timer => is_recent || has_calls,
                Moment::StepEnd => {
                    is_recent && has_calls || wire.latest.as_ref().is_some_and(is_at_work)
                }
            }
        };
        let activity = |(result, seq): (&Checked, Seq)| match state
            .wires_tripped(&result.paths, seq)
            .map(is_busy)
            .max()
        {
            None => Activity::Untouched,
            Some(true) => Activity::Busy,
            Some(false) => Activity::Settled,
        };
        results.map(activity).collect()
    }

    pub fn culprit(&self, result: &Checked) -> Option<Suspect> {
        let state = self.state.lock();
        let at_fault = result.violations.iter().filter_map(|finding| finding.path.as_ref());
        at_fault.chain(&result.paths).find_map(|path| state.tripwires.get(path)?.culprit().cloned())
    }

    /// Records an event about these results, which replace what was known of their items.
    pub fn record_results(
        &self,
        kind: &'static str,
        payload: Payload,
        results: &[Checked],
        origin: &Arc<Origin>,
    ) -> Result<Seq> {
        let violated = results.iter().filter(|result| !result.violations.is_empty());
        let damaged_at = violated.filter_map(|result| Some(self.culprit(result)?.seq)).min();
        let (config, state) = (self.config(), &mut *self.state.lock());
        let ledger = &mut state.ledger;
        ledger.violations.retain(|old| {
            config.contract.items.iter().any(|item| item.key == old.item)
                && results.iter().all(|result| result.item != old.item)
        });
        ledger.violations.extend(results.iter().flat_map(|result| result.violations.clone()));
        ledger.damaged_at =
            ledger.damaged_at.or(damaged_at).filter(|_| !ledger.violations.is_empty());
        state.commit_ledger(Commit::new(kind, payload, origin))
    }

    /// What the last check of each item found.
    pub fn known_violations(&self) -> Vec<Finding> {
        self.state.lock().ledger.violations.clone()
    }

    /// The ledger of a fork that starts from this state.
    pub(super) fn ledger_for_fork(self: &Arc<Self>, point: &Held) -> Result<Ledger> {
        let mut ledger = Ledger { damaged_at: None, ..self.state.lock().ledger.clone() };
        for (dir, counted) in &mut ledger.counts {
            *counted = Counted { seq: IMPORT_SEQ, files: self.count(point.tree(), dir)? };
        }
        Ok(ledger)
    }

    /// Records the import with a first count of each index and cache, so that no check has to walk one.
    pub(super) fn record_import(&self, mut commit: Commit) -> Result<Seq> {
        let (config, state) = (self.config(), &mut *self.state.lock());
        for need in config.contract.items.iter().map(|item| &item.need) {
            let is_counted =
                matches!(need, Need::Index(Index { count: Count::Files, .. }) | Need::Cache(_));
            if let Some(dir) = need.path().filter(|dir| is_counted && dir.as_path().is_relative()) {
                let files = count_afresh(self.store.frozen(state.id, IMPORT_SEQ), dir)?;
                state.ledger.counts.insert(dir.clone(), Counted { seq: IMPORT_SEQ, files });
            }
        }
        commit
            .effects
            .facts
            .extend((!config.contract.is_empty()).then(|| state.ledger.put("")).transpose()?);
        state.commit(commit)
    }
}
