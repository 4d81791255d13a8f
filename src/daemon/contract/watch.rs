//! Keeps watch over a contract while a task or a mount lasts, and acts when it breaks.

use std::sync::Weak;
use std::time::{Duration, Instant};

use super::examiner::Examiner;
use crate::api::{Ending, Environment, Verdict};
use crate::audit::{Origin, Payload, kind};
use crate::config::contract::OnDrift;
use crate::contract::{self, Checked, Shell};
use crate::daemon::tasks::OpenTask;
use crate::error::Result;
use crate::store::Seq;
use crate::workspace::contract::{Activity, Inspection, Moment};

const EXTERNAL_EVERY: Duration = Duration::from_secs(30);
const TIME_TO_NOTIFY: Duration = Duration::from_secs(10);
/// Of the drifts that a task's summary tells.
const MOST_TOLD: usize = 20;

pub struct Watch {
    pub examiner: Examiner,
    /// For each item, its last result and the event after which that was found.
    results: Vec<(Checked, Seq)>,
    externals_checked: Instant,
    /// None for a mount.
    pub task: Weak<OpenTask>,
    /// What has happened so far: drifts, and what was restored.
    story: Verdict,
    /// Why the task must fail.
    failure: Option<String>,
}

impl Watch {
    pub fn new(examiner: Examiner, inspection: Inspection) -> Self {
        let results =
            inspection.results.into_iter().map(|result| (result, inspection.seq)).collect();
        let (task, story, failure) = Default::default();
        Self { examiner, results, externals_checked: Instant::now(), task, story, failure }
    }

    pub fn verdict(&self) -> Verdict {
        let results = self.results.iter().map(|(result, _)| result.clone()).collect();
        let Verdict { drifts, restored, damaged_steps, .. } = self.story.clone();
        let verdict = self.examiner.verdict(&Inspection { results, ..Inspection::default() });
        Verdict { drifts, restored, damaged_steps, ..verdict }
    }

    pub fn is_red(&self) -> bool {
        self.results.iter().any(|(result, _)| !result.violations.is_empty())
    }

    fn activity(&self, moment: Moment) -> Vec<Activity> {
        let Examiner { workspace, config, .. } = &self.examiner;
        let results = self.results.iter().map(|(result, seq)| (result, *seq));
        workspace.activity(results, moment, config.contract.grace())
    }

    /// Checks the items whose paths have changed, and those that `is_wanted` picks.
    pub fn look(&mut self, moment: Moment, is_wanted: impl Fn(&Checked) -> bool) -> Result<()> {
        if moment != Moment::Timer || self.activity(moment).contains(&Activity::Settled) {
            // A file that is still being written has no event yet.
            self.examiner.workspace.seal()?;
        }
        let is_time = moment == Moment::Timer && self.externals_checked.elapsed() >= EXTERNAL_EVERY;
        if is_time {
            self.externals_checked = Instant::now();
        }
        let (examiner, before) = (self.examiner.clone(), self.examiner.workspace.head());
        let is_due =
            self.activity(moment).into_iter().zip(&self.results).map(|(activity, (old, _))| {
                match activity {
                    Activity::Busy => false,
                    Activity::Settled => true,
                    Activity::Untouched => is_wanted(old) || is_time && old.is_external,
                }
            });
        let items = Vec::from_iter(
            examiner.items().into_iter().zip(is_due).filter_map(|(item, is)| is.then_some(item)),
        );
        if items.is_empty() {
            return Ok(());
        }
        let mut inspection = examiner.inspect(&items)?;
        // A tool may have begun to rewrite them meanwhile.
        let results = inspection.results.iter().map(|result| (result, before));
        let mut since = examiner
            .workspace
            .activity(results, moment, examiner.config.contract.grace())
            .into_iter();
        inspection
            .results
            .retain(|result| since.next() != Some(Activity::Busy) || !result.is_lacking);
        self.judge(inspection)
    }

