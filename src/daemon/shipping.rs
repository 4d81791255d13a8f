//! The service's shipper: a thread that follows every workspace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::Daemon;
use crate::audit::Identity;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::Printable;
use crate::ship::{Chain, Destination, Follower, PATIENCE, Shipper, Tally};
use crate::store::catalog;
use crate::threads;

/// How long stopping and purging wait for the last events to go out.
const LAST_EVENTS_WAIT: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Shipping {
    shipper: Shipper,
    behind: AtomicU64,
    is_failing: AtomicBool,
    stop: Sender<()>,
    ended: Receiver<()>,
}

impl Shipping {
    pub fn start(home: &Home, destination: Destination) -> Result<Arc<Self>> {
        let warn = |text: &str| tracing::warn!("shipping: {}", Printable(text.as_bytes()));
        let shipper = Shipper::new(home, destination, PATIENCE, warn)?;
        tracing::info!("shipping to {}", Printable(shipper.name().as_bytes()));
        let ((stop, stopped), (end, ended)) = (bounded(1), bounded(1));
        let (behind, is_failing) = Default::default();
        let shipping = Arc::new(Self { shipper, behind, is_failing, stop, ended });
        let own = shipping.clone();
        threads::spawn_background("ship", move || {
            if let Err(error) = own.follow(&stopped) {
                own.is_failing.store(true, Relaxed);
                tracing::error!("shipping has ended: {error}");
            }
            drop(end);
        })?;
        Ok(shipping)
    }

    fn follow(&self, stopped: &Receiver<()>) -> Result<()> {
        let mut follower = Follower::new(&self.shipper, None)?;
        loop {
            let pause = follower.turn();
            self.behind.store(follower.behind(), Relaxed);
            self.is_failing.store(follower.is_failing(), Relaxed);
            if stopped.recv_timeout(pause).is_ok() {
                follower.turn();
                return Ok(());
            }
        }
    }

    /// Gives the events of stopping a moment to go out. The store is locked meanwhile, so a
    /// collector that does not answer is not waited for.
    pub fn finish(&self) {
        let (began, _) = (Instant::now(), self.stop.try_send(()));
        while self.ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            if self.is_failing() || self.shipper.stalled_for() > SILENCE {
                return tracing::warn!("shipping: nothing gets through; the next start goes on");
            } else if began.elapsed() > LAST_EVENTS_WAIT {
                return tracing::warn!("shipping: not all is sent; the next start goes on");
            }
        }
    }

    pub fn tally(&self) -> Tally {
        self.shipper.tally()
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Relaxed)
    }

    /// How many workspaces wait for another attempt.
    pub fn behind(&self) -> u64 {
        self.behind.load(Relaxed).max(self.is_failing().into())
    }
}

impl Daemon {
    /// Purging must not be a way to keep events from the collector.
    pub(super) fn wait_until_shipped(&self, identity: &Identity) -> Result<()> {
        let (Some(shipping), store) = (self.shipping.get(), &self.workspaces.store) else {
            return Ok(());
        };
        store.checkpoint()?;
        let Some(listed) = store.database().read(|db| catalog::by_id(db, &identity.id))? else {
            return Ok(());
        };
        let (chain, began) =
            (Chain { identity: listed.identity, head: listed.tip.head }, Instant::now());
        while !shipping.shipper.has_shipped(&chain).unwrap_or(false) {
            if shipping.is_failing() || began.elapsed() > LAST_EVENTS_WAIT {
                let (Identity { name, id }, url) = (identity, shipping.shipper.name());
                let cause =
                    format!("{name} is destroyed, but not all its events have reached {url}");
                let hint = format!("run `wardfs -w {id} destroy --purge` once they have");
                return Err(Error::new(Reason::RemoteFailed, cause).hint(hint));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }
}
