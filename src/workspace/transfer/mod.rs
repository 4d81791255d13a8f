//! Sending a workspace out of the store, and the one importer that takes it in, trusting nothing.

mod advance;
mod chunks;
mod diverge;
mod events;
mod facts;
mod lines;
mod plant;
mod receive;
mod replay;
mod retrace;
mod secrets;
mod send;
mod settings;
mod states;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::facts::Travels;
pub use self::lines::Agreed;
pub use self::send::Sending;

use self::lines::Line;
use super::facts::{Fact, Facts};
use crate::audit::Head;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Digest, Frozen, Seq, Store, Tree, TreeId};
use crate::transfer::{Blob, MAX_BLOB, Need, Supply, unsound};

/// Where a sender's blobs go.
pub trait Outlet {
    fn blob(&mut self, blob: &Blob) -> Result<()>;

    /// Says how many more there will be.
    fn expect(&mut self, blobs: u64) -> Result<()>;
}

/// The last states that were sent or received. They stay readable, since the next push goes on
/// from one, and so does the fork for a line that has diverged.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Shared(pub Vec<Seq>);

impl Fact for Shared {
    const KIND: &'static str = "shared";
}

impl Shared {
    const MOST: usize = 4;

    fn add(&mut self, seq: Seq) {
        self.0.retain(|&known| known != seq);
        self.0.insert(0, seq);
        self.0.truncate(Self::MOST);
    }
}

/// What this store knows of a workspace's arrivals.
#[derive(Default, Serialize, Deserialize)]
struct Arrivals {
    family: Option<String>,
    /// What senders have withheld. Its absence here is no deletion.
    absent: Vec<RawPath>,
    /// The last state that arrived with another base than it has here.
    own_base_at: Option<Seq>,
    /// Oldest first.
    lines: Vec<Line>,
    /// The lines that were merged into this chain on other machines.
    merged: Vec<Head>,
}

impl Fact for Arrivals {
    const KIND: &'static str = "arrivals";
}

impl Arrivals {
    fn of(store: &Arc<Store>, tree: TreeId) -> Result<Self> {
        Ok(Facts::new(store.clone(), tree).get("")?.unwrap_or_default())
    }

    fn note_absent(&mut self, withheld: &[RawPath], mut now: Frozen) {
        self.absent = topmost(self.absent.iter().chain(withheld).cloned());
        self.absent.retain(|path| !matches!(now.resolve(path), Ok(Some(_))));
    }
}

fn in_use(name: &str) -> Error {
    Error::new(Reason::MountBusy, format!("{name} is in use here"))
        .hint("unmount it and let its commands end, then try again")
}

/// The verified bytes of one piece.
fn fetch_piece(supply: &mut dyn Supply, digest: Digest) -> Result<Vec<u8>> {
    let mut found = None;
    supply.fetch(&[digest], Need::Now, &mut |blob| {
        found = Some(blob).filter(|blob| blob.digest() == digest);
        Ok(())
    })?;
    found.ok_or_else(|| unsound("a blob is missing"))?.open(MAX_BLOB)
}

/// Whether a path is among some that are sorted, or beneath one.
fn is_covered(sorted: &[RawPath], path: &RawPath) -> bool {
    let is_listed = |above: &std::path::Path| sorted.binary_search(&above.into()).is_ok();
    !sorted.is_empty() && path.as_path().ancestors().any(is_listed)
}

/// Sorted, and without those that lie beneath another.
fn topmost(paths: impl IntoIterator<Item = RawPath>) -> Vec<RawPath> {
    let mut all = Vec::from_iter(paths);
    all.sort_unstable();
    all.dedup();
    let is_top = |path: &&RawPath| path.split_last().is_none_or(|(dir, _)| !is_covered(&all, &dir));
    all.iter().filter(is_top).cloned().collect()
}
