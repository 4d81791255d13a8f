//! The times of what a merge writes, chosen so that build tools rebuild what they should.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::merge::{Edit, Ignored, repository_of};
use crate::path::RawPath;
use crate::store::{Chunks, Inode, Time};

/// How compiled objects, programs and libraries begin.
const COMPILED: [&[u8]; 2] = [b"\x7fELF", b"!<arch>"];

/// Gives the new files the present time, nanoseconds apart in the order that they had: an object
/// that was older than its source stays so.
pub fn stamp(edits: &mut [Edit]) {
    let times = BTreeSet::from_iter(edits.iter().filter_map(|edit| Some(edit.new.as_ref()?.mtime)));
    let (times, now) = (Vec::from_iter(times), Time::now());
    for new in edits.iter_mut().filter_map(|edit| edit.new.as_mut()) {
        new.mtime = now.later_by(times.partition_point(|time| *time < new.mtime) as u64);
    }
}

/// Tells the results of a build from what they are made of.
pub struct Outputs<'a> {
    pub ignored: Ignored<'a>,
    pub chunks: &'a Chunks,
}

impl Outputs<'_> {
    /// If so, they were built without the receiving side's own edits, which must then be stamped
    /// after them.
    pub fn are_among(&mut self, edits: &[Edit]) -> Result<bool> {
        for edit in edits.iter().filter(|edit| repository_of(&edit.path).is_none()) {
            if let Some(new) = edit.new.as_ref().filter(|new| new.is_file())
                && self.has(&edit.path, new)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_source(&mut self, path: &RawPath, inode: &Inode) -> Result<bool> {
        Ok(inode.is_file() && repository_of(path).is_none() && !self.has(path, inode)?)
    }

    fn has(&mut self, path: &RawPath, file: &Inode) -> Result<bool> {
        if self.ignored.has(path, false)? {
            return Ok(true);
        }
        let start = file.content.start(self.chunks)?;
        Ok(COMPILED.iter().any(|magic| start.starts_with(magic)))
    }
}
