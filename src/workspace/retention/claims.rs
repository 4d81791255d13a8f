//! What keeps a snapshot besides its age, and the facts that go once their snapshots have.

use super::policy::{Claims, EVIDENCE, Kept};
use crate::api::ApprovalStatus;
use crate::error::Result;
use crate::store::Seq;
use crate::store::agenda::REVISIT;
use crate::store::facts::FactChange;
use crate::workspace::facts::{Fact, numbered};
use crate::workspace::state::State;
use crate::workspace::tasks::{Step, Task};

const MOST_STEPS: usize = 1000;
const MOST_TASKS: usize = 100;

impl State {
    pub(super) fn claims(&mut self, now: i64) -> Result<Claims> {
        let mut claims = Vec::new();
        for task in self.facts.all::<Task>()? {
            if task.ended.is_none() {
                claims.push((task.before, Kept::always("begins an open task")));
            } else if let Some(until) = failure_lasts(&task) {
                claims.push((task.before, Kept::until("begins a failed task", until)));
                claims
                    .extend(task.after.map(|seq| (seq, Kept::until("ends a failed task", until))));
            }
        }
        for approval in self.approvals()?.iter().filter(|a| a.status == ApprovalStatus::Pending) {
            let filed = approval.filed_at().unwrap_or(Seq::MAX);
            let kept =
                Kept::until("at a pending approval", approval.ts.as_microsecond() + EVIDENCE);
            claims.extend(self.snapshots.range(..filed).next_back().map(|(seq, _)| (*seq, kept)));
        }
        claims.extend(self.states_in_use().map(|seq| (seq, Kept::until("in use", now + REVISIT))));
        // Of several for one snapshot, the longest comes last.
        claims.sort_by_key(|(_, kept)| kept.end());
        Ok(claims.into_iter().collect())
    }

    pub(super) fn outlived_facts(&self, now: i64) -> Result<Vec<FactChange>> {
        let is_over = |ended: Option<Seq>| ended.is_some_and(|ended| ended <= self.horizon);
        let mut outlived = self.outlived(MOST_STEPS, |step: &Step| is_over(step.ended))?;
        outlived.extend(self.outlived(MOST_TASKS, |task: &Task| {
            is_over(task.ended) && failure_lasts(task).is_none_or(|until| until <= now)
        })?);
        outlived.extend(self.outlived_checkpoints()?);
        Ok(outlived)
    }

    /// Of facts that are keyed by a seq: those that may go and come before every snapshot, or
    /// before the newest `most`.
    fn outlived<F: Fact>(
        &self,
        most: usize,
        may_go: impl Fn(&F) -> bool,
    ) -> Result<Vec<FactChange>> {
        let first_snapshot = numbered(self.snapshots.keys().next().copied().unwrap_or(Seq::MAX));
        let (mut outlived, horizon) = (Vec::new(), numbered(self.horizon));
        for (newer, key) in self.facts.keys::<F>(usize::MAX)?.into_iter().enumerate() {
            let is_old = key <= horizon && (newer >= most || key < first_snapshot);
            if is_old && self.facts.get(&key)?.as_ref().is_some_and(&may_go) {
                outlived.push(F::remove(key));
            }
        }
        Ok(outlived)
    }
}

fn failure_lasts(task: &Task) -> Option<i64> {
    task.failed.then_some(task.ended_micros + EVIDENCE)
}
