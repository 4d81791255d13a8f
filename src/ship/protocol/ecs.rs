//! An entry in the Elastic Common Schema.
//!
//! The fields are a fixed set. A payload is only in `event.original`, as text, so no caller can add
//! a field to the index's mapping or change one's type.

use std::io;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Entry;
use crate::audit::{ContentId, Event, Linked, Outcome, Stored, kind};
use crate::ship::batch::Subject;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "@timestamp")]
    timestamp: Timestamp,
    message: &'a str,
    ecs: Versioned,
    event: What<'a>,
    wardfs: Own<'a>,
    #[serde(flatten)]
    who: Option<Who<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<File<'a>>,
}

#[derive(Serialize)]
struct Versioned {
    version: &'static str,
}

#[derive(Default, Serialize)]
struct What<'a> {
    kind: &'static str,
    module: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    category: Option<[&'static str; 1]>,
    r#type: [&'static str; 1],
    action: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    sequence: u64,
    hash: &'a str,
    original: &'a str,
}

#[derive(Default, Serialize)]
struct Own<'a> {
    workspace: &'a str,
    workspace_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<&'a str>,
}

#[derive(Serialize)]
struct Who<'a> {
    process: Process<'a>,
    user: Id<'a>,
    gen_ai: GenAi<'a>,
}

#[derive(Serialize)]
struct Process<'a> {
    pid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    executable: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command_line: Option<&'a str>,
}

#[derive(Serialize)]
struct GenAi<'a> {
    agent: Id<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<Id<'a>>,
}

#[derive(Serialize)]
struct Id<'a> {
    id: &'a str,
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Digest>,
}

#[derive(Serialize)]
struct Digest {
    sha256: String,
}

/// A document with plain words in each field that holds a user's text.
pub fn sample() -> Value {
    let text = "wardfs";
    json!({
        "@timestamp": Timestamp::now(),
        "message": "the fields of wardfs that hold text",
        "event": {"kind": "enrichment", "action": text},
        "wardfs": {"workspace": text, "task_id": text, "to": text},
        "process": {"executable": text, "command_line": text},
        "gen_ai": {"agent": {"id": text}, "tool": {"name": text, "call": {"id": text}}},
        "file": {"path": text},
    })
}

/// Whether one of the fields of [`sample`] begins like a year.
pub fn may_hold_date(entry: &Entry) -> bool {
    let has_year = |text: &[u8]| {
        let unsigned = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
        unsigned.first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit))
    };
    let event_has_year = |Stored { linked: Linked { event, origin, .. }, .. }: &Stored| {
        let (actor, payload) = (&origin.actor, &event.payload);
        let texts = [
            Some(&*event.kind),
            origin.task_id.as_deref(),
            Some(&*actor.agent),
            actor.exe.as_deref(),
            actor.command.as_deref(),
            payload.text("tool"),
            payload.text("call_id"),
        ];
        texts.into_iter().flatten().any(|text| has_year(text.as_bytes()))
            || payload.path.iter().chain(&payload.to).any(|path| has_year(&path.0))
    };
    has_year(entry.workspace.name.as_bytes()) || entry.stored().is_some_and(event_has_year)
}

/// The `event.type` of an operation on a file.
fn file_type(event: &Event) -> Option<&'static str> {
    Some(match &*event.kind {
        kind::OPEN | kind::LIST | kind::LOOKUP => "access",
        kind::CREATE | kind::MKDIR | kind::LINK | kind::SYMLINK => "creation",
        kind::WRITE | kind::TRUNCATE | kind::SETATTR | kind::RENAME => "change",
        kind::UNLINK | kind::RMDIR => "deletion",
        _ => return None,
    })
}

pub fn write_document(out: &mut Vec<u8>, entry: &Entry, line: &str) -> io::Result<()> {
    let (workspace, workspace_id) = (&entry.workspace.name, &entry.workspace.id);
    let mut document = Document {
        timestamp: Timestamp::from_microsecond(entry.micros()).unwrap_or_default(),
        message: "checkpoint",
        ecs: Versioned { version: "9.1.0" },
        event: What { module: "wardfs", r#type: ["info"], original: line, ..What::default() },
        wardfs: Own { workspace, workspace_id, ..Own::default() },
        who: None,
        file: None,
    };
    let Linked { event, origin, hash } = match &entry.subject {
        Subject::Event(stored) => &stored.linked,
        Subject::Checkpoint(head) => {
            let (action, sequence, hash) = ("checkpoint", head.seq, &*head.hash);
            document.event = What { kind: "state", action, sequence, hash, ..document.event };
            return Ok(serde_json::to_writer(out, &document)?);
        }
    };
    let (actor, payload, file_type) = (&origin.actor, &event.payload, file_type(event));
    let [path, to] = [&payload.path, &payload.to].map(|it| it.as_ref().map(|it| it.encoded()));
    let message = [&event.kind, " ", path.as_deref().unwrap_or_default()].concat();
    let (hash, uid) = (hex::encode(hash), actor.uid.to_string());
    document.message = message.trim_end();
    document.event = What {
        kind: "event",
        category: file_type.map(|_| ["file"]),
        r#type: [file_type.unwrap_or("info")],
        action: &event.kind,
        outcome: Some(if event.outcome == Outcome::Ok { "success" } else { "failure" }),
        sequence: event.seq,
        hash: &hash,
        ..document.event
    };
    document.wardfs = Own {
        outcome: Some(event.outcome.name()),
        task_id: origin.task_id.as_deref(),
        step: origin.step.and_then(|step| step.try_into().ok()),
        to: to.as_deref(),
        ..document.wardfs
    };
    let call = payload.text("call_id").map(|id| Id { id });
    let tool = payload.text("tool").map(|name| Tool { name, call });
    let [executable, command_line] = [&actor.exe, &actor.command].map(|it| it.as_deref());
    document.who = Some(Who {
        process: Process { pid: actor.pid, executable, command_line },
        user: Id { id: &uid },
        gen_ai: GenAi { agent: Id { id: &actor.agent }, tool },
    });
    document.file = path.as_deref().map(|path| File {
        path,
        size: payload.number("size").and_then(|size| size.try_into().ok()),
        hash: match payload.content {
            Some(ContentId::Sha256(hash)) => Some(Digest { sha256: hex::encode(hash) }),
            _ => None,
        },
    });
    Ok(serde_json::to_writer(out, &document)?)
}
