//! `wardfs mcp`. Its tools make the commands' calls as the agent, and print as the commands do.
//!
//! Their calls name no directory, so a relative path starts at the top, as those in answers do.

mod diff;
mod history;
mod log;
mod state;

use std::env;
use std::sync::Arc;

use crate::api::wire::Acting;
use crate::cli::context::connect;
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::mcp::{Route, Server};
use crate::sandbox;

const INSTRUCTIONS: &str = "\
Your working directory is a wardfs workspace: every change is recorded, and earlier states can be \
brought back. Take a `snapshot` before risky work, review with `diff`, and go back with `undo` or \
`rollback`. If a file cannot be read or written, `explain` names the rule. Paths start at the \
workspace's top; write a literal % as %25.";

#[derive(clap::Args)]
#[command(after_help = "\
A harness starts it. The tools are status, snapshot, diff, undo, rollback, check, log and explain,
and the daemon holds them to one agent's view and rights.

Examples:
  claude mcp add wardfs -- wardfs mcp       For Claude Code under `wardfs run` or in a mount
  wardfs -w sales mcp --agent reviewer      From outside the workspace")]
pub struct Args {
    /// Whose view the tools keep to [default: the agent whose run or mount this is]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(Args { agent }: Args, context: &mut Context) -> Result<Exit> {
    let (home, acting) = (context.home(), Acting { target: context.target(), agent });
    // It must not keep a mount busy, but an agent socket's path may be relative.
    if sandbox::agent_socket().is_none_or(|socket| socket.is_absolute()) {
        env::set_current_dir("/")?;
    }
    let routes = vec![
        Route::to::<state::StatusTool>(),
        Route::to::<history::SnapshotTool>(),
        Route::to::<diff::DiffTool>(),
        Route::to::<history::UndoTool>(),
        Route::to::<history::RollbackTool>(),
        Route::to::<state::CheckTool>(),
        Route::to::<log::LogTool>(),
        Route::to::<state::ExplainTool>(),
    ];
    let connect = Arc::new(move || Ok(connect(&home.clone()?)?.acting(acting.clone())));
    Server { instructions: INSTRUCTIONS, routes, connect }.run().map(|()| Exit::Done)
}
