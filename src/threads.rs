//! The daemon's threads, and where and how the scheduler runs them.

use std::sync::LazyLock;
use std::thread::{Builder, JoinHandle};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};
use parking_lot::Mutex;

use crate::error::Result;

/// The cores that the process was given.
static ALLOWED: LazyLock<CpuSet> =
    LazyLock::new(|| sched_getaffinity(Pid::this()).unwrap_or_default());
static BACKGROUND: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Starts a named thread. Unlike `std::thread::spawn`, it does not panic when there is no room.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // The new thread would inherit a follower's core and policy, with no watchdog to end them.
    if policy(gettid()) != policy(Pid::this()) {
        release(gettid());
    }
    Ok(Builder::new().name(name.to_owned()).spawn(run)?)
}

/// Starts a thread whose work no request waits for, and which [`share_core`] moves aside.
pub fn spawn_background(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    spawn(name, || {
        BACKGROUND.lock().push(gettid());
        run();
        BACKGROUND.lock().retain(|thread| *thread != gettid());
    })
}

fn policy(thread: Pid) -> i32 {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sched_getscheduler(thread.as_raw()) }
}

fn set_policy(thread: Pid, policy: i32) -> nix::Result<()> {
    // SAFETY: all zeros is a valid `sched_param`, and the call only reads it.
    Errno::result(unsafe { libc::sched_setscheduler(thread.as_raw(), policy, &std::mem::zeroed()) })
        .map(drop)
}

/// Whether a thread can come back from [`share_core`], which takes `CAP_SYS_NICE` or an
/// `RLIMIT_NICE` of 20. If not, the calling thread is left with the idle policy and should end.
pub fn may_share_cores() -> bool {
    let cores = (0..CpuSet::count()).filter(|&core| ALLOWED.is_set(core) == Ok(true)).count();
    cores > 1
        && policy(Pid::this()) == libc::SCHED_OTHER
        && set_policy(gettid(), libc::SCHED_IDLE).is_ok()
        && set_policy(gettid(), libc::SCHED_OTHER).is_ok()
}

/// Binds a thread to a core under the idle policy, and keeps the background threads off it.
pub fn share_core(thread: Pid, core: usize) -> nix::Result<()> {
    let (mut only, mut others) = (CpuSet::new(), *ALLOWED);
    ALLOWED.is_set(core)?.then_some(()).ok_or(Errno::EINVAL)?;
    only.set(core)?;
    others.unset(core)?;
    move_background(&others);
    sched_setaffinity(thread, &only)?;
    set_policy(thread, libc::SCHED_IDLE)
}

/// Undoes [`share_core`].
pub fn unshare_core(thread: Pid) {
    release(thread);
    move_background(&ALLOWED);
}

fn release(thread: Pid) {
    // These fail only for a thread that has ended.
    let _ = (set_policy(thread, libc::SCHED_OTHER), sched_setaffinity(thread, &ALLOWED));
}

fn move_background(cores: &CpuSet) {
    let threads = BACKGROUND.lock().clone();
    threads.into_iter().for_each(|thread| sched_setaffinity(thread, cores).unwrap_or_default());
}
