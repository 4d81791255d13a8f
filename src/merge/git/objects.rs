//! Object ids, and which of them a repository has. Answering that starts no process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::{fmt, io};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::config::Format;
use super::dir::Dir;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Chunks, Content};

/// How version 2 of a pack's index starts. 256 running counts follow, then the sorted ids.
const INDEX_HEADER: &[u8] = b"\xFFtOc\0\0\0\x02";
const IDS_START: usize = INDEX_HEADER.len() + 256 * 4;
/// The most ids with one first byte that are believed of an index: a pack of 250 million.
const MAX_BUCKET: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Oid(pub SmallVec<u8, 32>);

impl Oid {
    /// The id of all zeros names no object.
    pub fn parse(text: &[u8], format: Format) -> Option<Self> {
        let is_id = text.len() == 2 * format.id_length() && text.iter().any(|&digit| digit != b'0');
        Some(Self(is_id.then(|| hex::decode(text).ok())??.into()))
    }

    /// Every word of `text` that is an id.
    pub fn all_in(text: &[u8], format: Format) -> impl Iterator<Item = Self> {
        text.split(|byte| !byte.is_ascii_hexdigit()).filter_map(move |w| Self::parse(w, format))
    }

    pub fn short(&self) -> String {
        format!("{:.10}", self.to_string())
    }

    fn loose_path(&self) -> RawPath {
        let text = self.to_string();
        RawPath::from(&format!("objects/{:.2}/{}", text, text.get(2..).unwrap_or_default()))
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

/// Whether a path in a `.git` directory is a loose object, a pack or a pack's index.
pub fn holds_objects(path: &RawPath) -> bool {
    let is_hex = |name: &[u8]| name.iter().all(u8::is_ascii_hexdigit);
    match Vec::from_iter(path.components())[..] {
        [b"objects", b"pack", name] => name.ends_with(b".pack") || name.ends_with(b".idx"),
        [b"objects", dir, name] => dir.len() == 2 && is_hex(dir) && is_hex(name),
        _ => false,
    }
}

pub struct Objects {
    /// The `.git` directory, if it is on the disk. Reading it there copies nothing to the store.
    on_disk: Option<PathBuf>,
    packs: Vec<PackIndex>,
    /// Whether git fetches the objects that it lacks, as in a clone made with `--filter`.
    pub is_partial: bool,
}

impl Objects {
    pub fn of(git_dir: &mut Dir, on_disk: Option<PathBuf>) -> Result<Self> {
        let names = git_dir.children(b"objects/pack")?;
        let is_partial = names.iter().any(|name| name.ends_with(b".promisor"));
        let mut packs = Vec::new();
        for stem in names.iter().filter_map(|name| name.strip_suffix(b".pack")) {
            let name = RawPath([stem, b".idx"].concat());
            let bytes = match &on_disk {
                Some(dir) => File::open(dir.join(name.as_path())).ok().map(Bytes::File),
                None => git_dir.file(&name)?.map(|file| Bytes::Stored(file.content)),
            };
            packs.extend(bytes.map(PackIndex::new));
        }
        Ok(Self { on_disk, packs, is_partial })
    }

    /// Those of a scratch repository.
    pub fn at(git_dir: PathBuf) -> Result<Self> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(git_dir.join("objects/pack"))? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "idx") {
                packs.push(PackIndex::new(Bytes::File(File::open(path)?)));
            }
        }
        Ok(Self { on_disk: Some(git_dir), packs, is_partial: false })
    }

    pub fn has(&mut self, git_dir: &mut Dir, id: &Oid) -> Result<bool> {
        if self.is_packed(git_dir.chunks, id)? {
            return Ok(true);
        }
        Ok(match &self.on_disk {
            Some(dir) => dir.join(id.loose_path().as_path()).is_file(),
            None => git_dir.file(&id.loose_path())?.is_some(),
        })
    }

    pub fn is_packed(&mut self, chunks: &Chunks, id: &Oid) -> Result<bool> {
        for pack in &mut self.packs {
            if pack.has(chunks, &id.0)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

enum Bytes {
    File(File),
    Stored(Content),
}

impl Bytes {
    /// Zeros past the end.
    fn read(&self, chunks: &Chunks, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self {
            Self::Stored(content) => content.fill(chunks, offset, &mut bytes)?,
            Self::File(file) => match file.read_exact_at(&mut bytes, offset) {
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                read => read?,
            },
        }
        Ok(bytes)
    }
}

struct PackIndex {
    bytes: Bytes,
    header: Vec<u8>,
    /// The ids that have been read, by their first byte.
    buckets: HashMap<u8, Vec<u8>>,
}

impl PackIndex {
    fn new(bytes: Bytes) -> Self {
        Self { bytes, header: Vec::new(), buckets: HashMap::default() }
    }

    fn has(&mut self, chunks: &Chunks, id: &[u8]) -> Result<bool> {
        if self.header.is_empty() {
            self.header = self.bytes.read(chunks, 0, IDS_START)?;
        }
        let Some((counts, &first)) = self.header.strip_prefix(INDEX_HEADER).zip(id.first()) else {
            return Ok(false);
        };
        if !self.buckets.contains_key(&first) {
            let up_to = |byte: Option<u8>| {
                let count = byte.and_then(|byte| counts.as_chunks().0.get(usize::from(byte)));
                count.map_or(0, |count| u64::from(u32::from_be_bytes(*count)))
            };
            let (start, end) = (up_to(first.checked_sub(1)), up_to(Some(first)));
            let length = end.saturating_sub(start).min(MAX_BUCKET) as usize * id.len();
            let offset = IDS_START as u64 + start * id.len() as u64;
            self.buckets.insert(first, self.bytes.read(chunks, offset, length)?);
        }
        let ids = self.buckets.get(&first).map_or(&[][..], Vec::as_slice);
        Ok(match id.try_into() {
            Ok(sha1) => ids.as_chunks::<20>().0.binary_search(sha1).is_ok(),
            Err(_) => ids.as_chunks::<32>().0.binary_search_by(|known| known[..].cmp(id)).is_ok(),
        })
    }
}
