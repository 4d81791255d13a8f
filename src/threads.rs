//! The daemon's threads, and where and how the scheduler runs them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Builder, JoinHandle};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};
use parking_lot::Mutex;

use crate::error::Result;

static BACKGROUND: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// The cores that the process may use now. Its first thread is never bound to one.
fn allowed() -> CpuSet {
    sched_getaffinity(Pid::this()).unwrap_or_default()
}

/// Starts a named thread. Unlike `std::thread::spawn`, it does not panic when there is no room.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    // The new thread would inherit a follower's core and policy, with no watchdog to end them.
    if policy(gettid()) != policy(Pid::this()) || sched_getaffinity(gettid()) != Ok(allowed()) {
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

/// Maps on up to `most` threads, the caller's included, until the first error. The helpers have the
/// caller's cores and policy, so it is not for a thread that answers requests.
pub fn map_in_parallel<T: Sync, U: Send + Sync>(
    items: &[T],
    most: usize,
    map: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    if most <= 1 {
        return items.iter().map(map).collect();
    }
    let (results, next) =
        (Vec::from_iter(items.iter().map(|_| OnceLock::new())), AtomicUsize::new(0));
    let work = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            if results[index].get_or_init(|| map(item)).is_err() {
                next.store(items.len(), Ordering::Relaxed);
            }
        }
    };
    thread::scope(|scope| {
        // The caller does the share of a thread that cannot start.
        (1..cores().min(most)).for_each(|_| drop(Builder::new().spawn_scoped(scope, work)));
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// How many cores the calling thread may keep busy.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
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

/// Whether there is a second core, and nobody has chosen a policy for the daemon.
pub fn may_share_cores() -> bool {
    let allowed = allowed();
    let cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).count();
    cores > 1 && policy(Pid::this()) == libc::SCHED_OTHER
}

/// From now on, the calling thread runs when its core has nothing else to do.
pub fn take_idle_policy() -> nix::Result<()> {
    set_policy(gettid(), libc::SCHED_IDLE)
}

/// An idle thread waits 341 of its slices for each busy thread on its core, and so does the exit
/// of its process. Linux 6.12 and later grant a shorter slice, if asked before that policy is taken.
pub fn ask_for_shortest_slice() {
    // SAFETY: all zeros is a valid `sched_attr`, and the kernel keeps to the size that it is given.
    unsafe {
        let mut wish: libc::sched_attr = std::mem::zeroed();
        libc::syscall(libc::SYS_sched_getattr, 0, &raw mut wish, size_of_val(&wish), 0);
        wish.sched_runtime = 100_000;
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const wish, 0);
    }
}

/// It takes `CAP_SYS_NICE` or an `RLIMIT_NICE` of 20.
pub fn leave_idle_policy() -> nix::Result<()> {
    set_policy(gettid(), libc::SCHED_OTHER)
}

/// Binds threads to a core, and keeps the background threads off it.
pub fn share_core(threads: &[Pid], core: usize) -> nix::Result<()> {
    let (mut only, mut others) = (CpuSet::new(), allowed());
    others.is_set(core)?.ok_or(Errno::EINVAL)?;
    only.set(core)?;
    others.unset(core)?;
    move_background(&others);
    threads.iter().try_for_each(|thread| sched_setaffinity(*thread, &only))
}

/// Undoes [`share_core`], and the idle policy where that is allowed.
pub fn unshare_core(thread: Pid) {
    release(thread);
    move_background(&allowed());
}

fn release(thread: Pid) {
    // These fail only for a thread that has ended, or must keep its policy.
    let _ = (set_policy(thread, policy(Pid::this())), sched_setaffinity(thread, &allowed()));
}

fn move_background(cores: &CpuSet) {
    let threads = BACKGROUND.lock().clone();
    threads.into_iter().for_each(|thread| sched_setaffinity(thread, cores).unwrap_or_default());
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use super::*;
    use crate::error::{Error, Reason};

    #[test]
    fn a_parallel_map_keeps_the_order_of_its_items_and_errors() {
        let items = Vec::from_iter(0..10_000);
        let failing = |&item: &u32| match item {
            ..500 => Ok(item),
            _ => Err(Error::new(Reason::Io, item.to_string())),
        };
        for most in [0, 1, 4] {
            assert_eq!(map_in_parallel(&items, most, |item| Ok(*item)).unwrap(), items);
            assert_eq!(map_in_parallel(&items, most, failing).unwrap_err().to_string(), "500");
        }
    }

    #[test]
    fn a_parallel_map_uses_each_core() {
        let (arrived, began, cores) = (AtomicUsize::new(0), Instant::now(), cores());
        let meet = |(): &()| {
            arrived.fetch_add(1, Ordering::SeqCst);
            while arrived.load(Ordering::SeqCst) < cores && began.elapsed().as_secs() < 60 {
                thread::sleep(Duration::from_millis(1));
            }
            Ok(arrived.load(Ordering::SeqCst))
        };
        assert_eq!(map_in_parallel(&vec![(); cores], cores, meet).unwrap(), vec![cores; cores]);
    }
}
