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

#[test]
fn a_worker_follows_a_busy_caller_and_comes_back() {
    let ward = Sandbox::mounted("touch a");
    let daemon = ward.status().daemon_pid;
    let keep_busy = || (0..500).for_each(|_| drop(fs::File::open(ward.path("a")).unwrap()));
    // Whether the daemon may follow is whether any process of this user could come back.
    let may_follow = ward.try_sh_in(&ward.dir, "chrt -i 0 chrt -o 0 true && (($(nproc) > 1))");
    wait_until("the worker follows if it may", || {
        keep_busy();
        (idle_threads(daemon) > 0) == (may_follow.code == Some(0))
    });
    wait_until("the worker is back", || idle_threads(daemon) == 0);
}
