//! Says which process, running which command, is behind a request.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, Sender};
use foldhash::HashMap;

use crate::attribution::Attribution;
use crate::audit::{Actor, Origin, mask};
use crate::path::RawPath;

const MAX_COMMAND: usize = 1024;
/// More is read than is kept, so that a secret which straddles the cut is still recognised.
const READ_COMMAND: u64 = 4 * MAX_COMMAND as u64;
const READ_STARTUP: u64 = 64 << 10;
const WAIT_FOR_COMMAND: Duration = Duration::from_millis(10);
/// A thread's id can pass to another process while its own lives on, but not this fast.
const TRUST_FOR: Duration = Duration::from_secs(1);
const MOST_KNOWN: usize = 64;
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

fn without_command(agent: &str, pid: u32, uid: u32) -> Actor {
    let exe = fs::read_link(format!("/proc/{pid}/exe")).ok();
    let exe = exe.map(|exe| RawPath::from(&exe).encoded().into_owned());
    Actor { agent: agent.to_owned(), pid, uid, exe, command: None }
}

/// It takes the process's mmap lock, which the process may hold until its request is answered.
fn command(pid: u32) -> Option<String> {
    let line =
        read_strings(pid, "cmdline", READ_COMMAND)?.trim_end_matches('\0').replace('\0', " ");
    let masked = mask(&line);
    Some(masked[..masked.floor_char_boundary(MAX_COMMAND)].to_owned())
        .filter(|line| !line.is_empty())
}

fn read_strings(pid: u32, file: &str, most: u64) -> Option<String> {
    let mut bytes = Vec::with_capacity(READ_COMMAND as usize);
    File::open(format!("/proc/{pid}/{file}")).ok()?.take(most).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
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
fn status_field(thread: u32, name: &str) -> Option<u32> {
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
enum Witness {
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

    /// The core that the thread last ran on.
    pub fn core(&self) -> Option<usize> {
        read_stat(&self.0, |_, field| field(39)).map(|core| core as usize)
    }
}

/// The fields of `/proc/PID/stat` that executing changes.
#[derive(PartialEq)]
struct Stat {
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
    fn of(pid: u32) -> Option<Self> {
        let file = File::open(format!("/proc/{pid}/stat")).ok()?;
        let stat = Stat::read(&file)?;
        let pagemap = stat.has_executed.then(|| File::open(format!("/proc/{pid}/pagemap")).ok());
        let quick = pagemap.flatten().map(Self::AddressSpace).filter(Self::sees_no_change);
        quick.or(Some(Self::Stat(file, stat)))
    }

    fn sees_no_change(&self) -> bool {
        match self {
            Self::AddressSpace(pagemap) => {
                pagemap.read_at(&mut [0], 0).is_err_and(|e| e.raw_os_error() == Some(libc::EINVAL))
            }
            Self::Stat(file, known) => Stat::read(file).as_ref() == Some(known),
        }
    }
}

type Command = Option<String>;

struct Known {
    origin: Arc<Origin>,
    witness: Option<Witness>,
    since: Instant,
    /// That of the attribution, when the origin was made.
    epoch: u64,
    /// The command, if it did not come in time.
    late: Option<Receiver<Command>>,
}

/// The callers of one mount, by thread id.
pub struct Processes {
    agent: String,
    attribution: Arc<Attribution>,
    known: HashMap<u32, Known>,
    reader: Option<Sender<(u32, Sender<Command>)>>,
}

impl Processes {
    pub fn new(agent: String, attribution: Arc<Attribution>) -> Self {
        Self { agent, attribution, known: HashMap::default(), reader: None }
    }

    /// Safe in a request's handler. `thread` is 0 for a caller in an unrelated PID namespace.
    pub fn identify(&mut self, thread: u32, uid: u32) -> Arc<Origin> {
        if let Some(known) = self.known.get_mut(&thread)
            && known.origin.actor.uid == uid
            && known.epoch == self.attribution.epoch()
            && known.since.elapsed() < TRUST_FOR
            && known.witness.as_ref().is_none_or(Witness::sees_no_change)
        {
            if let Some(command) = known.late.as_ref().and_then(|late| late.try_recv().ok()) {
                Arc::make_mut(&mut known.origin).actor.command = command;
                known.late = None;
                if self.attribution.has_moved(&known.origin) {
                    known.origin =
                        self.attribution.trace(known.origin.actor.clone(), thread).into();
                }
            }
            return known.origin.clone();
        }
        let mut known = self.meet(thread, uid);
        // An unchanged origin stays the same value, so that the journal need not repeat it.
        if let Some(old) = self.known.remove(&thread).filter(|old| old.origin == known.origin) {
            known.origin = old.origin;
        }
        if self.known.len() >= MOST_KNOWN {
            let oldest = self.known.iter().min_by_key(|(_, known)| known.since).map(|(id, _)| *id);
            oldest.map(|oldest| self.known.remove(&oldest));
        }
        self.known.entry(thread).or_insert(known).origin.clone()
    }

    fn meet(&mut self, thread: u32, uid: u32) -> Known {
        let pid = status_field(thread, "Tgid:").unwrap_or(thread);
        let witness = Witness::of(pid);
        let pending = self.ask_for_command(pid);
        let epoch = self.attribution.epoch();
        let mut origin = self.attribution.trace(without_command(&self.agent, pid, uid), thread);
        let (command, late) = match pending.recv_timeout(WAIT_FOR_COMMAND) {
            Ok(command) => (command, None),
            Err(_) => (None, Some(pending)),
        };
        origin.actor.command = command;
        if self.attribution.has_moved(&origin) {
            origin = self.attribution.trace(origin.actor, thread);
        }
        Known { origin: Arc::new(origin), witness, since: Instant::now(), epoch, late }
    }

    fn ask_for_command(&mut self, pid: u32) -> Receiver<Command> {
        let reader = self.reader.get_or_insert_with(|| {
            let (reader, questions) = channel::bounded::<(u32, Sender<Command>)>(MOST_KNOWN);
            let (agent, attribution) = (self.agent.clone(), self.attribution.clone());
            let answer_all = move || {
                for (pid, to) in questions {
                    let command = command(pid);
                    attribution.recognise(&agent, pid);
                    drop(to.send(command));
                }
            };
            drop(crate::threads::spawn("commands", answer_all));
            reader
        });
        let (answer, pending) = channel::bounded(1);
        drop(reader.try_send((pid, answer)));
        pending
    }
}
