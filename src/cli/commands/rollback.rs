//! `wardfs rollback`

use std::ffi::OsString;

use crate::api::{Rollback, RolledBack};
use crate::cli::format::{change_line, count};
use crate::cli::{Context, Exit, Output};
use crate::client::look_up_moved;
use crate::error::Result;
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Examples:
  wardfs rollback before-send --dry-run
  wardfs rollback '10m ago' src/main.rs
  undo=$(wardfs rollback base); wardfs rollback \"$undo\""))]
pub struct Args {
    /// The state to bring back
    #[arg(value_name = "REF")]
    to: String,

    /// Restore only these files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,

    /// Only list what would change
    #[arg(long)]
    dry_run: bool,

    /// Give restored files the current time instead of their recorded one
    #[arg(long)]
    touch: bool,
}

pub fn run(Args { to, paths, dry_run, touch }: Args, context: &mut Context) -> Result<Exit> {
    let paths = paths.iter().map(RawPath::from).collect();
    let call = Rollback { target: context.target(), to, paths, dry_run, touch };
    let result = context.client()?.stream(call, look_up_moved)?;
    context.report(&result, |out| print(out, &result))
}

pub fn print(out: &mut Output, result: &RolledBack) -> Result<()> {
    let what = format!("{} to @{}", count(result.changes.len() as u64, "path"), result.to);
    match &result.undo {
        Some(undo) => {
            out.note(format_args!("Rolled back {what}. To reverse that, roll back to {undo}."))?;
            out.line(undo)
        }
        None => {
            for change in &result.changes {
                change_line(out, change.status, &change.path)?;
            }
            out.note(format_args!("Would roll back {what}."))
        }
    }
}
