//! The terminal that `run` shares with its command.

use std::fs::File;

use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp, tcsetpgrp};

pub struct Terminal {
    device: File,
    /// None if `run` began in the background, where the settings are another job's.
    settings: Option<Termios>,
}

impl Terminal {
    pub fn controlling() -> Option<Self> {
        let mut terminal = Self { device: File::open("/dev/tty").ok()?, settings: None };
        terminal.settings = tcgetattr(&terminal.device).ok().filter(|_| terminal.is_ours());
        Some(terminal)
    }

    /// Whether this job is in the foreground.
    pub fn is_ours(&self) -> bool {
        tcgetpgrp(&self.device) == Ok(getpgrp())
    }

    /// Undoes what a command that was killed could not: a shell's hold on it, or raw mode.
    pub fn take_back(&self, was_killed: bool) {
        let is_abandoned = tcgetpgrp(&self.device)
            .is_ok_and(|group| killpg(group, None) == Err(nix::Error::ESRCH));
        if is_abandoned && SigSet::from(Signal::SIGTTOU).thread_block().is_ok() {
            tcsetpgrp(&self.device, getpgrp()).unwrap_or_default();
        }
        if let Some(settings) = self.settings.as_ref().filter(|_| was_killed && self.is_ours()) {
            tcsetattr(&self.device, SetArg::TCSANOW, settings).unwrap_or_default();
        }
    }
}
