//! The chunks of contents: which a sender must send, and fetching and checking them.

use foldhash::{HashMap, HashSet};

use super::Outlet;
use crate::error::{Reason, Result};
use crate::store::content::{FANOUT, children, depth, span};
use crate::store::{CHUNK, Chunks, Content, Digest, MAX_FILE_SIZE, Store, TreeChanges, TreeId};
use crate::transfer::{Blob, Need, Supply, require, unsound};

/// Lists each chunk once.
#[derive(Default)]
pub struct Outgoing {
    seen: HashSet<(Digest, u32)>,
    branches: Vec<Digest>,
    data: Vec<Digest>,
}

impl Outgoing {
    /// With `is_there`, the destination has the content, so no part of it is sent later either.
    pub fn add(&mut self, chunks: &Chunks, content: &Content, is_there: bool) -> Result<()> {
        let mut pending = vec![(content.root, depth(content.size))];
        while let Some((digest, level)) = pending.pop() {
            if digest == Digest::HOLE || !self.seen.insert((digest, level)) {
                continue;
            }
            if level > 0 {
                pending
                    .extend(children(chunks, &digest)?.into_iter().rev().map(|c| (c, level - 1)));
            }
            let list = if level > 0 { &mut self.branches } else { &mut self.data };
            list.extend((!is_there).then_some(digest));
        }
        Ok(())
    }

    /// Branches go first, as a receiver needs them first.
    pub fn send(self, chunks: &Chunks, outlet: &mut dyn Outlet) -> Result<()> {
        outlet.expect((self.branches.len() + self.data.len()) as u64)?;
        self.branches.iter().chain(&self.data).try_for_each(|digest| {
            let (stored, is_compressed) = chunks.get_stored(digest)?;
            outlet.blob(&Blob::of_chunk(digest, &stored, is_compressed))
        })
    }
}

pub struct Intake<'a> {
    pub store: &'a Store,
    pub staging: TreeId,
    pub supply: &'a mut dyn Supply,
    pub asks_for_all: bool,
}

/// For each chunk of a level, the fewest bytes that a file leaves room for beneath it.
type Level = HashMap<Digest, u64>;

fn note(level: &mut Level, digest: Digest, room: u64) {
    if digest != Digest::HOLE {
        level.entry(digest).and_modify(|least| *least = room.min(*least)).or_insert(room);
    }
}

impl Intake<'_> {
    /// Stores every chunk of the contents, and checks that none reaches past its file's end.
    /// Collection must be paused until something names them.
    pub fn fetch(&mut self, contents: impl Iterator<Item = Content>) -> Result<()> {
        let mut levels: [Level; 5] = Default::default();
        for Content { size, root } in contents {
            require(size <= MAX_FILE_SIZE, "a file is too large")?;
            note(&mut levels[depth(size) as usize], root, size);
        }
        for height in (1..levels.len()).rev() {
            let (level, step) = (std::mem::take(&mut levels[height]), span(height as u32 - 1));
            self.fetch_level(level, Need::Now, |branch, room| {
                let (children, rest) = branch.as_chunks();
                let most = room.div_ceil(step).min(FANOUT as u64);
                require(rest.is_empty() && children.len() as u64 <= most, "a file is malformed")?;
                for (index, child) in (0..).zip(children) {
                    note(&mut levels[height - 1], Digest(*child), step.min(room - index * step));
                }
                Ok(())
            })?;
        }
        self.fetch_level(std::mem::take(&mut levels[0]), Need::Last, |data, room| {
            require(data.len() as u64 <= room, "a file is longer than its size")
        })?;
        self.store.save_contents()
    }

    fn fetch_level(
        &mut self,
        level: Level,
        need: Need,
        mut check: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let (store, staging, mut missing) = (self.store, self.staging, Level::default());
        for (digest, room) in level {
            match (!self.asks_for_all).then(|| store.chunks().get_lasting(&digest)).transpose() {
                Ok(Some(Some(bytes))) => check(&bytes, room)?,
                Err(error) if error.reason() != Reason::Damaged => return Err(error),
                _ => drop(missing.insert(digest, room)),
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        self.supply.fetch(&Vec::from_iter(missing.keys().copied()), need, &mut |blob| {
            let Some(room) = missing.remove(&blob.digest()) else { return Ok(()) };
            let bytes = blob.open(CHUNK)?;
            check(&bytes, room)?;
            store.space().claim(bytes.len() as u64, 0)?;
            store.chunks().put(&bytes)?;
            store.stage(staging, 0, TreeChanges::default(), bytes.len() as u64)
        })?;
        match missing.len() {
            0 => Ok(()),
            count => Err(unsound(format_args!("it lacks {count} of its files' chunks"))),
        }
    }
}
