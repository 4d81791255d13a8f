//! Reading and writing: offsets, truncation, holes and mappings.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{Whence, lseek};

use crate::harness::{Mapping, Sandbox, assert_errno, noise};

const MIB: i64 = 1 << 20;

#[test]
fn edits_across_chunks_read_back_from_the_disk() {
    let ward = Sandbox::mounted("");
    let mut expected = noise(1, 3_000_000);
    fs::write(ward.path("a"), &expected).unwrap();
    for (offset, length) in [(0, 1), (65_530, 12), (1_000_000, 200_000), (2_999_999, 1)] {
        let patch = noise(offset as u64, length);
        ward.open("a").write_all_at(&patch, offset as u64).unwrap();
        expected[offset..][..length].copy_from_slice(&patch);
    }
    ward.remount();
    assert!(fs::read(ward.path("a")).unwrap() == expected);
}

#[test]
fn what_was_truncated_does_not_come_back() {
    let ward = Sandbox::mounted("seq 100000 > a");
    ward.sh("truncate -s 4 a; truncate -s 200000 a");
    ward.remount();
    assert!(ward.read("a") == format!("1\n2\n{}", "\0".repeat(199_996)));
}

#[test]
fn appends_through_two_handles_interleave() {
    let ward = Sandbox::mounted("echo 0 > a");
    let mut handles = [(); 2].map(|()| File::options().append(true).open(ward.path("a")).unwrap());
    for line in 1..=4 {
        writeln!(handles[line % 2], "{line}").unwrap();
    }
    assert_eq!(ward.read("a"), "0\n1\n2\n3\n4\n");
}

#[test]
fn a_sparse_file_takes_no_room_and_tells_its_holes() {
    let ward = Sandbox::mounted("");
    let (middle, size) = (1024 * MIB, 100 * 1024 * MIB);
    let file = File::create(ward.path("a")).unwrap();
    file.write_all_at(&noise(1, MIB as usize), middle as u64).unwrap();
    file.set_len(size as u64).unwrap();
    let check = |file: File| {
        assert_eq!(lseek(&file, 0, Whence::SeekHole), Ok(0));
        assert_eq!(lseek(&file, 0, Whence::SeekData), Ok(middle));
        assert_eq!(lseek(&file, middle, Whence::SeekHole), Ok(middle + MIB));
        assert_errno(lseek(&file, middle + MIB, Whence::SeekData), Errno::ENXIO);
        assert_eq!(file.metadata().unwrap().blocks() * 512, MIB as u64);
    };
    check(file);
    ward.remount();
    check(ward.open("a"));
    let stored: i64 = ward.sh(r#"du -sb "$WARDFS_HOME/packs" | cut -f1"#).trim().parse().unwrap();
    assert!(stored < 2 * MIB, "the packs hold {stored} bytes");
}

#[test]
fn fallocate_extends_and_punches() {
    let ward = Sandbox::mounted("");
    let mut expected = noise(1, 3 * MIB as usize);
    fs::write(ward.path("a"), &expected).unwrap();
    let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
    fallocate(ward.open("a"), punch, MIB, MIB).unwrap();
    fallocate(ward.open("a"), FallocateFlags::empty(), 0, 4 * MIB).unwrap();
    expected[MIB as usize..][..MIB as usize].fill(0);
    expected.resize(4 * MIB as usize, 0);
    ward.remount();
    assert!(fs::read(ward.path("a")).unwrap() == expected);
}

#[test]
fn a_shared_mapping_agrees_with_reads_and_writes() {
    let ward = Sandbox::mounted("truncate -s 200000 a");
    let mut mapping = Mapping::of(&ward.open("a"));
    mapping.write(65_533, b"mapped");
    assert_eq!(ward.sh("tr -d '\\0' < a; printf plain | dd of=a conv=notrunc"), "mapped");
    assert_eq!(mapping.read(0, 5), b"plain");
    drop(mapping);
    ward.remount();
    assert_eq!(ward.sh("tr -d '\\0' < a"), "plainmapped");
}

#[test]
fn a_program_runs_from_the_mount() {
    let ward = Sandbox::mounted("");
    assert_eq!(ward.sh("cp /bin/bash shell; ./shell -c 'rm shell; echo ran'"), "ran\n");
}
