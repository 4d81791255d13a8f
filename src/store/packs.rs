//! Pack files: a header, then bytes whose places only the chunk index and the journal know.

use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashMap;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};
use parking_lot::Mutex;

use super::files::{Appender, DataFile, Series, Unsynced};
use super::memory;
use crate::error::{Error, Reason, Result};
use crate::home::Home;

const HEADER: &[u8] = b"wardfs pack 1\n";
const FULL_AT: u64 = 256 << 20;
const MOST_OPEN: usize = 128;

/// A sweep finishes a pack of this size, since removing it may be cheaper than punching it.
const WORTH_FINISHING: u64 = 8 << 20;
/// The packs in memory have the numbers above this.
const MEMORY: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Medium {
    #[default]
    Disk,
    Memory,
}

impl Medium {
    pub const ALL: [Self; 2] = [Self::Disk, Self::Memory];

    pub fn of(pack: u32) -> Self {
        if pack < MEMORY { Self::Disk } else { Self::Memory }
    }
}

pub struct Packs {
    /// By medium.
    series: [Series; 2],
    next_numbers: [AtomicU32; 2],
    memory_dir: PathBuf,
    open: Mutex<HashMap<u32, Arc<DataFile>>>,
}

/// Appends to a pack of its own, which it starts on first use.
#[derive(Default)]
pub struct PackWriter(Option<Appender>, Medium);

impl PackWriter {
    pub fn new(medium: Medium) -> Self {
        Self(None, medium)
    }

    pub fn append(
        &mut self,
        packs: &Packs,
        bytes: &[u8],
        unsynced: &Unsynced,
    ) -> Result<(Arc<DataFile>, u64)> {
        let appender = match &mut self.0 {
            Some(appender) if appender.length < FULL_AT => appender,
            slot => {
                let number = packs.next_numbers[self.1 as usize].fetch_add(1, Ordering::SeqCst);
                slot.insert(packs.series(number).create(number, HEADER, unsynced)?)
            }
        };
        let offset = appender.append(bytes, unsynced)?;
        Ok((appender.file.clone(), offset))
    }

    /// Leaves a hole after the last bytes.
    pub fn skip(&mut self, length: usize) {
        self.0.iter_mut().for_each(|appender| appender.length += length as u64);
    }

    /// The pack that may still grow, with its length. No later byte goes before that.
    pub fn end(&mut self) -> Option<(u32, u64)> {
        self.0.take_if(|appender| appender.length >= WORTH_FINISHING);
        self.0.as_ref().map(|appender| (appender.file.number, appender.length))
    }

    /// Makes the next bytes go to a new pack.
    pub fn finish(&mut self) {
        self.0 = None;
    }
}

impl Packs {
    pub fn open(home: &Home) -> Result<Self> {
        let memory_dir = memory::dir(home)?;
        let series = [home.packs(), memory_dir.clone()].map(|dir| Series::new(dir, "pack"));
        let next_numbers = [1, MEMORY + 1].map(AtomicU32::new);
        let packs = Self { series, next_numbers, memory_dir, open: Mutex::default() };
        for number in packs.numbers()? {
            packs.next_numbers[Medium::of(number) as usize].store(number + 1, Ordering::SeqCst);
        }
        Ok(packs)
    }

    fn series(&self, number: u32) -> &Series {
        &self.series[Medium::of(number) as usize]
    }

    /// In ascending order.
    pub fn numbers(&self) -> Result<Vec<u32>> {
        let mut numbers = self.series(1).numbers()?;
        if memory::is_ours(&self.memory_dir) {
            numbers.extend(self.series(MEMORY).numbers()?);
        }
        Ok(numbers)
    }

    pub fn get(&self, number: u32) -> Result<Arc<DataFile>> {
        let mut open = self.open.lock();
        if let Some(file) = open.get(&number) {
            return Ok(file.clone());
        }
        let file = self.series(number).open(number).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                Error::new(Reason::Damaged, format!("pack {number} is missing"))
            }
            _ => error.into(),
        })?;
        if open.len() >= MOST_OPEN {
            open.clear();
        }
        open.insert(number, file.clone());
        Ok(file)
    }

    /// Returns how much space that gave back.
    pub fn remove(&self, number: u32) -> Result<u64> {
        let blocks = self.get(number)?.file.metadata()?.blocks();
        self.series(number).remove(number)?;
        // Closing a removed file can take long, so it happens outside the lock.
        let last_handle = self.open.lock().remove(&number);
        drop(last_handle);
        Ok(blocks * 512)
    }

    /// Makes zeros of the ranges, and returns how much space that gave back. Nothing moves, so this
    /// needs no free space.
    pub fn wipe(&self, number: u32, ranges: &[Range<u64>]) -> Result<u64> {
        let pack = self.get(number)?;
        let before = pack.file.metadata()?;
        // A block that the file ends in is freed only by a hole that covers all of it.
        let end = before.len().next_multiple_of(before.blksize());
        let within = |range: &Range<u64>| range.start.max(HEADER.len() as u64)..range.end.min(end);
        ranges
            .iter()
            .map(within)
            .filter(|gap| !gap.is_empty())
            .try_for_each(|gap| punch(&pack, gap))?;
        Ok(before.blocks().saturating_sub(pack.file.metadata()?.blocks()) * 512)
    }
}

fn punch(pack: &DataFile, gap: Range<u64>) -> Result<()> {
    let (start, length) = (gap.start as i64, (gap.end - gap.start) as i64);
    if !lseek(&pack.file, start, Whence::SeekData).is_ok_and(|data| data < start + length) {
        return Ok(());
    }
    let flags = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    match fallocate(&pack.file, flags, start, length) {
        // Such a filesystem gets the space back when the whole pack is unused.
        Err(Errno::EOPNOTSUPP) => {
            let zeros = vec![0; 1 << 20];
            let blank =
                |at| pack.file.write_all_at(&zeros[..zeros.len().min((gap.end - at) as usize)], at);
            Ok(gap.clone().step_by(zeros.len()).try_for_each(blank)?)
        }
        result => Ok(result?),
    }
}
