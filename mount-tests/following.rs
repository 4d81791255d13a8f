//! The worker takes the idle policy only while it follows a busy caller.

use std::fs;

use crate::harness::{Sandbox, wait_until};

/// How many of the daemon's threads have the idle policy.
fn idle_threads(daemon: u32) -> usize {
    let threads = fs::read_dir(format!("/proc/{daemon}/task")).unwrap().flatten();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    let policy = |stat: &String| stat.rsplit_once(") ")?.1.split(' ').nth(41 - 3)?.parse().ok();
    stats.filter(|stat| policy(stat) == Some(libc::SCHED_IDLE)).count()
}

/// Whether it follows at all depends on the machine's load, so the benchmark shows that.
#[test]
fn no_thread_keeps_the_idle_policy_after_a_busy_caller_has_stopped() {
    let ward = Sandbox::mounted("touch a");
    let daemon = ward.status().daemon_pid;
    for _ in 0..10 {
        (0..500).for_each(|_| drop(fs::File::open(ward.path("a")).unwrap()));
        wait_until("the worker is back", || idle_threads(daemon) == 0);
    }
}
