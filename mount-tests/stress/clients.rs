//! Clients that stall hold up nobody.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;
use wardfs::api::wire::{self, Tag};

use super::usage::Usage;
use crate::harness::{Sandbox, wait_until};
use crate::limits::{connect, send};

const MOST_LISTENED_TO: usize = 256;
const MOST_OPEN: usize = 1024;

fn do_everything_and_stop(sandbox: &Sandbox) {
    sandbox.sh("wardfs snapshot before; rm large; wardfs rollback before; test -s large");
    sandbox.run(&["gc"]);
    sandbox.assert_sound();
    sandbox.unmount();
    sandbox.run(&["stop"]);
    assert!(!sandbox.has_daemon());
}

/// Asks for an export, and reads only its first byte.
fn stall_in_export(sandbox: &Sandbox) -> UnixStream {
    let mut socket = connect(sandbox);
    send(&mut socket, json!({"call": "export", "target": {"workspace": "demo"}}));
    let mut tag = [0];
    socket.read_exact(&mut tag).unwrap();
    assert_eq!(tag, [Tag::Item as u8]);
    socket
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody() {
    let sandbox = Sandbox::mounted("head -c 8M /dev/urandom > large");
    let mut stalled = stall_in_export(&sandbox);
    do_everything_and_stop(&sandbox);
    let received = stalled.read_to_end(&mut Vec::new()).unwrap();
    assert!(received < 8 << 20, "the export never stalled");
}

#[test]
fn a_client_that_sends_nothing_or_half_a_request_holds_up_nobody() {
    let sandbox = Sandbox::mounted("seq 1000 > large");
    let (_silent, mut halfway) = (connect(&sandbox), connect(&sandbox));
    halfway.write_all(b"Q\x40\0\0\0{\"version\"").unwrap();
    do_everything_and_stop(&sandbox);
}

#[test]
fn idle_connections_past_the_limit_are_closed_oldest_first() {
    let sandbox = Sandbox::mounted("seq 1000 > large");
    let daemon = sandbox.status().daemon_pid;
    let before = Usage::of(daemon);
    let mut idle = Vec::from_iter((0..3 * MOST_LISTENED_TO).map(|_| connect(&sandbox)));
    sandbox.status();
    wait_until("the oldest are closed", || {
        let now = Usage::of(daemon);
        now.threads <= before.threads + MOST_LISTENED_TO
            && now.descriptors <= before.descriptors + MOST_LISTENED_TO
    });

    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    let newest = idle.last_mut().unwrap();
    send(newest, json!({"call": "list"}));
    assert_eq!(wire::read_frame(newest, 1 << 20, &mut Vec::new()).unwrap(), Some(Tag::Reply));
    do_everything_and_stop(&sandbox);
}

#[test]
fn stalled_connections_past_the_limit_are_cut_oldest_first() {
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).unwrap();
    let sandbox = Sandbox::mounted("head -c 1M /dev/urandom > large");
    let mut stalled = Vec::from_iter((0..=MOST_OPEN).map(|_| stall_in_export(&sandbox)));
    let mut rest = |n: usize| stalled[n].read_to_end(&mut Vec::new()).unwrap();
    assert!(rest(0) < 1 << 20);
    assert!(rest(1) > 1 << 20);
    do_everything_and_stop(&sandbox);
}
