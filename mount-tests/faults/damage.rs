//! Damage gives `EIO` for the files that it hits, never wrong bytes, and does not stop the store.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use sha2::{Digest, Sha256};
use wardfs::api::FsckReport;
use wardfs::audit::Verdict;

use super::contents;
use crate::harness::{Sandbox, assert_errno, noise};

const CHUNK: usize = 64 << 10;

fn stop(ward: &Sandbox) {
    ward.unmount();
    ward.run(&["stop"]);
}

/// A stopped store with `dir/victim` in the snapshot whose id is returned, in packs of its own.
fn store_with(victim: &[u8]) -> (Sandbox, String) {
    let ward = Sandbox::mounted("mkdir dir; seq 50000 > bystander");
    ward.remount();
    fs::write(ward.mnt.join("dir/victim"), victim).unwrap();
    let snapshot = ward.snapshot("held");
    stop(&ward);
    (ward, snapshot)
}

/// The pack that holds these bytes, and where.
fn find(ward: &Sandbox, bytes: &[u8]) -> (PathBuf, usize) {
    let within = |(path, pack): (PathBuf, Vec<u8>)| {
        Some((path, pack.windows(32).position(|window| window == &bytes[..32])?))
    };
    contents(&ward.store.join("packs")).into_iter().find_map(within).unwrap()
}

fn flip(path: &Path, offset: usize) {
    let mut bytes = fs::read(path).unwrap();
    bytes[offset] ^= 4;
    fs::write(path, bytes).unwrap();
}

fn truncate(path: &Path, length: usize) {
    File::options().write(true).open(path).unwrap().set_len(length as u64).unwrap();
}

/// Each problem's path, whether the live tree is hit, and which snapshots are.
fn findings(ward: &Sandbox) -> Vec<(String, bool, Vec<String>)> {
    let report = ward.try_run(&["--json", "fsck", "--full"]).exits(1);
    let problems = serde_json::from_str::<FsckReport>(&report).unwrap().problems.into_iter();
    problems.map(|p| (p.path.unwrap_or_default().to_string(), p.live, p.snapshots)).collect()
}

/// `harm` gets the place in a pack of the bytes that `target` picks for the file's content.
fn is_contained_and_heals(size: usize, target: fn(&[u8]) -> Vec<u8>, harm: fn(&Path, usize)) {
    let victim = noise(1, size);
    let (ward, snapshot) = store_with(&victim);
    let (pack, offset) = find(&ward, &target(&victim));
    harm(&pack, offset);

    ward.mount();
    for path in ["dir/victim", ".snapshots/held/dir/victim"] {
        assert_errno(fs::read(ward.mnt.join(path)).map(|bytes| bytes.len()), Errno::EIO);
    }
    ward.try_run(&["show", "held:dir/victim"]).exits(3);
    ward.sh("cmp bystander $ROOT/bystander; echo more > other; wardfs verify");
    ward.run(&["gc"]);
    assert_eq!(findings(&ward), [("dir/victim".into(), true, vec![snapshot])]);

    fs::write(ward.mnt.join("copy"), &victim).unwrap();
    ward.remount();
    assert!(fs::read(ward.mnt.join(".snapshots/held/dir/victim")).unwrap() == victim);
    ward.assert_sound();
}

fn middle(content: &[u8]) -> Vec<u8> {
    content[content.len() / 2..].to_vec()
}

fn branch(content: &[u8]) -> Vec<u8> {
    Sha256::digest(&content[..CHUNK]).to_vec()
}

#[test]
fn a_flipped_bit_in_a_small_file() {
    is_contained_and_heals(5000, middle, flip);
}

#[test]
fn a_flipped_bit_in_a_large_write() {
    is_contained_and_heals(5 * CHUNK, middle, flip);
}

#[test]
fn a_flipped_bit_in_a_branch() {
    is_contained_and_heals(5 * CHUNK, branch, flip);
}

#[test]
fn a_truncated_pack() {
    is_contained_and_heals(5 * CHUNK, middle, truncate);
}

#[test]
fn a_missing_pack() {
    is_contained_and_heals(5 * CHUNK, middle, |pack, _| fs::remove_file(pack).unwrap());
}

