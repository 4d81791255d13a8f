//! Reaching a store's daemon, and starting one when none holds the store's lock.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::errno::Errno;
use nix::sys::socket::{getsockopt, sockopt};

use super::{store_dir, unavailable};
use crate::api::wire::{self, Tag};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sandbox;

/// Paces the wait for a daemon that is recovering or exiting.
pub struct Patience<'a> {
    home: &'a Home,
    since: Instant,
}

impl<'a> Patience<'a> {
    const INTERVAL: Duration = Duration::from_millis(2);
    const LIMIT: Duration = Duration::from_secs(120);

    pub fn new(home: &'a Home) -> Self {
        Self { home, since: Instant::now() }
    }

    pub fn pause(&self) -> Result<()> {
        if self.since.elapsed() > Self::LIMIT {
            let cause = "a daemon holds the store, but has not answered for two minutes";
            return Err(unavailable(self.home, cause));
        }
        thread::sleep(Self::INTERVAL);
        Ok(())
    }
}

/// `None` if no daemon is listening. An agent has its socket or nothing, so it starts no daemon.
pub fn try_connect(home: &Home) -> Result<Option<UnixStream>> {
    use ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
    if let Some(path) = sandbox::agent_socket() {
        let connected = wire::with_address(&path, |address| UnixStream::connect(address));
        return connected.map(Some).map_err(|error| {
            let cause = format!("cannot reach the agent socket {}: {error}", RawPath::from(&path));
            Error::new(Reason::DaemonUnavailable, cause)
                .hint("it lasts as long as its run or mount; outside one, unset WARDFS_SOCKET")
        });
    }
    match wire::with_socket(home, |address| UnixStream::connect(address)) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | ConnectionRefused) => {
            Ok(None)
        }
        other => other
            .map(Some)
            .context(|| format!("cannot reach the store {}", RawPath::from(home.dir()))),
    }
}

pub fn connect_or_start(home: &Home) -> Result<UnixStream> {
    if let Some(socket) = try_connect(home)? {
        return Ok(socket);
    }
    store_dir::prepare(home)?;
    let patience = Patience::new(home);
    loop {
        match try_lock(home)? {
            Some(lock) => start(home, lock)?,
            None => patience.pause()?,
        }
        if let Some(socket) = try_connect(home)? {
            return Ok(socket);
        }
    }
}

/// Waits until a `wanted` daemon listens, or (`None`) until no daemon holds the store.
pub fn connect_unless_idle(
    home: &Home,
    wanted: impl Fn(&UnixStream) -> bool,
) -> Result<Option<UnixStream>> {
    let patience = Patience::new(home);
    loop {
        if let Some(socket) = try_connect(home)?.filter(&wanted) {
            return Ok(Some(socket));
        }
        if !home.lock().exists() || try_lock(home)?.is_some() {
            return Ok(None);
        }
        patience.pause()?;
    }
}

pub fn peer_pid(socket: &UnixStream) -> Option<libc::pid_t> {
    getsockopt(socket, sockopt::PeerCredentials).ok().map(|peer| peer.pid())
}

pub fn try_lock(home: &Home) -> Result<Option<File>> {
    let path = home.lock();
    let failed = || format!("cannot lock {}", RawPath::from(&path));
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    let file = options.open(&path).context(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).context(failed),
    }
}

/// Starts a daemon and waits for the one frame in which it says whether it is listening.
fn start(home: &Home, lock: File) -> Result<()> {
    let mut daemon = spawn(home, lock).context(|| "cannot start the daemon")?;
    let mut body = Vec::new();
    let tag = match daemon.stdout.take() {
        Some(mut pipe) => wire::read_frame(&mut pipe, wire::MAX_ANSWER, &mut body)?,
        None => None,
    };
    if tag == Some(Tag::Reply) {
        return Ok(());
    }
    let status = daemon.wait()?;
    Err(match tag {
        Some(Tag::Error) => wire::parse(&body)?,
        _ => unavailable(home, format!("the daemon ended as it started ({status})")),
    })
}

/// The daemon gets the locked file as its standard input, so the lock passes on with no gap.
fn spawn(home: &Home, lock: File) -> io::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("daemon").env("WARDFS_HOME", home.dir()).current_dir("/");
    command.stdin(lock).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: `detach` only makes system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(detach) };
    command.spawn()
}

/// Leaves the starter's session and descriptors, one of which may be a pipe that is waited on.
fn detach() -> io::Result<()> {
    nix::unistd::setsid()?;
    // SAFETY: the call takes no pointer, and it marks descriptors without closing them.
    let result =
        unsafe { libc::syscall(libc::SYS_close_range, 3u32, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Errno::result(result)?;
    Ok(())
}
