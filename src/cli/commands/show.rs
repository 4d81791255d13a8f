//! `wardfs show`

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Map, json};

use crate::api::{FileKind, Show};
use crate::cli::format::{Extended, bytes_member};
use crate::cli::output::PLAIN;
use crate::cli::{Context, Exit};
use crate::client::Part;
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::reference::Reference;

/// As in `2027-01-02T08:30:00+08:00`.
const MOST_COLONS_IN_A_REF: usize = 3;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Examples:
  wardfs show base:src/main.rs > main.rs.orig
  wardfs show '10m ago:./notes.md'
  wardfs show s42:                     List the top directory"))]
pub struct Args {
    /// PATH starts at the workspace's top, unless it begins with ./ ../ or /
    #[arg(value_name = "REF:PATH")]
    file: OsString,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let (at, path) = split(args.file.as_bytes())?;
    let (mut entries, mut contents) = (Vec::new(), Vec::new());
    let shown = context.client()?.stream(Show { target: context.target(), at, path }, |part| {
        match part {
            Part::Item(entry) => entries.push(entry),
            Part::Bytes(bytes) if context.json => contents.extend_from_slice(bytes),
            Part::Bytes(bytes) => context.out.contents(PLAIN, bytes)?,
        }
        Ok(())
    })?;
    let more = match shown.kind {
        FileKind::Directory => Map::from_iter([("entries".into(), json!(entries))]),
        _ => bytes_member(["text", "base64"], contents),
    };
    context.report(&Extended { reply: &shown, more }, |out| match shown.kind {
        FileKind::Directory => entries.iter().try_for_each(|entry| {
            let mark = if entry.kind == FileKind::Directory { "/" } else { "" };
            out.line(format_args!("{}{mark}", entry.name))
        }),
        FileKind::Symlink if out.is_terminal() => out.line(""),
        FileKind::Special => out.note(format_args!("{} is a special file.", shown.path)),
        _ => Ok(()),
    })
}

/// Splits after the longest REF, since a time has colons of its own and a path may too.
fn split(typed: &[u8]) -> Result<(String, RawPath)> {
    let colons = (0..typed.len()).filter(|&at| typed[at] == b':').take(MOST_COLONS_IN_A_REF + 1);
    let mut error = Error::new(Reason::BadUsage, format!("'{}' has no REF", Printable(typed)))
        .hint("write REF:PATH, such as base:README.md");
    for colon in Vec::from_iter(colons).into_iter().rev() {
        let reference = String::from_utf8_lossy(&typed[..colon]);
        match reference.parse::<Reference>() {
            Ok(_) => return Ok((reference.into_owned(), RawPath(typed[colon + 1..].to_vec()))),
            Err(refusal) => error = refusal,
        }
    }
    Err(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_may_have_colons() {
        let times = ["2027-01-02T08:30:00Z", "2027-01-02T08:30:00.5+08:00", "10m ago"];
        for reference in ["base", "s4", "@7", "发布"].into_iter().chain(times) {
            for path in ["", "a", "a:b:c:d:e", "12:30"] {
                let parts = split(format!("{reference}:{path}").as_bytes()).unwrap();
                assert_eq!(parts, (reference.into(), path.into()));
            }
        }
    }

    #[test]
    fn a_missing_ref_differs_from_a_bad_one() {
        assert_eq!(split(b"README.md").unwrap_err().reason(), Reason::BadUsage);
        assert_eq!(split(b"../x:a:b").unwrap_err().cause(), "'../x' is not a REF");
    }
}
