//! Sends records to a log collector or a directory, at least once.
//!
//! It reads the store's databases as any command does, and takes none of the daemon's locks. So the
//! record itself is the queue, and a collector that is down holds nothing else up.

mod batch;
mod collector;
mod cursors;
mod destination;
mod directory;
mod follow;
mod headers;
mod http;
mod protocol;
mod report;

use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

pub use self::destination::{Destination, URLS};
pub use self::follow::{Follower, chains};
pub use self::report::Tally;

use self::batch::{Batcher, Entry, Part};
use self::collector::Collector;
use self::cursors::Cursors;
use self::destination::Place;
use self::directory::Directory;
use self::report::Reporter;
use crate::audit::{Head, Identity, Key, Reader};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;

/// How long a request is tried again before a round fails.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// A workspace's record, as far as the store has made it durable.
#[derive(Clone, Debug)]
pub struct Chain {
    pub identity: Identity,
    pub head: Head,
}

trait Sink: Send + Sync {
    /// What to deliver for an entry, given its JSON.
    fn encode(&self, entry: &Entry, line: &str) -> Result<Vec<u8>>;

    /// The last event that it has, if it can tell better than the cursor.
    fn position(&self, _: &Identity) -> Result<Option<Head>> {
        Ok(None)
    }

    fn has_lost_checkpoint(&self, _: &Identity) -> bool {
        false
    }

    /// Returns once each entry has arrived, or has been reported.
    fn deliver(&self, parts: Vec<Part>, reporter: &Reporter) -> Result<()>;
}

pub struct Shipper {
    home: Home,
    /// Holds no secret.
    name: String,
    cursors: Cursors,
    sink: Box<dyn Sink>,
    reporter: Reporter,
}

impl Shipper {
    /// Makes no request, but starts a thread.
    pub fn new(
        home: &Home,
        destination: Destination,
        patience: Duration,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (name, cursors) = (destination.to_string(), Cursors::of(home, &destination));
        let sink: Box<dyn Sink> = match destination.place {
            Place::Directory(dir) => Box::new(Directory(dir)),
            Place::Collector { protocol, url, headers } => {
                Box::new(Collector::new(protocol, url, headers, patience)?)
            }
        };
        Ok(Self { home: home.clone(), name, cursors, sink, reporter: Reporter::new(warn) })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Since it was made, or since [`take_tally`](Self::take_tally).
    pub fn tally(&self) -> Tally {
        *self.reporter.tally()
    }

    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut self.reporter.tally())
    }

    /// How long the collector has been asked without taking anything.
    pub fn stalled_for(&self) -> Duration {
        self.reporter.stalled_for()
    }

    pub fn has_shipped(&self, chain: &Chain) -> Result<bool> {
        Ok(self.cursors.peek(&chain.identity)? == chain.head)
    }

    /// Has the next round begin at the first event.
    pub fn rewind(&self, chains: &[Chain]) -> Result<()> {
        let starts = chains.iter().map(|chain| (&chain.identity, Head::default()));
        self.cursors.lock(&self.reporter)?.save(starts)
    }

    /// One round: sends what is new up to each head. One workspace's trouble holds up no other, and
    /// is returned with its id.
    pub fn ship(&self, chains: &[Chain]) -> Result<Vec<(String, Error)>> {
        self.round(chains).context(|| format!("cannot ship to {}", self.name))
    }

    fn round(&self, chains: &[Chain]) -> Result<Vec<(String, Error)>> {
        let mut cursors = self.cursors.lock(&self.reporter)?;
        let starts = chains.iter().map(|chain| cursors.get(&chain.identity));
        let (starts, key) = (starts.collect::<Result<Vec<_>>>()?, Key::load(&self.home.keys())?);
        // The next batch is read while this one is on its way.
        let (sender, batches) = sync_channel(0);
        let read = move || {
            let mut batcher = Batcher::new(&*self.sink, &self.reporter, key, sender);
            let mut stuck = Vec::new();
            for (chain, cursor) in chains.iter().zip(starts) {
                let read = self.read(chain, cursor, &mut batcher);
                let Identity { name, id } = &chain.identity;
                let read = read.context(|| format!("cannot ship {name} to {}", self.name));
                stuck.extend(read.err().map(|error| (id.clone(), error)));
                if batcher.is_abandoned() {
                    break;
                }
            }
            batcher.flush();
            stuck
        };
        thread::scope(|scope| {
            let reading =
                thread::Builder::new().name("ship-read".into()).spawn_scoped(scope, read)?;
            for parts in batches {
                let ends = Vec::from_iter(parts.iter().map(|it| (it.workspace.clone(), it.last)));
                self.sink.deliver(parts, &self.reporter)?;
                cursors.save(ends.iter().map(|(workspace, last)| (&**workspace, *last)))?;
            }
            Ok(reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    fn read(&self, chain: &Chain, cursor: Head, batcher: &mut Batcher) -> Result<()> {
        let Chain { identity, head } = chain;
        let position = self.sink.position(identity)?;
        let mut after = position.unwrap_or(cursor);
        let is_done = (after, cursor) == (*head, *head) && !self.sink.has_lost_checkpoint(identity);
        if head.seq == 0 || is_done {
            return Ok(());
        }
        let reader = Reader::open(&self.home.audit_db(&identity.id))?;
        if !reader.holds(*head)? {
            return Err(Error::new(Reason::Damaged, "the record lacks the store's last event")
                .hint("run `wardfs verify`"));
        }
        if after.seq > 0 && !reader.holds(after)? {
            let cause = format!("event {} as it was shipped is not in the record", after.seq);
            if position.is_some() {
                let hint = format!("move {}.jsonl away", directory::stem(identity));
                return Err(Error::new(Reason::Diverged, cause).hint(hint));
            }
            self.reporter.warn(format_args!("{cause} of {}, so all is sent anew", identity.name));
            self.reporter.tally().rewritten += 1;
            after = Head::default();
        }
        // Otherwise another shipper has gone further meanwhile.
        if after.seq <= head.seq { batcher.add(&reader, chain, after) } else { Ok(()) }
    }
}