    fn judge(&mut self, mut inspection: Inspection) -> Result<()> {
        let old = |result: &Checked| {
            self.results.iter().map(|(old, _)| old).find(|old| old.item == result.item)
        };
        // A mount does not repeat what a task or a command has found.
        let known = if self.examiner.start.is_none() {
            self.examiner.workspace.known_violations()
        } else {
            Vec::new()
        };
        let is_new = |result: &&Checked| match self.examiner.start {
            Some(_) => old(result).is_none_or(|old| old.violations.is_empty()),
            None => known.iter().all(|finding| finding.item != result.item),
        };
        let broken = Vec::from_iter(inspection.violated().filter(is_new).cloned());
        let has_turned = |result: &Checked| {
            let is_mended =
                result.violations.is_empty() && known.iter().any(|it| it.item == result.item);
            is_mended || old(result).is_some_and(|old| old.is_lacking != result.is_lacking)
        };
        let done = if !broken.is_empty() {
            self.drift(&broken, &mut inspection)
        } else if inspection.has_news || inspection.results.iter().any(has_turned) {
            self.examiner.record(&self.examiner.verdict(&inspection), "step", &inspection)
        } else {
            Ok(())
        };
        for new in inspection.results {
            let slot = self.results.iter_mut().find(|(old, _)| old.item == new.item);
            slot.into_iter().for_each(|slot| *slot = (new.clone(), inspection.seq));
        }
        done
    }

    fn drift(&mut self, broken: &[Checked], inspection: &mut Inspection) -> Result<()> {
        let examiner = self.examiner.clone();
        let action = examiner.config.contract.on_drift;
        let recorded: Result<Vec<_>> =
            broken.iter().map(|result| self.record_drift(result)).collect();
        let recovered =
            (action == OnDrift::Rollback).then(|| examiner.recover(inspection)).transpose();
        if let Ok(Some(verdict)) = &recovered {
            extend_without_repeats(&mut self.story.restored, &verdict.restored);
            extend_without_repeats(&mut self.story.damaged_steps, &verdict.damaged_steps);
        }
        if action != OnDrift::Warn && !inspection.is_green() {
            let items = Vec::from_iter(inspection.violated().map(|result| &result.item[..]));
            let reason =
                self.failure.get_or_insert(format!("the contract broke: {}", items.join(", ")));
            self.task.upgrade().inspect(|task| task.stop(&*reason));
        }
        let told = recorded?;
        self.notify(&told, contract::verdict(&examiner.config, broken));
        self.story.drifts.extend(told);
        self.story.drifts.truncate(MOST_TOLD);
        recovered.map(drop)
    }

    /// The event's actor is the process that did it. Returns the same in a sentence.
    fn record_drift(&self, result: &Checked) -> Result<String> {
        let Examiner { workspace, config, origin, .. } = &self.examiner;
        let (culprit, first) =
            (workspace.culprit(result), result.violations.first().cloned().unwrap_or_default());
        let by = culprit.as_ref().map(|culprit| &culprit.origin);
        let path = first.path.clone().filter(|path| path.as_path().is_relative());
        let payload = Payload { path, ..Payload::default() }
            .with("key", first.key.clone())
            .with("expected", first.expected.clone())
            .with("found", first.found.clone())
            .with("action", config.contract.on_drift.name())
            .with_some("cause_seq", culprit.as_ref().map(|culprit| culprit.seq))
            .with_some("pid", by.map(|by| u64::from(by.actor.pid)))
            .with_some("exe", by.and_then(|by| by.actor.exe.clone()))
            .with_some("command", by.and_then(|by| by.actor.command.clone()));
        let origin = match by {
            Some(by) if origin.task_id.is_none() || by.task_id == origin.task_id => by.clone(),
            Some(by) => Origin { actor: by.actor.clone(), ..Origin::clone(origin) }.into(),
            None => origin.clone(),
        };
        workspace.record_results(kind::DRIFT, payload, std::slice::from_ref(result), &origin)?;
        let cause = culprit.map(|culprit| {
            let (seq, actor) = (culprit.seq, &culprit.origin.actor);
            let command = actor
                .command
                .as_ref()
                .or(actor.exe.as_ref())
                .map_or("a process".into(), |it| contract::excerpt(it));
            format!(
                "; caused by `{command}` (pid {}, agent {}) at event {seq}",
                actor.pid, actor.agent
            )
        });
        Ok(format!("{first}{}", cause.unwrap_or_default()))
    }

