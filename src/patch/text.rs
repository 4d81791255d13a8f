//! The hunks of a text file.

use std::io::{self, Write};
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use crate::api::LineCounts;

const CONTEXT_LINES: usize = 3;
/// After this, what is left of a file is replaced whole: a longer patch, but still a right one.
const SEARCH_TIME: Duration = Duration::from_secs(1);
/// A larger file counts as binary, since comparing lines takes several times its size in memory.
const MAX_TEXT: usize = 64 << 20;

pub struct LineDiff<'a> {
    old: Vec<&'a [u8]>,
    new: Vec<&'a [u8]>,
    hunks: Vec<Vec<DiffOp>>,
}

impl<'a> LineDiff<'a> {
    /// `None` if either side is binary.
    pub fn new(old: &'a [u8], new: &'a [u8]) -> Option<Self> {
        if [old, new].iter().any(|bytes| bytes.len() > MAX_TEXT || bytes.contains(&0)) {
            return None;
        }
        // For git only a newline ends a line; `similar` would also split at a lone CR.
        let [old, new] =
            [old, new].map(|bytes| Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n')));
        let deadline = Some(Instant::now() + SEARCH_TIME);
        let ops = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
        Some(Self { old, new, hunks: group_diff_ops(ops, CONTEXT_LINES) })
    }

    pub fn counts(&self) -> LineCounts {
        let mut counts = LineCounts::default();
        for op in self.hunks.iter().flatten().filter(|op| op.tag() != DiffTag::Equal) {
            counts.added += op.new_range().len() as u64;
            counts.removed += op.old_range().len() as u64;
        }
        counts
    }

    /// Each run of old lines that changed, with its new lines.
    pub fn replacements(&self) -> impl Iterator<Item = (Range<usize>, &[&'a [u8]])> {
        let runs = self.hunks.iter().flat_map(|hunk| hunk.split(|op| op.tag() == DiffTag::Equal));
        runs.filter_map(|run| {
            let (first, last) = (run.first()?, run.last()?);
            let new = self.new.get(first.new_range().start..last.new_range().end)?;
            Some((first.old_range().start..last.old_range().end, new))
        })
    }

    pub fn write_hunks(&self, out: &mut impl Write) -> io::Result<()> {
        for hunk in &self.hunks {
            writeln!(out, "{}", UnifiedHunkHeader::new(hunk))?;
            for change in hunk.iter().flat_map(|op| op.iter_changes(&self.old, &self.new)) {
                let line = change.value();
                write!(out, "{}", change.tag())?;
                out.write_all(line)?;
                if !line.ends_with(b"\n") {
                    out.write_all(b"\n\\ No newline at end of file\n")?;
                }
            }
        }
        Ok(())
    }
}
