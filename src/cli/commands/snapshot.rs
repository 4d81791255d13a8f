//! `wardfs snapshot`

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::api::Snapshot;
use crate::cli::source::{read_at_most, read_file};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::workspace::MAX_STATE_BYTES;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  id=$(wardfs snapshot)
  wardfs snapshot before-send --pin
  wardfs snapshot --state agent.json")]
pub struct Args {
    /// A name for it: a letter, then letters, digits and ._-
    label: Option<String>,

    /// Keep it until it is unpinned
    #[arg(long)]
    pin: bool,

    /// Keep the agent's own state too, for `wardfs resume`; - is standard input
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

pub fn run(Args { label, pin, state }: Args, context: &mut Context) -> Result<Exit> {
    let state = state.map(|path| read_file(&path, |input| read_at_most(input, MAX_STATE_BYTES)));
    let state_base64 = state.transpose()?.map(|state| BASE64_STANDARD.encode(state));
    let snapshot = context.call(Snapshot { target: context.target(), label, pin, state_base64 })?;
    context.report(&snapshot, |out| out.line(&snapshot.id))
}
