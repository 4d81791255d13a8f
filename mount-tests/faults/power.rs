//! After a power loss the workspace is an earlier state that holds all that was synced.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::disk::Disk;
use super::worker::{Worker, events_after};
use super::{contents, rounds};
use crate::harness::{Sandbox, noise, wait_until};

const NEVER: u32 = u32::MAX;

fn mounted_on_ext4() -> Disk {
    let ward = Disk::ext4(128);
    ward.create("mkdir a b; seq 30000 > large");
    ward.mount();
    ward
}

fn power_cycle(ward: &Disk, daemon: u32) {
    ward.kill(daemon);
    // The dead mount would not have outlived the machine.
    ward.sudo("umount --lazy --no-canonicalize \"$MNT\"");
    ward.reboot();
    ward.mount();
}

#[test]
fn a_cut_at_any_moment_leaves_an_earlier_state_with_all_that_was_synced() {
    let (mut lost, mut oldest_lost) = (0, Duration::ZERO);
    let rounds = rounds("WARDFS_POWER_ROUNDS", 6);
    for rounds in rounds.chunks(6) {
        let ward = mounted_on_ext4();
        for &round in rounds {
            let mut rng = Rng::with_seed(round);
            let status = ward.status();
            let (sync_every, collects) = ([40, NEVER, 200][round as usize % 3], round % 2 == 0);
            let mut workers = ["a", "b"].map(|name| Worker::new(&ward, name, rng.u64(..)));
            let [is_cutting, is_cut] = [(); 2].map(|()| AtomicBool::new(false));
            let goes_on = |worked: bool| {
                assert!(worked || is_cutting.load(Relaxed), "a failure before the cut");
                worked && !is_cut.load(Relaxed)
            };
            let mut synced = [0; 2];
            thread::scope(|scope| {
                for (worker, synced) in workers.iter_mut().zip(&mut synced) {
                    scope.spawn(|| {
                        while goes_on(worker.step(sync_every).is_ok()) {
                            // ext4 can report success for an fsync that its shutdown has overtaken.
                            if !is_cutting.load(Relaxed) {
                                *synced = worker.synced;
                            }
                            thread::sleep(Duration::from_micros(500));
                        }
                    });
                }
                scope.spawn(|| while collects && goes_on(ward.try_run(&["gc"]).code == Some(0)) {});
                thread::sleep(Duration::from_millis(rng.u64(..1400)));
                is_cutting.store(true, Relaxed);
                ward.cut_off();
                is_cut.store(true, Relaxed);
            });
            power_cycle(&ward, status.daemon_pid);

            println!("round {round}");
            let events = events_after(&ward, status.summary.head_seq);
            for (worker, synced) in workers.into_iter().zip(synced) {
                let times = worker.acknowledged.clone();
                let gone = times.get(worker.survivors(&events, synced)..).unwrap_or_default();
                lost += gone.len();
                oldest_lost =
                    oldest_lost.max(gone.last().map_or(Duration::ZERO, |last| *last - gone[0]));
            }
            ward.assert_sound();
        }
    }
    println!("{} cuts lost {lost} unsynced steps, over at most {oldest_lost:?}", rounds.len());
    assert!(lost > 0, "the cuts took nothing, so they prove nothing");
}

#[test]
fn what_nobody_syncs_reaches_the_disk_by_itself() {
    let ward = mounted_on_ext4();
    let status = ward.status();
    let mut worker = Worker::new(&ward, "a", 1);
    (0..200).for_each(|_| worker.step(NEVER).unwrap());
    // Well short of the half minute after which the kernel would write it out.
    thread::sleep(Duration::from_secs(4));
    ward.cut_off();
    power_cycle(&ward, status.daemon_pid);
    worker.survivors(&events_after(&ward, status.summary.head_seq), 200);
    ward.assert_sound();
}

#[test]
fn a_disk_that_fails_gives_eio_and_keeps_what_was_synced() {
    let ward = mounted_on_ext4();
    let status = ward.status();
    let mut worker = Worker::new(&ward, "a", 2);
    (0..200).for_each(|_| worker.step(20).unwrap());
    let open = fs::File::create(ward.mnt.join("open")).unwrap();
    ward.cut_off();

    assert_eq!(worker.until_it_fails(20).raw_os_error(), Some(libc::EIO));
    assert_eq!(open.sync_all().unwrap_err().raw_os_error(), Some(libc::EIO));
    drop(open);
    ward.sh("fails mkdir unrecorded; fails rm large; test -e large");
    let refused = ward.try_run(&["snapshot"]);
    refused.exits(3);
    assert!(
        ["Input/output error", "I/O error"].iter().any(|it| refused.stderr.contains(it)),
        "{refused}"
    );

    power_cycle(&ward, status.daemon_pid);
    let synced = worker.synced;
    worker.survivors(&events_after(&ward, status.summary.head_seq), synced);
    ward.sh("test ! -e unrecorded; cmp large $ROOT/large");
    ward.assert_sound();
}

/// A disk may keep any part of what was not synced, in any order.
fn mangle(bytes: &mut Vec<u8>, synced: usize, rng: &mut Rng) {
    let from = rng.usize(synced..bytes.len());
    let to = bytes.len().min(from + rng.usize(1..8192));
    match rng.u8(..6) {
        0 => bytes.truncate(synced),
        1 => bytes.truncate(from),
        2 => bytes[from..].fill(0),
        3 => bytes[from..to].fill(0),
        4 => bytes[from..to].copy_from_slice(&noise(rng.u64(..), to - from)),
        _ => {}
    }
}

#[test]
fn torn_zeroed_and_dropped_tails_leave_an_earlier_state() {
    let mut rng = Rng::with_seed(0);
    let mut shortened = 0;
    for rounds in rounds("WARDFS_TEAR_ROUNDS", 15).chunks(15) {
        let ward = Sandbox::mounted("mkdir a");
        for _ in rounds {
            wait_until("a round ends before its checkpoint", || {
                tear_round(&ward, &mut rng).inspect(|lost| shortened += lost).is_some()
            });
        }
    }
    assert!(shortened > 0, "no tail was lost, so this proves nothing");
}

/// Returns how many steps were lost, or `None` if a checkpoint left no tail to damage.
fn tear_round(ward: &Sandbox, rng: &mut Rng) -> Option<usize> {
    let head = ward.status().summary.head_seq;
    let mut worker = Worker::new(ward, "a", rng.u64(..));
    (0..20).for_each(|_| worker.step(NEVER).unwrap());
    let daemon = ward.status().daemon_pid;
    let synced = contents(&ward.store);
    (0..60).for_each(|_| worker.step(NEVER).unwrap());
    ward.kill(daemon);

    let (tails, databases): (Vec<_>, Vec<_>) = contents(&ward.store)
        .into_iter()
        .filter(|(path, bytes)| synced.get(path) != Some(bytes))
        .partition(|(path, _)| {
            path.extension().is_some_and(|kind| kind == "log" || kind == "pack")
        });
    for (path, mut bytes) in tails.into_iter().filter(|_| databases.is_empty()) {
        match synced.get(&path) {
            None if bytes.is_empty() || rng.u8(..4) == 0 => fs::remove_file(path).unwrap(),
            before => {
                mangle(&mut bytes, before.map_or(0, Vec::len), rng);
                fs::write(path, bytes).unwrap();
            }
        }
    }
    ward.mount();
    let survivors = worker.survivors(&events_after(ward, head), 20);
    ward.assert_sound();
    databases.is_empty().then_some(80 - survivors)
}
