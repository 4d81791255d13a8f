//! A directory that forbids writing allows it for the time of an apply.

use std::collections::BTreeSet;

use nix::sys::stat::{Mode, fchmod};

use super::{Edit, Root};
use crate::error::Result;
use crate::merge::Source;
use crate::path::RawPath;

impl Root<'_> {
    /// Returns those that the edits write in, with their modes. Each has an edit afterwards, so it
    /// gets its mode back however the apply ends.
    pub(super) fn add_read_only_directories(
        &mut self,
        edits: &mut Vec<Edit>,
    ) -> Result<Vec<(RawPath, u32)>> {
        let holders = edits.iter().filter_map(|edit| Some(edit.path.split_last()?.0));
        let edited = BTreeSet::from_iter(edits.iter().map(|edit| &edit.path));
        let (mut found, mut added) = (Vec::new(), Vec::new());
        for path in BTreeSet::from_iter(holders) {
            let Some(dir) = self.get(&path)? else { continue };
            if dir.is_dir() && dir.mode & libc::S_IWUSR == 0 {
                found.push((path.clone(), dir.mode));
                if !edited.contains(&path) {
                    added.push(Edit::new(path, Some(dir.clone()), Some(dir)));
                }
            }
        }
        edits.splice(0..0, added);
        Ok(found)
    }

    /// Another user's directory stays as it is, and the first write in it says so.
    pub(super) fn open_up(&mut self, path: &RawPath, mode: u32) -> Result<()> {
        if let Some(dir) = self.dir(path)? {
            fchmod(&*dir, Mode::from_bits_truncate(mode) | Mode::S_IWUSR).unwrap_or_default();
        }
        Ok(())
    }
}
