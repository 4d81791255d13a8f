//! Frames, which bundles and packs are made of, and finding a blob among a file's again.

use std::io::{BufReader, Read, Seek, Write};

use foldhash::HashMap;

use super::key::damage;
use crate::error::Result;
use crate::store::Digest;
use crate::transfer::{Blob, MAX_BLOB, Take, require};

pub const FRAME_HEADER: u64 = 4;

pub fn write_frame(out: &mut impl Write, body: &[u8]) -> Result<()> {
    out.write_all(&(body.len() as u32).to_le_bytes())?;
    Ok(out.write_all(body)?)
}

pub fn read_frame(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; FRAME_HEADER as usize];
    input.read_exact(&mut length).map_err(damage)?;
    let length = u32::from_le_bytes(length) as usize;
    require(length <= MAX_BLOB, "a blob has an impossible size")?;
    let mut body = vec![0; length];
    input.read_exact(&mut body).map_err(damage)?;
    Ok(body)
}

/// Where each blob's frame begins.
#[derive(Default)]
pub struct Shelf(HashMap<Digest, u64>);

impl Shelf {
    pub fn note(&mut self, blob: &Blob, offset: u64) {
        self.0.insert(blob.digest(), offset);
    }

    pub fn has(&self, digest: &Digest) -> bool {
        self.0.contains_key(digest)
    }

    /// Passes on those that it has, in the file's order.
    pub fn read(&self, file: impl Read + Seek, digests: &[Digest], take: Take) -> Result<()> {
        let mut offsets = Vec::from_iter(digests.iter().filter_map(|digest| self.0.get(digest)));
        offsets.sort_unstable();
        let (mut file, mut position) = (BufReader::with_capacity(128 << 10, file), None);
        for &offset in offsets {
            if position != Some(offset) {
                file.seek(std::io::SeekFrom::Start(offset)).map_err(damage)?;
            }
            let frame = read_frame(&mut file)?;
            position = Some(offset + FRAME_HEADER + frame.len() as u64);
            take(Blob::parse(frame)?)?;
        }
        Ok(())
    }
}
