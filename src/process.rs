//! What `/proc` says of a process: its command, its ancestors, and whether it is still the same.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::audit::{Actor, Origin, mask};
use crate::path::RawPath;

const MAX_COMMAND: usize = 1024;
/// More is read than is kept, so that a secret which straddles the cut is still recognised.
const READ_COMMAND: u64 = 4 * MAX_COMMAND as u64;
const READ_STARTUP: u64 = 64 << 10;
/// Bounds a search through ancestors that keep dying under it.
const MOST_ANCESTORS: usize = 1 << 16;
/// The kernel's `PF_FORKNOEXEC`.
const HAS_NOT_EXECUTED: u64 = 0x40;

/// The daemon, as the author of what nobody asked for.
pub fn own() -> Arc<Origin> {
    describe("wardfs", std::process::id(), nix::unistd::geteuid().as_raw())
}

/// Describes a process that is not waiting for one of this daemon's mounts.
pub fn describe(agent: &str, pid: u32, uid: u32) -> Arc<Origin> {
    let actor = Actor { command: command(pid), ..without_command(agent, pid, uid) };
    Arc::new(Origin { actor, ..Origin::default() })
}

pub fn without_command(agent: &str, pid: u32, uid: u32) -> Actor {
    let exe = fs::read_link(format!("/proc/{pid}/exe")).ok();
    let exe = exe.map(|exe| RawPath::from(&exe).encoded().into_owned());
    Actor { agent: agent.to_owned(), pid, uid, exe, command: None }
}

/// It takes the process's mmap lock, which the process may hold until its request is answered.
pub fn command(pid: u32) -> Option<String> {
    let line =
        read_strings(pid, "cmdline", READ_COMMAND)?.trim_end_matches('\0').replace('\0', " ");
    let masked = mask(&line);
    Some(masked[..masked.floor_char_boundary(MAX_COMMAND)].to_owned())
        .filter(|line| !line.is_empty())
}

fn read_strings(pid: u32, file: &str, most: u64) -> Option<String> {
    let mut bytes = Vec::with_capacity(READ_COMMAND as usize);
    File::open(format!("/proc/{pid}/{file}")).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy_owned(bytes))
}

/// How a process was started. The texts are separated by NUL, and are not masked.
pub struct Startup {
    pub command: String,
    pub environment: String,
    pub ticks: u64,
}

impl Startup {
    /// None if it began earlier. Like `command`, it takes the process's mmap lock.
    pub fn since(pid: u32, earliest: u64) -> Option<Self> {
        let ticks =
            read_stat(&File::open(format!("/proc/{pid}/stat")).ok()?, |_, field| field(22))?;
        let read = |file| read_strings(pid, file, READ_STARTUP).unwrap_or_default();
        (ticks >= earliest).then(|| Self {
            command: read("cmdline"),
            environment: read("environ"),
            ticks,
        })
    }
}

/// In hundredths of a second, as `/proc` counts a process's start.
pub fn ticks_since_boot() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a value that outlives the call.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &raw mut now) };
    now.tv_sec as u64 * 100 + now.tv_nsec as u64 / 10_000_000
}

/// The program that has run a command, past any shells between the two.
pub fn caller_of(pid: u32) -> Option<u32> {
    const SHELLS: [&str; 7] = ["sh", "bash", "dash", "zsh", "fish", "busybox", "timeout"];
    nearest_ancestor(parent_of(pid)?, |pid| {
        let exe = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        !SHELLS.iter().any(|shell| exe.ends_with(shell))
    })
}

/// One of the first numbers in `/proc/PID/status`, which unlike `stat` waits for no `exec`.
pub fn status_field(thread: u32, name: &str) -> Option<u32> {
    let mut status = [0; 256];
    let length = File::open(format!("/proc/{thread}/status")).ok()?.read(&mut status).ok()?;
    let status = String::from_utf8_lossy(&status[..length]);
    status.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok())
}

/// What `gettid` returns in the thread itself.
pub fn id_in_own_namespace(thread: u32) -> Option<u32> {
    let status = read_strings(thread, "status", READ_STARTUP)?;
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().next_back()?.parse().ok()
}

pub fn parent_of(pid: u32) -> Option<u32> {
    status_field(pid, "PPid:")
}

