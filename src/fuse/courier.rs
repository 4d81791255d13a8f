//! A thread of the idle policy that sends replies for a worker which may not take that policy.
//!
//! Anyone may go to the idle policy, but only a privileged thread comes back. So this one stays
//! there, where it can starve, and is given nothing to hold but one reply at a time.

use std::thread::{self, Thread};

use crossbeam::atomic::AtomicCell;
use nix::unistd::{Pid, gettid};

type Reply = Box<dyn FnOnce() + Send>;

pub struct Courier {
    pub id: Pid,
    thread: Thread,
    /// The second box makes it one word, so that the cell needs no lock.
    waiting: AtomicCell<Option<Box<Reply>>>,
}

impl Courier {
    pub fn of_this_thread() -> Self {
        Self { id: gettid(), thread: thread::current(), waiting: AtomicCell::new(None) }
    }

    pub fn serve(&self) -> ! {
        loop {
            thread::park();
            // The scheduler keeps the worker on the core's queue until its next choice, and the
            // core would not count as idle.
            thread::yield_now();
            self.send_waiting();
            // By its next turn there is mostly another reply, which saves being woken.
            thread::yield_now();
        }
    }

    /// A reply that is still waiting is sent by the calling thread.
    pub fn hand_over(&self, reply: Reply) {
        self.waiting.swap(Some(Box::new(reply))).into_iter().for_each(|earlier| earlier());
        self.thread.unpark();
    }

    /// Any thread may call it. False if no reply was waiting.
    pub fn send_waiting(&self) -> bool {
        self.waiting.take().map(|reply| reply()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use crossbeam::channel;

    use super::*;

    #[test]
    fn each_reply_is_sent_once_and_in_order_though_the_courier_never_runs() {
        let (courier, (sent, received)) = (Courier::of_this_thread(), channel::unbounded());
        for number in 0..3 {
            let sent = sent.clone();
            courier.hand_over(Box::new(move || sent.send(number).unwrap()));
        }
        assert_eq!(Vec::from_iter(received.try_iter()), [0, 1]);
        assert_eq!([courier.send_waiting(), courier.send_waiting()], [true, false]);
        assert_eq!(Vec::from_iter(received.try_iter()), [2]);
    }
}
