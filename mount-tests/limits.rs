//! Each stated limit: what is just within it works, and what is past it is refused.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, OFlag, fallocate, openat};
use nix::sys::stat::{Mode, mkdirat};
use serde_json::{Value, json};
use wardfs::api::wire::{self, Tag};
use wardfs::error::Error;

use crate::harness::{Sandbox, assert_errno, noise};

const DEPTH: usize = 1024;
const FILE_SIZE: u64 = 16 << 40;

pub fn connect(sandbox: &Sandbox) -> UnixStream {
    UnixStream::connect(sandbox.store.join(wire::SOCKET_NAME)).unwrap()
}

pub fn send(socket: &mut UnixStream, request: Value) {
    let envelope = json!({"version": wire::VERSION, "request": request});
    wire::write_json(socket, Tag::Request, &envelope).unwrap();
}

/// Makes `depth` directories called `name`, one inside the other, and opens the last.
fn nest(top: &Path, name: &str, depth: usize) -> OwnedFd {
    (0..depth).fold(File::open(top).unwrap().into(), |dir: OwnedFd, _| {
        mkdirat(&dir, name, Mode::S_IRWXU).unwrap();
        openat(&dir, name, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty()).unwrap()
    })
}

#[test]
fn a_configuration_that_is_too_large_or_too_deep_is_refused() {
    let sandbox = Sandbox::new();
    let create = |text: String| {
        fs::write(sandbox.root.join("wardfs.yaml"), text).unwrap();
        sandbox.try_run(&["create"])
    };
    let padded = |length| format!("workspace: {{name: demo}}\n{}", "#".repeat(length));
    let aliases = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
    for (text, complaint) in [
        (padded(1 << 20), "larger than 1048576 bytes"),
        (format!("workspace: {}{}", "[".repeat(17), "]".repeat(17)), "more than 16 levels"),
        (format!("workspace: {}", "[".repeat(500_000)), "more than 16 levels"),
        (format!("a0: &a0 x\n{}", String::from_iter(aliases)), "more than 50000 keys and values"),
    ] {
        let refusal = create(text);
        refusal.exits(2);
        assert!(refusal.stderr.contains(complaint), "{refusal}");
    }
    create(padded((1 << 20) - 24)).exits(0);
}

#[test]
fn directories_nest_1024_deep() {
    let sandbox = Sandbox::mounted("");
    // Each operation walks its whole path, which is slow in an unoptimised build.
    sandbox.allow(Duration::from_secs(600));
    // Long enough that the whole path is past PATH_MAX.
    let deepest = nest(&sandbox.mnt, "level", DEPTH);
    assert_errno(mkdirat(&deepest, "more", Mode::S_IRWXU), Errno::ENAMETOOLONG);
    let file = openat(&deepest, "file", OFlag::O_CREAT | OFlag::O_WRONLY, Mode::S_IRWXU);
    File::from(file.unwrap()).write_all(b"bottom").unwrap();
    drop(deepest);

    sandbox.sh("wardfs snapshot deep; rm -r level; wardfs rollback deep; wardfs diff --stat");
    sandbox.sh("wardfs export $SANDBOX/copy");
    let found = sandbox.sh("find . $SANDBOX/copy -type f -printf '%d %s\n'");
    assert_eq!(found, "1025 6\n1025 6\n");
    sandbox.assert_sound();
}

#[test]
fn a_rename_cannot_push_a_tree_too_deep() {
    let sandbox = Sandbox::mounted("mkdir -p one/two");
    nest(&sandbox.mnt, "d", DEPTH - 1);
    let rename = |from, to| fs::rename(sandbox.mnt.join(from), sandbox.mnt.join(to));
    assert_errno(rename("d", "one/two/d"), Errno::ENAMETOOLONG);
    rename("d", "one/d").unwrap();
    fs::create_dir(sandbox.mnt.join("other")).unwrap();
    assert_errno(rename("one", "other/one"), Errno::ENAMETOOLONG);
    sandbox.assert_sound();
}

#[test]
fn an_import_that_is_too_deep_says_what_to_exclude() {
    let sandbox = Sandbox::new();
    let deepest = nest(&sandbox.root, "d", DEPTH);
    sandbox.run(&["create", "fits", "--from", "."]);
    mkdirat(&deepest, "d", Mode::S_IRWXU).unwrap();
    let refusal = sandbox.try_run(&["create", "deeper", "--from", "."]);
    refusal.exits(2);
    let expected =
        "root/d/d/d/d: directories nest more than 1024 deep\nhint: list it under `exclude`";
    assert!(refusal.stderr.contains(expected), "{refusal}");
    assert_eq!(sandbox.run(&["list", "--json"]).lines().count(), 1);
}

#[test]
fn a_name_has_255_bytes() {
    let sandbox = Sandbox::mounted("");
    let [longest, too_long] = [255, 256].map(|length| sandbox.mnt.join("n".repeat(length)));
    fs::write(&longest, "").unwrap();
    assert_errno(fs::write(&too_long, ""), Errno::ENAMETOOLONG);
    assert_errno(fs::create_dir(&too_long), Errno::ENAMETOOLONG);
    assert_errno(fs::rename(&longest, &too_long), Errno::ENAMETOOLONG);
    assert_errno(fs::hard_link(&longest, &too_long), Errno::ENAMETOOLONG);
}

