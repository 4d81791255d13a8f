//! `wardfs ui`

use serde_json::json;

use crate::api::{Describe, List};
use crate::cli::{Context, Exit};
use crate::console::Console;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
It runs until it is interrupted. Whoever has the address can read every workspace, approve and roll
back, so keep it from agents.

Examples:
  wardfs ui
  wardfs -w sales ui                                      Begin at that workspace
  ssh -L 7070:127.0.0.1:7070 HOST wardfs ui --port 7070   Use it from another machine")]
pub struct Args {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long)]
    port: Option<u16>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    // Either call fails now if the pages would.
    let first = match context.workspace {
        Some(_) => Some(context.call(Describe { target: context.target() })?.id),
        None => context.call(List::default()).map(|_| None)?,
    };
    let console = Console::listen(context.home()?, args.port.unwrap_or(0))?;
    // It must not keep a mount busy.
    std::env::set_current_dir("/")?;
    let url = console.url(first.as_deref());
    let address = json!({"url": url, "port": console.port, "token": console.token()});
    context.report(&address, |out| {
        out.line(&url)?;
        out.note("Open that address, and keep it to yourself. Ctrl-C ends the console.")
    })?;
    context.out.flush()?;
    console.serve().map(|()| Exit::Done)
}
