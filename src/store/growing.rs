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

const MOST_SLOTS: usize = 1024;

#[derive(Clone)]
pub struct Slot {
    pub pack: Arc<DataFile>,
    pub offset: u64,
    used: usize,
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

    /// Stores the chunk `longer`, which is `bytes`, in the slot of `shorter` if it can.
    pub fn store(
        &mut self,
        packs: &Packs,
        unsynced: &Unsynced,
        shorter: &Digest,
        longer: Digest,
        bytes: &[u8],
    ) -> Result<Slot> {
        let slot = match self.slots.remove(shorter).filter(|slot| slot.is_start_of(bytes)) {
            Some(slot) => {
                slot.pack.write(slot.offset + slot.used as u64, &bytes[slot.used..], unsynced)?;
                Slot { used: bytes.len(), ..slot }
            }
            None => {
                let (pack, offset) = self.writer.append(packs, bytes, unsynced)?;
                self.writer.skip(CHUNK - bytes.len());
                Slot { pack, offset, used: bytes.len() }
            }
        };
        if self.slots.len() >= MOST_SLOTS {
            self.slots.clear();
        }
        self.slots.insert(longer, slot.clone());
        Ok(slot)
    }
}
