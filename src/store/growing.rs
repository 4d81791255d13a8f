//! The last chunks of files that are being appended to.
//!
//! Each lies at the start of a chunk's worth of room in a pack. The next version then stores only
//! what it adds, and shares the rest by lying in the same place, so no chunk depends on another.

use std::sync::Arc;

use foldhash::HashMap;

use super::content::{CHUNK, Digest};
use super::files::{DataFile, Unsynced};
use super::packs::{Medium, PackWriter, Packs};
use crate::error::Result;
use crate::sha256::Sha256;

const MOST_SLOTS: usize = 1024;

struct Slot {
    pack: Arc<DataFile>,
    offset: u64,
    used: usize,
    /// Up to `used`.
    hashed: Sha256,
}

/// A chunk that is hashed, and yet to be stored.
pub struct Longer<'a> {
    pub digest: Digest,
    bytes: &'a [u8],
    hashed: Sha256,
    /// The chunk that it begins with, if that has a slot.
    start: Option<Digest>,
}

impl Slot {
    fn is_start_of(&self, bytes: &[u8]) -> bool {
        let mut stored = vec![0; self.used];
        self.pack.read(self.offset, &mut stored).is_ok() && bytes.starts_with(&stored)
    }
}

pub struct Growing {
    writer: PackWriter,
    /// By the longest chunk in each.
    slots: HashMap<Digest, Slot>,
}

impl Growing {
    pub fn new(medium: Medium) -> Self {
        Self { writer: PackWriter::new(medium), slots: HashMap::default() }
    }

    /// Gives up the room that is left in the slots.
    pub fn abandon(&mut self) -> &mut PackWriter {
        self.slots.clear();
        &mut self.writer
    }

    /// Hashes `bytes`: only their end, if they begin with what the slot of `shorter` holds.
    pub fn lengthen<'a>(&self, shorter: &Digest, bytes: &'a [u8]) -> Longer<'a> {
        let slot = self.slots.get(shorter).filter(|slot| slot.is_start_of(bytes));
        let hashed = match slot {
            Some(slot) => slot.hashed.clone().chain_update(&bytes[slot.used..]),
            None => Sha256::new().chain_update(bytes),
        };
        let (digest, start) = (Digest(hashed.clone().finalize()), slot.map(|_| *shorter));
        Longer { digest, bytes, hashed, start }
    }

    /// Returns its pack and offset.
    pub fn store(
        &mut self,
        packs: &Packs,
        unsynced: &Unsynced,
        longer: Longer,
    ) -> Result<(u32, u64)> {
        let Longer { digest, bytes, hashed, start } = longer;
        let (pack, offset) = match start.and_then(|start| self.slots.remove(&start)) {
            Some(Slot { pack, offset, used, .. }) => {
                pack.write(offset + used as u64, &bytes[used..], unsynced)?;
                (pack, offset)
            }
            None => {
                let place = self.writer.append(packs, bytes, unsynced)?;
                self.writer.skip(CHUNK - bytes.len());
                place
            }
        };
        if self.slots.len() >= MOST_SLOTS {
            self.slots.clear();
        }
        let place = (pack.number, offset);
        self.slots.insert(digest, Slot { pack, offset, used: bytes.len(), hashed });
        Ok(place)
    }
}
