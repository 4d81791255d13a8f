//! An event as `wardfs log --json` prints it, with its members in the order that reads best.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::event::{Field, Payload};
use super::json::{Encoder, FIRST_INEXACT, TIME_PRINTER, hex_digits};
use super::rows::Stored;

impl Encoder {
    pub fn printed<'a>(&'a self, stored: &'a Stored) -> impl Serialize + 'a {
        Printed(self, stored)
    }
}

impl Payload {
    pub fn printed(&self) -> impl Serialize {
        Members(self)
    }
}

struct Printed<'a>(&'a Encoder, &'a Stored);

impl Serialize for Printed<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(encoder, Stored { linked, prev_hash }) = self;
        let (event, origin) = (&linked.event, &linked.origin);
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("seq", &Number(event.seq))?;
        map.serialize_entry("event_id", &format_args!("{}", encoder.event_id(event.seq)))?;
        map.serialize_entry("ts", &TIME_PRINTER.timestamp_to_string(&event.time()))?;
        map.serialize_entry("workspace", &encoder.workspace)?;
        map.serialize_entry("task_id", &origin.task_id)?;
        map.serialize_entry("step", &origin.step.map(Number))?;
        map.serialize_entry("type", &event.kind)?;
        map.serialize_entry("actor", &origin.actor)?;
        map.serialize_entry("payload", &Members(&event.payload))?;
        map.serialize_entry("outcome", &event.outcome)?;
        map.serialize_entry("parent_event_id", &origin.parent_event_id)?;
        map.serialize_entry("metadata", &event.metadata())?;
        for (key, hash) in [("prev_hash", prev_hash), ("hash", &linked.hash)] {
            map.serialize_entry(key, &String::from_utf8_lossy(&hex_digits(hash)))?;
        }
        map.end()
    }
}

struct Members<'a>(&'a Payload);

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Payload { path, to, bytes, content, more, whole } = self.0;
        if let Some(whole) = whole {
            return whole.serialize(serializer);
        }
        let mut map = serializer.serialize_map(None)?;
        path.iter().try_for_each(|path| map.serialize_entry("path", path))?;
        to.iter().try_for_each(|to| map.serialize_entry("to", to))?;
        bytes.iter().try_for_each(|&bytes| map.serialize_entry("bytes", &Number(bytes)))?;
        content.iter().try_for_each(|id| map.serialize_entry("content", &id.to_string()))?;
        more.iter().try_for_each(|(key, field)| match field {
            Field::Flag(flag) => map.serialize_entry(key, flag),
            Field::Number(number) => map.serialize_entry(key, &Number(*number)),
            Field::Text(text) => map.serialize_entry(key, text),
            Field::Texts(texts) => map.serialize_entry(key, texts),
            Field::Json(json) => map.serialize_entry(key, json),
        })?;
        map.end()
    }
}

struct Number(u64);

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            number @ ..FIRST_INEXACT => serializer.serialize_u64(number),
            number => serializer.collect_str(&number),
        }
    }
}
