//! An event inside an answer.

use serde::Serialize;
use serde_json::Value;

use super::Corrections;
use crate::audit::{Encoder, Linked, Reader, Stored};
use crate::error::Result;

/// Its JSON is that of `log`, with the corrections beside it.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub linked: Linked,
    #[serde(flatten)]
    pub printed: Value,
    /// Nothing names it as a parent: it is only the nearest before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<Entry>,
}

impl Entry {
    pub fn new(reader: &Reader, stored: Stored, corrections: &Corrections) -> Result<Self> {
        let encoder = Encoder::new(reader.identity());
        let alone = |stored: Stored| {
            let printed = serde_json::to_value(encoder.printed(&stored)).unwrap_or_default();
            Self { linked: stored.linked, printed, inferred: false, corrections: Vec::new() }
        };
        let corrections = corrections.of(reader, stored.linked.event.seq)?;
        Ok(Self { corrections: corrections.into_iter().map(alone).collect(), ..alone(stored) })
    }
}
