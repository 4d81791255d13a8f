//! wardfs: a filesystem for the workspaces of AI agents.
//!
//! `docs/architecture.md` explains how the modules fit together.

pub mod api;
pub mod audit;
pub mod cli;
pub mod client;
pub mod config;
pub mod daemon;
pub mod error;
mod fuse;
mod git;
pub mod home;
mod inspect;
pub mod mounts;
pub mod patch;
pub mod path;
mod process;
pub mod reference;
pub mod store;
pub mod view;
pub mod workspace;

pub use error::{Error, Result};

/// Starts a named thread. Unlike `std::thread::spawn`, it does not panic when there is no room.
fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<std::thread::JoinHandle<()>> {
    Ok(std::thread::Builder::new().name(name.to_owned()).spawn(run)?)
}
