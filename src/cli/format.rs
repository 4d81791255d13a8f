//! Counts, times and tables for people to read.

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use super::output::{BOLD, Output, PLAIN};
use crate::error::Result;

/// `1 file`, `2 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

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
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(0, usize::max)
    });
    rows.iter().enumerate().try_for_each(|(index, row)| {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| pad(cell, width + 2)).collect();
        out.styled_line(if index == 0 { BOLD } else { PLAIN }, line.trim_end())
    })
}
