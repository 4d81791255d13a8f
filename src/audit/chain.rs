//! Links each event to the one before it.

use std::sync::Arc;

use super::event::{Event, Hash, Head, Identity, Origin};
use super::json::Encoder;
use super::keys::Key;
use super::kind;
use super::proof;

/// An event that has its place in a chain.
#[derive(Clone, Debug, PartialEq)]
pub struct Linked {
    pub event: Event,
    pub origin: Arc<Origin>,
    pub hash: Hash,
}

pub struct Chain {
    encoder: Encoder,
    head: Head,
    key: Option<Arc<Key>>,
}

impl Chain {
    pub fn new(identity: Identity, head: Head) -> Self {
        Self { encoder: Encoder::new(&identity), head, key: None }
    }

    /// Ed25519 is deterministic, so a replay of the journal signs alike.
    pub fn signed_by(self, key: Arc<Key>) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Makes `event` the new head; its `seq` becomes the next one.
    pub fn link(&mut self, mut event: Event, origin: Arc<Origin>) -> Linked {
        event.seq = self.head.seq + 1;
        if let Some(key) = self.key.as_ref().filter(|_| kind::is_signed(&event.kind)) {
            event.metadata = None;
            let bare = self.encoder.hash(&event, &origin, &self.head.hash);
            event.metadata = Some(proof::sign(key, &bare));
        }
        let hash = self.encoder.hash(&event, &origin, &self.head.hash);
        self.head = Head { seq: event.seq, hash };
        Linked { event, origin, hash }
    }

    pub fn head(&self) -> Head {
        self.head
    }
}
