//! `wardfs sync`

use crate::api::Sync;
use crate::cli::merging::{self, Flags, Words};
use crate::cli::{Context, Exit};
use crate::error::Result;

pub fn run(flags: Flags, context: &mut Context) -> Result<Exit> {
    let (prefer, dry_run) = (flags.prefer(), flags.dry_run);
    let merged = context.call(Sync { target: context.target(), prefer, dry_run })?;
    let words = Words {
        verb: ["Brought", "bring"],
        object: " from the root",
        sides: ["the workspace's version", "the root's"],
        reversal: None,
    };
    merging::report(context, &merged, &words)
}
