//! The spellings that commands share: counts, times, tables and contents in JSON.

use std::fmt::Display;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Map, Value};
use unicode_width::UnicodeWidthStr;

use super::output::{BOLD, GREEN, Output, PLAIN, RED, YELLOW};
use crate::api::ChangeStatus;
use crate::error::Result;
use crate::path::RawPath;
pub use crate::text::count;

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Fills `text` with spaces to `width` columns of a terminal.
pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Prints aligned columns under a heading, or nothing if there are no rows.
pub fn table<const N: usize>(
    out: &mut Output,
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let mut lines = aligned(heading, rows).into_iter().enumerate();
    lines.try_for_each(|(index, line)| out.styled_line(if index == 0 { BOLD } else { PLAIN }, line))
}

/// The lines of a [`table`].
pub fn aligned<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Vec<String> {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Vec::new();
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(0, usize::max)
    });
    let line = |row: &[String; N]| {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| pad(cell, width + 2)).collect();
        line.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn note_ignored(out: &mut Output, files: u64) -> Result<()> {
    if files == 0 {
        return Ok(());
    }
    let files = count(files, "changed file");
    out.note(format_args!("Left out {files} that git ignores; --ignored includes them."))
}

pub fn note_excluded(out: &mut Output, files: u64) -> Result<()> {
    if files == 0 {
        return Ok(());
    }
    let files = count(files, "changed file");
    out.note(format_args!("Left out {files} under `exclude`; name a path there to see it."))
}

/// A changed path as `git diff --name-status` lists it.
pub fn change_line(out: &mut Output, status: ChangeStatus, path: &RawPath) -> Result<()> {
    let (style, letter) = match status {
        ChangeStatus::Added => (GREEN, b"A\t"),
        ChangeStatus::Deleted => (RED, b"D\t"),
        ChangeStatus::Modified => (YELLOW, b"M\t"),
        ChangeStatus::Renamed => (YELLOW, b"R\t"),
    };
    out.contents(style, letter)?;
    out.line(path)
}

/// The JSON member that holds `bytes`: the first name for UTF-8, the second for base 64.
pub fn bytes_member([text, base64]: [&str; 2], bytes: Vec<u8>) -> Map<String, Value> {
    let (name, value) = match String::from_utf8(bytes) {
        Ok(string) => (text, string),
        Err(error) => (base64, BASE64_STANDARD.encode(error.as_bytes())),
    };
    Map::from_iter([(name.into(), value.into())])
}

/// A reply's JSON object with further members.
#[derive(Serialize)]
pub struct Extended<'a, T> {
    #[serde(flatten)]
    pub reply: &'a T,
    #[serde(flatten)]
    pub more: Map<String, Value>,
}
