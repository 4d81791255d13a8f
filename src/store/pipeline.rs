//! Journal, then reply: a record is appended and queued, and background threads do the rest.

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use parking_lot::{Condvar, Mutex};
use serde::Deserialize;

use super::Data;
use super::backlog::{Backlog, Load, stopping};
use super::committer::{self, Committer};
use super::journal::{self, JournalWriter, Position};
use super::packs::Medium;
use super::record::Record;
use super::sealer::{Batch, Retry, Sealer, SharedDraft, Work};
use super::space::{Demand, Space};
use crate::audit::Origin;
use crate::error::{Error, Result};

/// How long the sealer lets records gather. Waking it for each would cost more than a request.
const GATHER: Duration = Duration::from_millis(5);
const SYNC_EVERY: Duration = Duration::from_secs(1);
/// What saving one row takes on disk at most, with its indexes and the write-ahead log.
pub const ROW_BYTES: u64 = 512;

pub struct Submission<'a> {
    pub record: &'a Record,
    pub origin: &'a Arc<Origin>,
    pub demand: Demand,
    /// With an edit: its bytes, and the draft to apply it to.
    pub data: &'a [u8],
    pub draft: Option<&'a SharedDraft>,
}

enum Message {
    /// For the next of the queue's records.
    Work(Work),
    Cut(Position, Sender<Batch>),
    Drained(Sender<()>),
    Stop,
}

/// Records cross as bytes. Memory that one core takes and another frees slows the first.
#[derive(Default)]
struct Queue {
    messages: Vec<Message>,
    records: Vec<u8>,
}

/// One lock, so that the queue has the journal's order.
struct Intake {
    journal: JournalWriter,
    queue: Queue,
    is_urgent: bool,
    sealer_sleeps: bool,
    is_sync_planned: bool,
    is_closed: bool,
}

type Synced = Box<dyn FnOnce(Result<()>) + Send>;

enum SyncRequest {
    Soon,
    Now(Synced),
    Stop,
}

pub struct Pipeline {
    data: Arc<Data>,
    intake: Mutex<Intake>,
    queued: Condvar,
    pub backlog: Backlog,
    syncs: Sender<SyncRequest>,
    sealer_failure: Mutex<Option<Error>>,
}

/// Recovery has nobody to wait for, so it reports a failure.
struct SpendReserve<'a>(&'a Data);