#[test]
fn a_file_has_4096_names() {
    let sandbox = Sandbox::mounted("echo one > 1");
    let link = |n: u32| fs::hard_link(sandbox.mnt.join("1"), sandbox.mnt.join(n.to_string()));
    (2..=4096).for_each(|n| link(n).unwrap());
    assert_errno(link(4097), Errno::EMLINK);
    assert_eq!(fs::metadata(sandbox.mnt.join("1")).unwrap().nlink(), 4096);
    sandbox.assert_sound();
}

#[test]
fn a_file_has_16_tebibytes() {
    let sandbox = Sandbox::mounted("");
    let file = File::create(sandbox.mnt.join("file")).unwrap();
    file.write_all_at(b"!", FILE_SIZE - 1).unwrap();
    assert_errno(file.write_at(b"!", FILE_SIZE), Errno::EFBIG);
    assert_errno(file.set_len(FILE_SIZE + 1), Errno::EFBIG);
    assert_errno(file.set_len(i64::MAX as u64), Errno::EFBIG);
    assert_errno(fallocate(&file, FallocateFlags::empty(), FILE_SIZE as i64, 1), Errno::EFBIG);
    drop(file);

    sandbox.remount();
    assert_eq!(sandbox.sh("tail -c 1 file"), "!");
    sandbox.sh("wardfs snapshot huge; wardfs diff --stat; truncate -s 1 file; wardfs gc");
    assert_eq!(sandbox.sh("wardfs rollback huge >&2; tail -c 1 file"), "!");
    sandbox.assert_sound();
}

#[test]
fn extended_attributes_have_64_kib_each_and_128_in_all() {
    let sandbox = Sandbox::mounted("touch file");
    let file = sandbox.mnt.join("file");
    let value = noise(1, 64 << 10);
    assert_errno(xattr::set(&file, "user.a", &noise(1, (64 << 10) + 1)), Errno::E2BIG);
    xattr::set(&file, "user.a", &value).unwrap();
    assert_errno(xattr::set(&file, "user.b", &value[11..]), Errno::ENOSPC);
    xattr::set(&file, "user.b", &value[12..]).unwrap();
    sandbox.remount();
    assert_eq!(xattr::get(&file, "user.a").unwrap(), Some(value));
}

#[test]
fn a_file_has_no_more_extended_attributes_than_can_be_listed() {
    let sandbox = Sandbox::mounted("touch file");
    let file = sandbox.mnt.join("file");
    let set = |n: u32| xattr::set(&file, format!("user.{n:0250}"), b"");
    (0..256).for_each(|n| set(n).unwrap());
    assert_errno(set(256), Errno::ENOSPC);
    set(0).unwrap();
    assert_eq!(xattr::list(&file).unwrap().count(), 256);
}

#[test]
fn times_are_kept_within_the_years_0_to_9999() {
    let sandbox = Sandbox::mounted("touch file");
    let file = File::open(sandbox.mnt.join("file")).unwrap();
    let far = Duration::from_secs(i64::MAX as u64);
    for (time, year) in [(UNIX_EPOCH + far, "9999"), (UNIX_EPOCH - far, "0000")] {
        file.set_modified(time).unwrap();
        assert_eq!(sandbox.sh("date -r file +%Y").trim(), year);
    }
    sandbox.assert_sound();
}

#[test]
fn bad_messages_are_refused_and_the_daemon_lives_on() {
    let sandbox = Sandbox::mounted("");
    let daemon = sandbox.status().daemon_pid;
    let frame =
        |body: &str| [b"Q", &(body.len() as u32).to_le_bytes()[..], body.as_bytes()].concat();
    let request =
        |text: &str| frame(&format!(r#"{{"version":"{}","request":{text}"#, wire::VERSION));
    for (message, complaint) in [
        (b"Q\x01\0\x10\x02".to_vec(), "34603009 bytes are over the limit of 34603008"),
        (b"Q\xff\xff\xff\xff".to_vec(), "over the limit"),
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "unknown tag"),
        (frame(""), "EOF while parsing"),
        (frame("\0garbage"), "expected value"),
        (request(&"[".repeat(1 << 20)), "recursion limit exceeded"),
        (request(&r#"{"a":"#.repeat(1 << 20)), "recursion limit exceeded"),
        (request(r#"{"call":"nonsense"}}"#), "unknown variant"),
        (request("7}"), "invalid type"),
    ] {
        let (mut socket, mut body) = (connect(&sandbox), Vec::new());
        socket.write_all(&message).unwrap();
        assert_eq!(wire::read_frame(&mut socket, 1 << 20, &mut body).unwrap(), Some(Tag::Error));
        let error: Error = wire::parse(&body).unwrap();
        assert!(error.cause().contains(complaint), "{error}");
    }
    assert_eq!(sandbox.status().daemon_pid, daemon);
}
