//! Patches in git's format, which `git apply` takes.

mod binary;
mod combine;
mod name;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, Write};

use sha1::{Digest, Sha1};

pub use self::combine::combine;

use crate::api::LineCounts;
use text::LineDiff;

/// Hex digits in a git object's id.
const FULL_ID: usize = 40;
const SHORT_ID: usize = 12;

/// A file before or after a change. A symlink's bytes are its target.
#[derive(Clone, Copy, Debug)]
pub struct Side<'a> {
    /// As in `st_mode`, of a regular file or a symlink.
    pub mode: u32,
    pub bytes: &'a [u8],
}

/// Where a file was before it was renamed, and how many percent of it stayed the same.
#[derive(Clone, Copy, Debug)]
pub struct Renamed<'a> {
    pub from: &'a [u8],
    pub similarity: u8,
}

/// Git keeps only the type and the owner's execute bit.
pub fn git_mode(mode: u32) -> &'static str {
    if is_symlink(mode) {
        "120000"
    } else if mode & libc::S_IXUSR != 0 {
        "100755"
    } else {
        "100644"
    }
}

fn is_symlink(mode: u32) -> bool {
    mode & libc::S_IFMT == libc::S_IFLNK
}

/// The lines added and removed; `None` if either side is binary.
pub fn count(old: &[u8], new: &[u8]) -> Option<LineCounts> {
    LineDiff::new(old, new).map(|diff| diff.counts())
}

/// Writes the patch for one path, which is nothing if git would see no change.
/// Returns the lines added and removed; `None` if either side is binary.
pub fn write(
    path: &[u8],
    renamed: Option<Renamed>,
    old: Option<Side>,
    new: Option<Side>,
    out: &mut impl Write,
) -> io::Result<Option<LineCounts>> {
    if old.zip(new).is_some_and(|(old, new)| is_symlink(old.mode) != is_symlink(new.mode)) {
        let counts = write(path, None, old, None, out)?.zip(write(path, None, None, new, out)?);
        return Ok(counts.map(|(old, new)| LineCounts { added: new.added, removed: old.removed }));
    }
    let [old_mode, new_mode] = [old, new].map(|side| side.map(|side| git_mode(side.mode)));
    let [old_bytes, new_bytes] = [old, new].map(|side| side.map(|side| side.bytes));
    let (before, after) = (old_bytes.unwrap_or_default(), new_bytes.unwrap_or_default());
    let lines = LineDiff::new(before, after);

    let old_path = renamed.map_or(path, |renamed| renamed.from);
    if (old_path, old_mode, old_bytes) != (path, new_mode, new_bytes) {
        writeln!(out, "diff --git {} {}", name::quote("a/", old_path), name::quote("b/", path))?;
        write_mode_change(old_mode, new_mode, out)?;
    }
    if let Some(Renamed { from, similarity }) = renamed {
        let [from, to] = [from, path].map(|path| name::quote("", path));
        writeln!(out, "similarity index {similarity}%\nrename from {from}\nrename to {to}")?;
    }
    if old_bytes != new_bytes {
        // Git applies a binary patch only to the very file that it names in full.
        let digits = if lines.is_some() { SHORT_ID } else { FULL_ID };
        write!(out, "index {:.digits$}..{:.digits$}", blob_id(old_bytes), blob_id(new_bytes))?;
        match old_mode {
            Some(mode) if old_mode == new_mode => writeln!(out, " {mode}")?,
            _ => writeln!(out)?,
        }
    }
    match &lines {
        _ if before == after => {}
        Some(lines) => {
            writeln!(out, "--- {}", name::label("a/", old.and(Some(old_path))))?;
            writeln!(out, "+++ {}", name::label("b/", new.and(Some(path))))?;
            lines.write_hunks(out)?;
        }
        None => binary::write(before, after, out)?,
    }
    Ok(lines.map(|lines| lines.counts()))
}

fn write_mode_change(old: Option<&str>, new: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    match (old, new) {
        (None, Some(new)) => writeln!(out, "new file mode {new}"),
        (Some(old), None) => writeln!(out, "deleted file mode {old}"),
        (Some(old), Some(new)) if old != new => writeln!(out, "old mode {old}\nnew mode {new}"),
        _ => Ok(()),
    }
}

fn blob_id(bytes: Option<&[u8]>) -> String {
    let Some(bytes) = bytes else { return "0".repeat(FULL_ID) };
    let header = format!("blob {}\0", bytes.len());
    hex::encode(Sha1::new().chain_update(header).chain_update(bytes).finalize())
}
