//! Pack files: a header, then bytes whose places only the chunk index and the journal know.

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use foldhash::HashMap;
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};
use parking_lot::Mutex;

use super::files::{Appender, DataFile, Series, Unsynced};
use crate::error::{Error, Reason, Result};
use crate::home::Home;

const HEADER: &[u8] = b"wardfs pack 1\n";
const FULL_AT: u64 = 256 << 20;
const MOST_OPEN: usize = 128;

pub struct Packs {
    series: Series,
    next_number: AtomicU32,
    open: Mutex<HashMap<u32, Arc<DataFile>>>,
}

/// Appends to a pack of its own, which it starts on first use.
#[derive(Default)]
pub struct PackWriter(Option<Appender>);

impl PackWriter {
    pub fn append(
        &mut self,
        packs: &Packs,
        bytes: &[u8],
        unsynced: &Unsynced,
    ) -> Result<(Arc<DataFile>, u64)> {
        let appender = match &mut self.0 {
            Some(appender) if appender.length < FULL_AT => appender,
            slot => {
                let number = packs.next_number.fetch_add(1, Ordering::SeqCst);
                slot.insert(packs.series.create(number, HEADER, unsynced)?)
            }
        };
        let offset = appender.append(bytes, unsynced)?;
        Ok((appender.file.clone(), offset))
    }

    /// Leaves a hole after the last bytes.
    pub fn skip(&mut self, length: usize) {
        self.0.iter_mut().for_each(|appender| appender.length += length as u64);
    }

    /// Makes the next bytes go to a new pack.
    pub fn finish(&mut self) {
        self.0 = None;
    }
}

impl Packs {
    pub fn open(home: &Home) -> Result<Self> {
        let series = Series::new(home.packs(), "pack");
        let next_number = series.numbers()?.last().map_or(1, |last| last + 1).into();
        Ok(Self { series, next_number, open: Mutex::default() })
    }

    pub fn numbers(&self) -> Result<Vec<u32>> {
        Ok(self.series.numbers()?)
    }

    pub fn get(&self, number: u32) -> Result<Arc<DataFile>> {
        let mut open = self.open.lock();
        if let Some(file) = open.get(&number) {
            return Ok(file.clone());
        }
        let file = self.series.open(number).map_err(|error| match error.kind() {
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

    /// Gives a finished pack's disk space back, apart from the sorted ranges in `keep`, and
    /// returns how much that was. Nothing moves, so this needs no free space and no reader waits.
    pub fn release_except(&self, number: u32, keep: &[Range<u64>]) -> Result<u64> {
        let pack = self.get(number)?;
        let before = pack.file.metadata()?;
        if keep.is_empty() {
            self.series.remove(number)?;
            self.open.lock().remove(&number);
            return Ok(before.blocks() * 512);
        }
        let mut gap_start = HEADER.len() as u64;
        for kept in keep.iter().chain([&(before.len()..before.len())]) {
            if gap_start < kept.start {
                punch(&pack, gap_start..kept.start)?;
            }
            gap_start = gap_start.max(kept.end);
        }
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
        Err(Errno::EOPNOTSUPP) => Ok(()),
        result => Ok(result?),
    }
}
