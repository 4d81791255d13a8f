//! The open connections: how many there may be, and how they end when the daemon does.
//!
//! Shutting a socket for reading loses nothing. A request that has arrived is still answered, and
//! a later one fails to be sent, so its client sends it again on a new connection.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// Only the newest may send more requests. Each takes a thread and a descriptor.
const MOST_LISTENED_TO: usize = 256;
/// Past this, the oldest is cut off even in the middle of an answer.
const MOST_OPEN: usize = 1024;
/// An agent socket may have this many times fewer.
const AGENTS_SHARE: usize = 8;
const WAIT_FOR_ANSWERS: Duration = Duration::from_secs(30);
const WAIT_FOR_READER: Duration = Duration::from_secs(1);

pub struct Connection {
    pub socket: UnixStream,
    /// A run lasts as long as this does, so it never makes way for newer ones.
    pub is_lasting: AtomicBool,
}

#[derive(Default)]
pub struct Clients {
    /// Oldest first.
    open: Vec<Weak<Connection>>,
    is_agents: bool,
}

impl Clients {
    pub fn of_agent() -> Self {
        Self { open: Vec::new(), is_agents: true }
    }

    pub fn add(&mut self, socket: UnixStream) -> Arc<Connection> {
        let connection = Arc::new(Connection { socket, is_lasting: false.into() });
        self.open.retain(|connection| connection.strong_count() > 0);
        self.open.push(Arc::downgrade(&connection));
        let share = if self.is_agents { AGENTS_SHARE } else { 1 };
        for (most, how) in [(MOST_LISTENED_TO, Shutdown::Read), (MOST_OPEN, Shutdown::Both)] {
            let mut brief = self.open().filter(|it| !it.is_lasting.load(Ordering::Relaxed));
            brief.nth_back(most / share).inspect(|it| drop(it.socket.shutdown(how)));
        }
        connection
    }

    fn open(&self) -> impl DoubleEndedIterator<Item = Arc<Connection>> {
        self.open.iter().filter_map(Weak::upgrade)
    }

    /// Takes no more requests.
    pub fn cut_off(&self) {
        self.open().for_each(|connection| drop(connection.socket.shutdown(Shutdown::Read)));
    }

    /// Takes no more requests, and lets those under way finish unless their clients do not read.
    pub fn finish(self) {
        self.cut_off();
        let (start, mut progressed) = (Instant::now(), Instant::now());
        while self.open().next().is_some()
            && start.elapsed() < WAIT_FOR_ANSWERS
            && progressed.elapsed() < WAIT_FOR_READER
        {
            if self.open().any(|connection| !is_backed_up(&connection.socket)) {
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
