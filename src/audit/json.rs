//! The RFC 8785 form of an event, which is what its hash covers.
//!
//! Every file operation is hashed, so the text goes straight into a reused buffer.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::fmt::temporal::DateTimePrinter;
use serde::Serialize;
use serde_json::Value;
use smallvec::SmallVec;
use uuid::Uuid;

use super::canonical::{Canonical, is_exact_integer};
use super::event::{Actor, ContentId, Event, Field, Hash, Identity, Origin, Payload};
use super::recent::Recent;
use crate::path::RawPath;
use crate::sha256::Sha256;

/// RFC 8785 reads numbers as doubles, which round from here on.
pub(super) const FIRST_INEXACT: u64 = 1 << 53;

pub(super) const TIME_PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));

/// Spells the events of one workspace.
pub struct Encoder {
    pub(super) workspace: String,
    /// The workspace's share of each event id.
    id_prefix: u128,
    /// `actor` sorts first, so the hashing of a long command is done once.
    after_actor: Recent<Sha256>,
    json: Json,
}

impl Encoder {
    pub fn new(identity: &Identity) -> Self {
        // An export knows its workspace only by an event's id.
        let digest = match Uuid::try_parse(&identity.id) {
            Ok(event_id) => event_id.as_bytes().to_vec(),
            Err(_) => Sha256::digest(&identity.id).to_vec(),
        };
        let id_prefix = digest.iter().take(10).fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        Self {
            workspace: identity.name.clone(),
            id_prefix,
            after_actor: Recent::default(),
            json: Json::default(),
        }
    }

    /// A version 8 UUID whose last 48 bits are the seq.
    pub fn event_id(&self, seq: u64) -> Uuid {
        let bits = self.id_prefix << 48 | u128::from(seq);
        uuid::Builder::from_custom_bytes(bits.to_be_bytes()).into_uuid()
    }

    /// The seq that an event's id, `17` or `@17` names. None for another workspace's id.
    pub fn seq_of(&self, name: &str) -> Option<u64> {
        let Ok(id) = Uuid::try_parse(name) else {
            return name.trim_prefix('@').parse().ok();
        };
        Some(id.as_u128() as u64 & ((1 << 48) - 1)).filter(|&seq| self.event_id(seq) == id)
    }

    pub(super) fn hash(&mut self, event: &Event, origin: &Arc<Origin>, prev_hash: &Hash) -> Hash {
        let mut hasher = self.after_actor.get(origin).cloned().unwrap_or_else(|| {
            let json = self.json.restart().raw("{\"actor\":").actor(&origin.actor);
            let hasher = Sha256::new().chain_update(json.bytes());
            self.after_actor.insert(origin, hasher.clone());
            hasher
        });
        let (id, prev_hash) = (self.event_id(event.seq), hex_digits(prev_hash));
        let json = self.json.restart();
        json.raw(",\"event_id\":").id(id);
        json.raw(",\"metadata\":").metadata(event);
        json.raw(",\"outcome\":").quoted(event.outcome.name());
        json.raw(",\"parent_event_id\":").value(&origin.parent_event_id);
        json.raw(",\"payload\":").payload(&event.payload);
        json.raw(",\"prev_hash\":").quoted(prev_hash);
        json.raw(",\"seq\":").number(event.seq);
        json.raw(",\"step\":").optional_number(origin.step);
        json.raw(",\"task_id\":").value(&origin.task_id);
        json.raw(",\"ts\":").time(event);
        json.raw(",\"type\":").value(&event.kind);
        json.raw(",\"workspace\":").value(&self.workspace);
        hasher.update(json.raw("}").raw(prev_hash).bytes());
        hasher.finalize()
    }
}

/// Canonical JSON under construction. Writing to a `Vec` cannot fail.
#[derive(Default)]
pub(super) struct Json(Vec<u8>);

