//! A confined command as `run` sees it: signals go in, and job control and its status come out.

use std::ffi::OsString;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{env, io};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, killpg, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::getpgrp;

use super::supervisor::{Order, Report, receive, send};
use super::terminal::Terminal;
use super::{Confinement, PROGRAM, bubblewrap, explain_failure};
use crate::error::{Error, Reason, Result};
use crate::mounts;

const PASSED_ON: [Signal; 9] = {
    use Signal::*;
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTSTP, SIGCONT]
};
/// A try takes some milliseconds, in which a busy host may well mount another workspace.
const TRIES: usize = 200;

/// The signals that are meant for the command. Take them before any thread starts.
pub struct Signals(SignalFd);

impl Signals {
    pub fn take() -> Result<Self> {
        let set = SigSet::from_iter(PASSED_ON);
        set.thread_block()?;
        Ok(Self(SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC)?))
    }

    /// Lets a signal have its usual effect on this process.
    pub fn suffer(signal: Signal) {
        let set = SigSet::from(signal);
        let suffered = raise(signal).and_then(|()| set.thread_unblock());
        suffered.and_then(|()| set.thread_block()).unwrap_or_default();
    }
}

pub enum Finish {
    Ended {
        status: ExitStatus,
        /// The user's Ctrl-C ended it.
        was_interrupted: bool,
    },
    Unstartable(io::Error),
    OutOfTime,
    Stopped(String),
}

/// A sandbox that is set up. Dropping it ends all that is in it.
pub struct Supervised {
    bubblewrap: Child,
    control: Arc<UnixStream>,
    stopped_for: Arc<OnceLock<String>>,
}

impl Supervised {
    /// The command does not start yet. Call this on the main thread, whose end ends the sandbox.
    pub fn prepare(confinement: &Confinement, words: &[OsString]) -> Result<Self> {
        super::despite_unmounts(|| Self::prepare_covering_mounts(confinement, words))
    }

    fn prepare_covering_mounts(confinement: &Confinement, words: &[OsString]) -> Result<Self> {
        let store = confinement.home.dir().canonicalize()?;
        let other_mounts = || {
            let mut all = mounts::list()?;
            all.retain(|mount| mount.is_wardfs() && !mount.path.as_path().starts_with(&store));
            Ok::<_, Error>(all)
        };
        for _ in 0..TRIES {
            let covered = other_mounts()?;
            let sandbox = Self::spawn(confinement, words)?;
            // Its mounts are fixed by now, but one may have come after its layout was made.
            if confinement.is_trusted() || other_mounts()?.iter().all(|it| covered.contains(it)) {
                return match receive(&*sandbox.control) {
                    Some(Report::Ready) => Ok(sandbox),
                    _ => Err(explain_failure("bubblewrap failed, as it says above")),
                };
            }
        }
        Err(Error::new(Reason::NoSandbox, "other workspaces kept being mounted").hint("try again"))
    }

    fn spawn(confinement: &Confinement, words: &[OsString]) -> Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let mut command = bubblewrap(confinement)?;
        match confinement.is_trusted() {
            true => command.arg("--").arg(env::current_exe()?),
            false => command.args(["--as-pid-1", "--", PROGRAM]),
        };
        command.args(["supervise", &theirs.as_raw_fd().to_string(), "--"]).args(words);
        let hand_over = move || {
            fcntl(&theirs, FcntlArg::F_SETFD(FdFlag::empty()))?;
            // Or Ctrl-C, which the command may well survive, would end bubblewrap.
            Ok(SigSet::all().thread_block()?)
        };
        // SAFETY: `hand_over` only makes system calls, which is allowed between fork and exec.
        let bubblewrap = unsafe { command.pre_exec(hand_over) }.spawn().map_err(explain_failure)?;
        Ok(Self { bubblewrap, control: control.into(), stopped_for: Arc::default() })
    }

    /// A function with which another thread ends the command.
    pub fn stopper(&self) -> impl FnOnce(String) + Send + use<> {
        let (control, stopped_for) = (self.control.clone(), self.stopped_for.clone());
        move |reason| {
            stopped_for.get_or_init(|| reason);
            send(&control, &Order::Stop);
        }
    }

    /// Returns when the command and all that it started are gone.
    pub fn run(
        self,
        variables: Vec<(String, String)>,
        time_limit: Option<Duration>,
        Signals(signals): &Signals,
    ) -> Result<Finish> {
        let terminal = Terminal::controlling();
        send(&self.control, &Order::Start { variables, time_limit });
        let (mut was_interrupted, mut was_told_to_stop, mut is_late) = (false, false, false);
        let status = loop {
            let mut events = [signals.as_fd(), self.control.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut events, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                polled => polled?,
            };
            if events.first().and_then(PollFd::any) == Some(true) {
                if let Some(signal) = signals.read_signal()? {
                    let number = signal.ssi_signo.cast_signed();
                    was_interrupted |= number == libc::SIGINT && signal.ssi_code == libc::SI_KERNEL;
                    was_told_to_stop |= number == libc::SIGTSTP;
                    send(&self.control, &Order::Pass(number));
                }
                continue;
            }
            match receive(&*self.control) {
                Some(Report::Ready) => {}
                Some(Report::Suspended(signal)) => {
                    suspend(signal, terminal.as_ref(), std::mem::take(&mut was_told_to_stop));
                }
                Some(Report::OutOfTime) => is_late = true,
                Some(Report::Ended(status)) => break ExitStatus::from_raw(status),
                Some(Report::Unstartable(errno)) => {
                    return Ok(Finish::Unstartable(io::Error::from_raw_os_error(errno)));
                }
                None => break ExitStatus::from_raw(libc::SIGKILL),
            }
        };
        let stopped_for = self.stopped_for.get().cloned();
        drop(self);
        terminal.inspect(|terminal| terminal.take_back(status.signal().is_some()));
        was_interrupted &= status.signal() == Some(libc::SIGINT);
        Ok(match stopped_for {
            _ if is_late => Finish::OutOfTime,
            Some(reason) => Finish::Stopped(reason),
            None => Finish::Ended { status, was_interrupted },
        })
    }
}

/// Stops this job along with the command, so that the user's shell takes over. A program in raw
/// mode stops itself on Ctrl-Z, and no signal of its can leave the sandbox.
fn suspend(signal: i32, terminal: Option<&Terminal>, was_told_to: bool) {
    let is_foreground = terminal.is_some_and(Terminal::is_ours);
    if is_foreground && matches!(signal, libc::SIGTSTP | libc::SIGSTOP) {
        killpg(getpgrp(), Signal::SIGTSTP).unwrap_or_default();
        Signals::suffer(Signal::SIGTSTP);
    } else if was_told_to {
        Signals::suffer(Signal::SIGTSTP);
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        drop(self.control.shutdown(std::net::Shutdown::Both));
        drop(self.bubblewrap.wait());
    }
}