impl Retry for SpendReserve<'_> {
    fn retry<T>(&self, step: impl FnMut() -> Result<T>) -> Result<T> {
        self.0.space.insist(step)
    }
}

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
    /// Replays and saves what the last daemon left, then returns the pipeline with its threads.
    pub fn start(data: Arc<Data>) -> Result<(Arc<Self>, Vec<std::thread::JoinHandle<()>>)> {
        let mut sealer = Sealer::new(data.clone())?;
        let mut committer = Committer::new(data.clone());
        let journal = recover(&data, &mut sealer, &mut committer)?;
        let (syncs, sync_requests) = channel::unbounded();
        let (queue, is_urgent, sealer_sleeps, is_sync_planned, is_closed) = Default::default();
        let intake = Mutex::new(Intake {
            journal,
            queue,
            is_urgent,
            sealer_sleeps,
            is_sync_planned,
            is_closed,
        });
        let (queued, backlog, sealer_failure) = Default::default();
        let pipeline = Arc::new(Self { data, intake, queued, backlog, syncs, sealer_failure });

        let [a, b, c] = [(); 3].map(|()| pipeline.clone());
        let threads = vec![
            crate::threads::spawn_background("sealer", move || drop(a.seal(sealer)))?,
            crate::threads::spawn_background("committer", move || drop(b.commit(committer)))?,
            crate::threads::spawn("syncer", move || c.sync(&sync_requests))?,
        ];
        Ok((pipeline, threads))
    }

    /// When this returns, the record survives the daemon's death.
    pub fn submit(&self, submission: Submission) -> Result<()> {
        let Submission { record, origin, demand, data: bytes, draft } = submission;
        let (tree, data) = (record.tree, &*self.data);
        let effects = record.transaction.as_ref().map(|transaction| &transaction.effects);
        let rows = 1 + effects.map_or(0, |e| e.rows());
        let load = Load { rows, bytes: bytes.len() as u64 };
        self.backlog.admit(tree, demand == Demand::Grows)?;
        let to_seal = record.edit.as_ref().map_or(0, |edit| edit.bytes_to_seal(load.bytes));
        let medium = data.medium(tree);
        if medium == Medium::Disk {
            data.space.claim_for(demand, load.bytes, rows * ROW_BYTES + to_seal)?;
        } else {
            data.space.claim_for(demand, 0, rows * ROW_BYTES)?;
            if record.edit.is_some() {
                data.space_for(medium).claim_for(demand, load.bytes, to_seal)?;
            }
        }

        let mut intake = self.intake.lock();
        if intake.is_closed {
            return Err(stopping());
        }
        let journal = &mut intake.journal;
        let mut append = || {
            journal.append(
                record,
                origin,
                (bytes, medium),
                &data.chunks.packs,
                &data.journal_unsynced,
            )
        };
        let source = match demand {
            Demand::Grows => append()?,
            Demand::Modest | Demand::Essential => data.space.insist(append)?,
        };
        let reader = draft.zip(record.edit.as_ref()).map(|(draft, edit)| {
            let mut locked = draft.lock();
            locked.apply(edit, source.clone());
            (draft.clone(), locked.edits())
        });
        data.counters.written_bytes.add(load.bytes);
        record.transaction.iter().for_each(|made| data.counters.of(made.event.outcome).add(1));
        let Intake { journal, queue, .. } = &mut *intake;
        queue.records.extend_from_slice(journal.last_record());
        queue.messages.push(Message::Work(Work { origin: origin.clone(), source, reader }));
        if std::mem::take(&mut intake.sealer_sleeps) {
            self.queued.notify_one();
        }
        if !std::mem::replace(&mut intake.is_sync_planned, true) {
            drop(self.syncs.send(SyncRequest::Soon));
        }
        self.backlog.add(tree, load);
        Ok(())
    }

    fn send_urgently(&self, message: impl FnOnce(&mut JournalWriter) -> Message) {
        let mut intake = self.intake.lock();
        let message = message(&mut intake.journal);
        intake.queue.messages.push(message);
        intake.is_urgent = true;
        self.queued.notify_one();
    }

    /// Waits until every record so far has its versions.
    pub fn drain(&self) -> Result<()> {
        let (sender, drained) = channel::bounded(1);
        self.send_urgently(|_| Message::Drained(sender));
        loop {
            match drained.recv_timeout(Duration::from_millis(100)) {
                Ok(()) => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => return Err(stopping()),
                Err(RecvTimeoutError::Timeout) => {
                    self.sealer_failure.lock().clone().map_or(Ok(()), Err)?
                }
            }
        }
    }

    /// Calls back once every record so far would survive a power loss.
    pub fn when_synced(&self, then: Synced) {
        drop(self.syncs.send(SyncRequest::Now(then)));
    }

    pub fn pack_ends(&self) -> Vec<(u32, u64)> {
        self.intake.lock().journal.large_writes.iter_mut().filter_map(|pack| pack.end()).collect()
    }

    pub fn finish_memory_pack(&self) {
        self.intake.lock().journal.large_writes[Medium::Memory as usize].finish();
    }

    pub fn end_segment(&self) -> u32 {
        self.intake.lock().journal.end_segment()
    }

    pub fn refuse_more(&self) {
        self.intake.lock().is_closed = true;
    }

    pub fn stop(&self) {
        self.refuse_more();
        self.backlog.close();
        self.send_urgently(|_| Message::Stop);
        drop(self.syncs.send(SyncRequest::Stop));
    }

    fn seal(&self, mut sealer: Sealer) -> Result<()> {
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

    fn commit(&self, mut committer: Committer) -> Result<()> {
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

    /// Syncs on request, and a second after a record at the latest, however slow checkpoints are.
    fn sync(&self, requests: &Receiver<SyncRequest>) {
        let mut deadline = channel::never();
        loop {
            let first = channel::select! {
                recv(requests) -> request => request.ok(),
                recv(deadline) -> _ => None,
            };
            let mut waiters = Vec::new();
            if first.is_none() {
                self.intake.lock().is_sync_planned = false;
                waiters.push(Box::new(drop) as Synced);
            }
            for request in first.into_iter().chain(requests.try_iter()) {
                match request {
                    SyncRequest::Soon => deadline = channel::after(SYNC_EVERY),
                    SyncRequest::Now(waiter) => waiters.push(waiter),
                    SyncRequest::Stop => return,
                }
            }
            if !waiters.is_empty() {
                let result = self.data.journal_unsynced.sync();
                waiters.into_iter().for_each(|waiter| waiter(result.clone()));
            }
        }
    }
}

fn recover(
    data: &Arc<Data>,
    sealer: &mut Sealer,
    committer: &mut Committer,
) -> Result<JournalWriter> {
    let (segments, unsynced) = (journal::segments(&data.home), &data.journal_unsynced);
    let policy = SpendReserve(data);
    let was_clean = segments.numbers()?.is_empty();
    let from = data.database.read(committer::checkpointed)?;
    let end = journal::replay(
        &segments,
        from,
        &data.memory.lost,
        &data.chunks.packs,
        unsynced,
        |record, origin, source| {
            sealer.apply(record, Work { origin, source, reader: None }, &policy)
        },
    )?;
    let mut journal = policy.retry(|| JournalWriter::start(segments.clone(), end, unsynced))?;
    if !was_clean {
        tracing::info!("recovering from the journal: {from:?} to {end:?}");
        let batch = sealer.cut(journal.cut(unsynced), &policy)?;
        policy.retry(|| committer.commit(&batch))?;
        journal::trim(&data.home, batch.position)?;
    }
    Ok(journal)
}
