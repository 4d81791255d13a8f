//! Reads events, and gathers them in batches. Each workspace's part of one ends in a checkpoint.

use std::sync::Arc;
use std::sync::mpsc::SyncSender;

use super::report::Reporter;
use super::{Chain, Sink};
use crate::audit::{
    Actor, Encoder, Filter, Head, Identity, Key, Order, Origin, Payload, Reader, SignedHead, Stored,
};
use crate::error::{Error, Reason, Result};
use crate::escape::write_json;
use crate::text::{clip, count};

/// The cursor is saved after each batch.
const BATCH_BYTES: usize = 4 << 20;

pub enum Subject {
    Event(Stored),
    Checkpoint(SignedHead),
}

pub struct Entry {
    pub workspace: Arc<Identity>,
    pub subject: Subject,
    /// As the sink has encoded it.
    pub text: Vec<u8>,
    /// Why the whole event was refused.
    pub abridged: Option<Arc<str>>,
    /// The collector does not take the event's own time.
    pub is_late: bool,
}

impl Entry {
    fn new(workspace: &Arc<Identity>, subject: Subject) -> Self {
        let workspace = workspace.clone();
        Self { workspace, subject, text: Vec::new(), abridged: None, is_late: false }
    }

    pub fn stored(&self) -> Option<&Stored> {
        match &self.subject {
            Subject::Event(stored) => Some(stored),
            Subject::Checkpoint(_) => None,
        }
    }

    pub fn micros(&self) -> i64 {
        match &self.subject {
            Subject::Event(stored) => stored.linked.event.micros,
            Subject::Checkpoint(head) => head.ts.as_microsecond(),
        }
    }

    /// The same whenever it is sent. Lines that have diverged share event ids, but not hashes.
    pub fn id(&self) -> String {
        match &self.subject {
            Subject::Event(Stored { linked, .. }) if self.abridged.is_some() => {
                format!("abridged-{}", hex::encode(linked.hash))
            }
            Subject::Event(Stored { linked, .. }) => hex::encode(linked.hash),
            Subject::Checkpoint(head) => format!("checkpoint-{}", head.hash),
        }
    }

    fn encode(&mut self, sink: &dyn Sink, encoder: &Encoder, line: &mut Vec<u8>) -> Result<()> {
        line.clear();
        match &self.subject {
            Subject::Event(stored) => write_json(line, &encoder.printed(stored)),
            Subject::Checkpoint(head) => write_json(line, head),
        }?;
        self.text = sink.encode(self, str::from_utf8(line).map_err(std::io::Error::other)?)?;
        Ok(())
    }

    /// Keeps only the event's place in the chain, its type and its agent. False if there is nothing
    /// to take away.
    pub fn abridge(&mut self, sink: &dyn Sink, why: Arc<str>) -> Result<bool> {
        let (Subject::Event(Stored { linked, .. }), None) = (&mut self.subject, &self.abridged)
        else {
            return Ok(false);
        };
        let Actor { agent, pid, uid, .. } = &linked.origin.actor;
        let actor = Actor { agent: clip(agent, 64), pid: *pid, uid: *uid, ..Actor::default() };
        linked.origin = Arc::new(Origin { actor, ..Origin::default() });
        linked.event.kind = clip(&linked.event.kind, 64).into();
        linked.event.payload = Payload::default().with("abridged", true);
        (linked.event.metadata, self.abridged) = (None, Some(why));
        self.encode(sink, &Encoder::new(&self.workspace), &mut Vec::new()).map(|()| true)
    }
}

/// `event 5 of demo, 3 events from 2 to 9 of sales`
pub fn describe<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let place = |entry: &'a Entry| Some((&entry.workspace, entry.stored()?.linked.event.seq));
    let places = Vec::from_iter(entries.into_iter().filter_map(place));
    let runs = places.chunk_by(|a, b| a.0 == b.0).map(|run| match run {
        [(workspace, seq)] => format!("event {seq} of {}", workspace.name),
        [(workspace, first), .., (_, last)] => {
            format!("{} events from {first} to {last} of {}", run.len(), workspace.name)
        }
        [] => String::new(),
    });
    if places.is_empty() { "a checkpoint".into() } else { Vec::from_iter(runs).join(", ") }
}

