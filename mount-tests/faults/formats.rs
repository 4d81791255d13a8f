//! What another version of wardfs wrote, or serves, is refused and left as it is.

use std::io::BufReader;
use std::os::unix::net::UnixStream;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::config::DbConfig;
use serde_json::json;
use wardfs::api::wire::{self, Tag};
use wardfs::error::{Error, Reason};

use super::contents;
use crate::harness::Sandbox;

const COMMANDS: [&str; 7] = ["status", "snapshot", "log", "verify", "gc", "fsck", "mount \"$MNT\""];

/// Leaves the change in the write-ahead log if that wardfs `crashed`.
fn upgrade(database: &Path, crashed: bool) {
    let db = Connection::open(database).unwrap();
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, crashed).unwrap();
    db.pragma_update(None, "user_version", 99).unwrap();
}

/// Every command names the format and the remedy, and changes no byte under `dir`.
fn assert_refused(ward: &Sandbox, dir: &Path) {
    let written = || Vec::from_iter(contents(dir).into_iter().filter(|file| !file.1.is_empty()));
    let before = written();
    // `gc` opens only the workspaces that have something to reclaim.
    for command in COMMANDS.into_iter().filter(|command| *command != "gc" || dir == ward.store) {
        let refused = ward.try_sh_in(&ward.root, &format!("wardfs --json {command}"));
        let error = refused.exits(3);
        let words = ["store_format", "format 99", "wardfs"];
        assert!(words.iter().all(|word| error.contains(word)), "{refused}");
        assert!(written() == before, "{command} changed the store");
    }
}

#[test]
fn a_store_of_a_newer_format_stays_untouched() {
    for crashed in [false, true] {
        let ward = Sandbox::new();
        ward.create("echo one > file");
        if crashed {
            ward.kill_daemon();
        } else {
            ward.run(&["stop"]);
        }
        upgrade(&ward.store.join("store.db"), crashed);
        assert_refused(&ward, &ward.store);
    }
}

#[test]
fn a_record_of_a_newer_format_stays_untouched_and_holds_up_no_other_workspace() {
    let ward = Sandbox::new();
    ward.create("echo one > file");
    let record = ward.status().audit_db;
    ward.run(&["stop"]);
    upgrade(record.as_path(), true);
    assert_refused(&ward, &ward.store.join("records"));
    ward.sh_in(&ward.dir, "wardfs create other; wardfs -w other snapshot; wardfs -w other verify");
}

#[test]
fn a_daemon_refuses_a_client_of_another_version() {
    let ward = Sandbox::new();
    ward.create("echo one > file");
    ward.status();
    let before = contents(&ward.store);

    let mut socket = UnixStream::connect(ward.store.join(wire::SOCKET_NAME)).unwrap();
    let request = json!({"version": "99.0.0", "request": {"call": "gc", "dry_run": false}});
    wire::write_json(&mut socket, Tag::Request, &request).unwrap();
    let mut body = Vec::new();
    let tag = wire::read_frame(&mut BufReader::new(socket), wire::MAX_ANSWER, &mut body).unwrap();
    assert_eq!(tag, Some(Tag::Error));
    let error: Error = wire::parse(&body).unwrap();
    assert_eq!(error.reason(), Reason::DaemonVersion);
    let words = ["99.0.0", wire::VERSION, "wardfs stop"];
    assert!(words.iter().all(|word| error.to_string().contains(word)), "{error}");
    assert!(contents(&ward.store) == before);
}
