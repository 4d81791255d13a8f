//! The record: events, their hash chain, and the database that holds them.
//!
//! `docs/record.md` describes the formats.

mod beside;
mod bloom;
mod call_name;
mod canonical;
mod carried;
mod chain;
mod event;
mod exported;
mod filter;
mod given;
mod imported;
mod json;
mod keys;
pub mod kind;
mod mask;
mod note;
mod payload;
mod printed;
mod proof;
mod reader;
mod recent;
mod rows;
mod scan;
mod schema;
#[cfg(test)]
mod tests;
pub mod told;
mod verify;
mod writer;

pub use beside::payloads_dir;
pub use call_name::CallName;
pub use canonical::{Canonical, quote_integers_outside};
pub use carried::{
    Staging, add_signers, extend_record, keep_line, lines_dir, move_record, shorten_record, signers,
};
pub use chain::{Chain, Linked};
pub use event::{Actor, ContentId, Event, Field, Head, Identity, Origin, Outcome, Payload};
pub use exported::verify_file;
pub use filter::Filter;
pub use given::{Given, MAX_BATCH_BYTES, MAX_BATCH_EVENTS, Parent, bad_line};
pub use imported::Imported;
pub use json::Encoder;
pub use keys::{Key, PublicKey};
pub use mask::{holds_pinned, mask, mask_from_now_on, mask_pinned};
pub use note::SignedHead;
pub use proof::{Anchors, Verdict};
pub use reader::{Order, Reader};
pub use rows::Stored;
pub use schema::trim_log;
pub use writer::Writer;
