//! Running the binary and shell scripts, in a clean environment and under the watchdog.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use nix::unistd::geteuid;

use super::Sandbox;
use super::watchdog::{TIME_LIMIT, kill_group};

const BINARY: &str = env!("CARGO_BIN_EXE_wardfs");
const SHELL: &str = "/bin/bash";
const PRELUDE: &str = r#"set -euo pipefail; shopt -s inherit_errexit; umask 022
trap 'echo "line $((LINENO - 3)) failed: $BASH_COMMAND" >&2' ERR
fails() { if "$@"; then echo "should have failed: $*" >&2; return 1; fi; }
"#;

/// How a command ended.
pub struct Outcome {
    command: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    /// Standard output, given that the command exited with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32) -> String {
        assert!(self.code == Some(code), "expected exit status {code}: {self}");
        String::from_utf8_lossy(&self.stdout).into_owned()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, code, stdout, stderr } = self;
        let stdout = String::from_utf8_lossy(stdout);
        write!(f, "{command}\nended with {code:?}\nstdout:\n{stdout}\nstderr:\n{stderr}")
    }
}

impl Sandbox {
    /// Runs `wardfs` in the root, which picks the workspace, and returns its output.
    #[track_caller]
    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> String {
        self.try_run(args).exits(0)
    }

    pub fn try_run(&self, args: &[impl AsRef<OsStr>]) -> Outcome {
        self.finish(self.command(BINARY).args(args).current_dir(&self.root))
    }

    /// Runs a bash script in the mount, stopping at its first failure, and returns its output.
    ///
    /// It has `wardfs` on its `PATH`, the variables `SANDBOX`, `ROOT` and `MNT`, and `fails CMD…`,
    /// which succeeds only if the command does not.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.mnt, script)
    }

    #[track_caller]
    pub fn sh_in(&self, dir: &Path, script: &str) -> String {
        self.try_sh_in(dir, script).exits(0)
    }

    pub fn try_sh_in(&self, dir: &Path, script: &str) -> Outcome {
        self.finish(&mut self.shell(&[], dir, script))
    }

    /// Runs a script as root, in `dir`.
    #[track_caller]
    pub fn sudo(&self, script: &str) -> String {
        self.as_root(&[], script)
    }

    /// Runs a script as root in mount and PID namespaces of its own, in a fresh tmpfs that holds
    /// `$WARDFS_HOME`. Its mounts, processes and files end with it.
    #[track_caller]
    pub fn isolated(&self, script: &str) -> String {
        let limit = TIME_LIMIT.as_secs().to_string();
        let unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
        // The new namespace has copies of other tests' mounts, which would keep those alive.
        let setup = "umount --all --lazy --no-canonicalize --types fuse.wardfs || true; \
            mount -t tmpfs -o mode=755 isolated \"$HOME\"; cd; export WARDFS_HOME=$HOME/store";
        let wrapper = [&["timeout", "--signal=KILL", &limit], &unshare[..]].concat();
        self.as_root(&wrapper, &format!("{setup}; {script}"))
    }

    #[track_caller]
    fn as_root(&self, wrapper: &[&str], script: &str) -> String {
        let mut command = self.shell(wrapper, &self.dir, script);
        if !geteuid().is_root() {
            let assign = |(name, value): (&OsStr, Option<&OsStr>)| {
                [name, value.unwrap_or_default()].join(OsStr::new("="))
            };
            let mut sudo = self.command("sudo");
            sudo.args(["-n", "env"]).args(command.get_envs().map(assign));
            sudo.arg(command.get_program()).args(command.get_args()).current_dir(&self.dir);
            command = sudo;
        }
        self.finish(&mut command).exits(0)
    }

    /// Starts a script in the mount, to be talked to line by line.
    pub fn spawn(&self, script: &str) -> Background<'_> {
        self.spawn_in(&self.mnt, script)
    }

    pub fn spawn_in(&self, dir: &Path, script: &str) -> Background<'_> {
        let mut command = self.shell(&[], dir, script);
        let mut child = self.start(command.stdin(Stdio::piped()));
        Background { sandbox: self, stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// A command with the sandbox's environment, for [`finish`](Self::finish).
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = OsString::from(Path::new(BINARY).parent().unwrap());
        path.push(":");
        path.push(env::var_os("PATH").unwrap());
        path.push(":/usr/sbin:/sbin");
        let rustup = env::var_os("RUSTUP_HOME").map(Into::into);
        let rustup = rustup.or_else(|| Some(env::home_dir()?.join(".rustup")));

        let mut command = Command::new(program);
        command.env_clear().env("PATH", path).envs(rustup.map(|home| ("RUSTUP_HOME", home)));
        command.envs(env::vars_os().filter(|(name, _)| name == "RUSTUP_TOOLCHAIN"));
        command.env("HOME", self.dir.join("home")).env("WARDFS_HOME", &self.store);
        command.envs([("SANDBOX", &self.dir), ("ROOT", &self.root), ("MNT", &self.mnt)]);
        command.envs([("LC_ALL", "C.UTF-8"), ("TZ", "UTC"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        command.envs([("GIT_AUTHOR_NAME", "test"), ("GIT_COMMITTER_NAME", "test")]);
        command.env("EMAIL", "test@example.invalid");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn finish(&self, command: &mut Command) -> Outcome {
        let child = self.start(command);
        let group = child.id();
        let output = child.wait_with_output().unwrap();
        self.watchdog.forget(group);
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
        Outcome {
            command: words.join(" ").replace(PRELUDE, ""),
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    fn shell(&self, wrapper: &[&str], dir: &Path, script: &str) -> Command {
        let script = format!("{PRELUDE}{script}");
        let words = [wrapper, &[SHELL, "-c", &script]].concat();
        let mut command = self.command(words[0]);
        command.args(&words[1..]).current_dir(dir);
        command
    }

    fn start(&self, command: &mut Command) -> Child {
        let started = command.process_group(0).spawn();
        let child =
            started.unwrap_or_else(|e| panic!("cannot run {:?}: {e}", command.get_program()));
        self.watchdog.watch(child.id());
        child
    }
}

/// A running script. Dropping it kills the script and its children.
pub struct Background<'a> {
    sandbox: &'a Sandbox,
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Background<'_> {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// Waits for its next line of output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.try_line().unwrap_or_else(|| panic!("the script ended: {}", self.complaints()))
    }

    /// None once its output has ended.
    fn try_line(&mut self) -> Option<String> {
        (&mut self.stdout).lines().next().map(Result::unwrap)
    }

    /// Closes its input, and waits for it to succeed.
    #[track_caller]
    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        let complaints = self.complaints();
        assert!(self.child.wait().unwrap().success(), "the script failed: {complaints}");
    }

    fn complaints(&mut self) -> String {
        io::read_to_string(self.child.stderr.as_mut().unwrap()).unwrap()
    }
}

impl Drop for Background<'_> {
    fn drop(&mut self) {
        kill_group(self.pid());
        // The pipe ends when the last child has closed its files.
        let _ = io::copy(&mut self.stdout, &mut io::sink());
        let _ = self.child.wait();
        self.sandbox.watchdog.forget(self.pid());
    }
}

/// Waits for something that happens by itself, and fails the test if it does not.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(becomes_true(condition), "gave up waiting until {what}");
}

pub(super) fn becomes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
