//! `wardfs explain`

use std::ffi::OsString;

use crate::api::{Explain, Explanation};
use crate::cli::output::{GREEN, RED, YELLOW};
use crate::cli::{Context, Exit, Output};
use crate::config::Class;
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  wardfs explain .env
  wardfs explain --agent reviewer src/main.rs
  wardfs -w demo explain docs/not-written-yet.md")]
pub struct Args {
    /// A path in the workspace; it need not exist
    path: OsString,

    /// Add this agent's rules to the workspace's [default: the agent whose mount you are in]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let answer = context.call(Explain {
        target: context.target(),
        path: (&args.path).into(),
        agent: args.agent,
    })?;
    context.report(&answer, |out| print(out, &answer))
}

pub fn print(out: &mut Output, answer: &Explanation) -> Result<()> {
    let (style, class) = match answer.class {
        Class::ReadWrite => (GREEN, "read_write"),
        Class::Ask => (YELLOW, "ask"),
        Class::ReadOnly => (YELLOW, "read_only"),
        Class::Hidden => (RED, "hidden"),
    };
    out.styled(style, class)?;
    let missing = if answer.exists { "" } else { " (does not exist)" };
    out.line(format_args!(" {}{missing}", answer.path))?;
    out.line(format_args!("  rule: {}", answer.rule))?;
    answer.via.iter().try_for_each(|via| out.line(format_args!("  via its hard link: {via}")))
}
