//! What the commands that merge share: their flags, and how they report.

use super::format::{change_line, count};
use super::output::RED;
use super::{Context, Exit, Output};
use crate::api::{Merged, Side};
use crate::error::Result;
use crate::path::Printable;

#[derive(Clone, Copy, clap::Args)]
pub struct Flags {
    /// Only list what would change
    #[arg(long)]
    pub dry_run: bool,

    /// In each conflict, keep the version of the side that is being written
    #[arg(long, conflicts_with = "theirs")]
    ours: bool,

    /// In each conflict, take the incoming version
    #[arg(long)]
    theirs: bool,
}

impl Flags {
    pub fn prefer(self) -> Option<Side> {
        self.ours.then_some(Side::Ours).or(self.theirs.then_some(Side::Theirs))
    }
}

/// A command's own words.
pub struct Words<'a> {
    /// What it did and what it would do, such as `Applied` and `apply`.
    pub verb: [&'a str; 2],
    /// What follows the number of paths.
    pub object: &'a str,
    /// Whose version `--ours` keeps, and whose `--theirs` takes.
    pub sides: [&'a str; 2],
    /// How to reverse it; if none, by a rollback.
    pub reversal: Option<&'a str>,
}

pub fn report(context: &mut Context, merged: &Merged, words: &Words) -> Result<Exit> {
    // Without its -w, a command that is pasted would act on another workspace.
    let name = context.workspace.as_ref().map(|name| Printable(name.as_bytes()));
    let wardfs = &name.map_or("wardfs".to_owned(), |name| format!("wardfs -w {name}"));
    context
        .report_check(merged, merged.conflicts.is_empty(), |out| print(out, merged, words, wardfs))
}

/// `wardfs` is how the commands that it suggests begin.
pub fn print(out: &mut Output, merged: &Merged, words: &Words, wardfs: &str) -> Result<()> {
    merged.changes.iter().try_for_each(|change| change_line(out, change.status, &change.path))?;
    for conflict in &merged.conflicts {
        out.styled(RED, format_args!("conflict: {}", conflict.path))?;
        out.line(format_args!(": {}", conflict.reason))?;
    }
    note_omissions(out, merged, wardfs)?;
    out.note(summary(merged, words, wardfs))
}

fn summary(
    merged: &Merged,
    Words { verb: [did, would], object, sides: [ours, theirs], reversal }: &Words,
    wardfs: &str,
) -> String {
    if !merged.conflicts.is_empty() {
        let conflicts = count(merged.conflicts.len() as u64, "conflict");
        return format!(
            "Nothing changed, because of {conflicts}. Make the two sides agree, or add --ours to keep {ours} or --theirs to take {theirs}."
        );
    }
    let paths = Some(merged.changes.len() as u64)
        .filter(|&paths| paths > 0)
        .map(|paths| count(paths, "path"));
    let repositories = merged.repositories.iter().map(|path| format!("the changes in {path}"));
    let what = Vec::from_iter(paths.into_iter().chain(repositories)).join(" and ");
    let by_rollback = merged.undo.as_ref().map(|undo| format!("rollback {undo}"));
    match reversal.map(str::to_owned).or(by_rollback) {
        _ if what.is_empty() => format!("Nothing to {would}{object}."),
        _ if merged.dry_run => format!("Would {would} {what}{object}."),
        Some(reversal) => format!("{did} {what}{object}. `{wardfs} {reversal}` reverses that."),
        None => format!("{did} {what}{object}."),
    }
}

fn note_omissions(out: &mut Output, merged: &Merged, wardfs: &str) -> Result<()> {
    merged.notes.iter().try_for_each(|note| out.note(note))?;
    for path in &merged.secrets {
        out.note(format_args!("Hid the secret file {path} from agents."))?;
    }
    for path in &merged.held_back {
        out.warn(format_args!(
            "{path} was held back, since it would run outside the sandbox; review it with `{wardfs} diff -- PATH`, and name it to apply it"
        ))?;
    }
    super::format::note_ignored(out, merged.ignored)
}
