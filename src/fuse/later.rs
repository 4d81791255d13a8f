//! Holds replies back, to slow their callers down without holding up the mount.

use std::sync::OnceLock;
use std::time::Instant;

use crossbeam::channel::{self, Sender};

type Reply = Box<dyn FnOnce() + Send>;

/// Its thread starts on first use, and ends with it.
#[derive(Default)]
pub struct Later(OnceLock<Sender<(Instant, Reply)>>);

impl Later {
    /// Replies go out in the order in which they came.
    pub fn send_at(&self, due: Instant, reply: impl FnOnce() + Send + 'static) {
        let queue = self.0.get_or_init(|| {
            let (queue, replies) = channel::unbounded::<(Instant, Reply)>();
            drop(crate::threads::spawn("pace", move || {
                for (due, reply) in replies {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    reply();
                }
            }));
            queue
        });
        if let Err(channel::SendError((_, reply))) = queue.send((due, Box::new(reply))) {
            reply();
        }
    }
}
