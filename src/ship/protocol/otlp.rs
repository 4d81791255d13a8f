//! OTLP/HTTP in its JSON encoding. A record's body is the event's JSON.

use std::io::{self, Write};

use serde_json::{Map, Value};

use super::{Answer, Entry, Protocol, Reply, nanos, write_list};
use crate::audit::{Linked, Outcome};
use crate::ship::batch::Subject;

const INFO: &str = r#""severityNumber":9,"severityText":"INFO""#;
const WARN: &str = r#""severityNumber":13,"severityText":"WARN""#;

pub struct Otlp;

enum Attribute<'a> {
    Text(&'a str),
    Integer(u64),
}

use Attribute::{Integer, Text};

fn write_attributes<'a>(
    out: &mut Vec<u8>,
    attributes: impl IntoIterator<Item = (&'static str, Option<Attribute<'a>>)>,
) -> io::Result<()> {
    out.write_all(br#""attributes":"#)?;
    let present = attributes.into_iter().filter_map(|(key, value)| Some((key, value?)));
    write_list(out, present, |out, (key, value)| {
        write!(out, r#"{{"key":"{key}","value":{{"#)?;
        match value {
            Integer(number) => write!(out, r#""intValue":"{}""#, number.min(i64::MAX as u64))?,
            Text(text) => {
                out.write_all(br#""stringValue":"#)?;
                serde_json::to_writer(&mut *out, text)?;
            }
        }
        out.write_all(b"}}")
    })
}

impl Protocol for Otlp {
    fn encode(&self, out: &mut Vec<u8>, entry: &Entry, line: &str) -> io::Result<()> {
        let id = entry.id();
        let uid = ("log.record.uid", Some(Text(&id)));
        write!(out, r#"{{"timeUnixNano":"{}","#, nanos(entry.micros()).max(0))?;
        match &entry.subject {
            Subject::Checkpoint(head) => {
                write!(out, r#""eventName":"wardfs.checkpoint",{INFO},"#)?;
                write_attributes(out, [uid, ("wardfs.signed_seq", Some(Integer(head.seq)))])?;
            }
            Subject::Event(stored) => {
                let Linked { event, origin, .. } = &stored.linked;
                let severity = if event.outcome == Outcome::Ok { INFO } else { WARN };
                write!(out, r#""eventName":"wardfs.event",{severity},"#)?;
                let path = event.payload.path.as_ref().map(|path| path.encoded());
                let attributes = [
                    uid,
                    ("wardfs.seq", Some(Integer(event.seq))),
                    ("wardfs.type", Some(Text(&event.kind))),
                    ("wardfs.outcome", Some(Text(event.outcome.name()))),
                    ("wardfs.task_id", origin.task_id.as_deref().map(Text)),
                    ("wardfs.step", origin.step.map(Integer)),
                    ("gen_ai.agent.id", Some(Text(&origin.actor.agent))),
                    ("file.path", path.as_deref().map(Text)),
                ];
                write_attributes(out, attributes)?;
            }
        }
        out.write_all(br#","body":{"stringValue":"#)?;
        serde_json::to_writer(&mut *out, line)?;
        out.write_all(b"}}")
    }

    fn write_body(&self, out: &mut Vec<u8>, entries: &[Entry]) -> io::Result<()> {
        out.write_all(br#"{"resourceLogs":"#)?;
        write_list(out, entries.chunk_by(|a, b| a.workspace == b.workspace), |out, entries| {
            let workspace = entries.first().map(|entry| &entry.workspace);
            out.write_all(br#"{"resource":{"#)?;
            let resource = [
                ("service.name", Some(Text("wardfs"))),
                ("wardfs.workspace", workspace.map(|it| Text(&it.name))),
                ("wardfs.workspace_id", workspace.map(|it| Text(&it.id))),
            ];
            write_attributes(out, resource)?;
            out.write_all(br#"},"scopeLogs":[{"scope":{"name":"wardfs"},"logRecords":"#)?;
            write_list(out, entries, |out, entry| out.write_all(&entry.text))?;
            out.write_all(b"}]}")
        })?;
        out.write_all(b"}")
    }

    fn judge(&self, reply: &Reply, _: &[Entry]) -> Answer {
        match reply.status.as_u16() {
            200..300 if reply.body.trim().is_empty() => Answer::TAKEN,
            200..300 => success(&reply.body).unwrap_or_else(|| Answer::foreign(reply, "OTLP")),
            429 | 502..=504 => Answer::Busy(reply.complaint()),
            400 => Answer::Refused(reply.complaint()),
            _ => Answer::Failed(reply.complaint()),
        }
    }
}

fn success(body: &str) -> Option<Answer> {
    let response = serde_json::from_str::<Map<_, _>>(body).ok()?;
    if response.is_empty() {
        return Some(Answer::TAKEN);
    }
    // Some servers answer with the fields' original names.
    let partial = response.get("partialSuccess").or(response.get("partial_success"))?;
    let member = |names: [&str; 2]| names.into_iter().find_map(|name| partial.get(name));
    let rejected = match member(["rejectedLogRecords", "rejected_log_records"]) {
        None | Some(Value::Null) => 0,
        Some(Value::String(digits)) => digits.parse().ok()?,
        Some(number) => number.as_u64()?,
    };
    let remark = member(["errorMessage", "error_message"]).and_then(Value::as_str);
    Some(Answer::Taken { rejected, remark: remark.unwrap_or_default().to_owned() })
}
