//! Journal, then reply: a record is appended and queued, and background threads do the rest.

mod recovery;
mod saving;
mod syncer;

use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use parking_lot::{Condvar, Mutex};

use self::recovery::recover;
use self::syncer::SyncRequest;
use super::Data;
use super::backlog::{Backlog, Load, stopping};
use super::committer::Committer;
use super::journal::{JournalWriter, Position};
use super::packs::Medium;
use super::record::Record;
use super::sealer::{Batch, Sealer, SharedDraft, Work};
use super::space::Demand;
use crate::audit::Origin;
use crate::error::{Error, Result};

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

pub struct Pipeline {
    data: Arc<Data>,
    intake: Mutex<Intake>,
    queued: Condvar,
    pub backlog: Backlog,
    syncs: Sender<SyncRequest>,
    sealer_failure: Mutex<Option<Error>>,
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
}