    /// A command that fails is told of, and changes nothing else.
    fn notify(&mut self, told: &[String], verdict: Verdict) {
        let examiner = &self.examiner;
        let Some(command) = &examiner.config.contract.notify else { return };
        // The command may be the agent's own program.
        let seen = examiner
            .workspace
            .view(&examiner.agent.name)
            .map(|view| verdict.clone().seen_through(&view));
        let seen = seen.unwrap_or_default();
        let text = if seen == verdict { told.join("\n") } else { "the contract broke".to_owned() };
        let variables = [
            ("WARDFS_DRIFT", text),
            ("WARDFS_DRIFT_JSON", serde_json::to_string(&seen).unwrap_or_default()),
            ("WARDFS_TASK", examiner.origin.task_id.clone().unwrap_or_default()),
        ];
        let variables = Environment(variables.map(|(name, value)| (name.to_owned(), value)).into());
        let ran = examiner.secrets().and_then(|secrets| {
            let sandbox =
                examiner.sandbox(examiner.agent.name.clone(), secrets.values().with(variables));
            sandbox.run(command, &[], TIME_TO_NOTIFY)
        });
        if let Some(failure) = ran.map_or_else(|error| Some(error.to_string()), |ran| ran.failure())
        {
            tracing::warn!("the `notify` of {} failed: {failure}", examiner.config.name);
            self.story.drifts.push(format!("`notify` failed: {failure}"));
        }
    }

    /// Checks everything at a task's end. One that succeeded without drift leaves a green state.
    pub fn finish(&mut self, ending: &mut Ending) -> Verdict {
        let finished = self.check_at_end(ending);
        let unchecked =
            finished.err().map(|error| format!("the contract could not be checked: {error}"));
        if let Some(reason) = self.failure.clone().or(unchecked) {
            ending.failed = true;
            ending.reason.get_or_insert(reason);
        }
        self.verdict()
    }

    fn check_at_end(&mut self, ending: &Ending) -> Result<()> {
        let (examiner, task) = (self.examiner.clone(), self.task.upgrade());
        let moment = Moment::Apart(task.as_ref().map(|task| &task.lane));
        // A task that was cut short must end without waiting for probes.
        self.look(moment, |old| ending.reason.is_none() || !old.is_external)?;
        let results = self.results.iter().map(|(result, _)| result.clone()).collect();
        let seq = self.results.iter().map(|(_, seq)| *seq).min().unwrap_or_default();
        let (inspection, has_drifted) =
            (Inspection { seq, results, has_news: false }, !self.story.drifts.is_empty());
        let payload = examiner.verdict(&inspection).payload("end").with("drifted", has_drifted);
        examiner.workspace.record_results(
            kind::CHECK,
            payload,
            &inspection.results,
            &examiner.origin,
        )?;
        if inspection.is_green()
            && !has_drifted
            && !ending.failed
            && !self.activity(moment).contains(&Activity::Busy)
        {
            let marked = examiner.mark_green(inspection);
            marked.map_or_else(|error| tracing::warn!("{}: {error}", examiner.config.name), drop);
        }
        Ok(())
    }
}

fn extend_without_repeats<T: Ord + Clone>(all: &mut Vec<T>, more: &[T]) {
    all.extend_from_slice(more);
    all.sort_unstable();
    all.dedup();
}
