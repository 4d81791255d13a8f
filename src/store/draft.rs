//! A file between two versions: the ranges that were edited, laid over the last content.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::chunks::Chunks;
use super::content::{CHUNK, Content};
use super::files::DataFile;
use super::record::Edit;
use crate::error::Result;

/// Where an edit's bytes are.
#[derive(Clone, Debug)]
pub enum Source {
    Zeros,
    Journal(Arc<DataFile>, u64),
    Pack(Arc<DataFile>, u64),
}

impl Source {
    fn skip(&self, bytes: u64) -> Self {
        match self {
            Self::Zeros => Self::Zeros,
            Self::Journal(file, offset) => Self::Journal(file.clone(), offset + bytes),
            Self::Pack(file, offset) => Self::Pack(file.clone(), offset + bytes),
        }
    }

    fn continues(&self, earlier: &Self, distance: u64) -> bool {
        match (earlier, self) {
            (Self::Zeros, Self::Zeros) => true,
            (Self::Pack(a, at), Self::Pack(b, next)) => {
                a.number == b.number && at + distance == *next
            }
            _ => false,
        }
    }
}

#[derive(Clone, Debug)]
struct Extent {
    end: u64,
    source: Source,
    edit: u64,
}

#[derive(Debug)]
pub struct Draft {
    base: Content,
    size: u64,
    /// By start. They never overlap.
    extents: BTreeMap<u64, Extent>,
    /// How many edits there have been, and how many of them `base` includes.
    edits: u64,
    edits_in_base: u64,
}

impl Draft {
    pub fn new(base: Content) -> Self {
        Self { base, size: base.size, extents: BTreeMap::new(), edits: 0, edits_in_base: 0 }
    }

    pub fn base(&self) -> Content {
        self.base
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn edits(&self) -> u64 {
        self.edits
    }

    /// The content, if it includes every edit.
    pub fn settled(&self) -> Option<Content> {
        (self.edits == self.edits_in_base).then_some(self.base)
    }

    pub fn apply(&mut self, edit: &Edit, source: Source) {
        match edit.copy_of {
            None => self.edit(edit.range.clone(), source, edit.size),
            Some(content) => {
                (self.edits, self.size) = (self.edits + 1, content.size);
                self.rebase(content, self.edits);
            }
        }
    }

    /// Replaces a range, which may be empty, and sets the size.
    pub fn edit(&mut self, range: Range<u64>, source: Source, size: u64) {
        self.edits += 1;
        if size < self.size {
            self.replace(size..self.size, Source::Zeros);
        }
        self.size = size;
        if !range.is_empty() {
            self.replace(range, source);
        }
    }

    fn replace(&mut self, range: Range<u64>, source: Source) {
        let extent = Extent { end: range.end, source, edit: self.edits };
        while let Some((&start, old)) = self.extents.range_mut(..range.end).next_back() {
            if old.end <= range.start {
                if old.end == range.start && extent.source.continues(&old.source, old.end - start) {
                    (old.end, old.edit) = (extent.end, extent.edit);
                    return;
                }
                break;
            }
            let tail = (old.end > range.end)
                .then(|| Extent { source: old.source.skip(range.end - start), ..*old });
            if start < range.start {
                old.end = range.start;
            } else {
                self.extents.remove(&start);
            }
            self.extents.extend(tail.map(|tail| (range.end, tail)));
        }
        self.extents.insert(range.start, extent);
    }

    /// Takes `content`, which includes the first `edits` edits, as the base, unless a copy has
    /// brought a later one.
    pub fn rebase(&mut self, content: Content, edits: u64) {
        if edits >= self.edits_in_base {
            (self.base, self.edits_in_base) = (content, edits);
            self.extents.retain(|_, extent| extent.edit > edits);
        }
    }

    /// The edited parts of `range`, in order.
    pub(super) fn edited(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Source)> {
        let first = self.extents.range(..=range.start).next_back().map_or(range.start, |e| *e.0);
        self.extents.range(first..range.end.max(first)).filter_map(move |(&start, extent)| {
            let part = start.max(range.start)..extent.end.min(range.end);
            (!part.is_empty()).then(|| (part.clone(), extent.source.skip(part.start - start)))
        })
    }

    pub(super) fn is_covered(&self, range: Range<u64>) -> bool {
        let length = range.end.saturating_sub(range.start);
        self.edited(range).map(|(part, _)| part.end - part.start).sum::<u64>() == length
    }

    /// Reads up to `length` bytes; fewer only at the end of the file.
    pub fn read(&self, chunks: &Chunks, offset: u64, length: usize) -> Result<Vec<u8>> {
        let end = self.size.min(offset.saturating_add(length as u64));
        let mut buffer = vec![0; end.saturating_sub(offset) as usize];
        if !self.is_covered(offset..end.min(self.base.size)) {
            self.base.fill(chunks, offset, &mut buffer)?;
        }
        for (part, source) in self.edited(offset..end) {
            let part = &mut buffer[(part.start - offset) as usize..(part.end - offset) as usize];
            match source {
                Source::Zeros => part.fill(0),
                Source::Journal(file, at) | Source::Pack(file, at) => file.read(at, part)?,
            }
        }
        Ok(buffer)
    }

    /// Calls `visit`, in order, with the parts of `range` that are not holes.
    pub fn walk_data<B>(
        &self,
        chunks: &Chunks,
        range: Range<u64>,
        mut visit: impl FnMut(Range<u64>) -> ControlFlow<B>,
    ) -> Result<Option<B>> {
        let end = range.end.min(self.size);
        let mut at = range.start;
        for (part, source) in self.edited(at..end).chain([(end..end, Source::Zeros)]) {
            let unedited = at..part.start.min(self.base.size);
            if !unedited.is_empty() {
                let found = self.base.walk(chunks, unedited.clone(), &mut |start, _| {
                    Ok(visit(start.max(unedited.start)..(start + CHUNK as u64).min(unedited.end)))
                })?;
                if found.is_some() {
                    return Ok(found);
                }
            }
            at = part.end;
            if !matches!(source, Source::Zeros)
                && let ControlFlow::Break(found) = visit(part)
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}