/// The events of one workspace that follow `after`, then the checkpoint of `last`.
pub struct Part {
    pub workspace: Arc<Identity>,
    pub after: Head,
    pub last: Head,
    pub entries: Vec<Entry>,
}

pub struct Batcher<'a> {
    sink: &'a dyn Sink,
    reporter: &'a Reporter,
    key: Key,
    sender: Option<SyncSender<Vec<Part>>>,
    parts: Vec<Part>,
    bytes: usize,
    line: Vec<u8>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        sink: &'a dyn Sink,
        reporter: &'a Reporter,
        key: Key,
        sender: SyncSender<Vec<Part>>,
    ) -> Self {
        let (parts, bytes, line) = Default::default();
        Self { sink, reporter, key, sender: Some(sender), parts, bytes, line }
    }

    /// Whether delivery has failed, so that nobody takes another batch.
    pub fn is_abandoned(&self) -> bool {
        self.sender.is_none()
    }

    /// A scan has no transaction open between two events, which is where this waits.
    pub fn add(&mut self, reader: &Reader, chain: &Chain, after: Head) -> Result<()> {
        let (workspace, encoder) =
            (Arc::new(chain.identity.clone()), Encoder::new(&chain.identity));
        let begin =
            |after| Part { workspace: workspace.clone(), after, last: after, entries: Vec::new() };
        let (mut part, all) = (begin(after), Filter::default());
        for stored in reader.scan(&all, after.seq + 1..=chain.head.seq, Order::OldestFirst) {
            let stored = match stored {
                // The next event shows the gap.
                Err(error) if error.reason() == Reason::Damaged => continue,
                stored => stored?,
            };
            let head = Head { seq: stored.linked.event.seq, hash: stored.linked.hash };
            self.report_gap(&part, head.seq);
            part.last = head;
            self.push(&mut part, &encoder, Subject::Event(stored))?;
            if self.bytes >= BATCH_BYTES && head != chain.head {
                self.close(std::mem::replace(&mut part, begin(head)), &encoder)?;
                if self.is_abandoned() {
                    return Ok(());
                }
            }
        }
        if part.last == chain.head {
            return self.close(part, &encoder);
        }
        // A damaged page ends a scan, and what lies behind it must not pass for shipped.
        let cause = format!("the record cannot be read after event {}", part.last.seq);
        if !part.entries.is_empty() {
            self.close(part, &encoder)?;
        }
        Err(Error::new(Reason::Damaged, cause).hint("run `wardfs verify`"))
    }

    fn report_gap(&self, Part { workspace, last, .. }: &Part, next: u64) {
        let missing = next.saturating_sub(last.seq + 1);
        if missing > 0 {
            self.reporter.tally().unreadable += missing;
            self.reporter.warn(format_args!(
                "left out {} after event {} of {}, where the record is damaged; run `wardfs verify`",
                count(missing, "event"),
                last.seq,
                workspace.name
            ));
        }
    }

    fn push(&mut self, part: &mut Part, encoder: &Encoder, subject: Subject) -> Result<()> {
        let mut entry = Entry::new(&part.workspace, subject);
        entry.encode(self.sink, encoder, &mut self.line)?;
        self.bytes += entry.text.len();
        part.entries.push(entry);
        Ok(())
    }

    fn close(&mut self, mut part: Part, encoder: &Encoder) -> Result<()> {
        let checkpoint = SignedHead::new(&part.workspace, part.last, &self.key);
        self.push(&mut part, encoder, Subject::Checkpoint(checkpoint))?;
        self.parts.push(part);
        if self.bytes >= BATCH_BYTES {
            self.flush();
        }
        Ok(())
    }

    pub fn flush(&mut self) {
        self.bytes = 0;
        if !self.parts.is_empty() {
            let parts = std::mem::take(&mut self.parts);
            self.sender = self.sender.take().filter(|sender| sender.send(parts).is_ok());
        }
    }
}
