//! `wardfs fork`

use crate::api::Fork;
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
A fork has every file, those that git ignores too, and takes no space until it changes.

Examples:
  wardfs fork try-b
  wardfs -w try-b run -- claude
  wardfs merge try-b"))]
pub struct Args {
    /// The new workspace's name
    name: String,

    /// Begin as this earlier state
    #[arg(long, value_name = "REF")]
    at: Option<String>,
}

pub fn run(Args { name, at }: Args, context: &mut Context) -> Result<Exit> {
    let fork = context.call(Fork { target: context.target(), name, at })?;
    context.report(&fork, |out| {
        let (name, parent) = (&fork.name, &fork.parent);
        out.line(format_args!("Forked {name} from {parent} at @{}.", fork.at))?;
        out.note(format_args!(
            "Use it with `-w {name}`, and bring its work back with `wardfs -w {parent} merge {name}`."
        ))
    })
}
