//! How processes meet in a filesystem: FIFOs, sockets and locks.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::net::{UnixListener, UnixStream};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};

use crate::harness::{Sandbox, assert_errno};

#[test]
fn a_fifo_carries_bytes() {
    let ward = Sandbox::mounted("mkfifo imported");
    let heard =
        ward.sh("mkfifo made; for p in imported made; do echo $p > $p & cat $p; done; wait");
    assert_eq!(heard, "imported\nmade\n");
}

#[test]
fn a_socket_takes_connections() {
    let ward = Sandbox::mounted("");
    let listener = UnixListener::bind(ward.path("socket")).unwrap();
    UnixStream::connect(ward.path("socket")).unwrap().write_all(b"hello").unwrap();
    assert_eq!(io::read_to_string(listener.accept().unwrap().0).unwrap(), "hello");
    drop(listener);
    ward.remount();
    assert_eq!(ward.sh("stat -c %F socket"), "socket\n");
}

#[test]
fn a_whole_file_lock_excludes_until_its_holder_dies() {
    let ward = Sandbox::mounted("touch a");
    let mut holder = ward.spawn("exec 3< a; flock 3; echo locked; read -r");
    holder.line();
    let file = ward.open("a");
    assert!(matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)));
    drop(holder);
    file.try_lock().unwrap();
}

#[test]
fn record_locks_exclude_only_where_they_overlap() {
    let ward = Sandbox::mounted("touch a; ln a b");
    let lock = |file: &File, l_start, l_len| {
        let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
        let range = libc::flock { l_type, l_whence, l_start, l_len, l_pid: 0 };
        fcntl(file, FcntlArg::F_OFD_SETLK(&range))
    };
    let (first, second) = (ward.open("a"), ward.open("b"));
    lock(&first, 0, 10).unwrap();
    lock(&second, 10, 10).unwrap();
    assert_errno(lock(&second, 9, 1), Errno::EAGAIN);
    drop(first);
    lock(&second, 9, 1).unwrap();
}
