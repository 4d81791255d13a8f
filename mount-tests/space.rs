//! The store grows with what changed, not with what was touched.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};

use crate::harness::{Sandbox, noise};

/// The bytes that contents take on disk, once all so far is saved.
fn stored(ward: &Sandbox) -> u64 {
    ward.status();
    let packs = fs::read_dir(ward.store.join("packs")).unwrap();
    packs.map(|pack| pack.unwrap().metadata().unwrap().blocks() * 512).sum()
}

#[test]
fn each_version_of_an_appended_file_stores_about_what_it_adds() {
    let ward = Sandbox::mounted("touch log");
    let lines = noise(1, 2000 * 100);
    let mut versions = Vec::new();
    for (index, line) in lines.chunks(100).enumerate() {
        File::options().append(true).open(ward.path("log")).unwrap().write_all(line).unwrap();
        if index % 333 == 0 {
            versions.push((ward.snapshot("step"), 100 * (index + 1)));
        }
    }
    assert!(stored(&ward) < 1 << 20, "{} bytes", stored(&ward));
    ward.run(&["gc"]);
    ward.remount();
    for (id, length) in versions {
        assert!(fs::read(ward.path(format!(".snapshots/{id}/log"))).unwrap() == lines[..length]);
    }
    assert!(fs::read(ward.path("log")).unwrap() == lines);
    ward.assert_sound();
}

#[test]
fn a_stream_of_pages_is_stored_once_and_a_one_byte_edit_adds_little() {
    let ward = Sandbox::mounted("");
    let (bytes, mut file) = (noise(2, 40 << 20), File::create(ward.path("large")).unwrap());
    bytes.chunks(8192).for_each(|pages| file.write_all(pages).unwrap());
    ward.snapshot("written");
    let before = stored(&ward);
    assert!((40 << 20..44 << 20).contains(&before), "{before} bytes");

    file.write_all_at(&[!bytes[20_000_000]], 20_000_000).unwrap();
    ward.snapshot("edited");
    assert!(stored(&ward) - before < 128 << 10);
}

#[test]
fn a_second_workspace_with_the_same_files_stores_no_contents() {
    let ward = Sandbox::mounted("head -c 3000000 /dev/urandom > large; seq 9999 > small");
    let before = stored(&ward);
    ward.sh_in(&ward.root, "cp -a . ../copy; wardfs create second --from ../copy");
    assert_eq!(stored(&ward), before);
}

#[test]
fn versions_between_snapshots_are_reclaimed_past_their_budget() {
    let ward = Sandbox::mounted("");
    ward.sh("echo kept > a; wardfs snapshot kept; echo passing > a");
    let passing = format!("@{}:a", ward.status().summary.head_seq);
    assert_eq!(ward.run(&["show", &passing]), "passing\n");
    // Reserving counts as data without writing any, so the budget is spent at no cost.
    let is_reclaimed = || {
        ward.sh("echo later > a; fallocate -l 300M large; rm large");
        // No one daemon sees a whole budget spent.
        ward.remount();
        ward.try_run(&["show", &passing]).stderr.contains("reclaimed")
    };
    crate::harness::wait_until("the version is reclaimed", is_reclaimed);
    assert_eq!(ward.run(&["show", "kept:a"]), "kept\n");
    ward.assert_sound();
}
