//! Files and diffs, cut to what a page can show. A stream is left as soon as the page is full.

use serde::Serialize;

use crate::api::{Call, Diff, DiffSummary, FileDiff, FileKind, Show, Shown, ShownEntry};
use crate::client::{Client, Part};
use crate::error::{Error, Reason, Result};

const MOST_ENTRIES: usize = 500;
const MOST_FILE_BYTES: usize = 256 << 10;
const MOST_DIFFS: usize = 100;
const MOST_PATCH_BYTES: usize = 64 << 10;
const MOST_BYTES_OF_ALL_PATCHES: usize = 256 << 10;

/// None if `wants_more` ended it.
fn stream_while<C: Call>(
    client: &mut Client,
    call: C,
    mut wants_more: impl FnMut(Part<'_, C::Item>) -> bool,
) -> Result<Option<C::Reply>> {
    let mut is_full = false;
    let reply = client.stream(call, |part| {
        is_full = !wants_more(part);
        if is_full { Err(Error::new(Reason::Internal, "the page is full")) } else { Ok(()) }
    });
    if is_full { Ok(None) } else { reply.map(Some) }
}

/// False if some did not fit.
fn add_within(kept: &mut Vec<u8>, bytes: &[u8], most: usize) -> bool {
    let room = most.saturating_sub(kept.len());
    kept.extend(bytes.iter().take(room));
    bytes.len() <= room
}

#[derive(Serialize)]
pub struct Page {
    kind: FileKind,
    /// None if the listing or the file is cut.
    whole: Option<Shown>,
    entries: Vec<ShownEntry>,
    /// None for a binary file.
    text: Option<String>,
}

pub fn show(client: &mut Client, call: Show, skip: usize) -> Result<Page> {
    let (mut entries, mut bytes, mut seen) = (Vec::new(), Vec::new(), 0);
    let whole = stream_while(client, call, |part| match part {
        Part::Item(_) if entries.len() == MOST_ENTRIES => false,
        Part::Item(entry) => {
            seen += 1;
            entries.extend((seen > skip).then_some(entry));
            true
        }
        Part::Bytes(more) => add_within(&mut bytes, more, MOST_FILE_BYTES),
    })?;
    let cut_kind = if entries.is_empty() { FileKind::File } else { FileKind::Directory };
    let text = (!bytes.contains(&0)).then(|| String::from_utf8_lossy_owned(bytes));
    Ok(Page { kind: whole.as_ref().map_or(cut_kind, |shown| shown.kind), whole, entries, text })
}

#[derive(Serialize)]
pub struct Patched {
    #[serde(flatten)]
    file: FileDiff,
    patch: String,
    cut: bool,
}

#[derive(Serialize)]
pub struct Changes {
    files: Vec<Patched>,
    /// None if more files follow.
    summary: Option<DiffSummary>,
}

pub fn diff(client: &mut Client, call: Diff, skip: usize) -> Result<Changes> {
    let (mut files, mut seen, mut total) = (Vec::<(FileDiff, Vec<u8>, bool)>::new(), 0, 0);
    let summary = stream_while(client, Diff { patch: true, stat: true, ..call }, |part| {
        match (part, files.last_mut()) {
            (Part::Item(file), last) => {
                total += last.map_or(0, |(_, patch, _)| patch.len());
                if files.len() == MOST_DIFFS || total >= MOST_BYTES_OF_ALL_PATCHES {
                    return false;
                }
                seen += 1;
                files.extend((seen > skip).then_some((file, Vec::new(), false)));
            }
            (Part::Bytes(more), Some((file, patch, cut))) if file.lines.is_some() => {
                *cut |= !add_within(patch, more, MOST_PATCH_BYTES);
            }
            (Part::Bytes(_), _) => {}
        }
        true
    })?;
    let patched = |(file, patch, cut): (_, Vec<u8>, _)| Patched {
        file,
        patch: String::from_utf8_lossy_owned(patch),
        cut,
    };
    Ok(Changes { files: files.into_iter().map(patched).collect(), summary })
}
