//! A deleted file that nothing uses any more does not stay.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use wardfs::api::GcReport;

use crate::harness::{Sandbox, noise, wait_until};

const CHUNKS: u64 = 64;

fn contents() -> Vec<u8> {
    noise(1, CHUNKS as usize * (64 << 10))
}

fn assert_deleting_frees(sandbox: &Sandbox, path: &Path) {
    fs::remove_file(path).unwrap();
    let mut freed = 0;
    // The kernel releases and forgets a file in the background.
    wait_until("gc frees the file", || {
        freed += sandbox.json::<GcReport>(&["gc"]).chunks;
        freed >= CHUNKS
    });
}

#[test]
fn a_file_that_a_reader_closed_in_mid_write_is_freed() {
    let sandbox = Sandbox::mounted("");
    let path = sandbox.mnt.join("file");
    let (mut writer, reader) = (File::create(&path).unwrap(), File::open(&path).unwrap());
    writer.write_all(&contents()).unwrap();
    drop(reader);
    drop(writer);
    assert_deleting_frees(&sandbox, &path);
}

#[test]
fn a_file_that_an_ended_mount_knew_is_freed() {
    let sandbox = Sandbox::mounted("");
    let second = sandbox.mount_at("second", &[]);
    fs::write(second.join("file"), contents()).unwrap();
    sandbox.run(&[Path::new("unmount"), &second]);
    assert_deleting_frees(&sandbox, &sandbox.mnt.join("file"));
}
