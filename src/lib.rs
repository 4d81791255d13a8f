//! wardfs: a filesystem for the workspaces of AI agents.
//!
//! `docs/architecture.md` explains how the modules fit together.

pub mod api;
pub mod audit;
pub mod cli;
pub mod client;
pub mod config;
pub mod error;
pub mod home;
pub mod mounts;
pub mod patch;
pub mod path;
pub mod reference;
pub mod view;

pub use error::{Error, Result};
