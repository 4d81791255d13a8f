//! Keeps room on the disk for saving what was acknowledged, and for reading and deleting.
//!
//! Growth stops short of a full disk. Should something else fill it, a reserve file makes room.
//! Reading may use what is left, but for the last of it, which is for deleting.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::posix_fallocate;
use nix::sys::statvfs::{Statvfs, statvfs};
use parking_lot::Mutex;

use crate::error::{Error, Reason, Result};
use crate::home::Home;

/// The disk is asked again after this many bytes.
const MEASURE_EVERY: u64 = 1 << 20;

/// With less room than this, the databases give back what they do not use.
const SHORT_BELOW: u64 = 16 << 20;

/// When a record may be refused to keep room on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Grows,
    /// Reading, and whatever else takes little and frees nothing.
    Modest,
    /// Deleting, and sealing what was acknowledged.
    Essential,
}

pub struct Space {
    dir: PathBuf,
    reserve: Option<PathBuf>,
    /// What growth leaves free.
    headroom: u64,
    state: Mutex<State>,
    needs_relief: AtomicBool,
}

#[derive(Default)]
struct State {
    /// Granted without asking the disk.
    allowance: u64,
    /// What saving may still take: for the next checkpoint, and for the one under way.
    owed: [u64; 2],
    has_reserve: bool,
    /// Taken from the last of the room since relief was asked for.
    borrowed: u64,
}

impl Space {
    pub fn new(home: &Home) -> Result<Self> {
        Ok(Self { reserve: Some(home.reserve()), ..Self::without_reserve(home.dir().into())? })
    }

    /// For a filesystem on which deleting takes no space.
    pub fn without_reserve(dir: PathBuf) -> Result<Self> {
        let disk = statvfs(&dir)?;
        let headroom = (disk.blocks() * disk.fragment_size() / 16).clamp(2 << 20, 64 << 20);
        let (state, needs_relief) = Default::default();
        Ok(Self { dir, reserve: None, headroom, state, needs_relief })
    }

    /// The disk's figures, and the bytes that workspaces may still take.
    pub fn measure(&self) -> Result<(Statvfs, u64)> {
        let disk = statvfs(&self.dir)?;
        Ok((disk, free_bytes(&disk).saturating_sub(self.headroom)))
    }

    pub fn is_short(&self) -> bool {
        self.measure().is_ok_and(|(_, room)| room < SHORT_BELOW)
    }

    /// Whether the journal's own size could decide a claim.
    pub fn is_tight(&self) -> bool {
        self.measure().is_ok_and(|(_, room)| room < 1 << 30)
    }

    /// Grants growth of `now` bytes for a request and `later` for saving it, or refuses.
    pub fn claim(&self, now: u64, later: u64) -> Result<()> {
        self.claim_for(Demand::Grows, now, later)
    }

    pub(super) fn claim_for(&self, demand: Demand, now: u64, later: u64) -> Result<()> {
        let mut state = self.state.lock();
        let bytes = now + later;
        if state.allowance < bytes {
            state.has_reserve = state.has_reserve || self.make_reserve();
            let ((disk, room), owed) = (self.measure()?, state.owed.iter().sum());
            let size = self.reserve_size();
            let (room, reserve) =
                if state.has_reserve { (room.saturating_sub(owed), size) } else { (0, 0) };
            let left = free_bytes(&disk).saturating_add(reserve).saturating_sub(owed + bytes);
            match demand {
                Demand::Grows if room < bytes => return Err(self.full()),
                Demand::Modest if left < size / 2 => return Err(self.full()),
                Demand::Essential if left < size => state.borrowed += bytes,
                _ => {}
            }
            if state.borrowed >= size / 4 {
                state.borrowed = 0;
                self.needs_relief.store(true, Ordering::Relaxed);
            }
            state.allowance = room.min(bytes + MEASURE_EVERY);
        }
        state.allowance = state.allowance.saturating_sub(bytes);
        state.owed[0] += later;
        Ok(())
    }

    /// True once each time that deleting, which takes space until garbage is collected, has used
    /// a good part of what is left.
    pub fn needs_relief(&self) -> bool {
        self.needs_relief.swap(false, Ordering::Relaxed)
    }

    pub fn begin_checkpoint(&self) {
        let mut state = self.state.lock();
        state.owed = [0, state.owed[0]];
    }

    pub fn complete_checkpoint(&self) {
        let mut state = self.state.lock();
        (state.owed[1], state.allowance) = (0, 0);
    }

    fn full(&self) -> Error {
        let cause = match self.reserve {
            Some(_) => "the store's disk is full".to_owned(),
            None => format!("{} is full", self.dir.display()),
        };
        Error::new(Reason::NoSpace, cause)
            .hint("free some space on it, or delete files in a workspace")
    }

    fn reserve_size(&self) -> u64 {
        self.headroom.min(16 << 20)
    }

    fn make_reserve(&self) -> bool {
        let size = self.reserve_size();
        let Some(path) = &self.reserve else { return true };
        let make = || {
            let file = File::options().create(true).append(true).mode(0o600).open(path)?;
            posix_fallocate(file, 0, size as i64).inspect_err(|_| drop(fs::remove_file(path)))?;
            Ok::<_, Error>(())
        };
        path.metadata().is_ok_and(|reserve| reserve.len() >= size)
            || (self.measure().is_ok_and(|(_, room)| room > size) && make().is_ok())
    }

    /// Runs a step that must not fail for lack of space, spending the reserve if it does.
    pub fn insist<T>(&self, mut step: impl FnMut() -> Result<T>) -> Result<T> {
        match step() {
            Err(error) if self.may_be_full(&error) && self.spend_reserve() => step(),
            result => result,
        }
    }

    /// SQLite reports some writes to a full disk as plain I/O errors.
    fn may_be_full(&self, error: &Error) -> bool {
        match error.reason() {
            Reason::NoSpace => true,
            Reason::Io => self.measure().is_ok_and(|(_, room)| room == 0),
            _ => false,
        }
    }

    fn spend_reserve(&self) -> bool {
        let mut state = self.state.lock();
        (state.has_reserve, state.allowance) = (false, 0);
        self.reserve.as_ref().is_some_and(|reserve| fs::remove_file(reserve).is_ok())
    }
}

fn free_bytes(disk: &Statvfs) -> u64 {
    disk.blocks_available().saturating_mul(disk.fragment_size())
}
