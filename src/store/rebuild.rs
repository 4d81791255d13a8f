//! Turns a draft into stored content, visiting only the subtrees that its edits touch.

use super::chunks::Chunks;
use super::content::{self, CHUNK, Content, Digest, FANOUT, depth, span};
use super::draft::{Draft, Source};
use crate::error::{Reason, Result};
use crate::threads;

/// Hashing this many bytes takes far longer than starting a thread for them.
const BYTES_WORTH_A_THREAD: u64 = 512 << 10;
const MOST_THREADS: u64 = 4;

/// A subtree of the draft's base. Where the file has grown deeper, it is lower than its place.
#[derive(Clone, Copy)]
struct Old {
    digest: Digest,
    level: u32,
}

pub fn rebuild(chunks: &Chunks, draft: &Draft) -> Result<Content> {
    let (base, size) = (draft.base(), draft.size());
    if size <= CHUNK as u64 {
        let root = draft.read(chunks, 0, CHUNK).and_then(|bytes| match only_grows(draft, 0) {
            true => chunks.put_longer(&base.root, &bytes),
            false => Content::put_small(chunks, &bytes).map(|content| content.root),
        });
        return Ok(Content { size, root: or_lost(root)? });
    }
    let rebuilder = Rebuilder { chunks, draft };
    let mut old = Old { digest: base.root, level: depth(base.size) };
    while old.level > depth(size) {
        let first = rebuilder.children(old, old.level)?.first().copied();
        old = first.unwrap_or(Old { digest: Digest::HOLE, level: 0 });
    }
    Ok(Content { size, root: rebuilder.subtree(depth(size), 0, old)? })
}

/// Whether the base ends in the chunk at `start`, and the edits there only add to it.
fn only_grows(draft: &Draft, start: u64) -> bool {
    let end = draft.base().size;
    (start + 1..start + CHUNK as u64).contains(&end)
        && draft.size() > end
        && draft.edited(start..end).next().is_none()
}

/// Damage to old bytes must neither stop the store nor pass for data.
fn or_lost(digest: Result<Digest>) -> Result<Digest> {
    digest.or_else(|error| match error.reason() {
        Reason::Damaged => {
            tracing::error!("an edit fell on damaged bytes: {error}");
            Ok(Digest::LOST)
        }
        _ => Err(error),
    })
}

struct Rebuilder<'a> {
    chunks: &'a Chunks,
    draft: &'a Draft,
}

impl Rebuilder<'_> {
    fn subtree(&self, level: u32, start: u64, old: Old) -> Result<Digest> {
        let (base_size, size) = (self.draft.base().size, self.draft.size());
        if start >= size {
            return Ok(Digest::HOLE);
        }
        let whole = start..start + span(level);
        let kept = start..whole.end.min(base_size).min(size);
        let is_edited = self.draft.edited(whole.clone()).next().is_some();
        // A file of one chunk kept its trailing zeros, which a piece of a larger file must not.
        let was_small = start == 0 && base_size <= CHUNK as u64;
        if !is_edited && !was_small && old.level == level {
            return Ok(old.digest);
        }
        let data = self.draft.edited(whole).filter(|(_, source)| !matches!(source, Source::Zeros));
        let new_bytes: u64 = data.map(|(part, _)| part.end - part.start).sum();
        if new_bytes == 0 && (old.digest == Digest::HOLE || self.draft.is_covered(kept)) {
            return Ok(Digest::HOLE);
        }
        if level == 0 {
            return or_lost(self.piece(start, &old.digest));
        }
        let old_children = self.children(old, level)?;
        let step = span(level - 1);
        let mut children = Vec::new();
        for index in 0..(size - start).div_ceil(step).min(FANOUT as u64) {
            let child_start = start + index * step;
            let old_child = old_children.get(index as usize).filter(|_| child_start < base_size);
            let hole = Old { digest: Digest::HOLE, level: level - 1 };
            children.push((child_start, *old_child.unwrap_or(&hole)));
        }
        let threads =
            if level == 1 { MOST_THREADS.min(new_bytes / BYTES_WORTH_A_THREAD) } else { 1 };
        let rebuild = |&(start, old): &(u64, Old)| self.subtree(level - 1, start, old);
        let digests = threads::map_in_parallel(&children, threads as usize, rebuild)?;
        content::put_branch(self.chunks, &digests)
    }

    fn children(&self, old: Old, level: u32) -> Result<Vec<Old>> {
        if old.level < level {
            return Ok(vec![old]);
        }
        let digests = match content::children(self.chunks, &old.digest) {
            Err(error) if error.reason() == Reason::Damaged => vec![Digest::LOST; FANOUT],
            digests => digests?,
        };
        Ok(digests.into_iter().map(|digest| Old { digest, level: level - 1 }).collect())
    }

    fn piece(&self, start: u64, old: &Digest) -> Result<Digest> {
        let piece = self.draft.read(self.chunks, start, CHUNK)?;
        let bytes = content::without_trailing_zeros(&piece);
        let range = start..start + bytes.len() as u64;
        match self.draft.edited(range.clone()).next() {
            Some((part, Source::Pack(pack, offset))) if part == range => {
                self.chunks.adopt(bytes, pack.number, offset)
            }
            _ if !bytes.is_empty() && only_grows(self.draft, start) => {
                self.chunks.put_longer(old, bytes)
            }
            _ => content::put_piece(self.chunks, bytes),
        }
    }
}

#[cfg(test)]
mod tests;
