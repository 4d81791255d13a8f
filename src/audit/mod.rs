//! The record: events, their hash chain, and the database that holds them.
//!
//! `docs/record.md` describes the formats.

mod bloom;
mod chain;
mod event;
mod exported;
mod filter;
mod json;
mod mask;
mod printed;
mod reader;
mod recent;
mod rows;
mod schema;
#[cfg(test)]
mod tests;
mod verify;
mod writer;

pub use chain::{Chain, Linked};
pub use event::{
    Actor, ContentId, Event, Field, Hash, Head, Identity, Origin, Outcome, Payload, kind,
};
pub use exported::verify_file;
pub use filter::Filter;
pub use json::Encoder;
pub use mask::mask;
pub use reader::{Order, Reader, Scan};
pub use rows::Stored;
pub use schema::trim_log;
pub use verify::Verdict;
pub use writer::Writer;
