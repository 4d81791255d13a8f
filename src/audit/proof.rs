//! What hashes alone cannot show: signatures in the chain, and heads that are known from elsewhere.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::canonical::Canonical;
use super::event::{Hash, Head};
use super::keys::{Key, PublicKey};
use crate::error::{Error, Reason, Result};

/// What is signed. `bare` is the hash that the event would have with empty metadata.
fn statement(bare: &Hash) -> String {
    format!("wardfs event\n{}\n", hex::encode(bare))
}

/// The metadata of a signed event.
pub(super) fn sign(key: &Key, bare: &Hash) -> Canonical {
    let signature = BASE64_STANDARD.encode(key.sign(&statement(bare)));
    Canonical::of(&json!({"key": key.public().to_string(), "signature": signature}))
}

/// What a chain is held against.
#[derive(Clone, Debug, Default)]
pub struct Anchors {
    /// The head that the store knows.
    pub stored: Option<Head>,
    /// The head of a checkpoint that was kept elsewhere.
    pub outside: Option<Head>,
    /// Who may have signed. Without a list, anyone may.
    pub keys: Option<Vec<PublicKey>>,
    /// Whether a chain that nothing vouches for is a finding.
    pub needs_signature: bool,
}

impl Anchors {
    fn heads(&self) -> impl Iterator<Item = (Head, &'static str)> {
        let heads = [(self.outside, "the checkpoint"), (self.stored, "the store")];
        heads.into_iter().filter_map(|(head, source)| Some((head?, source)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub ok: bool,
    /// How many events passed: all of them, or those before the first bad one.
    pub events: u64,
    pub first_bad_seq: Option<u64>,
    /// What is wrong with that event.
    pub reason: Option<String>,
    /// The last event that a signature or the checkpoint vouches for, with all before it.
    pub signed_seq: Option<u64>,
    /// How many events passed after that one.
    pub unsigned_tail: u64,
    /// The public keys that signed.
    pub keys: BTreeSet<String>,
}

impl Verdict {
    /// The verdict on a check that failed before its first event.
    pub fn unreadable(error: Error) -> Result<Self> {
        Judge::new(&Anchors::default(), Head::default()).verdict(Err(error))
    }

    /// Adds the verdict on the events that follow.
    pub(super) fn then(mut self, next: Self) -> Self {
        if !self.ok {
            return self;
        }
        self.keys.extend(next.keys);
        let signed_seq = next.signed_seq.or(self.signed_seq);
        let unsigned_tail = next.events - signed_seq.unwrap_or(0);
        Self { signed_seq, unsigned_tail, keys: self.keys, ..next }
    }

    /// Adds what only the end of the chain shows.
    pub(super) fn ended(self, anchors: &Anchors) -> Self {
        let cut = anchors.heads().find(|(head, _)| head.seq > self.events);
        let (seq, reason) = match cut {
            _ if !self.ok => return self,
            Some((Head { seq, .. }, source)) => (
                self.events + 1,
                format!("it is missing: {source} says that the chain reached event {seq}"),
            ),
            None if anchors.needs_signature && self.signed_seq.is_none() => {
                (1, "no event is signed, so the key vouches for nothing".into())
            }
            None => return self,
        };
        Self { ok: false, first_bad_seq: Some(seq), reason: Some(reason), ..self }
    }
}

/// Fails with a finding unless `holds`.
pub(super) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(finding(otherwise)) }
}

pub(super) fn finding(reason: impl Into<String>) -> Error {
    Error::new(Reason::Damaged, reason)
}

/// Follows a run of events whose hashes hold, in a database or in an export.
pub(super) struct Judge<'a> {
    anchors: &'a Anchors,
    pub good: Head,
    signed_seq: Option<u64>,
    keys: BTreeSet<String>,
}

impl<'a> Judge<'a> {
    pub fn new(anchors: &'a Anchors, after: Head) -> Self {
        Self { anchors, good: after, signed_seq: None, keys: BTreeSet::new() }
    }

    /// An event of a signed type comes with its metadata, and its hash without that.
    pub fn accept(&mut self, head: Head, signed: Option<(Value, Hash)>) -> Result<()> {
        if let Some((_, source)) =
            self.anchors.heads().find(|(h, _)| h.seq == head.seq && *h != head)
        {
            return Err(finding(format!(
                "its hash is not the one that {source} knows: the chain was rewritten here or earlier"
            )));
        }
        if let Some((metadata, bare)) = &signed {
            self.keys.insert(self.signer(metadata, bare)?.to_string());
        }
        if signed.is_some() || self.anchors.outside == Some(head) {
            self.signed_seq = Some(head.seq);
        }
        self.good = head;
        Ok(())
    }

    fn signer(&self, metadata: &Value, bare: &Hash) -> Result<PublicKey> {
        let key = metadata["key"].as_str().and_then(PublicKey::parse);
        let signature = metadata["signature"].as_str().and_then(|s| BASE64_STANDARD.decode(s).ok());
        let is_alone = metadata.as_object().is_some_and(|members| members.len() == 2);
        let (key, signature) = key.zip(signature).filter(|_| is_alone).ok_or_else(|| {
            finding(
                "its signature is missing or malformed: the chain was rewritten here or earlier",
            )
        })?;
        require(
            key.has_signed(&statement(bare), &signature),
            "its signature does not match: the chain was rewritten since the signature before it",
        )?;
        match &self.anchors.keys {
            Some(keys) if !keys.contains(&key) => Err(finding(format!(
                "it is signed by the unknown key {key}; if you trust that, give it with --key"
            ))),
            _ => Ok(key),
        }
    }

    /// Damage is a finding about the next event; any other error means that no check was made.
    pub fn verdict(self, result: Result<()>) -> Result<Verdict> {
        let reason = match result {
            Ok(()) => None,
            Err(error) if error.reason() == Reason::Damaged => Some(error.cause().to_owned()),
            Err(error) => return Err(error),
        };
        let Self { good: Head { seq: events, .. }, signed_seq, keys, .. } = self;
        let (ok, unsigned_tail) = (reason.is_none(), events - signed_seq.unwrap_or(0));
        let first_bad_seq = (!ok).then_some(events + 1);
        Ok(Verdict { ok, events, first_bad_seq, reason, signed_seq, unsigned_tail, keys })
    }
}
