//! The first process in a run's sandbox. It starts the command, adopts its orphans, and ends them
//! all when the command or `run` ends.
//!
//! It and the command stay in the process group of `run`, so the terminal treats them as one job.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid, getpgrp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::wire::{self, Tag};
use crate::error::Result;
use crate::process::nearest_ancestor;

/// How long a command has between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// It comes this way so that no variable is on a command line or has a say in the set-up.
    Start {
        variables: Vec<(String, String)>,
        time_limit: Option<Duration>,
    },
    /// `run` has received this signal.
    Pass(i32),
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Ready,
    /// The command cannot be executed, for this errno.
    Unstartable(i32),
    Suspended(i32),
    OutOfTime,
    /// The command's wait status. Nothing that it started is left.
    Ended(i32),
}

pub(super) fn send(mut socket: &UnixStream, message: &impl Serialize) {
    let mut frame = Vec::new();
    // A peer that has gone is noticed at the next read.
    drop(wire::write_json(&mut frame, Tag::Item, message).and_then(|()| socket.write_all(&frame)));
}

/// None once the peer has gone.
pub(super) fn receive<T: DeserializeOwned>(mut socket: impl Read) -> Option<T> {
    let mut body = Vec::new();
    wire::read_frame(&mut socket, wire::MAX_REQUEST, &mut body).ok()??;
    wire::parse(&body).ok()
}

/// `control` is an inherited socket to `run`. Every signal is blocked from the start.
pub fn supervise(control: RawFd, program: &OsString, arguments: &[OsString]) -> Result<()> {
    // SAFETY: `run` passes this descriptor to this process alone, and nothing else here owns it.
    let control = unsafe { UnixStream::from_raw_fd(control) };
    fcntl(&control, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    prctl::set_child_subreaper(true)?;
    // The command must not trace this process, or take its socket.
    prctl::set_dumpable(false)?;
    // Bubblewrap unblocks this one.
    SigSet::from(Signal::SIGCHLD).thread_block()?;
    let children = SignalFd::with_flags(&Signal::SIGCHLD.into(), QUIET)?;
    send(&control, &Report::Ready);
    let Some(Order::Start { variables, time_limit }) = receive(&control) else { return Ok(()) };

    let mut command = Command::new(program);
    command.args(arguments).envs(variables);
    // SAFETY: the closure makes one system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let report = match command.spawn() {
        Ok(child) => {
            let command = Pid::from_raw(child.id().cast_signed());
            let deadline = time_limit.and_then(|limit| Instant::now().checked_add(limit));
            let status =
                Watch { control: &control, command, deadline, is_ending: false }.run(&children);
            end_descendants();
            Report::Ended(status?)
        }
        Err(error) => Report::Unstartable(error.raw_os_error().unwrap_or(libc::EINVAL)),
    };
    send(&control, &report);
    Ok(())
}

const QUIET: SfdFlags = SfdFlags::SFD_CLOEXEC.union(SfdFlags::SFD_NONBLOCK);

struct Watch<'a> {
    control: &'a UnixStream,
    command: Pid,
    deadline: Option<Instant>,
    is_ending: bool,
}

impl Watch<'_> {
    /// Returns the command's wait status, or that of `SIGKILL` if it is to get that now.
    fn run(&mut self, children: &SignalFd) -> Result<i32> {
        loop {
            let left = self.deadline.map(|end| end.saturating_duration_since(Instant::now()));
            if left == Some(Duration::ZERO) {
                if self.is_ending {
                    return Ok(libc::SIGKILL);
                }
                send(self.control, &Report::OutOfTime);
                self.ask_to_end();
                continue;
            }
            let limit = |left| PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX);
            let mut events = [children.as_fd(), self.control.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut events, left.map_or(PollTimeout::NONE, limit)) {
                Err(Errno::EINTR) => continue,
                polled => polled?,
            };
            let [has_child_changed, has_order] = events.map(|event| event.any() == Some(true));
            if has_child_changed {
                children.read_signal()?;
                if let Some(status) = self.reap() {
                    return Ok(status);
                }
            }
            match has_order.then(|| receive(self.control)) {
                Some(Some(Order::Pass(signal))) => self.pass(signal.try_into()?)?,
                Some(Some(Order::Stop)) if !self.is_ending => self.ask_to_end(),
                Some(None) => return Ok(libc::SIGKILL),
                _ => {}
            }
        }
    }

    fn reap(&self) -> Option<i32> {
        while let Ok(Some((child, status))) = wait(libc::WNOHANG | libc::WUNTRACED) {
            if child == self.command && libc::WIFSTOPPED(status) {
                send(self.control, &Report::Suspended(libc::WSTOPSIG(status)));
            } else if child == self.command {
                return Some(status);
            }
        }
        None
    }

    /// A signal to the whole group is pending here too, and the command must not get it twice.
    fn pass(&self, signal: Signal) -> Result<()> {
        let pending = SignalFd::with_flags(&signal.into(), QUIET)?.read_signal()?;
        // A sender outside the PID namespace has the number 0. One inside may not have reached `run`.
        let was_for_group = pending.is_some_and(|it| it.ssi_pid == 0 || std::process::id() != 1);
        if !was_for_group || getpgid(Some(self.command)) != Ok(getpgrp()) {
            kill(self.command, signal).unwrap_or_default();
        }
        Ok(())
    }

    fn ask_to_end(&mut self) {
        signal_descendants(Signal::SIGTERM);
        signal_descendants(Signal::SIGCONT);
        (self.is_ending, self.deadline) = (true, Some(Instant::now() + GRACE));
    }
}

/// Not nix's, which loses the status of a child that a real-time signal ended.
fn wait(flags: i32) -> io::Result<Option<(Pid, i32)>> {
    let mut status = 0;
    // SAFETY: the call writes one integer, to `status`.
    let child = Errno::result(unsafe { libc::waitpid(-1, &raw mut status, flags) })?;
    Ok((child > 0).then(|| (Pid::from_raw(child), status)))
}

fn end_descendants() {
    while wait(libc::WNOHANG).is_ok() {
        signal_descendants(Signal::SIGKILL);
        if wait(0).is_err_and(|error| error.kind() != ErrorKind::Interrupted) {
            return;
        }
        while let Ok(Some(_)) = wait(libc::WNOHANG) {}
    }
}

fn signal_descendants(signal: Signal) {
    let own = std::process::id();
    if own == 1 {
        return kill(Pid::from_raw(-1), signal).unwrap_or_default();
    }
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    let is_child = |pid| crate::process::parent_of(pid) == Some(own);
    for pid in Vec::from_iter(pids.filter(|&pid| nearest_ancestor(pid, is_child).is_some())) {
        kill(Pid::from_raw(pid.cast_signed()), signal).unwrap_or_default();
    }
}
