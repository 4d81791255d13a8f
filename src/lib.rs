//! wardfs: a filesystem for the workspaces of AI agents.
//!
//! `docs/architecture.md` explains how the modules fit together.

pub mod api;
pub mod attribution;
pub mod audit;
mod browse;
pub mod cli;
pub mod client;
pub mod config;
mod console;
pub mod contract;
pub mod daemon;
mod durable;
pub mod error;
mod escape;
mod fuse;
pub mod git;
pub mod guard;
pub mod harness;
pub mod home;
mod inspect;
mod mcp;
pub mod merge;
pub mod mounts;
#[cfg(test)]
mod mutation;
pub mod patch;
pub mod path;
mod process;
pub mod reference;
pub mod remote;
pub mod render;
mod root;
pub mod sandbox;
pub mod ship;
pub mod store;
pub mod story;
mod text;
mod threads;
pub mod transfer;
pub mod view;
pub mod workspace;

pub use error::{Error, Result};