/// The process itself counts. What the daemon started is not the work of whoever started it.
pub fn nearest_ancestor(pid: u32, is_wanted: impl Fn(u32) -> bool) -> Option<u32> {
    let (mut at, own, mut gone) = (pid, std::process::id(), None);
    for _ in 0..MOST_ANCESTORS {
        if is_wanted(at) {
            return Some(at);
        }
        at = match parent_of(at) {
            Some(parent) if parent == 0 || parent == own => break,
            Some(parent) => parent,
            // An ancestor has just ended, and its children have a new parent.
            None if at != pid && gone.replace(at) != Some(at) => pid,
            None => break,
        };
    }
    None
}

/// Notices, without taking the mmap lock, that a process has executed another program or ended.
pub enum Witness {
    /// An open `pagemap` is tied to one address space. While that lives, a misaligned read is
    /// refused; afterwards it reads nothing. That costs a tenth of reading `stat`.
    AddressSpace(File),
    /// A child that has not executed yet may be borrowing its parent's address space.
    Stat(File, Stat),
}

/// Reads `/proc/PID/stat`. `pick` gets the text up to the program's name, and the fields by number.
fn read_stat<T>(
    file: &File,
    pick: impl FnOnce(&str, &dyn Fn(usize) -> Option<u64>) -> Option<T>,
) -> Option<T> {
    let mut line = [0; 1024];
    let length = file.read_at(&mut line, 0).ok()?;
    let line = String::from_utf8_lossy(&line[..length]);
    let (name, fields) = line.rsplit_once(") ")?;
    pick(name, &|number| fields.split(' ').nth(number - 3)?.parse().ok())
}

pub struct ThreadStat(File);

impl ThreadStat {
    pub fn open(thread: u32) -> Option<Self> {
        File::open(format!("/proc/{thread}/task/{thread}/stat")).ok().map(Self)
    }

    /// Whether it is running, or waits for nothing but a core.
    pub fn is_runnable(&self) -> bool {
        let mut line = [0; 64];
        // The state follows the thread's name, which is in brackets.
        self.0.read_at(&mut line, 0).is_ok()
            && line.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" R"))
    }

    /// The core that the thread last ran on.
    pub fn core(&self) -> Option<usize> {
        read_stat(&self.0, |_, field| field(39)).map(|core| core as usize)
    }
}

/// The fields of `/proc/PID/stat` that executing changes.
#[derive(PartialEq)]
pub struct Stat {
    has_executed: bool,
    name: String,
    arguments_at: u64,
}

impl Stat {
    fn read(file: &File) -> Option<Self> {
        read_stat(file, |name, field| {
            let has_executed = field(9)? & HAS_NOT_EXECUTED == 0;
            Some(Self { has_executed, name: name.to_owned(), arguments_at: field(48)? })
        })
    }
}

impl Witness {
    pub fn of(pid: u32) -> Option<Self> {
        let file = File::open(format!("/proc/{pid}/stat")).ok()?;
        let stat = Stat::read(&file)?;
        let pagemap = stat.has_executed.then(|| File::open(format!("/proc/{pid}/pagemap")).ok());
        let quick = pagemap.flatten().map(Self::AddressSpace).filter(Self::sees_no_change);
        quick.or(Some(Self::Stat(file, stat)))
    }

    pub fn sees_no_change(&self) -> bool {
        match self {
            Self::AddressSpace(pagemap) => {
                pagemap.read_at(&mut [0], 0).is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL))
            }
            Self::Stat(file, known) => Stat::read(file).as_ref() == Some(known),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_running_thread_is_runnable_and_a_stopped_one_is_not() {
        assert!(ThreadStat::open(nix::unistd::gettid().as_raw() as u32).unwrap().is_runnable());
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let pid = nix::unistd::Pid::from_raw(child.id() as i32);
        nix::sys::signal::kill(pid, nix::sys::signal::SIGSTOP).unwrap();
        nix::sys::wait::waitpid(pid, Some(nix::sys::wait::WaitPidFlag::WUNTRACED)).unwrap();
        let is_runnable = ThreadStat::open(child.id()).unwrap().is_runnable();
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(!is_runnable);
    }
}
