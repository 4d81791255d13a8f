//! `wardfs undo` and `wardfs redo`

use crate::api::{Merged, Redo, Undo};
use crate::cli::merging::{self, Flags, Words};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::path::Printable;

#[derive(clap::Args)]
#[command(after_help = "\
A step is one tool call where the harness reports them, and else one run or task. Later work and
synced edits stay. Repeated, it walks back through the steps that changed anything.

Examples:
  wardfs undo --dry-run
  wardfs undo --step 12
  wardfs undo --agent executor")]
pub struct Args {
    /// The step to take back [default: the last that changed anything]
    #[arg(long, value_name = "N", conflicts_with = "agent")]
    step: Option<u64>,

    /// Take back all that this agent changed
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { step, agent, flags }: Args, context: &mut Context) -> Result<Exit> {
    let (prefer, dry_run) = (flags.prefer(), flags.dry_run);
    let merged = context.call(Undo { target: context.target(), step, agent, prefer, dry_run })?;
    report(context, &merged, ["Took back", "take back"], "the earlier one", "redo")
}

pub fn redo(flags: Flags, context: &mut Context) -> Result<Exit> {
    let (prefer, dry_run) = (flags.prefer(), flags.dry_run);
    let merged = context.call(Redo { target: context.target(), prefer, dry_run })?;
    report(context, &merged, ["Brought back", "bring back"], "the one that was undone", "undo")
}

fn report(
    context: &mut Context,
    merged: &Merged,
    verb: [&str; 2],
    theirs: &str,
    reverse: &str,
) -> Result<Exit> {
    let agent = Printable(merged.agent.as_deref().unwrap_or_default().as_bytes());
    let (object, flag) = match merged.step {
        Some(step) => (format!(" of step {step}"), format!(" --step {step}")),
        None => (format!(" that {agent} changed"), format!(" --agent {agent}")),
    };
    let reversal = if reverse == "undo" { format!("undo{flag}") } else { reverse.to_owned() };
    let words = Words {
        verb,
        object: &object,
        sides: ["the present version", theirs],
        reversal: Some(&reversal),
    };
    merging::report(context, merged, &words)
}
