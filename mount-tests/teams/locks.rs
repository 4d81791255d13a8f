//! Locks that exclude across the mounts of a workspace with agents.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use super::pair;
use crate::harness::{Sandbox, wait_until};

fn two() -> (Sandbox, PathBuf) {
    pair("agents: {a: {}, b: {}}", "echo 0 > f; touch g")
}

fn open(path: impl AsRef<Path>) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

/// A length of 0 means the rest of the file.
fn range(kind: i32, start: i64, length: i64) -> libc::flock {
    libc::flock { l_type: kind as i16, l_whence: 0, l_start: start, l_len: length, l_pid: 0 }
}

fn is_waiting_in_fuse(thread: impl std::fmt::Display) -> bool {
    let call = fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap_or_default();
    [libc::SYS_flock, libc::SYS_fcntl].iter().any(|number| call.starts_with(&format!("{number} ")))
}

#[test]
fn flock_excludes_across_views_until_the_last_descriptor_is_closed() {
    let (ward, b) = two();
    let [mine, theirs] = [&ward.mnt, &b].map(|top| File::open(top.join("f")).unwrap());
    mine.lock_shared().unwrap();
    theirs.try_lock_shared().unwrap();
    theirs.unlock().unwrap();
    mine.try_lock().unwrap();
    drop(mine.try_clone().unwrap());
    assert!(matches!(theirs.try_lock_shared(), Err(TryLockError::WouldBlock)));
    drop(mine);
    theirs.lock().unwrap();
    ward.sh("fails flock -n f true; flock -n g true");
}

#[test]
fn fcntl_locks_cover_ranges_and_end_with_any_close() {
    let (ward, b) = two();
    let (mine, theirs) = (open(ward.path("f")), File::open(b.join("f")).unwrap());
    let share =
        |start, length| fcntl(&theirs, FcntlArg::F_SETLK(&range(libc::F_RDLCK, start, length)));
    fcntl(&mine, FcntlArg::F_SETLK(&range(libc::F_WRLCK, 10, 10))).unwrap();
    assert_eq!((share(0, 10), share(19, 5)), (Ok(0), Err(Errno::EAGAIN)));
    let mut found = range(libc::F_RDLCK, 0, 0);
    fcntl(&theirs, FcntlArg::F_GETLK(&mut found)).unwrap();
    assert_eq!((found.l_start, found.l_len, found.l_pid as u32), (10, 10, std::process::id()));
    drop(File::open(ward.path("f")).unwrap());
    assert_eq!(share(19, 5), Ok(0));

    fcntl(&mine, FcntlArg::F_OFD_SETLK(&range(libc::F_WRLCK, 50, 1))).unwrap();
    drop(File::open(ward.path("f")).unwrap());
    assert_eq!(share(50, 1), Err(Errno::EAGAIN));
    drop(mine);
    fcntl(&theirs, FcntlArg::F_SETLKW(&range(libc::F_RDLCK, 50, 1))).unwrap();
}

#[test]
fn a_waiter_stalls_nothing_and_can_be_interrupted() {
    let (ward, b) = two();
    let held = File::open(ward.path("f")).unwrap();
    held.lock().unwrap();
    let mut waiter = ward.spawn_in(&b, "exec 9< f; echo $$; exec flock 9");
    let pid = waiter.line();
    wait_until("it waits", || is_waiting_in_fuse(&pid));
    ward.sh_in(
        &b,
        "echo meanwhile > g; fails flock -w 0.1 f true; fails timeout -s KILL 0.1 flock f true",
    );
    held.unlock().unwrap();
    waiter.finish();
    held.lock().unwrap();
}

#[test]
fn a_deadlock_is_refused() {
    let (ward, b) = two();
    let (my_f, their_g) = (open(ward.path("f")), open(b.join("g")));
    let (my_g, their_f) = (File::open(ward.path("g")).unwrap(), File::open(b.join("f")).unwrap());
    let wait = |file, kind| fcntl(file, FcntlArg::F_SETLKW(&range(kind, 0, 0)));
    wait(&my_f, libc::F_WRLCK).unwrap();
    wait(&their_g, libc::F_WRLCK).unwrap();
    // Whichever of the two asks last is refused, and lets the other through.
    let cross = |wanted, own| {
        wait(wanted, libc::F_RDLCK).inspect_err(|_| assert_eq!(wait(own, libc::F_UNLCK), Ok(0)))
    };
    let outcomes = thread::scope(|scope| {
        let theirs = scope.spawn(|| cross(&their_f, &their_g));
        [cross(&my_g, &my_f), theirs.join().unwrap()]
    });
    assert!(outcomes.contains(&Ok(0)) && outcomes.contains(&Err(Errno::EDEADLK)), "{outcomes:?}");
}

#[test]
fn writers_that_take_turns_by_a_lock_lose_no_update() {
    let (ward, b) = two();
    thread::scope(|scope| {
        for top in [&ward.mnt, &b] {
            scope.spawn(|| {
                for _ in 0..100 {
                    let file = open(top.join("f"));
                    file.lock().unwrap();
                    let count: u32 =
                        std::io::read_to_string(&file).unwrap().trim().parse().unwrap();
                    let next = (count + 1).to_string();
                    std::os::unix::fs::FileExt::write_all_at(&file, next.as_bytes(), 0).unwrap();
                }
            });
        }
    });
    assert_eq!(ward.read("f").trim(), "200");
    ward.sh("exec 9> g; flock 9; cd ../b; exec 8> g; fails flock -n 8");
}

#[test]
fn a_mount_that_is_cut_off_loses_its_locks() {
    let (ward, b) = two();
    let held = File::open(b.join("f")).unwrap();
    held.lock().unwrap();
    ward.sh("fails flock -n f true");
    ward.sudo("umount --force --lazy b");
    ward.sh("flock f true");
}

#[test]
fn sqlite_works_within_one_view() {
    let (ward, _) = two();
    let rows = ward.sh(r#"sqlite3 db 'PRAGMA journal_mode=WAL; CREATE TABLE t(n)' > /dev/null
        add() { for n in {1..15}; do sqlite3 -cmd '.timeout 20000' db "INSERT INTO t VALUES ($n)"; done; }
        add & other=$!
        add; wait $other; sqlite3 db 'SELECT count(*) FROM t'"#);
    assert_eq!(rows, "30\n");
}
