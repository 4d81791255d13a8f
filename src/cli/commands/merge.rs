//! `wardfs merge`

use crate::api::Merge;
use crate::cli::merging::{self, Flags, Words};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::path::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// A fork of the workspace
    name: String,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { name, flags }: Args, context: &mut Context) -> Result<Exit> {
    let object = format!(" from {}", Printable(name.as_bytes()));
    let (prefer, dry_run) = (flags.prefer(), flags.dry_run);
    let merged = context.call(Merge { target: context.target(), fork: name, prefer, dry_run })?;
    let words = Words {
        verb: ["Merged", "merge"],
        object: &object,
        sides: ["the workspace's version", "the fork's"],
        reversal: None,
    };
    merging::report(context, &merged, &words)
}
