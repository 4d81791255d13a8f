//! Reclaiming beside writers, forks and snapshots, through kills and on a full disk.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use fastrand::Rng;
use nix::errno::Errno;
use parking_lot::Mutex;
use wardfs::api::SnapshotInfo;

use crate::faults::{disk::Disk, rounds};
use crate::harness::{Sandbox, assert_errno, noise, wait_until};

/// Few enough that contents come back just as they are being freed, and share chunks.
fn content(rng: &mut Rng) -> Vec<u8> {
    let pieces = (0..rng.usize(1..4)).map(|_| noise(rng.u64(..6), 64 << 10));
    let mut bytes = Vec::from_iter(pieces.flatten());
    bytes.truncate(rng.choice([100, 5000, 1 << 20]).unwrap());
    bytes
}

/// A workspace, a `REF:PATH` in it, and the bytes that it must show for good.
type Promise = (String, String, Vec<u8>);

/// Writes a file and has it kept in some way. None once the daemon has been killed.
fn work(ward: &Sandbox, name: &str, rng: &mut Rng) -> Option<Option<Promise>> {
    let run = |args: &[&str]| (ward.try_run(args).code == Some(0)).then_some(());
    let (bytes, unique) = (content(rng), format!("k{}", rng.u64(..)));
    fs::write(ward.path(name), &bytes).ok()?;
    assert!(fs::read(ward.path(name)).ok()? == bytes);
    match rng.u8(..6) {
        0 => run(&["snapshot", &unique])
            .map(|()| Some(("demo".into(), format!("{unique}:{name}"), bytes))),
        1 => run(&["fork", &unique]).map(|()| Some((unique, format!("@1:{name}"), bytes))),
        2 => run(&["fork", &unique])
            .and_then(|()| run(&["-w", &unique, "destroy", "--force"]))
            .map(|()| None),
        _ => Some(None),
    }
}

#[test]
fn gc_drops_no_reachable_byte_whenever_the_daemon_is_killed() {
    let ward = Sandbox::mounted("");
    let promises = Mutex::new(Vec::new());
    for round in rounds("WARDFS_GC_ROUNDS", 5) {
        let (daemon, is_killed) = (ward.status().daemon_pid, AtomicBool::new(false));
        let enough = promises.lock().len() + 3;
        thread::scope(|scope| {
            for (seed, name) in [(2 * round, "a"), (2 * round + 1, "b")] {
                let (ward, promises, is_killed) = (&ward, &promises, &is_killed);
                scope.spawn(move || {
                    let mut rng = Rng::with_seed(seed);
                    while !is_killed.load(Relaxed)
                        && let Some(promise) = work(ward, name, &mut rng)
                    {
                        promises.lock().extend(promise);
                    }
                    assert!(is_killed.load(Relaxed), "round {round}: a step failed");
                });
            }
            scope.spawn(|| {
                while !is_killed.load(Relaxed) {
                    let gc = ward.try_run(&["gc"]);
                    assert!(gc.code == Some(0) || is_killed.load(Relaxed), "{gc}");
                }
            });
            wait_until("there is enough to check", || promises.lock().len() >= enough);
            is_killed.store(true, Relaxed);
            ward.kill(daemon);
        });
        ward.mount();
        ward.run(&["gc"]);
        ward.assert_sound();
    }
    for (workspace, place, bytes) in promises.into_inner() {
        assert!(
            ward.try_run(&["-w", &workspace, "show", &place]).stdout == bytes,
            "{workspace} {place}"
        );
    }
}

#[test]
fn on_a_short_disk_automatic_snapshots_give_way_and_others_hold() {
    let ward = Disk::tmpfs(24);
    let settings = "workspace: {name: demo, root: ./root, lifecycle: {snapshot_interval: 1}}";
    fs::write(ward.dir.join("settings.yaml"), settings).unwrap();
    ward.run(&["create", "-c", "../settings.yaml"]);
    ward.mount();
    let write = |name: &str, seed| fs::write(ward.path(name), noise(seed, 1 << 20));
    write("built", 0).unwrap();
    ward.snapshot("asked");
    (1..50).for_each(|seed| write("built", seed).unwrap());
    let expiries = ward.events(&["--type", "expire"]);
    assert!(!expiries.is_empty() && expiries.iter().all(|event| event.text("reason") == "space"));
    assert!(ward.json_lines::<SnapshotInfo>(&["snapshots"]).len() > 5);

    let refusal = (100..200).map(|seed| write(&format!("f{seed}"), seed)).find(Result::is_err);
    assert_errno(refusal.unwrap(), Errno::ENOSPC);
    assert!(ward.try_run(&["show", "asked:built"]).stdout == noise(0, 1 << 20));
    ward.assert_sound();

    ward.fill_from_outside();
    ward.run(&["gc"]);
    ward.run(&["destroy", "--force"]);
    assert!(ward.free_bytes() > 12 << 20, "{}", ward.free_bytes());
    ward.run(&["-w", "demo", "verify"]);
}

#[test]
fn the_daemon_expires_snapshots_by_itself_and_says_why_others_stay() {
    let ward = Sandbox::configured("lifecycle: {keep_last: 1, keep_within: 0s}", "");
    ward.sh("wardfs snapshot held --pin; wardfs snapshot old; echo > a; wardfs rollback held; wardfs snapshot last");
    let reasons = || {
        let snapshots = ward.json_lines::<SnapshotInfo>(&["snapshots"]).into_iter();
        Vec::from_iter(snapshots.map(|snapshot| snapshot.kept))
    };
    wait_until("one has expired", || reasons().len() == 3);
    assert_eq!(reasons(), ["pinned", "reverses a rollback", "among the last"]);
    assert_eq!(ward.events(&["--type", "expire"])[0].actor.agent, "wardfs");
}
