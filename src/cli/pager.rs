//! The program that shows long output on a terminal.

use std::env;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{SigSet, Signal};

use crate::error::{Error, Reason, Result};

/// How a shell exits when it finds no such command.
const NOT_FOUND: i32 = 127;

/// Starts `$WARDFS_PAGER`, else `$PAGER`, else `less` if there is one. An empty value means none.
pub fn start() -> Option<Child> {
    let mut command = match env::var_os("WARDFS_PAGER").or_else(|| env::var_os("PAGER")) {
        Some(line) if line.is_empty() => return None,
        Some(line) => {
            let mut shell = Command::new("sh");
            shell.arg("-c").arg(line);
            shell
        }
        None if env::var_os("TERM").is_none_or(|terminal| terminal == "dumb") => return None,
        None => Command::new("less"),
    };
    if env::var_os("LESS").is_none() {
        // Ends by itself if all fits on the screen, passes colours, and leaves the text there.
        command.env("LESS", "FRX");
    }
    let pager = command.stdin(Stdio::piped()).spawn().ok()?;
    // Ctrl-C is the pager's now. Ending on it would leave the pager and the shell on one terminal.
    let _ = SigSet::from(Signal::SIGINT).thread_block();
    Some(pager)
}

/// Waits for the reader to leave a pager whose input is closed.
pub fn wait(mut pager: Child) -> Result<()> {
    match pager.wait()?.code() {
        Some(NOT_FOUND) => Err(Error::new(Reason::BadUsage, "the pager was not found")
            .hint("correct $WARDFS_PAGER or $PAGER, or pass --no-pager")),
        _ => Ok(()),
    }
}
