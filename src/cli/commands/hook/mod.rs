//! `wardfs hook`

mod worktree;

use std::io::{self, IsTerminal, Read};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{env, panic, process, thread};

use crate::cli::{Context, Exit, output};
use crate::client::Client;
use crate::error::{Error, Reason, Result};
use crate::harness::{Harness, Input, PATIENCE, WORKTREE_CREATE, WORKTREE_REMOVE};
use crate::path::RawPath;
use crate::sandbox;

/// To a harness, the usual 2 means that the tool call must not go ahead.
pub const BAD_USAGE: u8 = 1;
const MAX_INPUT: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
A harness runs this with an event on standard input. `wardfs run` and `wardfs hooks install` arrange that.
Outside a workspace it does nothing. A fault is reported on standard error, and the status is still 0.")]
pub struct Args {
    #[arg(value_parser = super::hooks::harnesses())]
    harness: &'static Harness,
}

pub fn run(Args { harness }: Args, context: &mut Context) -> Result<Exit> {
    panic::set_hook(Box::new(|panic| give_up(&panic.to_string())));
    let patience = start_patience();
    let reported = match read_input().and_then(|bytes| harness.read(&bytes)) {
        Ok(input) if input.event_name() == WORKTREE_CREATE => {
            drop(patience);
            return worktree::create(&input, context);
        }
        Ok(input) if input.event_name() == WORKTREE_REMOVE => {
            drop(patience);
            return worktree::remove(&input, context);
        }
        input => input.and_then(|input| report(&input, context)),
    };
    reported.unwrap_or_else(|error| complain(&error.to_string()));
    Ok(Exit::Done)
}

/// Ends the process when time is up, unless what it returns has been dropped.
fn start_patience() -> Sender<()> {
    let (patience, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            give_up("its input has not ended, or the daemon has not answered");
        }
    });
    patience
}

fn read_input() -> Result<Vec<u8>> {
    let unusable = |cause| Err(Error::new(Reason::BadUsage, cause));
    let (mut stdin, mut bytes) = (io::stdin(), Vec::new());
    if stdin.is_terminal() {
        return unusable("it needs an event on standard input; see `wardfs hook --help`");
    }
    stdin.by_ref().take(MAX_INPUT).read_to_end(&mut bytes)?;
    // The rest is read too, or the harness would meet a broken pipe.
    match io::copy(&mut stdin, &mut io::sink())? {
        0 => Ok(bytes),
        _ => unusable("its input is over 64 MiB"),
    }
}

fn complain(why: &str) {
    output::stderr_line(&format!("wardfs: the hook failed, and the agent goes on: {why}"));
}

fn give_up(why: &str) {
    complain(why);
    process::exit(0);
}

/// It starts no daemon: where none runs, nothing is mounted.
fn report(input: &Input, context: &mut Context) -> Result<()> {
    let Some(mut client) = Client::connect_if_running(&context.home()?)? else { return Ok(()) };
    let Some(mut call) = input.call() else { return Ok(()) };
    call.target.workspace = context.workspace.clone();
    if sandbox::agent_socket().is_none() {
        // Claude Code's directory follows its shell, which may have left the mount.
        call.dirs.extend(env::var_os("CLAUDE_PROJECT_DIR").as_ref().map(RawPath::from));
        if call.dirs.is_empty() {
            call.dirs.push(".".into());
        }
        let real = call.dirs.iter().filter_map(|dir| dir.as_path().canonicalize().ok());
        call.dirs = real.map(|dir| RawPath::from(&dir)).collect();
    }
    let advice = match client.call(call.clone()) {
        // An idle daemon has just left.
        Err(error)
            if error.reason() == Reason::DaemonUnavailable && sandbox::agent_socket().is_none() =>
        {
            return Ok(());
        }
        advice => advice?,
    };
    for late in advice.ended.iter().filter_map(|subagent| input.afterthought(&call, subagent)) {
        client.call(late)?;
    }
    advice.warning.iter().try_for_each(|warning| context.out.warn(warning))?;
    input.answer(advice).iter().try_for_each(|answer| context.out.json(answer))
}
