//! Earlier states: keeping them, naming them, reading them and bringing them back.

mod browsing;
mod reading;
mod rollback;
mod snapshots;
