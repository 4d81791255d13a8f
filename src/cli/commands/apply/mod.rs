//! `wardfs apply`

mod choose;

use std::ffi::OsString;

use crate::api::{Apply, Merged, Unapply};
use crate::cli::merging::{self, Flags, Words};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = "\
Your own changes in the root are never overwritten: where both sides changed the same lines, nothing
is applied. What an apply replaces is kept, and --undo brings it back.

Examples:
  wardfs apply --dry-run
  wardfs apply src docs/api.md
  wardfs apply -i")]
pub struct Args {
    /// Apply only these files and directories
    #[arg(value_name = "PATH")]
    paths: Vec<OsString>,

    /// Include the files that git ignores
    #[arg(long)]
    ignored: bool,

    /// Ask about each file
    #[arg(short, long)]
    interactive: bool,

    /// Take back the last apply
    #[arg(long, conflicts_with_all = ["paths", "ignored", "interactive"])]
    undo: bool,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(
    Args { paths, ignored, interactive, undo, flags }: Args,
    context: &mut Context,
) -> Result<Exit> {
    let (target, prefer, dry_run) = (context.target(), flags.prefer(), flags.dry_run);
    if undo {
        let merged = context.call(Unapply { target, prefer, dry_run })?;
        let words = Words {
            verb: ["Restored", "restore"],
            object: " in the root",
            sides: ["the root's version", "the one from before the apply"],
            reversal: Some("apply"),
        };
        return merging::report(context, &merged, &words);
    }
    let paths = paths.iter().map(RawPath::from).collect();
    let mut call = Apply { target, paths, ignored, prefer, dry_run, ..Apply::default() };
    if interactive && !choose::narrow(&mut call, context)? {
        let nothing = Merged { dry_run, ..Merged::default() };
        return context.report(&nothing, |out| out.note("Nothing was applied."));
    }
    let merged = context.call(call)?;
    let words = Words {
        verb: ["Applied", "apply"],
        object: " to the root",
        sides: ["the root's version", "the workspace's"],
        reversal: Some("apply --undo"),
    };
    merging::report(context, &merged, &words)
}
