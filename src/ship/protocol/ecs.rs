//! An entry in the Elastic Common Schema.
//!
//! The fields are a fixed set. A payload is only in `event.original`, as text, so no caller can add
//! a field to the index's mapping or change one's type.

use std::io;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::{Serialize, Serializer};

use super::Entry;
use crate::audit::{ContentId, Event, Linked, Outcome, kind};
use crate::ship::batch::Subject;

#[derive(Serialize)]
struct Document<'a> {
    #[serde(rename = "@timestamp")]
    timestamp: Timestamp,
    message: Text<'a>,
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
    action: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    sequence: u64,
    hash: &'a str,
    original: &'a str,
}

#[derive(Default, Serialize)]
struct Own<'a> {
    workspace: Text<'a>,
    workspace_id: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<Text<'a>>,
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
    executable: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command_line: Option<Text<'a>>,
}

#[derive(Serialize)]
struct GenAi<'a> {
    agent: Id<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<Tool<'a>>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<Id<'a>>,
}

#[derive(Serialize)]
struct Id<'a> {
    id: Text<'a>,
}

#[derive(Serialize)]
struct File<'a> {
    path: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hash: Option<Digest>,
}

#[derive(Serialize)]
struct Digest {
    sha256: String,
}

/// An index without a mapping types a field by its first value. A task called `2027-01-04` would
/// make the field a date and have every later task refused, so a space goes after it.
#[derive(Default)]
struct Text<'a>(&'a str);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        static DATE: LazyLock<Result<Regex, regex::Error>> =
            LazyLock::new(|| Regex::new("^[+-]?[0-9]{4,}([-/][0-9]{1,2}){0,2}([TZ +-].*)?$"));
        let is_date = self.0.starts_with(|c: char| c.is_ascii_digit() || c == '+' || c == '-')
            && self.0.parse::<u64>().is_err()
            && DATE.as_ref().is_ok_and(|date| date.is_match(self.0));
        if is_date {
            serializer.collect_str(&format_args!("{} ", self.0))
        } else {
            self.0.serialize(serializer)
        }
    }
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
    let (workspace, workspace_id) = (Text(&entry.workspace.name), Text(&entry.workspace.id));
    let mut document = Document {
        timestamp: Timestamp::from_microsecond(entry.micros()).unwrap_or_default(),
        message: Text("checkpoint"),
        ecs: Versioned { version: "9.1.0" },
        event: What { module: "wardfs", r#type: ["info"], original: line, ..What::default() },
        wardfs: Own { workspace, workspace_id, ..Own::default() },
        who: None,
        file: None,
    };
    let Linked { event, origin, hash } = match &entry.subject {
        Subject::Event(stored) => &stored.linked,
        Subject::Checkpoint(head) => {
            let (action, sequence, hash) = (Text("checkpoint"), head.seq, &*head.hash);
            document.event = What { kind: "state", action, sequence, hash, ..document.event };
            return Ok(serde_json::to_writer(out, &document)?);
        }
    };
    let (actor, payload, file_type) = (&origin.actor, &event.payload, file_type(event));
    let [path, to] = [&payload.path, &payload.to].map(|it| it.as_ref().map(|it| it.encoded()));
    let message = [&event.kind, " ", path.as_deref().unwrap_or_default()].concat();
    let (hash, uid) = (hex::encode(hash), actor.uid.to_string());
    document.message = Text(message.trim_end());
    document.event = What {
        kind: "event",
        category: file_type.map(|_| ["file"]),
        r#type: [file_type.unwrap_or("info")],
        action: Text(&event.kind),
        outcome: Some(if event.outcome == Outcome::Ok { "success" } else { "failure" }),
        sequence: event.seq,
        hash: &hash,
        ..document.event
    };
    document.wardfs = Own {
        outcome: Some(event.outcome.name()),
        task_id: origin.task_id.as_deref().map(Text),
        step: origin.step.and_then(|step| step.try_into().ok()),
        to: to.as_deref().map(Text),
        ..document.wardfs
    };
    let call = payload.text("call_id").map(|id| Id { id: Text(id) });
    let tool = payload.text("tool").map(|name| Tool { name: Text(name), call });
    let [executable, command_line] = [&actor.exe, &actor.command].map(|it| it.as_deref().map(Text));
    document.who = Some(Who {
        process: Process { pid: actor.pid, executable, command_line },
        user: Id { id: Text(&uid) },
        gen_ai: GenAi { agent: Id { id: Text(&actor.agent) }, tool },
    });
    document.file = path.as_deref().map(|path| File {
        path: Text(path),
        size: payload.number("size").and_then(|size| size.try_into().ok()),
        hash: match payload.content {
            Some(ContentId::Sha256(hash)) => Some(Digest { sha256: hex::encode(hash) }),
            _ => None,
        },
    });
    Ok(serde_json::to_writer(out, &document)?)
}
