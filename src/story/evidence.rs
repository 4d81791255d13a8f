//! Signing a head to keep elsewhere, and holding a chain against what was kept.

use std::io::BufRead;

use crate::api::RecordInfo;
use crate::audit::{Anchors, Key, PublicKey, Reader, SignedHead, Verdict, signers, verify_file};
use crate::error::{Error, Reason, Result};
use crate::home::Home;

/// The record must be durable, as it is once its place has been asked for.
pub fn sign_head(home: &Home, record: &RecordInfo) -> Result<SignedHead> {
    let last = Reader::open(record.audit_db.as_path())?.get(record.head.seq)?;
    if last.is_none_or(|last| last.linked.hash != record.head.hash) {
        return Err(Error::new(Reason::Damaged, "the record does not hold the store's last event")
            .hint("run `wardfs verify`"));
    }
    Ok(SignedHead::new(&record.identity, record.head, &Key::load(&home.keys())?))
}

/// What an auditor brings from outside the store.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub checkpoint: Option<SignedHead>,
    /// If there are any, only their signatures count.
    pub keys: Vec<PublicKey>,
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        self.checkpoint.is_none() && self.keys.is_empty()
    }

    pub fn check_record(&self, home: &Home, record: &RecordInfo) -> Result<Verdict> {
        if let Some(other) = self.checkpoint.as_ref().filter(|head| head.id != record.identity.id) {
            let cause = format!(
                "the checkpoint is of another workspace: {} ({})",
                other.workspace, other.id
            );
            return Ok(refusal(cause));
        }
        let keys =
            [PublicKey::trusted(&home.keys())?, signers(record.audit_db.as_path())?].concat();
        self.check(Some(keys), |anchors| match Reader::open(record.audit_db.as_path()) {
            Ok(reader) => reader.verify_against(&Anchors { stored: Some(record.head), ..anchors }),
            Err(error) => Verdict::unreadable(error),
        })
    }

    pub fn check_export(&self, input: impl BufRead) -> Result<Verdict> {
        self.check(None, |anchors| verify_file(input, &anchors))
    }

    fn check(
        &self,
        mut keys: Option<Vec<PublicKey>>,
        check: impl FnOnce(Anchors) -> Result<Verdict>,
    ) -> Result<Verdict> {
        let (needs_signature, mut outside) = (!self.keys.is_empty(), None);
        if let Some(checkpoint) = &self.checkpoint {
            let Some((head, key)) = checkpoint.opened() else {
                return Ok(refusal("the checkpoint does not match its signature".into()));
            };
            if needs_signature && !self.keys.contains(&key) {
                return Ok(refusal(format!("the checkpoint is signed by another key, {key}")));
            }
            keys.get_or_insert_default().push(key);
            outside = Some(head);
        }
        let keys = if needs_signature { Some(self.keys.clone()) } else { keys };
        check(Anchors { stored: None, outside, keys, needs_signature })
    }
}

fn refusal(reason: String) -> Verdict {
    Verdict { reason: Some(reason), ..Verdict::default() }
}
