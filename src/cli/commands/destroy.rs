//! `wardfs destroy`

use indicatif::HumanBytes;

use crate::api::{Destroy, Retired};
use crate::cli::format::count;
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
The root is left as it is. Without --purge, `log` and `verify` still read the record.

Examples:
  wardfs -w demo destroy
  wardfs -w demo destroy --force --purge")]
pub struct Args {
    /// Give up the changes that were not applied, and detach its mounts
    #[arg(long)]
    force: bool,

    /// Delete its record too
    #[arg(long)]
    purge: bool,
}

pub fn run(Args { force, purge }: Args, context: &mut Context) -> Result<Exit> {
    let destroyed = context.call(Destroy { target: context.target(), force, purge })?;
    let Retired { name, id, freed_bytes, forks, .. } = &destroyed;
    context.report(&destroyed, |out| {
        let record = if purge { "is gone too".to_owned() } else { format!("stays, as {id}") };
        let freed = HumanBytes(*freed_bytes);
        out.line(format_args!("Destroyed {name}, which freed {freed}. Its record {record}."))?;
        match forks {
            0 => Ok(()),
            _ => out.line(format_args!("What it shares with {} stays.", count(*forks, "fork"))),
        }
    })
}
