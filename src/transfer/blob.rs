//! Blobs: chunks of contents, and pieces of the long lists that describe a workspace.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{require, unsound};
use crate::error::Result;
use crate::store::{CHUNK, Digest};

/// Room for the largest event.
pub const MAX_BLOB: usize = 64 << 20;
const FULL_PIECE: usize = 1 << 20;
const HEADER: usize = size_of::<Digest>() + 1;

const RAW: u8 = 0;
const LZ4_CHUNK: u8 = 1;
const LZ4_WITH_SIZE: u8 = 2;

/// A digest, a byte for the encoding, and the encoded bytes.
#[derive(Clone)]
pub struct Blob(Vec<u8>);

impl Blob {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        require((HEADER..=MAX_BLOB).contains(&bytes.len()), "a blob has an impossible size")?;
        Ok(Self(bytes))
    }

    /// A chunk as a pack holds it, so that sending compresses nothing again.
    pub fn of_chunk(digest: &Digest, stored: &[u8], is_compressed: bool) -> Self {
        Self([&digest.0[..], &[if is_compressed { LZ4_CHUNK } else { RAW }], stored].concat())
    }

    fn of_piece(bytes: &[u8]) -> Self {
        let compressed = lz4_flex::block::compress_prepend_size(bytes);
        Self([&Digest::of(bytes).0[..], &[LZ4_WITH_SIZE], &compressed].concat())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// What it claims to be.
    pub fn digest(&self) -> Digest {
        Digest(self.0.first_chunk().copied().unwrap_or_default())
    }

    /// Its bytes, if they match its digest and are no more than `limit`.
    pub fn open(&self, limit: usize) -> Result<Vec<u8>> {
        let unpack = |packed, size| lz4_flex::block::decompress(packed, size).ok();
        let bytes = match self.0.get(HEADER - 1..) {
            Some([RAW, bytes @ ..]) => Some(bytes.to_vec()),
            Some([LZ4_CHUNK, packed @ ..]) => unpack(packed, CHUNK),
            Some([LZ4_WITH_SIZE, a, b, c, d, packed @ ..]) => {
                unpack(packed, limit.min(u32::from_le_bytes([*a, *b, *c, *d]) as usize))
            }
            _ => None,
        };
        bytes
            .filter(|bytes| bytes.len() <= limit && Digest::of(bytes) == self.digest())
            .ok_or_else(|| unsound("a blob does not match its hash"))
    }
}

/// Gathers the items of a list into blobs.
#[derive(Default)]
pub struct Pieces(Vec<u8>);

impl Pieces {
    pub fn push(&mut self, item: &impl Serialize) -> Result<()> {
        Ok(postcard::to_extend(item, &mut self.0).map_err(std::io::Error::other)?)
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= FULL_PIECE
    }

    /// The items since the last cut, if there are any.
    pub fn cut(&mut self) -> Option<Blob> {
        Some(std::mem::take(&mut self.0)).filter(|b| !b.is_empty()).map(|b| Blob::of_piece(&b))
    }
}

/// The items of an opened piece.
pub fn items<T: DeserializeOwned>(mut bytes: &[u8]) -> impl Iterator<Item = Result<T>> {
    std::iter::from_fn(move || {
        let rest = Some(std::mem::take(&mut bytes)).filter(|rest| !rest.is_empty())?;
        let taken = postcard::take_from_bytes(rest);
        Some(taken.map_err(|_| unsound("a list in it cannot be read")).map(|(item, rest)| {
            bytes = rest;
            item
        }))
    })
}
