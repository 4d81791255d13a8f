//! `wardfs undo` and `wardfs redo`

use crate::api::{Merged, Redo, Undo};
use crate::cli::merging::{self, Flags, Words};
use crate::cli::{Context, Exit, Output};
use crate::error::Result;
use crate::path::Printable;

const UNDO: Words = Words {
    verb: ["Took back", "take back"],
    object: "",
    sides: ["the present version", "the earlier one"],
    reversal: None,
};
const REDO: Words = Words {
    verb: ["Brought back", "bring back"],
    sides: [UNDO.sides[0], "the one that was undone"],
    ..UNDO
};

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
    report(context, &merged, &UNDO, "redo")
}

pub fn redo(flags: Flags, context: &mut Context) -> Result<Exit> {
    let (prefer, dry_run) = (flags.prefer(), flags.dry_run);
    let merged = context.call(Redo { target: context.target(), prefer, dry_run })?;
    report(context, &merged, &REDO, "undo")
}

fn report(context: &mut Context, merged: &Merged, words: &Words, reverse: &str) -> Result<Exit> {
    let (object, flag) = whose(merged);
    let reversal = if reverse == "undo" { format!("undo{flag}") } else { reverse.to_owned() };
    merging::report(
        context,
        merged,
        &Words { object: &object, reversal: Some(&reversal), ..*words },
    )
}

/// An agent may not redo, so it is told the snapshot to roll back to.
pub fn print_for_agent(out: &mut Output, merged: &Merged) -> Result<()> {
    merging::print(out, merged, &Words { object: &whose(merged).0, ..UNDO }, "wardfs")
}

/// Whose changes they are: in words, and as a flag.
fn whose(merged: &Merged) -> (String, String) {
    let agent = Printable(merged.agent.as_deref().unwrap_or_default().as_bytes());
    match merged.step {
        Some(step) => (format!(" of step {step}"), format!(" --step {step}")),
        None => (format!(" that {agent} changed"), format!(" --agent {agent}")),
    }
}
