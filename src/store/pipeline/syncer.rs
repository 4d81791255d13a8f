//! The thread that makes the journal durable.

use crossbeam::channel::{self, Receiver};

use super::{Pipeline, SYNC_EVERY};
use crate::error::Result;

type Synced = Box<dyn FnOnce(Result<()>) + Send>;

pub(super) enum SyncRequest {
    Soon,
    Now(Synced),
    Stop,
}

impl Pipeline {
    /// Calls back once every record so far would survive a power loss.
    pub fn when_synced(&self, then: Synced) {
        drop(self.syncs.send(SyncRequest::Now(then)));
    }

    /// Syncs on request, and a second after a record at the latest, however slow checkpoints are.
    pub(super) fn sync(&self, requests: &Receiver<SyncRequest>) {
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
