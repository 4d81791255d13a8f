//! The record: events, their hash chain, and the database that holds them.

mod event;

pub use event::{
    Actor, ContentId, Event, Field, Hash, Head, Identity, Origin, Outcome, Payload, kind,
};
