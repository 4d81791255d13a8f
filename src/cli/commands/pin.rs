//! `wardfs pin` and `wardfs unpin`

use crate::api::Pin;
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Examples:
  wardfs pin before-send
  wardfs unpin s42"))]
pub struct Args {
    /// The snapshot
    #[arg(value_name = "REF")]
    reference: String,
}

pub fn run(Args { reference }: Args, pinned: bool, context: &mut Context) -> Result<Exit> {
    let snapshot = context.call(Pin { target: context.target(), reference, pinned })?;
    let verb = if pinned { "Pinned" } else { "Unpinned" };
    context.report(&snapshot, |out| out.line(format_args!("{verb} {}.", snapshot.id)))
}
