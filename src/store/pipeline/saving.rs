//! The threads that run the sealer and the committer.

use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{Message, Pipeline, Queue, SYNC_EVERY};
use crate::error::{Error, Result};
use crate::store::backlog::stopping;
use crate::store::committer::Committer;
use crate::store::journal;
use crate::store::record::Record;
use crate::store::sealer::{Retry, Sealer};
use crate::store::space::Space;

/// How long the sealer lets records gather. Waking it for each would cost more than a request.
const GATHER: Duration = Duration::from_millis(5);

/// What was acknowledged cannot be given up, so the daemon tries for as long as it runs.
struct Persist<'a> {
    pipeline: &'a Pipeline,
    failure: &'a Mutex<Option<Error>>,
}

impl Retry for Persist<'_> {
    fn retry<T>(&self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        let Pipeline { data, backlog, .. } = self.pipeline;
        let mut result = data.space.insist(&mut step);
        while let Err(error) = &result {
            *self.failure.lock() = Some(error.clone());
            if !backlog.fail_and_pause(error) {
                break;
            }
            result = data.space.insist(&mut step);
            if result.is_ok() {
                *self.failure.lock() = None;
                backlog.clear_failure();
            }
        }
        result
    }
}

impl Pipeline {
    pub(super) fn seal(&self, mut sealer: Sealer) -> Result<()> {
        let policy = Persist { pipeline: self, failure: &self.sealer_failure };
        let mut queue = Queue::default();
        let result = 'work: loop {
            self.gather(&mut queue);
            let mut records = postcard::Deserializer::from_bytes(&queue.records);
            for message in queue.messages.drain(..) {
                let done = match message {
                    Message::Work(work) => Record::deserialize(&mut records)
                        .map_err(|error| std::io::Error::other(error).into())
                        .and_then(|record| sealer.apply(record, work, &policy)),
                    Message::Cut(at, committer) => {
                        sealer.cut(at, &policy).map(|b| drop(committer.send(b)))
                    }
                    Message::Drained(waiter) => waiter.send(()).or(Ok(())),
                    Message::Stop => Err(stopping()),
                };
                if done.is_err() {
                    break 'work done;
                }
            }
        };
        *self.sealer_failure.lock() = Some(stopping());
        result
    }

    fn gather(&self, queue: &mut Queue) {
        queue.records.clear();
        let mut intake = self.intake.lock();
        loop {
            if !intake.is_urgent {
                self.queued.wait_for(&mut intake, GATHER);
            }
            if !intake.queue.messages.is_empty() {
                break;
            }
            (*queue, intake.queue, intake.sealer_sleeps) =
                (Queue::default(), Queue::default(), true);
            self.queued.wait(&mut intake);
        }
        (intake.is_urgent, intake.sealer_sleeps) = (false, false);
        std::mem::swap(queue, &mut intake.queue);
    }

    pub(super) fn commit(&self, mut committer: Committer) -> Result<()> {
        let policy = Persist { pipeline: self, failure: &Mutex::default() };
        while self.backlog.begin_checkpoint() {
            self.data.spaces().for_each(Space::begin_checkpoint);
            let (sender, batch) = channel::bounded(1);
            self.send_urgently(|journal| {
                Message::Cut(journal.cut(&self.data.journal_unsynced), sender)
            });
            let batch = loop {
                match batch.recv_timeout(SYNC_EVERY) {
                    Ok(batch) => break batch,
                    Err(RecvTimeoutError::Timeout) if !self.backlog.is_closed() => {}
                    Err(_) => return Err(stopping()),
                }
            };
            policy.retry(|| committer.commit(&batch))?;
            // Deleting can be slow, and whoever waits needs it only when the disk is nearly full.
            let trim = || policy.retry(|| journal::trim(&self.data.home, batch.position));
            let trims_first = self.data.space.is_tight();
            if trims_first {
                trim()?;
            }
            self.data.spaces().for_each(Space::complete_checkpoint);
            self.backlog.complete_checkpoint();
            if !trims_first {
                trim()?;
            }
        }
        Ok(())
    }
}
