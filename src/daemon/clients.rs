//! The open connections: how many there may be, and how they end when the daemon does.
//!
//! Shutting a socket for reading loses nothing. A request that has arrived is still answered, and
//! a later one fails to be sent, so its client sends it again on a new connection.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Only the newest may send more requests. Each takes a thread and a descriptor.
const MOST_LISTENED_TO: usize = 256;
/// Past this, the oldest is cut off even in the middle of an answer.
const MOST_OPEN: usize = 1024;
const WAIT_FOR_ANSWERS: Duration = Duration::from_secs(30);
const WAIT_FOR_READER: Duration = Duration::from_secs(1);

/// Oldest first.
#[derive(Default)]
pub struct Clients(Vec<Weak<UnixStream>>);

impl Clients {
    pub fn add(&mut self, socket: &Arc<UnixStream>) {
        self.0.retain(|socket| socket.strong_count() > 0);
        self.0.push(Arc::downgrade(socket));
        for (most, how) in [(MOST_LISTENED_TO, Shutdown::Read), (MOST_OPEN, Shutdown::Both)] {
            if let Some(socket) = self.0.iter().nth_back(most).and_then(Weak::upgrade) {
                drop(socket.shutdown(how));
            }
        }
    }

    /// Takes no more requests, and lets those under way finish unless their clients do not read.
    pub fn finish(self) {
        let open = || self.0.iter().filter_map(Weak::upgrade);
        open().for_each(|socket| drop(socket.shutdown(Shutdown::Read)));
        let (start, mut progressed) = (Instant::now(), Instant::now());
        while open().next().is_some()
            && start.elapsed() < WAIT_FOR_ANSWERS
            && progressed.elapsed() < WAIT_FOR_READER
        {
            if open().any(|socket| !is_backed_up(&socket)) {
                progressed = Instant::now();
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Whether the client has left so much unread that a write may block.
pub fn is_backed_up(socket: &UnixStream) -> bool {
    poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO) == Ok(0)
}
