//! Pairs deleted files with added ones, in time that grows with their size and not their product.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Chunks, Inode};

/// Percent of the larger file that two must share, as in git.
const LEAST_SIMILARITY: u64 = 50;
/// Only files up to this size are compared, and only this much of each side in all.
const MAX_COMPARED_FILE: u64 = 1 << 20;
const MAX_COMPARED_BYTES: u64 = 32 << 20;
/// A longer line counts as several pieces.
const PIECE: usize = 64;
/// Of the deleted files that hold a piece, this many are remembered.
const HOLDERS: usize = 16;
/// An added file is compared in full with this many deleted ones.
const CANDIDATES: usize = 4;

pub type File<'a> = (&'a RawPath, &'a Inode);

/// Positions among the deleted and the added files.
pub struct Rename {
    pub from: usize,
    pub to: usize,
    pub similarity: u8,
}

/// How many bytes of a file each distinct piece makes up.
type Pieces = HashMap<u64, u64>;

pub fn find(deleted: &[File], added: &[File], chunks: &Chunks) -> Result<Vec<Rename>> {
    let mut pairs = Pairs {
        is_gone: vec![false; deleted.len()],
        is_new: vec![true; added.len()],
        found: Vec::new(),
    };
    // Among equal files, those that keep their name pair first.
    for by_name in [true, false] {
        let key = |(path, inode): File| {
            let name = by_name.then(|| file_name(path).to_vec());
            (inode.content, inode.target().to_vec(), name)
        };
        let mut sources = HashMap::<_, Vec<usize>>::default();
        for (from, file) in deleted.iter().enumerate().rev() {
            if !pairs.is_gone[from] && file.1.size() > 0 {
                sources.entry(key(*file)).or_default().push(from);
            }
        }
        for (to, file) in added.iter().enumerate() {
            if pairs.is_new[to]
                && let Some(from) = sources.get_mut(&key(*file)).and_then(Vec::pop)
            {
                pairs.add(Rename { from, to, similarity: 100 });
            }
        }
    }
    if pairs.is_gone.contains(&false) && pairs.is_new.contains(&true) {
        similar(deleted, added, &pairs, chunks)?.into_iter().for_each(|pair| pairs.add(pair));
    }
    Ok(pairs.found)
}

struct Pairs {
    is_gone: Vec<bool>,
    is_new: Vec<bool>,
    found: Vec<Rename>,
}

impl Pairs {
    fn add(&mut self, rename: Rename) {
        if !self.is_gone[rename.from] && self.is_new[rename.to] {
            (self.is_gone[rename.from], self.is_new[rename.to]) = (true, false);
            self.found.push(rename);
        }
    }
}

/// The likely pairs among the files that are left, best first.
fn similar(
    deleted: &[File],
    added: &[File],
    pairs: &Pairs,
    chunks: &Chunks,
) -> Result<Vec<Rename>> {
    let mut sources = HashMap::<usize, Pieces>::default();
    let mut holders = HashMap::<u64, Vec<usize>>::default();
    for (from, inode) in comparable(deleted, |at| !pairs.is_gone[at]) {
        let pieces = pieces(&inode.content.read_all(chunks)?);
        for piece in pieces.keys() {
            let holders = holders.entry(*piece).or_default();
            holders.extend((holders.len() < HOLDERS).then_some(from));
        }
        sources.insert(from, pieces);
    }
    let mut found = Vec::new();
    for (to, inode) in comparable(added, |at| pairs.is_new[at]) {
        let pieces = pieces(&inode.content.read_all(chunks)?);
        // A rare piece says more than one that many files hold, such as a line of a licence.
        let mut votes = HashMap::<usize, u64>::default();
        for (holders, bytes) in pieces.iter().filter_map(|(p, n)| Some((holders.get(p)?, n))) {
            let weight = if holders.len() < HOLDERS { bytes * PIECE as u64 } else { 1 };
            holders.iter().for_each(|from| *votes.entry(*from).or_default() += weight);
        }
        let mut votes = Vec::from_iter(votes);
        votes.sort_unstable_by_key(|&(from, votes)| (Reverse(votes), from));
        for (from, _) in votes.into_iter().take(CANDIDATES) {
            let shared = pieces.iter().filter_map(|(p, n)| Some(*n.min(sources[&from].get(p)?)));
            let percent = shared.sum::<u64>() * 100 / inode.size().max(deleted[from].1.size());
            if percent >= LEAST_SIMILARITY {
                // Lines in another order are not the same file.
                found.push(Rename { from, to, similarity: percent.min(99) as u8 });
            }
        }
    }
    found.sort_by_key(|pair| {
        let keeps_name = file_name(deleted[pair.from].0) == file_name(added[pair.to].0);
        Reverse((pair.similarity, keeps_name))
    });
    Ok(found)
}

fn comparable<'a>(
    files: &[File<'a>],
    is_left: impl Fn(usize) -> bool,
) -> impl Iterator<Item = (usize, &'a Inode)> {
    let mut total = 0;
    let inodes = files.iter().map(|file| file.1).enumerate();
    inodes
        .filter(move |(at, i)| is_left(*at) && (1..=MAX_COMPARED_FILE).contains(&i.content.size))
        .take_while(move |(_, inode)| {
            total += inode.size();
            total <= MAX_COMPARED_BYTES
        })
}

fn pieces(bytes: &[u8]) -> Pieces {
    let mut pieces = Pieces::default();
    for piece in bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| line.chunks(PIECE)) {
        *pieces.entry(FixedState::default().hash_one(piece)).or_default() += piece.len() as u64;
    }
    pieces
}

fn file_name(path: &RawPath) -> &[u8] {
    path.components().next_back().unwrap_or_default()
}
