//! What every mount test starts from: a [`Sandbox`], and ways to compare what it holds.

mod events;
mod files;
mod process;
mod sandbox;
mod seeds;
mod tree;
mod watchdog;
mod workspace;

pub use events::Event;
pub use files::{Mapping, assert_errno, names, noise, read_from};
pub use process::{Background, Outcome, wait_until};
pub use sandbox::Sandbox;
pub use seeds::VARIED;
pub use tree::Tree;
