//! Tests of the real binary through real mounts. Each has its own store, daemon and mount point.
//!
//! They fail without FUSE. The few that need root get it from `sudo -n` when run by another user.

mod harness;

mod bad_input;
mod browse;
mod conformance;
mod contracts;
mod docs;
mod exchange;
mod faults;
mod following;
mod git;
mod history;
mod hooks;
mod install;
mod lifecycle;
mod limits;
mod mcp;
mod model;
mod odd_names;
mod ordinary;
mod record;
mod remote;
mod restart;
mod run;
mod sample;
mod service;
mod ship;
mod space;
mod stress;
mod teams;
mod two_mounts;
mod users;
mod views;
mod workspaces;
