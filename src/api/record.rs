//! Adding to the record, and asking it questions that need the store.

use serde::{Deserialize, Serialize};

use super::place::Target;
use crate::path::RawPath;
use crate::story;

calls! {
    /// Appends events, one JSON object a line, all or none.
    Append {
        target: Target,
        lines: String,
        /// The number that an error gives the first line, less one.
        lines_before: u64,
        /// Waits until they are durable, and sends them back as blocks of whole lines.
        echo: bool,
    } -> (), Appended;

    Blame { target: Target, path: RawPath, at: Option<String> } -> (), Blamed;
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Blamed {
    Lines(story::Blame),
    /// For a file whose lines cannot be read: the events that wrote it, newest first.
    Writes {
        why: String,
        writes: Vec<story::Author>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Appended {
    pub events: u64,
    /// Of the last one. The others come right before it.
    pub seq: Option<u64>,
    pub event_id: Option<String>,
}
