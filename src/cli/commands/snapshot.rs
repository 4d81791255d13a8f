//! `wardfs snapshot`

use crate::api::Snapshot;
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  id=$(wardfs snapshot)
  wardfs snapshot before-send --pin")]
pub struct Args {
    /// A name for it: a letter, then letters, digits and ._-
    label: Option<String>,

    /// Keep it until it is unpinned
    #[arg(long)]
    pin: bool,
}

pub fn run(Args { label, pin }: Args, context: &mut Context) -> Result<Exit> {
    let snapshot = context.call(Snapshot { target: context.target(), label, pin })?;
    context.report(&snapshot, |out| out.line(&snapshot.id))
}
