//! The `diff` tool, a page at a time.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{Diff, FileDiff};
use crate::cli::Output;
use crate::cli::commands::diff::{for_each_file, print_patch, print_stat};
use crate::cli::format::{count, note_excluded, note_ignored};
use crate::client::Client;
use crate::error::{Error, Reason, Result};
use crate::mcp::{Answer, Effect, PAGE_BYTES, Tool, json_size};
use crate::path::RawPath;

/// About as many as fill a page. The daemon reads no others.
const PATCHES_ASKED_FOR: usize = 40;
const COUNTS_ASKED_FOR: usize = 100;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DiffTool {
    /// The earlier state: a snapshot's id (`s42`) or label, `@17` (after that event), `10m ago` or `green`. By default `base`, the user's own files.
    from: Option<String>,
    /// The later state. By default, the present.
    to: Option<String>,
    /// Compare only these files and directories, from the workspace's top.
    paths: Vec<RawPath>,
    /// Only list the files and count their changed lines.
    stat: bool,
    /// Include the files that git ignores.
    ignored: bool,
    /// An answer's `next_cursor`, to get the next page of the same comparison.
    cursor: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Changes {
    files: Vec<File>,
    /// The changed files on all pages together.
    total: usize,
    /// Changed files that were left out because git ignores them.
    ignored: u64,
    /// Those that were left out because they are under `exclude`, and so never applied.
    excluded: u64,
    /// Set if there is more. The last file's patch may go on in the next page.
    next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct File {
    #[serde(flatten)]
    change: FileDiff,
    #[serde(skip_serializing_if = "String::is_empty")]
    patch: String,
}

/// Where a page begins: a file's place among the changed ones, and a byte of its patch.
#[derive(Clone, Copy, Default)]
struct Cursor {
    file: usize,
    byte: usize,
}

impl Tool for DiffTool {
    const NAME: &str = "diff";
    const TITLE: &str = "Show what changed";
    const DESCRIPTION: &str = "Show the changes between two states as a unified diff; by default, \
        all that differs from the user's own files. It needs no git repository. Begin with `stat` \
        for an overview, and narrow with `paths`. A long answer has a `next_cursor` for the rest.";
    const EFFECT: Effect = Effect::Reads;
    type Reply = Changes;

    fn call(self, client: &mut Client) -> Result<Answer<Changes>> {
        let Self { from, to, paths, stat, ignored, cursor } = self;
        let next = cursor.as_deref().map(str::parse).transpose()?.unwrap_or_default();
        let mut page = Page { files: Vec::new(), room: PAGE_BYTES, next };
        let most = if stat { COUNTS_ASKED_FOR } else { PATCHES_ASKED_FOR };
        let asked = Some(next.file..next.file.saturating_add(most));
        let call = Diff {
            from,
            to,
            paths,
            ignored,
            stat: true,
            patch: !stat,
            page: asked,
            ..Diff::default()
        };
        let summary = for_each_file(client, call, |change, patch| {
            page.add(change, &patch);
            Ok(())
        })?;
        let next_cursor = (page.next.file < summary.files).then(|| page.next.to_string());
        let reply = Changes {
            files: page.files,
            total: summary.files,
            ignored: summary.ignored,
            excluded: summary.excluded,
            next_cursor,
        };
        Ok(Answer { text: Output::text(|out| print(out, &reply, stat))?, reply })
    }
}

struct Page {
    files: Vec<File>,
    room: usize,
    next: Cursor,
}

impl Page {
    /// Cuts a patch only if it has the page to itself.
    fn add(&mut self, change: FileDiff, patch: &[u8]) {
        let patch = readable(patch);
        let start = patch.floor_char_boundary(self.next.byte);
        let rest = &patch[start..];
        let part = start_that_fits(rest);
        let size = json_size(&change) + json_size(&part);
        if !self.files.is_empty() && (size > self.room || part.len() < rest.len()) {
            self.room = 0;
            return;
        }
        self.files.push(File { change, patch: part.to_owned() });
        (self.room, self.next) = match part.len() < rest.len() {
            true => (0, Cursor { byte: start + part.len(), ..self.next }),
            false => (self.room.saturating_sub(size), Cursor { file: self.next.file + 1, byte: 0 }),
        };
    }
}

/// A model has no use for the encoded contents of a binary file.
fn readable(patch: &[u8]) -> String {
    let patch = String::from_utf8_lossy(patch);
    match patch.split_once("\nGIT binary patch\n") {
        Some((header, _)) => format!("{header}\nBinary files differ\n"),
        None => patch.into_owned(),
    }
}

/// Whole lines, unless the first alone is too long.
fn start_that_fits(text: &str) -> &str {
    let mut start = &text[..text.floor_char_boundary(PAGE_BYTES)];
    // Escapes can make it several times as long.
    while json_size(&start) > PAGE_BYTES {
        start = &start[..start.floor_char_boundary(start.len() * 7 / 8)];
    }
    start.rfind('\n').map_or(start, |end| &start[..=end])
}

fn print(out: &mut Output, changes: &Changes, stat: bool) -> Result<()> {
    let Changes { files, total, ignored, excluded, next_cursor } = changes;
    match stat {
        true => print_stat(out, &Vec::from_iter(files.iter().map(|file| file.change.clone()))),
        false => files.iter().try_for_each(|file| print_patch(out, file.patch.as_bytes())),
    }?;
    let total = count(*total as u64, "changed file");
    match next_cursor {
        Some(next) => out.note(format_args!("\nOf {total}, more follows at the cursor {next}.")),
        None if files.is_empty() => out.note(format_args!("Nothing to show, of {total}.")),
        None => Ok(()),
    }?;
    note_ignored(out, *ignored)?;
    note_excluded(out, *excluded)
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |(file, byte): (&str, &str)| {
            Some(Self { file: file.parse().ok()?, byte: byte.parse().ok()? })
        };
        text.split_once(':').and_then(parse).ok_or_else(|| {
            Error::new(Reason::BadUsage, "that is no cursor of `diff`")
                .hint("give an answer's `next_cursor`, or none for the first page")
        })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.byte)
    }
}
