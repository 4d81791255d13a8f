//! A file's bytes as a tree of chunks, so that an edit stores only the path to what changed.
//!
//! A file of one chunk is that chunk. A larger one is cut every 64 KiB; each piece loses its
//! trailing zeros, and an empty piece is a hole. A branch is a chunk that lists up to 256 digests,
//! less its trailing holes. The size alone gives the depth, so equal bytes give equal trees.

use std::ops::{ControlFlow, Range};

use serde::{Deserialize, Serialize};

use super::chunks::Chunks;
use super::packs::Medium;
use crate::audit::ContentId;
use crate::error::Result;
use crate::sha256::Sha256;

pub const CHUNK: usize = 64 << 10;
pub const FANOUT: usize = 256;
/// As on ext4.
pub const MAX_FILE_SIZE: u64 = 16 << 40;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    pub const HOLE: Self = Self([0; 32]);
    /// Stands for bytes that damage has taken. No chunk has it, so reading them fails.
    pub const LOST: Self = Self([0xFF; 32]);

    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Content {
    pub size: u64,
    pub root: Digest,
}

/// How many bytes a subtree covers; level 0 is a chunk of data.
pub fn span(level: u32) -> u64 {
    CHUNK as u64 * (FANOUT as u64).pow(level)
}

pub fn depth(size: u64) -> u32 {
    (0..4).find(|&level| size <= span(level)).unwrap_or(4)
}

pub fn without_trailing_zeros(bytes: &[u8]) -> &[u8] {
    let (blocks, _) = bytes.as_rchunks::<64>().1.split_at(bytes.len() / 64);
    let zero_blocks = blocks.iter().rev().take_while(|block| **block == [0; 64]).count();
    let rest = &bytes[..bytes.len() - zero_blocks * 64];
    &rest[..rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

pub fn children(chunks: &Chunks, branch: &Digest) -> Result<Vec<Digest>> {
    if *branch == Digest::HOLE {
        return Ok(Vec::new());
    }
    Ok(chunks.get(branch)?.as_chunks().0.iter().map(|digest| Digest(*digest)).collect())
}

pub fn put_branch(chunks: &Chunks, children: &[Digest]) -> Result<Digest> {
    match children.iter().rposition(|child| *child != Digest::HOLE) {
        // Even a memory workspace's is on disk, so that its children can be counted after a reboot.
        Some(last) => {
            chunks.on(Medium::Disk).put(&Vec::from_iter(children[..=last].iter().flat_map(|c| c.0)))
        }
        None => Ok(Digest::HOLE),
    }
}

/// Stores one piece of a file of several chunks.
pub fn put_piece(chunks: &Chunks, piece: &[u8]) -> Result<Digest> {
    match without_trailing_zeros(piece) {
        [] => Ok(Digest::HOLE),
        bytes => chunks.put(bytes),
    }
}

impl Content {
    /// The content of a file of at most one chunk.
    pub fn put_small(chunks: &Chunks, bytes: &[u8]) -> Result<Self> {
        let root = if bytes.is_empty() { Digest::HOLE } else { chunks.put(bytes)? };
        Ok(Self { size: bytes.len() as u64, root })
    }

    pub fn put(chunks: &Chunks, bytes: &[u8]) -> Result<Self> {
        Self::put_from(chunks, bytes, bytes.len() as u64)
    }

    /// Stores the next `size` bytes of `input`.
    pub fn put_from(chunks: &Chunks, mut input: impl std::io::Read, size: u64) -> Result<Self> {
        let (mut pieces, mut piece) = (Vec::new(), Vec::new());
        for (index, start) in (0..).zip((0..size).step_by(CHUNK)) {
            piece.resize((size - start).min(CHUNK as u64) as usize, 0);
            input.read_exact(&mut piece)?;
            if size <= CHUNK as u64 {
                return Self::put_small(chunks, &piece);
            }
            pieces
                .extend(Some((index, put_piece(chunks, &piece)?)).filter(|p| p.1 != Digest::HOLE));
        }
        Self::from_pieces(chunks, size, pieces)
    }

    /// The content of a file of several chunks, from those that are not holes, by ascending index.
    pub fn from_pieces(chunks: &Chunks, size: u64, pieces: Vec<(u64, Digest)>) -> Result<Self> {
        let fanout = FANOUT as u64;
        let mut level = pieces;
        for _ in 0..depth(size) {
            let mut above = Vec::new();
            for siblings in level.chunk_by(|a, b| a.0 / fanout == b.0 / fanout) {
                let mut branch = [Digest::HOLE; FANOUT];
                for (index, digest) in siblings {
                    branch[(index % fanout) as usize] = *digest;
                }
                above.push((siblings[0].0 / fanout, put_branch(chunks, &branch)?));
            }
            level = above;
        }
        Ok(Self { size, root: level.first().map_or(Digest::HOLE, |(_, root)| *root) })
    }

    pub fn id(&self) -> ContentId {
        match self.size {
            0 => ContentId::Sha256(Digest::of(&[]).0),
            size if size <= CHUNK as u64 => ContentId::Sha256(self.root.0),
            size => {
                ContentId::Chunks(Digest::of(&[&size.to_le_bytes()[..], &self.root.0].concat()).0)
            }
        }
    }

    /// Calls `visit` with the offset and digest of each chunk of data that overlaps `range`.
    pub fn walk<B>(
        &self,
        chunks: &Chunks,
        range: Range<u64>,
        visit: &mut impl FnMut(u64, &Digest) -> Result<ControlFlow<B>>,
    ) -> Result<Option<B>> {
        let mut pending = vec![(depth(self.size), 0, self.root)];
        while let Some((level, start, digest)) = pending.pop() {
            if digest == Digest::HOLE || start >= range.end || start + span(level) <= range.start {
                continue;
            }
            if level > 0 {
                let below = children(chunks, &digest)?.into_iter().enumerate().rev();
                let step = span(level - 1);
                pending.extend(below.map(|(i, child)| (level - 1, start + i as u64 * step, child)));
            } else if let ControlFlow::Break(found) = visit(start, &digest)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Calls `take` with the offset and bytes of each stored run that overlaps `range`.
    pub fn for_each_run(
        &self,
        chunks: &Chunks,
        range: Range<u64>,
        mut take: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut visit = |start, digest: &Digest| {
            take(start, &chunks.get(digest)?).map(ControlFlow::<()>::Continue)
        };
        self.walk(chunks, range, &mut visit).map(drop)
    }

    /// Copies the stored bytes into a zeroed buffer.
    pub fn fill(&self, chunks: &Chunks, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let end = offset + buffer.len() as u64;
        self.for_each_run(chunks, offset..end.min(self.size), |start, bytes| {
            let (from, to) = (offset.max(start), end.min(start + bytes.len() as u64));
            if from < to {
                buffer[(from - offset) as usize..(to - offset) as usize]
                    .copy_from_slice(&bytes[(from - start) as usize..(to - start) as usize]);
            }
            Ok(())
        })
    }

    /// Up to one chunk.
    pub fn start(&self, chunks: &Chunks) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size.min(CHUNK as u64) as usize];
        self.fill(chunks, 0, &mut bytes).map(|()| bytes)
    }

    pub fn read_all(&self, chunks: &Chunks) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.size as usize];
        self.fill(chunks, 0, &mut bytes)?;
        Ok(bytes)
    }
}
