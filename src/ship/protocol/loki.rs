//! Loki's push API. A line is the event's JSON, and no label holds a path or a caller's text.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;
use serde::Serialize;

use super::{Answer, Entry, Protocol, Reply, nanos, write_list};

/// The status with which Loki drops a blocked tenant's entries.
const BLOCKED: u16 = 260;
const OLDEST: &str = "oldest acceptable timestamp is: ";
/// Loki gives that time in whole seconds, and it moves on.
const MARGIN_MICROS: i64 = 60_000_000;

pub struct Loki;

/// A stream takes no entry that is far behind its newest. So each workspace has one, and what is
/// stamped with the present time stays out of it.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Labels<'a> {
    job: &'static str,
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace_id: Option<&'a str>,
}

impl<'a> Labels<'a> {
    fn of(entry: &'a Entry) -> Self {
        let (kind, own) = match entry.stored() {
            None => ("checkpoint", None),
            Some(_) if entry.is_late => ("late", None),
            Some(_) => ("event", Some(&entry.workspace)),
        };
        let (workspace, workspace_id) = own.map(|it| (&*it.name, &*it.id)).unzip();
        Self { job: "wardfs", kind, workspace, workspace_id }
    }
}

fn streams(entries: &[Entry]) -> BTreeMap<Labels<'_>, Vec<&Entry>> {
    let mut streams = BTreeMap::<_, Vec<_>>::new();
    entries.iter().for_each(|entry| streams.entry(Labels::of(entry)).or_default().push(entry));
    streams
}

impl Protocol for Loki {
    fn encode(&self, out: &mut Vec<u8>, _: &Entry, line: &str) -> io::Result<()> {
        Ok(serde_json::to_writer(out, line)?)
    }

    fn write_body(&self, out: &mut Vec<u8>, entries: &[Entry]) -> io::Result<()> {
        let now = nanos(Timestamp::now().as_microsecond());
        out.write_all(br#"{"streams":"#)?;
        write_list(out, streams(entries), |out, (labels, entries)| {
            out.write_all(br#"{"stream":"#)?;
            serde_json::to_writer(&mut *out, &labels)?;
            out.write_all(br#","values":"#)?;
            write_list(out, entries.into_iter().zip(now..), |out, (entry, now)| {
                let time = if labels.workspace.is_some() { nanos(entry.micros()) } else { now };
                write!(out, r#"["{time}","#)?;
                out.write_all(&entry.text)?;
                out.write_all(b"]")
            })?;
            out.write_all(b"}")
        })?;
        out.write_all(b"}")
    }

    fn judge(&self, reply: &Reply, entries: &[Entry]) -> Answer {
        match reply.status.as_u16() {
            200 | 204 if reply.body.trim().is_empty() => Answer::TAKEN,
            BLOCKED | 408 | 429 | 500.. => Answer::Busy(reply.complaint()),
            200..300 => Answer::foreign(reply, "Loki"),
            400 => refusal(reply, entries),
            _ => Answer::Failed(reply.complaint()),
        }
    }
}

/// Loki has kept the valid entries, and does not name all the others. Sending both again is safe,
/// since it drops an entry that it has.
fn refusal(reply: &Reply, entries: &[Entry]) -> Answer {
    let says = |words: &str| reply.body.contains(words);
    // These limits are each stream's own.
    let is_behind = ["too far behind", "out of order", "timestamp too new"].into_iter().any(says)
        && streams(entries).keys().filter(|labels| labels.workspace.is_some()).count() == 1;
    if !is_behind && !says("timestamp too old") {
        return Answer::Refused(reply.complaint());
    }
    let word =
        reply.body.split(OLDEST).nth(1).and_then(|it| it.split(['\'', ',', ';', ' ', '\n']).next());
    let oldest = word.and_then(|word| word.parse::<Timestamp>().ok());
    let before = oldest.map_or(i64::MAX, |oldest| oldest.as_microsecond() + MARGIN_MICROS);
    Answer::Untimely { before, why: reply.complaint() }
}
