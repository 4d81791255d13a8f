//! Reads a workspace's states for `diff`, `show` and `export`. No lock is held while it streams.

mod diff;
mod export;

mod renames;
mod show;

pub use self::diff::{DiffOptions, diff};
pub use self::export::export;
pub use self::show::show;

use crate::error::Result;

/// Where an answer's items and bytes go.
pub trait Sink<Item> {
    fn item(&mut self, item: &Item) -> Result<()>;
    fn bytes(&mut self, bytes: &[u8]) -> Result<()>;
}
