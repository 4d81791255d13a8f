//! Runs a contract's commands in the sandbox, each within its time.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::excerpt;
use crate::api::Environment;
use crate::config::{SandboxConfig, SandboxMode};
use crate::error::{Context, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sandbox::{self, Confinement};

/// Of each of a command's outputs.
const MOST_KEPT: usize = 64 << 10;
/// The first byte of output shows that the sandbox stands.
const ANNOUNCE: &str = r#"printf .; exec /bin/sh -c "$@""#;

pub trait Shell {
    /// That of the agent.
    fn mode(&self) -> SandboxMode;

    /// Runs a script at the workspace's top. Fails only if it cannot be confined.
    fn run(&self, script: &str, arguments: &[&str], timeout: Duration) -> Result<Ran>;
}

pub struct Ran {
    /// None if its time ran out.
    pub status: Option<ExitStatus>,
    pub stdout: String,
    pub stderr: String,
    timeout: Duration,
}

impl Ran {
    /// How it failed, with the last thing that it said.
    pub fn failure(&self) -> Option<String> {
        let how = match self.status {
            None => return Some(format!("no answer in {:?}", self.timeout)),
            Some(status) if status.success() => return None,
            Some(status) => match status.code() {
                Some(code) => format!("exit status {code}"),
                None => format!("signal {}", status.signal().unwrap_or_default()),
            },
        };
        let said = [&self.stderr, &self.stdout].map(|text| crate::audit::mask(text));
        let last = said.iter().find_map(|text| text.trim_end().lines().next_back());
        Some(last.map_or(how.clone(), |line| format!("{how}: {}", excerpt(line.trim()))))
    }
}

/// A sandbox, described to the process that builds it. That process has the agent's environment,
/// and may look at paths that the daemon must not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confined {
    pub config: SandboxConfig,
    pub store: RawPath,
    pub mount: RawPath,
    pub root: Option<RawPath>,
    pub is_read_only: bool,
}

impl Confined {
    pub fn run(
        &self,
        env: &Environment,
        script: &str,
        arguments: &[&str],
        timeout: Duration,
    ) -> Result<Ran> {
        let description = serde_json::to_string(self).map_err(std::io::Error::from)?;
        // These may name an agent's libraries, which must not be loaded until the sandbox stands.
        let mut env = env.clone();
        let loader = env.0.extract_if(.., |name, _| name.starts_with("LD_"));
        let loader = Vec::from_iter(loader.map(|(name, value)| format!("{name}={value}")));
        sandbox::despite_unmounts(|| {
            let mut command = Command::new(installed_program()?);
            command.args(["confine", &description, "--"]).current_dir("/");
            command
                .args((!loader.is_empty()).then_some("/usr/bin/env"))
                .args(&loader)
                .arg("/bin/sh");
            run(command, &env, script, arguments, timeout)
        })
    }

    /// Becomes the command, in the sandbox. It returns only with an error.
    pub fn enter(description: &str, words: &[String]) -> Result<()> {
        let own: Self = crate::api::wire::parse(description.as_bytes())?;
        // The daemon's are inherited.
        SigSet::empty().thread_set_mask()?;
        umask(Mode::from_bits_truncate(0o022));
        let confinement = Confinement {
            config: &own.config,
            home: &Home::new(own.store.as_path()),
            mount: own.mount.as_path(),
            root: own.root.as_ref().map(RawPath::as_path),
            dir: "".as_ref(),
            socket: None,
            lent: &[],
        };
        let build = if own.is_read_only { sandbox::read_only_command } else { sandbox::command };
        Err(sandbox::explain_failure(build(&confinement)?.args(words).exec()))
    }
}

/// The daemon outlives an upgrade, after which the kernel marks its program's path as deleted.
fn installed_program() -> Result<PathBuf> {
    let path = std::env::current_exe()?.into_os_string().into_vec();
    Ok(OsStr::from_bytes(path.trim_suffix(b" (deleted)")).into())
}

/// `shell` starts `/bin/sh` with the arguments that are added to it.
pub(super) fn run(
    mut shell: Command,
    env: &Environment,
    script: &str,
    arguments: &[&str],
    timeout: Duration,
) -> Result<Ran> {
    shell.args(["-c", ANNOUNCE, "sh", script, "sh"]).args(arguments).env_clear().envs(&env.0);
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = shell.spawn().context(|| "cannot start a contract's command")?;
    let outputs = collect(&mut child, timeout);
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).unwrap_or_default();
    let status = child.wait()?;
    let (outputs, has_ended) = outputs?;
    let [stdout, stderr] = outputs.map(String::from_utf8_lossy_owned);
    let Some(stdout) = stdout.strip_prefix('.') else {
        let said = stderr.lines().next().unwrap_or("it did not come up in time");
        return Err(sandbox::explain_failure(excerpt(said.trim_start_matches("error: "))));
    };
    Ok(Ran { status: has_ended.then_some(status), stdout: stdout.to_owned(), stderr, timeout })
}

/// Reads until the child ends, since what it leaves behind may hold its pipes for ever. Its time
/// starts once the sandbox stands.
fn collect(child: &mut Child, timeout: Duration) -> Result<([Vec<u8>; 2], bool)> {
    const TO_COME_UP: Duration = Duration::from_secs(30);
    // SAFETY: the call takes no pointer.
    let ended = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, child.id(), 0) })?;
    // SAFETY: the call has just made this descriptor, so nothing else owns it.
    let ended = unsafe { OwnedFd::from_raw_fd(ended as i32) };
    let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut pipes = pipes.map(|pipe| pipe.map(File::from));
    let (mut outputs, mut block) = ([Vec::new(), Vec::new()], vec![0; MOST_KEPT]);
    let mut deadline = Instant::now() + TO_COME_UP;
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let watched = [&pipes[0], &pipes[1], &None]
            .map(|pipe| pipe.as_ref().map_or(ended.as_fd(), File::as_fd));
        let mut events = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        match poll(&mut events, PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)) {
            Err(Errno::EINTR) => continue,
            polled => polled?,
        };
        let [ready @ .., has_ended] = events.map(|event| event.any() == Some(true));
        let was_up = !outputs[0].is_empty();
        for ((pipe, output), is_ready) in pipes.iter_mut().zip(&mut outputs).zip(ready) {
            let Some(open) = pipe.as_mut().filter(|_| is_ready) else { continue };
            match open.read(&mut block)? {
                0 => *pipe = None,
                length => output.extend_from_slice(&block[..length.min(MOST_KEPT - output.len())]),
            }
        }
        if has_ended || left.is_zero() {
            return Ok((outputs, has_ended));
        } else if !was_up && !outputs[0].is_empty() {
            deadline = Instant::now() + timeout;
        }
    }
}