#[test]
fn a_write_onto_damage_neither_stops_the_store_nor_invents_bytes() {
    for (size, target) in
        [(5000, middle as fn(&[u8]) -> _), (5 * CHUNK, middle), (5 * CHUNK, branch)]
    {
        let victim = noise(1, size);
        let (ward, _) = store_with(&victim);
        let (pack, offset) = find(&ward, &target(&victim));
        flip(&pack, offset);
        ward.mount();
        let path = ward.mnt.join("dir/victim");
        let file = File::options().write(true).open(&path).unwrap();
        file.write_all_at(b"patch", size as u64 / 2 - 100).unwrap();
        file.sync_all().unwrap();
        drop(file);
        ward.sh("echo more > other; wardfs snapshot");
        ward.run(&["gc"]);
        ward.remount();
        assert_errno(fs::read(&path).map(|bytes| bytes.len()), Errno::EIO);

        ward.sh("echo anew > dir/victim");
        ward.remount();
        assert_eq!(ward.sh("cat dir/victim other"), "anew\nmore\n");
        assert!(findings(&ward).iter().all(|(path, live, _)| path == "dir/victim" && !live));
    }
}

#[test]
fn fsck_names_a_live_file_by_its_present_path() {
    let victim = noise(1, 5000);
    let (ward, snapshot) = store_with(&victim);
    let (pack, offset) = find(&ward, &victim);
    flip(&pack, offset);
    ward.mount();
    ward.sh("mv dir moved");
    assert_eq!(findings(&ward), [("moved/victim".into(), true, vec![snapshot])]);
}

#[test]
fn an_edit_waits_for_an_index_that_cannot_be_read_just_now() {
    const PAGE: usize = 4096;
    let victim = noise(1, 5000);
    let (ward, _) = store_with(&victim);
    let database = ward.store.join("store.db");
    let query = "SELECT rootpage - 1 FROM sqlite_schema WHERE name = 'chunks'";
    let page: usize = rusqlite::Connection::open(&database)
        .unwrap()
        .query_one(query, [], |row| row.get(0))
        .unwrap();
    let good = fs::read(&database).unwrap()[page * PAGE..][..PAGE].to_vec();
    let put = |bytes: &[u8]| {
        let file = File::options().write(true).open(&database).unwrap();
        file.write_all_at(bytes, (page * PAGE) as u64).unwrap();
    };
    put(&[0; PAGE]);
    ward.mount();
    let daemon = ward.status().daemon_pid;
    ward.sh("printf more >> dir/victim; fails wardfs status");
    ward.kill(daemon);

    put(&good);
    ward.mount();
    assert!(fs::read(ward.mnt.join("dir/victim")).unwrap() == [&victim[..], b"more"].concat());
    ward.assert_sound();
}

fn work_goes_on_and_verify_tells(harm: impl Fn(&Path)) {
    let ward = Sandbox::mounted("echo one > file");
    ward.sh("touch f{1..100}");
    let record = ward.status().audit_db;
    stop(&ward);
    harm(record.as_path());
    let assert_broken = || {
        let verdict = ward.try_run(&["--json", "verify"]).exits(1);
        assert!(serde_json::from_str::<Verdict>(&verdict).unwrap().first_bad_seq.is_some());
    };
    assert_broken();

    ward.mount();
    ward.sh("echo two >> file; wardfs snapshot; wardfs gc");
    ward.remount();
    assert_eq!(ward.sh("cat file"), "one\ntwo\n");
    assert_broken();
    ward.try_run(&["fsck", "--full"]).exits(1);
    assert_eq!(ward.events(&["--type", "write", "--path", "file"]).len(), 1);
}

#[test]
fn a_deleted_record() {
    work_goes_on_and_verify_tells(|record| fs::remove_file(record).unwrap());
}

#[test]
fn a_truncated_record() {
    work_goes_on_and_verify_tells(|record| truncate(record, 6000));
}

#[test]
fn an_overwritten_record() {
    work_goes_on_and_verify_tells(|record| fs::write(record, noise(1, 50_000)).unwrap());
}

#[test]
fn a_record_with_a_bad_byte_in_its_header() {
    const SCHEMA_FORMAT: u64 = 47;
    work_goes_on_and_verify_tells(|record| {
        File::options()
            .write(true)
            .open(record)
            .unwrap()
            .write_all_at(&[9], SCHEMA_FORMAT)
            .unwrap();
    });
}

#[test]
fn a_record_without_one_of_its_tables() {
    work_goes_on_and_verify_tells(|record| {
        rusqlite::Connection::open(record).unwrap().execute_batch("DROP TABLE texts").unwrap();
    });
}

#[test]
fn gc_spares_the_chunks_beneath_a_damaged_branch() {
    let victim = noise(1, 5 * CHUNK);
    let (ward, _) = store_with(&victim);
    let (pack, offset) = find(&ward, &branch(&victim));
    flip(&pack, offset);
    ward.run(&["gc"]);
    flip(&pack, offset);
    ward.mount();
    assert!(fs::read(ward.mnt.join("dir/victim")).unwrap() == victim);
    ward.assert_sound();
}
