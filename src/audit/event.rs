//! What an event says.

use std::borrow::Cow;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::canonical::Canonical;
use crate::path::RawPath;

pub type Hash = [u8; 32];

/// The workspace that a chain belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub id: String,
    pub name: String,
}

/// The last event of a chain. The default is the empty chain's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub seq: u64,
    /// Since the Unix epoch. It never decreases along a chain.
    pub micros: i64,
    pub kind: Cow<'static, str>,
    pub outcome: Outcome,
    pub payload: Payload,
    /// An object with at least one member.
    pub metadata: Option<Canonical>,
}

impl Event {
    pub fn new(
        seq: u64,
        micros: i64,
        kind: &'static str,
        outcome: Outcome,
        payload: Payload,
    ) -> Self {
        Self { seq, micros, kind: kind.into(), outcome, payload, metadata: None }
    }

    pub fn time(&self) -> Timestamp {
        Timestamp::from_microsecond(self.micros).unwrap_or(Timestamp::MAX)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Denied,
    Failed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Denied => "denied",
            Self::Failed => "failed",
        }
    }
}

/// Who acted, and as part of what. Runs of events share one, so it is stored once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    pub actor: Actor,
    pub task_id: Option<String>,
    pub step: Option<u64>,
    pub parent_event_id: Option<String>,
    /// The step was only the newest of several. It is stored as `shared` in a file event's payload.
    #[serde(skip)]
    pub is_guess: bool,
}

impl Origin {
    /// A parent is in the same chain, and its id ends in its seq.
    pub fn parent_seq(&self) -> Option<u64> {
        u64::from_str_radix(self.parent_event_id.as_ref()?.get(24..)?, 16).ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Actor {
    pub agent: String,
    pub pid: u32,
    pub uid: u32,
    pub exe: Option<String>,
    pub command: Option<String>,
}

/// The members that most events have are fields; absent ones are left out of the JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Payload {
    pub path: Option<RawPath>,
    pub to: Option<RawPath>,
    pub bytes: Option<u64>,
    pub content: Option<ContentId>,
    /// The other members, in any order and with distinct keys.
    pub more: Vec<(Cow<'static, str>, Field)>,
    /// A caller's payload that is not an object.
    pub whole: Option<Canonical>,
}

impl Payload {
    pub fn at(path: RawPath) -> Self {
        Self { path: Some(path), ..Self::default() }
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Field>) -> Self {
        self.more.push((key.into(), value.into()));
        self
    }

    pub fn with_some(self, key: &'static str, value: Option<impl Into<Field>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// One of the other members.
    pub fn get(&self, key: &str) -> Option<&Field> {
        self.more.iter().find(|(name, _)| name == key).map(|(_, field)| field)
    }

    /// `path` and `to`, where present.
    pub fn paths(&self) -> impl Iterator<Item = &RawPath> {
        self.path.iter().chain(&self.to)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field {
    Flag(bool),
    /// From 2^53 up, JSON holds it as a string, so that every reader agrees on it.
    Number(u64),
    Text(Cow<'static, str>),
    Texts(Vec<String>),
    /// Whatever is none of the others.
    Json(Canonical),
}

impl From<bool> for Field {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl From<u64> for Field {
    fn from(number: u64) -> Self {
        Self::Number(number)
    }
}

impl From<&'static str> for Field {
    fn from(text: &'static str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Field {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<&RawPath> for Field {
    fn from(path: &RawPath) -> Self {
        path.encoded().into_owned().into()
    }
}

impl From<&[RawPath]> for Field {
    fn from(paths: &[RawPath]) -> Self {
        Self::Texts(paths.iter().map(|path| path.encoded().into_owned()).collect())
    }
}

/// Names a file's bytes: equal bytes have equal ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContentId {
    /// The SHA-256 of a file of one chunk.
    Sha256(Hash),
    /// The hash over a larger file's chunks.
    Chunks(Hash),
}

impl ContentId {
    /// What the id's text starts with, and the hash whose hex follows.
    pub(super) fn parts(&self) -> (&'static str, &Hash) {
        match self {
            Self::Sha256(hash) => ("sha256:", hash),
            Self::Chunks(hash) => ("chunks:", hash),
        }
    }
}

impl fmt::Display for ContentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, hash) = self.parts();
        write!(f, "{scheme}{}", hex::encode(hash))
    }
}
