use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::{fs, thread};

use nix::sys::socket::{MsgFlags, recv};

use super::*;
use crate::api::{List, Show};

/// Runs `client` against a stand-in for the daemon.
fn converse<T>(daemon: impl FnOnce(&UnixListener) + Send, client: impl FnOnce(Client) -> T) -> T {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::new(dir.path());
    let listener = wire::with_socket(&home, |address| UnixListener::bind(address)).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| daemon(&listener));
        client(Client::connect_if_running(&home).unwrap().unwrap())
    })
}

fn accept_request(listener: &UnixListener) -> UnixStream {
    let (mut socket, _) = listener.accept().unwrap();
    let tag = wire::read_frame(&mut socket, wire::MAX_REQUEST, &mut Vec::new()).unwrap();
    assert_eq!(tag, Some(Tag::Request));
    socket
}

fn reply_with_no_workspaces(listener: &UnixListener) {
    wire::write_frame(&mut accept_request(listener), Tag::Reply, b"[]").unwrap();
}

#[test]
fn a_request_that_was_not_read_is_sent_again() {
    let daemon = |listener: &UnixListener| {
        let (socket, _) = listener.accept().unwrap();
        recv(socket.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK).unwrap();
        drop(socket);
        reply_with_no_workspaces(listener);
    };
    assert!(converse(daemon, |mut client| client.call(List::default())).unwrap().is_empty());
}

#[test]
fn a_request_that_was_read_is_not_sent_again() {
    let daemon = |listener: &UnixListener| drop(accept_request(listener));
    let error = converse(daemon, |mut client| client.call(List::default())).unwrap_err();
    assert_eq!(error.reason(), Reason::DaemonUnavailable);
}

#[test]
fn an_abandoned_answer_does_not_reach_the_next_call() {
    let daemon = |listener: &UnixListener| {
        let mut first = accept_request(listener);
        wire::write_frame(&mut first, Tag::Bytes, b"part").unwrap();
        reply_with_no_workspaces(listener);
    };
    converse(daemon, |mut client| {
        let abandoned = client.stream(Show::default(), |_| Err(Error::new(Reason::Io, "enough")));
        assert_eq!(abandoned.unwrap_err().cause(), "enough");
        assert!(client.call(List::default()).unwrap().is_empty());
    });
}

#[test]
fn only_a_missing_or_empty_directory_becomes_a_store() {
    let dir = tempfile::tempdir().unwrap();
    let home = Home::new(dir.path().join("store"));
    assert!(Client::connect_if_store_exists(&home).unwrap().is_none());
    assert!(!Client::stop(&home).unwrap());
    assert!(!home.dir().exists());

    store_dir::prepare(&home).unwrap();
    assert_eq!(fs::metadata(home.dir()).unwrap().mode() & 0o777, 0o700);

    let refusal = Client::connect(&Home::new(dir.path())).err().unwrap();
    assert_eq!(refusal.reason(), Reason::BadUsage);
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}
