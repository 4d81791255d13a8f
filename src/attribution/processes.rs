//! Says which process, in which step, is behind each of a mount's requests.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crossbeam::channel::{self, Receiver, RecvTimeoutError, Sender};
use foldhash::HashMap;

use super::Attribution;
use crate::audit::Origin;
use crate::process::{ThreadStat, Witness, command, status_field, without_command};

const WAIT_FOR_COMMAND: Duration = Duration::from_millis(10);
/// How many times that wait is repeated for a reader that only lacks a core.
const MOST_WAITS: usize = 100;
/// A thread's id can pass to another process while its own lives on, but not this fast.
const TRUST_FOR: Duration = Duration::from_secs(1);
const MOST_KNOWN: usize = 64;

type Command = Option<String>;

struct Known {
    origin: Arc<Origin>,
    witness: Option<Witness>,
    since: Instant,
    /// That of the attribution, when the origin was made.
    epoch: u64,
    /// The command, if it did not come in time.
    late: Option<Receiver<Command>>,
}

/// The callers of one mount, by thread id.
pub struct Processes {
    agent: String,
    attribution: Arc<Attribution>,
    known: HashMap<u32, Known>,
    reader: Option<Sender<(u32, Sender<Command>)>>,
    reader_id: Arc<OnceLock<u32>>,
}

impl Processes {
    pub fn new(agent: String, attribution: Arc<Attribution>) -> Self {
        Self {
            agent,
            attribution,
            known: HashMap::default(),
            reader: None,
            reader_id: Arc::default(),
        }
    }

    /// Safe in a request's handler. `thread` is 0 for a caller in an unrelated PID namespace.
    pub fn identify(&mut self, thread: u32, uid: u32) -> Arc<Origin> {
        if let Some(known) = self.known.get_mut(&thread)
            && known.origin.actor.uid == uid
            && known.epoch == self.attribution.epoch()
            && known.since.elapsed() < TRUST_FOR
            && known.witness.as_ref().is_none_or(Witness::sees_no_change)
        {
            if let Some(command) = known.late.as_ref().and_then(|late| late.try_recv().ok()) {
                Arc::make_mut(&mut known.origin).actor.command = command;
                known.late = None;
                if self.attribution.has_moved(&known.origin) {
                    known.origin =
                        self.attribution.trace(known.origin.actor.clone(), thread).into();
                }
            }
            return known.origin.clone();
        }
        let mut known = self.meet(thread, uid);
        // An unchanged origin stays the same value, so that the journal need not repeat it.
        if let Some(old) = self.known.remove(&thread).filter(|old| old.origin == known.origin) {
            known.origin = old.origin;
        }
        if self.known.len() >= MOST_KNOWN {
            let oldest = self.known.iter().min_by_key(|(_, known)| known.since).map(|(id, _)| *id);
            oldest.map(|oldest| self.known.remove(&oldest));
        }
        self.known.entry(thread).or_insert(known).origin.clone()
    }

    fn meet(&mut self, thread: u32, uid: u32) -> Known {
        let pid = status_field(thread, "Tgid:").unwrap_or(thread);
        let witness = Witness::of(pid);
        let pending = self.ask_for_command(pid);
        let epoch = self.attribution.epoch();
        let mut origin = self.attribution.trace(without_command(&self.agent, pid, uid), thread);
        let (command, late) = match self.await_command(&pending) {
            Some(command) => (command, None),
            None => (None, Some(pending)),
        };
        origin.actor.command = command;
        if self.attribution.has_moved(&origin) {
            origin = self.attribution.trace(origin.actor, thread);
        }
        Known { origin: Arc::new(origin), witness, since: Instant::now(), epoch, late }
    }

    /// Gives up on a reader that is blocked, as it may be waiting for this very request.
    fn await_command(&self, pending: &Receiver<Command>) -> Option<Command> {
        let is_runnable = |&thread| ThreadStat::open(thread).is_some_and(|it| it.is_runnable());
        for _ in 0..MOST_WAITS {
            match pending.recv_timeout(WAIT_FOR_COMMAND) {
                Err(RecvTimeoutError::Timeout) if self.reader_id.get().is_none_or(is_runnable) => {}
                answer => return answer.ok().or_else(|| pending.try_recv().ok()),
            }
        }
        None
    }

    fn ask_for_command(&mut self, pid: u32) -> Receiver<Command> {
        let reader = self.reader.get_or_insert_with(|| {
            let (reader, questions) = channel::bounded::<(u32, Sender<Command>)>(MOST_KNOWN);
            let (agent, attribution) = (self.agent.clone(), self.attribution.clone());
            let id = self.reader_id.clone();
            let answer_all = move || {
                id.get_or_init(|| nix::unistd::gettid().as_raw() as u32);
                for (pid, to) in questions {
                    let command = command(pid);
                    attribution.recognise(&agent, pid);
                    drop(to.send(command));
                }
            };
            drop(crate::threads::spawn("commands", answer_all));
            reader
        });
        let (answer, pending) = channel::bounded(1);
        drop(reader.try_send((pid, answer)));
        pending
    }
}
