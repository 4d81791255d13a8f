//! Elasticsearch's bulk API: a `create` for each entry, and a status for each in the reply.

use std::io::{self, Write};

use serde::Deserialize;

use super::{Answer, Entry, Fate, Protocol, Reply, ecs};

/// Elasticsearch's own template makes this a data stream with the mappings of ECS.
const DEFAULT_INDEX: &str = r#""_index":"logs-wardfs-default","#;

pub struct Elasticsearch {
    /// Whether the URL names one.
    pub has_index: bool,
}

impl Elasticsearch {
    fn action(&self, id: &str) -> String {
        let index = if self.has_index { "" } else { DEFAULT_INDEX };
        [r#"{"create":{"#, index, r#""_id":""#, id, "\"}}\n"].concat()
    }
}

impl Protocol for Elasticsearch {
    fn content_type(&self) -> &'static str {
        "application/x-ndjson"
    }

    fn encode(&self, out: &mut Vec<u8>, entry: &Entry, line: &str) -> io::Result<()> {
        out.write_all(self.action(&entry.id()).as_bytes())?;
        ecs::write_document(out, entry, line)?;
        out.write_all(b"\n")
    }

    /// An index without a mapping types a field by its first value. A task called `2027-01-04` would
    /// make the field a date, and have every later task refused.
    fn preface(&self, entries: &[Entry]) -> Option<Vec<u8>> {
        let body = || format!("{}{}\n", self.action("wardfs-fields"), ecs::sample()).into_bytes();
        entries.iter().any(ecs::may_hold_date).then(body)
    }

    fn write_body(&self, out: &mut Vec<u8>, entries: &[Entry]) -> io::Result<()> {
        entries.iter().try_for_each(|entry| out.write_all(&entry.text))
    }

    fn judge(&self, reply: &Reply, entries: &[Entry]) -> Answer {
        match reply.status.as_u16() {
            200..300 => bulk(&reply.body, entries.len())
                .unwrap_or_else(|| Answer::foreign(reply, "Elasticsearch")),
            408 | 429 | 500.. => Answer::Busy(reply.complaint()),
            400 => Answer::Refused(reply.complaint()),
            _ => Answer::Failed(reply.complaint()),
        }
    }
}

#[derive(Deserialize)]
struct Summary {
    errors: bool,
}

#[derive(Deserialize)]
struct Details {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    create: Created,
}

#[derive(Deserialize)]
struct Created {
    status: u16,
    #[serde(default)]
    error: serde_json::Value,
}

fn bulk(body: &str, asked: usize) -> Option<Answer> {
    if !serde_json::from_str::<Summary>(body).ok()?.errors {
        return Some(Answer::TAKEN);
    }
    let mut fates = Vec::new();
    for Item { create: Created { status, error } } in
        serde_json::from_str::<Details>(body).ok()?.items
    {
        let text = |member: &str| error[member].as_str().unwrap_or_default();
        let why = || format!("{status} {}: {}", text("type"), text("reason"));
        fates.push(match status {
            // A conflict says that an earlier attempt arrived.
            200..300 | 409 => Fate::Taken,
            400 | 413 => Fate::Refused(why()),
            408 | 429 | 500.. => Fate::Busy(why()),
            _ => return Some(Answer::Failed(why())),
        });
    }
    (fates.len() == asked).then_some(Answer::Each(fates))
}
