//! A chain's head as a signed note, to keep where nobody who can write the store can reach it.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{Head, Identity};
use super::keys::{KEY_NAME, Key, PublicKey};
use crate::error::{Error, Reason, Result};

const TITLE: &str = "wardfs checkpoint";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedHead {
    pub workspace: String,
    pub id: String,
    pub seq: u64,
    pub hash: String,
    pub ts: Timestamp,
    pub key: String,
    /// The key's id and the signature of the other members' text, in base 64.
    pub signature: String,
}

impl SignedHead {
    pub fn new(identity: &Identity, head: Head, key: &Key) -> Self {
        let mut note = Self {
            workspace: identity.name.clone(),
            id: identity.id.clone(),
            seq: head.seq,
            hash: hex::encode(head.hash),
            ts: Timestamp::now(),
            key: key.public().to_string(),
            signature: String::new(),
        };
        let signature = [&key.public().id()[..], &key.sign(&note.text())].concat();
        note.signature = BASE64_STANDARD.encode(signature);
        note
    }

    fn text(&self) -> String {
        let Self { workspace, id, seq, hash, ts, key, .. } = self;
        format!(
            "{TITLE}\nworkspace {workspace}\nid {id}\nseq {seq}\nhash {hash}\nts {ts}\nkey {key}\n"
        )
    }

    pub fn note(&self) -> String {
        format!("{}\n— {KEY_NAME} {}\n", self.text(), self.signature)
    }

    /// Reads the note or the JSON.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        Self::from_note(text).or_else(|| serde_json::from_str(text).ok()).ok_or_else(|| {
            Error::new(Reason::BadUsage, "it is not one checkpoint")
                .hint("give a file written by `wardfs checkpoint`")
        })
    }

    fn from_note(text: &str) -> Option<Self> {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let mut after = |start: &str| Some(lines.next()?.strip_prefix(start)?.trim().to_owned());
        after(TITLE)?;
        let note = Self {
            workspace: after("workspace ")?,
            id: after("id ")?,
            seq: after("seq ")?.parse().ok()?,
            hash: after("hash ")?,
            ts: after("ts ")?.parse().ok()?,
            key: after("key ")?,
            signature: after(&format!("— {KEY_NAME} "))?,
        };
        lines.next().is_none().then_some(note)
    }

    /// The head and who signed it, unless the note was altered.
    pub fn opened(&self) -> Option<(Head, PublicKey)> {
        let key = PublicKey::parse(&self.key)?;
        let signature = BASE64_STANDARD.decode(&self.signature).ok()?;
        let head = Head { seq: self.seq, hash: hex::FromHex::from_hex(&self.hash).ok()? };
        key.has_signed(&self.text(), signature.strip_prefix(&key.id())?).then_some((head, key))
    }
}
