//! The record as stretches of events. Hashes do not travel: the receiver works them out.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::{Outlet, fetch_piece};
use crate::audit::{Chain, Event, Filter, Head, Linked, Order, Origin, Reader, Staging};
use crate::error::{Error, Reason, Result};
use crate::transfer::{Manifest, Need, Pieces, Stretch, Supply, is_time, items, require, unsound};

/// With more short stretches than this, a push joins them.
const MOST_SHORT: usize = 256;

/// An event, and its origin unless that is the last one's.
type Item = (Option<Arc<Origin>>, Event);

/// Sends the events that follow the `known` stretches, and returns all.
pub fn send(
    record: &Reader,
    head: Head,
    known: &[Stretch],
    outlet: &mut dyn Outlet,
) -> Result<Vec<Stretch>> {
    let mut stretches = known.to_vec();
    let full = known.iter().take_while(|stretch| stretch.is_full).count();
    if known.len() - full > MOST_SHORT {
        stretches.truncate(full);
    }
    let mut last = stretches.last().map_or_else(Head::default, |stretch| stretch.last);
    let (mut pieces, mut last_origin, all) = (Pieces::default(), None, Filter::default());
    let mut chain = Chain::new(record.identity().clone(), last);
    for stored in record.scan(&all, last.seq + 1..=head.seq, Order::OldestFirst) {
        let Linked { event, origin, .. } = stored?.linked;
        let is_new = last_origin.replace(origin.clone()).is_none_or(|last| last != origin);
        pieces.push(&(is_new.then_some(&origin), &event))?;
        chain.link(event, origin);
        last = chain.head();
        let is_full = pieces.is_full();
        if let Some(blob) = (is_full || last.seq == head.seq).then(|| pieces.cut()).flatten() {
            outlet.blob(&blob)?;
            stretches.push(Stretch { blob: blob.digest(), last, is_full });
            last_origin = None;
        }
    }
    if last != head {
        let cause = "the record does not lead to the store's head, so no store would accept it";
        return Err(Error::new(Reason::Damaged, cause).hint("run `wardfs verify`"));
    }
    Ok(stretches)
}

/// The verified events that a store lacks.
#[derive(Default)]
pub struct Staged {
    /// The last event that the store's own record has too.
    pub common: u64,
    /// The time of the last event.
    pub micros: i64,
    pub keys: BTreeSet<String>,
}

/// Stages at `path` what follows the last stretch that `own` holds.
pub fn stage(
    manifest: &Manifest,
    own: Option<&Reader>,
    path: &Path,
    supply: &mut dyn Supply,
) -> Result<Staged> {
    let holds = |head| own.map_or(Ok(false), |own| own.holds(head));
    let (mut head, mut stretches) = (Head::default(), &manifest.events[..]);
    while let [first, rest @ ..] = stretches
        && holds(first.last)?
    {
        (head, stretches) = (first.last, rest);
    }
    let mut staged = Staged { common: head.seq, ..Staged::default() };
    if stretches.is_empty() {
        return Ok(staged);
    }
    supply
        .fetch(&Vec::from_iter(stretches.iter().map(|it| it.blob)), Need::Soon, &mut |_| Ok(()))?;
    let mut staging = Staging::new(path, &manifest.identity, head)?;
    for stretch in stretches {
        let mut last_origin = None;
        for item in items::<Item>(&fetch_piece(supply, stretch.blob)?) {
            let (origin, event) = item?;
            last_origin = origin.or(last_origin);
            let origin = last_origin.clone().ok_or_else(|| unsound("an event has no actor"))?;
            require(is_time(event.micros), "an event's time is impossible")?;
            staged.micros = event.micros;
            head = staging.add(event, origin)?;
            if head.seq == staged.common + 1 && holds(head)? {
                staged.common = head.seq;
            }
        }
        require(head == stretch.last, "its events do not match their hashes")?;
        staging.save()?;
    }
    let verdict = staging.finish()?;
    match verdict.first_bad_seq.zip(verdict.reason) {
        Some((seq, why)) => Err(unsound(format_args!("the chain is broken at event {seq}: {why}"))),
        None => Ok(Staged { keys: verdict.keys, ..staged }),
    }
}
