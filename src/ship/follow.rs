//! Keeps shipping. While the store is idle, a turn costs one query that reads no table.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rusqlite::Connection;

use super::collector::RETRY_AFTER;
use super::http::Backoff;
use super::{Chain, Shipper};
use crate::audit::Identity;
use crate::error::{Error, Result};
use crate::store::catalog::{self, Phase};
use crate::store::open_for_reading;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The pause over the time that a look at every head takes.
const LOOK_RATIO: u32 = 100;
/// For a workspace whose own record or file is at fault.
const RETRY_STUCK_AFTER: Duration = Duration::from_secs(60);

/// Every workspace that has a record.
pub fn chains(db: &Connection) -> Result<Vec<Chain>> {
    let mut chains = Vec::new();
    catalog::for_each_head(db, None, |[id, name], _, head| {
        chains.push(Chain { identity: Identity { id: id.into(), name: name.into() }, head });
    })?;
    Ok(chains)
}

struct Seen {
    chain: Chain,
    phase: Phase,
    /// The last look that found it.
    look: u64,
}

pub struct Follower<'a> {
    shipper: &'a Shipper,
    db: Connection,
    only: Option<String>,
    data_version: Option<i64>,
    looks: u64,
    /// By id, which a workspace keeps when it is destroyed and pulled again.
    seen: HashMap<String, Seen>,
    /// Those with something to send, and when to try.
    due: BTreeMap<String, Instant>,
    pause: Duration,
    /// While rounds fail.
    backoff: Option<Backoff>,
}

impl<'a> Follower<'a> {
    /// Follows the workspace with the id `only`, or else all that there are and will be.
    pub fn new(shipper: &'a Shipper, only: Option<String>) -> Result<Self> {
        let (db, pause) = (open_for_reading(&shipper.home.database())?, SHORTEST_PAUSE);
        let (data_version, looks, seen, due, backoff) = Default::default();
        Ok(Self { shipper, db, only, data_version, looks, seen, due, pause, backoff })
    }

    /// Ships what is new, reports what fails, and says how long to wait for the next turn.
    pub fn turn(&mut self) -> Duration {
        match self.look().and_then(|()| self.ship_due()) {
            Ok(()) => {
                if self.backoff.take().is_some() {
                    let name = self.shipper.name();
                    self.shipper.reporter.warn(format_args!("shipping to {name} has caught up"));
                }
                self.pause
            }
            Err(error) => self.pause_after(&error),
        }
    }

    /// Whether the last turn failed.
    pub fn is_failing(&self) -> bool {
        self.backoff.is_some()
    }

    /// How many workspaces the last turn left with events to send.
    pub fn behind(&self) -> u64 {
        self.due.len() as u64
    }

    /// Whether the one workspace that it follows is destroyed, and all shipped.
    pub fn has_ended(&self) -> bool {
        let is_over = |seen: &Seen| !seen.phase.has_files();
        self.only.is_some()
            && self.looks > 0
            && self.due.is_empty()
            && self.seen.values().all(is_over)
    }

    fn pause_after(&mut self, error: &Error) -> Duration {
        self.shipper.reporter.warn(format_args!("{error} (the next attempt follows by itself)"));
        let asked = error.read_detail(RETRY_AFTER).map(Duration::from_secs);
        self.backoff.get_or_insert_with(Backoff::new).next_pause(asked)
    }

    fn look(&mut self) -> Result<()> {
        let version =
            self.db.prepare_cached("PRAGMA data_version")?.query_row([], |it| it.get(0))?;
        if self.data_version == Some(version) {
            return Ok(());
        }
        let (began, look) = (Instant::now(), self.looks + 1);
        catalog::for_each_head(
            &self.db,
            self.only.as_deref(),
            |[id, name], phase, head| match self.seen.get_mut(id) {
                Some(seen) if seen.chain.head == head => (seen.phase, seen.look) = (phase, look),
                _ => {
                    let identity = Identity { id: id.into(), name: name.into() };
                    self.seen
                        .insert(id.into(), Seen { chain: Chain { identity, head }, phase, look });
                    self.due.entry(id.into()).or_insert(began);
                }
            },
        )?;
        for (id, Seen { chain, phase, .. }) in self.seen.extract_if(|_, seen| seen.look != look) {
            self.due.remove(&id);
            if phase.has_files() || !self.shipper.has_shipped(&chain).unwrap_or(false) {
                self.shipper.reporter.tally().purged += 1;
                let name = chain.identity.name;
                let loss = format!("{name} was purged before its last events were shipped");
                self.shipper.reporter.warn(loss);
            }
        }
        (self.data_version, self.looks) = (Some(version), look);
        self.pause = (began.elapsed() * LOOK_RATIO).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Ok(())
    }

    fn ship_due(&mut self) -> Result<()> {
        let now = Instant::now();
        let due = self.due.iter().filter(|(_, time)| **time <= now);
        let chains =
            Vec::from_iter(due.filter_map(|(id, _)| Some(self.seen.get(id)?.chain.clone())));
        if chains.is_empty() {
            return Ok(());
        }
        let stuck = self.shipper.ship(&chains)?;
        for chain in chains {
            self.due.remove(&chain.identity.id);
        }
        for (id, error) in stuck {
            self.shipper.reporter.warn(error);
            self.due.insert(id, now + RETRY_STUCK_AFTER);
        }
        Ok(())
    }
}