enum Member<'a> {
    Path(&'a RawPath),
    Number(u64),
    Content(&'a ContentId),
    Field(&'a Field),
    Any(&'a Value),
}

impl Json {
    pub fn restart(&mut self) -> &mut Self {
        self.0.clear();
        self
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    fn raw(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(text.as_ref());
        self
    }

    /// A string that needs no escapes.
    fn quoted(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.raw("\"").raw(text).raw("\"")
    }

    /// Canonical for strings, lists of them, flags and small integers.
    pub fn value(&mut self, value: &impl Serialize) -> &mut Self {
        let _ = serde_json::to_writer(&mut self.0, value);
        self
    }

    /// Canonical for any value.
    pub fn any(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Number(number) if !is_exact_integer(number) => {
                let _ = serde_json_canonicalizer::to_writer(number, &mut self.0);
                self
            }
            Value::Array(items) => {
                self.raw("[");
                for (index, item) in items.iter().enumerate() {
                    self.raw(if index == 0 { "" } else { "," }).any(item);
                }
                self.raw("]")
            }
            Value::Object(members) => self
                .object(members.iter().map(|(key, value)| (&**key, Member::Any(value))).collect()),
            simple => self.value(simple),
        }
    }

    fn metadata(&mut self, event: &Event) -> &mut Self {
        self.raw(event.metadata.as_ref().map_or("{}", Canonical::as_str))
    }

    fn number(&mut self, number: u64) -> &mut Self {
        if number < FIRST_INEXACT { self.value(&number) } else { self.quoted(number.to_string()) }
    }

    fn optional_number(&mut self, number: Option<u64>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.raw("null"),
        }
    }

    fn id(&mut self, id: Uuid) -> &mut Self {
        self.quoted(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }

    fn time(&mut self, event: &Event) -> &mut Self {
        let _ = TIME_PRINTER.print_timestamp(&event.time(), &mut self.raw("\"").0);
        self.raw("\"")
    }

    fn actor(&mut self, actor: &Actor) -> &mut Self {
        self.raw("{\"agent\":").value(&actor.agent);
        self.raw(",\"command\":").value(&actor.command);
        self.raw(",\"exe\":").value(&actor.exe);
        self.raw(",\"pid\":").value(&actor.pid);
        self.raw(",\"uid\":").value(&actor.uid).raw("}")
    }

    fn payload(&mut self, payload: &Payload) -> &mut Self {
        let mut members = Members::new();
        members.extend(payload.bytes.map(|bytes| ("bytes", Member::Number(bytes))));
        members.extend(payload.content.as_ref().map(|id| ("content", Member::Content(id))));
        members.extend(payload.path.as_ref().map(|path| ("path", Member::Path(path))));
        members.extend(payload.to.as_ref().map(|to| ("to", Member::Path(to))));
        self.with_more(members, payload)
    }

    /// What has no column: the rest of the payload, in a list with the metadata unless it is an
    /// object and there is none.
    pub fn rest(&mut self, event: &Event) -> &mut Self {
        if event.metadata.is_none() && event.payload.whole.is_none() {
            return self.with_more(Members::new(), &event.payload);
        }
        self.raw("[").with_more(Members::new(), &event.payload).raw(",").metadata(event).raw("]")
    }

    fn with_more<'a>(&mut self, mut members: Members<'a>, payload: &'a Payload) -> &mut Self {
        members.extend(payload.more.iter().map(|(key, field)| (&**key, Member::Field(field))));
        match &payload.whole {
            Some(whole) => self.raw(whole.as_str()),
            None => self.object(members),
        }
    }

    fn object(&mut self, mut members: Members) -> &mut Self {
        members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
        self.raw("{");
        for (index, (key, member)) in members.iter().enumerate() {
            self.raw(if index == 0 { "" } else { "," }).value(key).raw(":").member(member);
        }
        self.raw("}")
    }

    fn member(&mut self, member: &Member) -> &mut Self {
        match *member {
            Member::Path(path) => self.value(path),
            Member::Number(number) | Member::Field(&Field::Number(number)) => self.number(number),
            Member::Content(id) => {
                let (scheme, hash) = id.parts();
                self.raw("\"").raw(scheme).raw(hex_digits(hash)).raw("\"")
            }
            Member::Field(Field::Flag(flag)) => self.value(flag),
            Member::Field(Field::Text(text)) => self.value(text),
            Member::Field(Field::Texts(texts)) => self.value(texts),
            Member::Field(Field::Json(json)) => self.raw(json.as_str()),
            Member::Any(value) => self.any(value),
        }
    }
}

type Members<'a> = SmallVec<(&'a str, Member<'a>), 8>;

pub(super) fn hex_digits(hash: &Hash) -> [u8; 64] {
    let mut digits = [0; 64];
    // The lengths match, which is all that it checks.
    let _ = hex::encode_to_slice(hash, &mut digits);
    digits
}
