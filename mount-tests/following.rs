//! The worker shares a busy caller's core only while that caller is busy.
//!
//! Whether it follows at all depends on the machine's load, so the benchmark shows that.

use std::fs;
use std::os::unix::fs::FileExt;

use nix::sched::sched_getaffinity;
use nix::unistd::Pid;

use crate::harness::{Sandbox, wait_until};

/// The names of the daemon's threads that have the idle policy, or not all of its cores.
fn set_apart(daemon: u32) -> Vec<String> {
    let cores = sched_getaffinity(Pid::from_raw(daemon as i32));
    let describe = |stat: String| {
        let ((id, name), rest) = stat
            .rsplit_once(") ")
            .and_then(|(head, rest)| head.split_once(" (").zip(Some(rest)))?;
        let is_idle = rest.split(' ').nth(41 - 3)?.parse() == Ok(libc::SCHED_IDLE);
        let is_bound = sched_getaffinity(Pid::from_raw(id.parse().ok()?)) != cores;
        (is_idle || is_bound).then(|| format!("{name}{}", if is_bound { " bound" } else { "" }))
    };
    let threads = fs::read_dir(format!("/proc/{daemon}/task")).unwrap().flatten();
    let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    stats.filter_map(describe).collect()
}

/// Each answer is checked, and nothing stays on one core or idle but the courier.
fn work_in_bursts(ward: &Sandbox) {
    let daemon = ward.status().daemon_pid;
    let file = fs::File::create(ward.path("a")).unwrap();
    for burst in 0..10 {
        for length in burst * 300 + 1..=(burst + 1) * 300 {
            file.write_all_at(b"x", length - 1).unwrap();
            assert_eq!(ward.open("a").metadata().unwrap().len(), length);
        }
        wait_until("the worker is back", || set_apart(daemon).iter().all(|name| name == "courier"));
    }
}

fn mounted_without_the_right_to_leave_the_idle_policy() -> Sandbox {
    let ward = Sandbox::new();
    let script = r#"[ "$(id -u)" != 0 ] || drop='setpriv --bounding-set=-sys_nice'
        prlimit --nice=0 $drop wardfs create demo --from ."#;
    ward.sh_in(&ward.root, script);
    ward.mount();
    ward
}

#[test]
fn the_worker_is_as_it_was_after_a_busy_caller_has_stopped() {
    work_in_bursts(&Sandbox::mounted(""));
}

#[test]
fn an_ordinary_users_daemon_gives_the_idle_policy_to_the_courier_alone() {
    let ward = mounted_without_the_right_to_leave_the_idle_policy();
    let daemon = ward.status().daemon_pid;
    let has_cores = std::thread::available_parallelism().unwrap().get() > 1;
    wait_until("there is a courier", || {
        work_in_bursts(&ward);
        set_apart(daemon) == ["courier"] || !has_cores
    });
    ward.assert_sound();
}

#[test]
fn no_reply_is_lost_or_mixed_up_when_callers_come_and_go_on_busy_cores() {
    let ward = mounted_without_the_right_to_leave_the_idle_policy();
    ward.sh(r#"
        count() { for i in $(seq $2); do echo $i >> $1; done; seq $2 | cmp - $1; }
        count lone 4000 & lone=$!
        for round in 1 2 3 4 5; do
            for hog in 1 2 3; do timeout 0.1 sh -c 'while :; do :; done' & done
            count short$round 100 || exit 1
            sleep 0.15
        done
        wait $lone"#);
    ward.assert_sound();
}

#[test]
fn a_daemon_that_is_moved_to_one_core_stays_there() {
    let ward = Sandbox::mounted("");
    let daemon = ward.status().daemon_pid;
    work_in_bursts(&ward);
    let core = nix::sched::sched_getcpu().unwrap();
    // A thread that ends meanwhile makes it fail.
    ward.sh(&format!("until taskset -acp {core} {daemon}; do :; done"));
    let given = sched_getaffinity(Pid::from_raw(daemon as i32));
    work_in_bursts(&ward);
    assert_eq!(sched_getaffinity(Pid::from_raw(daemon as i32)), given);
}
