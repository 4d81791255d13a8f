//! The way to the product: straight to a session, or through a mount.

use std::path::PathBuf;

use nix::errno::Errno;

use super::bytes::Bytes;
use super::rules::Rules;
use super::step::{Step, Target, join};
use super::tree::{Listing, Seen};
use crate::harness::Event;

pub trait Driver {
    /// Whether a kernel comes between, which opens files to read them and releases them late.
    const HAS_KERNEL: bool;

    /// `fill` makes the root's files.
    fn start(view: &Rules, fill: impl FnOnce(PathBuf)) -> Self;
    /// Performs a step on files. Only a read returns bytes.
    fn perform(&mut self, step: &Step) -> Result<Vec<u8>, Errno>;
    fn number(&mut self, target: &Target) -> u64;
    fn look(&mut self, target: &Target) -> Result<Seen, Errno>;
    fn list(&mut self, dir: &str) -> Vec<String>;

    /// Returns the id.
    fn snapshot(&mut self) -> String;
    fn head(&mut self) -> u64;
    /// Returns the snapshot that reverses it, or the message of a refusal.
    fn rollback(&mut self, to: &str, paths: &[String], touch: bool) -> Result<String, String>;
    fn checkpoint(&mut self);
    fn gc(&mut self);
    /// Every handle is gone afterwards. Before a clean restart there are none.
    fn restart(&mut self, crashes: bool);
    /// Checks the store and the chain, and returns the events.
    fn finish(&mut self) -> Vec<Event>;

    fn walk(&mut self, top: &str) -> Listing {
        let (mut listing, mut pending) = (Listing::new(), vec![String::new()]);
        while let Some(path) = pending.pop() {
            let whole = if path.is_empty() { top.to_owned() } else { join(top, &path) };
            let seen = self.look(&Target::Path(whole.clone()));
            ensure!(seen.is_ok(), "{whole} is listed, and gives {seen:?}");
            let seen = seen.unwrap();
            if seen.body.is(libc::S_IFDIR) {
                pending.extend(self.list(&whole).iter().map(|name| join(&path, name)));
            }
            ensure!(listing.insert(path, seen).is_none(), "{whole} is listed twice");
        }
        listing
    }
}

/// Reads a small file whole, and of a large one what `seek(offset, to_hole)` says is data.
pub fn read_sparse(
    size: u64,
    seek: impl Fn(u64, bool) -> Result<u64, Errno>,
    read: impl Fn(u64, u64) -> Vec<u8>,
) -> Bytes {
    let mut bytes = Bytes::default();
    if size < 1 << 18 {
        bytes.write(0, &read(0, size + 1));
        return bytes;
    }
    let mut offset = 0;
    while let Ok(data) = seek(offset, false) {
        let hole = seek(data, true).unwrap();
        ensure!(offset <= data && data < hole && hole <= size, "data at {data}, a hole at {hole}");
        bytes.write(data, &read(data, hole - data));
        offset = hole;
    }
    bytes.resize(size);
    bytes
}
