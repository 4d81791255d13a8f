//! The index file, in versions 2 to 4. It is read here so that a mere refresh starts no process.

use super::config::Format;
use super::objects::Oid;
use crate::path::RawPath;

const SIGNATURE: &[u8] = b"DIRC";
const EXTENDED: u16 = 0x4000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0x0FFF;
/// Skip-worktree and intent-to-add.
const KNOWN_MARKS: u16 = 0x6000;
const GITLINK: u32 = 0o160000;
/// Among an entry's ten numbers.
const MTIME: usize = 2;
const MODE: usize = 6;
const SIZE: usize = 9;

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: RawPath,
    pub id: Oid,
    /// The mode, and what git last saw of the file.
    numbers: [u32; 10],
    flags: u16,
    marks: u16,
}

/// Entries are equal if they stage the same.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        let staged = |entry: &Self| (entry.mode(), entry.stage(), entry.marks);
        (&self.path, &self.id, staged(self)) == (&other.path, &other.id, staged(other))
    }
}

impl Entry {
    /// Git will compare it with the file.
    pub fn new(path: RawPath, mode: u32, id: Oid) -> Self {
        let mut numbers = [0; 10];
        numbers[MODE] = mode;
        Self { path, id, numbers, flags: 0, marks: 0 }
    }

    /// Without what was seen of another copy's file, which could hide a change from `git status`.
    pub fn unseen(&self, id: Oid) -> Self {
        let plain = Self::new(self.path.clone(), self.mode(), id);
        Self { flags: self.flags & STAGE, marks: self.marks & KNOWN_MARKS, ..plain }
    }

    /// With the mode and contents of `other`.
    pub fn moved_to(&self, other: Self) -> Self {
        Self { marks: self.marks, ..other }
    }

    pub fn mode(&self) -> u32 {
        self.numbers[MODE]
    }

    pub fn stage(&self) -> u16 {
        self.flags & STAGE
    }

    pub fn is_submodule(&self) -> bool {
        self.mode() == GITLINK
    }

    /// Whether git could have added it.
    pub fn is_valid(&self) -> bool {
        let is_name = |name: &[u8]| {
            !matches!(name, b"" | b"." | b"..") && !name.eq_ignore_ascii_case(b".git")
        };
        matches!(self.mode(), 0o100644 | 0o100755 | 0o120000 | GITLINK)
            && self.path.split(|&byte| byte == b'/').all(is_name)
    }

    /// Git trusts a file's times only if they are older than the index. A newer index must not
    /// make it trust those that it did not.
    pub fn doubt_since(&mut self, second: i64) {
        if i64::from(self.numbers[MTIME]) >= second {
            self.numbers[SIZE] = 0;
        }
    }
}

#[derive(Default, PartialEq)]
pub struct Index {
    pub entries: Vec<Entry>,
    /// The extensions without which the entries are not all, as in a split or sparse index.
    pub required: Vec<u8>,
}

impl Index {
    pub fn parse(bytes: &[u8], format: Format) -> Option<Self> {
        let mut rest = bytes.strip_prefix(SIGNATURE)?;
        rest = rest.get(..rest.len().checked_sub(format.id_length())?)?;
        let (version, count) = (number(&mut rest)?, number(&mut rest)?);
        let mut index = (2..=4).contains(&version).then(Self::default)?;
        for _ in 0..count {
            let previous = index.entries.last().map_or(&[][..], |entry| &entry.path);
            let entry = entry(&mut rest, format, (version == 4).then_some(previous))?;
            index.entries.push(entry);
        }
        while !rest.is_empty() {
            let (name, length) = (rest.split_off(..4)?, number(&mut rest)?);
            let data = rest.split_off(..length as usize)?;
            if !name.first()?.is_ascii_uppercase() {
                index.required.extend(name.iter().chain(data));
            }
        }
        Some(index)
    }
}

fn number(rest: &mut &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?))
}

fn half(rest: &mut &[u8]) -> Option<u16> {
    Some(u16::from_be_bytes(rest.split_off(..2)?.try_into().ok()?))
}

/// In version 4 a path is told by how it differs from the `previous` one.
fn entry(rest: &mut &[u8], format: Format, previous: Option<&[u8]>) -> Option<Entry> {
    let (start, mut numbers) = (rest.len(), [0; 10]);
    for slot in &mut numbers {
        *slot = number(rest)?;
    }
    let (id, flags) = (Oid(rest.split_off(..format.id_length())?.into()), half(rest)?);
    let marks = if flags & EXTENDED == 0 { 0 } else { half(rest)? };
    let mut path = Vec::new();
    if let Some(previous) = previous {
        let mut byte = *rest.split_off_first()?;
        let mut dropped = usize::from(byte & 0x7F);
        while byte & 0x80 != 0 {
            byte = *rest.split_off_first()?;
            dropped = dropped.checked_add(1)?.checked_mul(0x80)? | usize::from(byte & 0x7F);
        }
        path.extend(previous.get(..previous.len().checked_sub(dropped)?)?);
    }
    path.extend(rest.split_off(..rest.iter().position(|&byte| byte == 0)?)?);
    rest.split_off(..if previous.is_some() { 1 } else { 8 - (start - rest.len()) % 8 })?;
    // The limit keeps a small file of shared prefixes from filling the memory.
    let is_path = path.len() <= libc::PATH_MAX as usize;
    is_path.then_some(Entry { path: RawPath(path), id, numbers, flags, marks })
}

/// The file for entries that are in order of path and stage.
pub fn write(entries: &[Entry], format: Format) -> Vec<u8> {
    use sha1::Digest;
    let version: u32 = if entries.iter().any(|entry| entry.marks != 0) { 3 } else { 2 };
    let mut bytes =
        [SIGNATURE, &version.to_be_bytes(), &(entries.len() as u32).to_be_bytes()].concat();
    for Entry { path, id, numbers, flags, marks } in entries {
        let start = bytes.len();
        bytes.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
        bytes.extend_from_slice(&id.0);
        let length = path.len().min(NAME_LENGTH.into()) as u16;
        let extended = if *marks == 0 { 0 } else { EXTENDED };
        bytes.extend((flags & !(EXTENDED | NAME_LENGTH) | extended | length).to_be_bytes());
        bytes.extend(marks.to_be_bytes().iter().filter(|_| *marks != 0));
        bytes.extend_from_slice(path);
        bytes.resize(bytes.len() + 8 - (bytes.len() - start) % 8, 0);
    }
    match format.sha256 {
        true => bytes.extend(crate::sha256::Sha256::digest(&bytes)),
        false => bytes.extend(sha1::Sha1::digest(&bytes)),
    }
    bytes
}
