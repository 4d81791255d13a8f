//! wardfs: a filesystem for the workspaces of AI agents.
//!
//! `docs/architecture.md` explains how the modules fit together. Only what the binary and the mount
//! tests use is public, because the compiler takes whatever is public for used.

pub mod api;
mod attribution;
pub mod audit;
mod browse;
pub mod cli;
mod client;
pub mod config;
mod console;
mod contract;
mod daemon;
mod durable;
pub mod error;
mod escape;
mod fuse;
mod git;
mod guard;
mod harness;
pub mod home;
mod inspect;
#[cfg(test)]
mod layers;
mod mcp;
mod merge;
pub mod mounts;
#[cfg(test)]
mod mutation;
mod patch;
mod path;
mod process;
pub mod reference;
mod remote;
mod render;
mod root;
mod sandbox;
mod sha256;
mod ship;
pub mod store;
mod story;
mod text;
mod threads;
mod transfer;
mod view;
pub mod workspace;

pub use error::{Error, Result};
pub use remote::install_tls;
