//! Ends a hung test. A caller that waits for a FUSE reply ignores signals, so its daemon must go.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam::channel::{self, RecvTimeoutError, Sender};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::process::becomes_true;

pub const TIME_LIMIT: Duration = Duration::from_secs(120);
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(10);

pub struct Watchdog {
    watched: Arc<Watched>,
    time_left: Sender<Duration>,
}

struct Watched {
    store: PathBuf,
    /// The process groups of the commands that are running.
    groups: Mutex<HashSet<u32>>,
    fired: AtomicBool,
}

impl Watchdog {
    pub fn start(store: &Path) -> Self {
        let watched =
            Arc::new(Watched { store: store.into(), groups: <_>::default(), fired: false.into() });
        let (time_left, extensions) = channel::unbounded();
        let watchdog = Self { watched: watched.clone(), time_left };
        thread::spawn(move || {
            let mut time_left = TIME_LIMIT;
            loop {
                time_left = match extensions.recv_timeout(time_left) {
                    Ok(extension) => extension,
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {
                        eprintln!("the test hangs: killing its daemon and its commands");
                        watched.fired.store(true, Ordering::Relaxed);
                        watched.kill_all();
                        TIME_TO_CLEAN_UP
                    }
                };
            }
        });
        watchdog
    }

    pub fn allow(&self, time: Duration) {
        self.time_left.send(time).unwrap();
    }

    pub fn watch(&self, group: u32) {
        self.watched.groups.lock().insert(group);
    }

    pub fn forget(&self, group: u32) {
        self.watched.groups.lock().remove(&group);
    }

    pub fn has_fired(&self) -> bool {
        self.watched.fired.load(Ordering::Relaxed)
    }

    pub fn kill_all(&self) {
        self.watched.kill_all();
    }

    /// Waits for the store's daemon to be gone, and says whether it went.
    pub fn daemon_ends(&self) -> bool {
        becomes_true(|| daemon_of(&self.watched.store).is_none())
    }
}

impl Watched {
    fn kill_all(&self) {
        self.groups.lock().iter().copied().for_each(kill_group);
        if let Some(daemon) = daemon_of(&self.store) {
            let _ = kill(daemon, Signal::SIGKILL);
        }
    }
}

pub fn kill_group(group: u32) {
    // It may have just ended.
    let _ = killpg(Pid::from_raw(group as i32), Signal::SIGKILL);
}

/// Finds a store's daemon without talking to it: its standard input is the store's lock.
pub fn daemon_of(store: &Path) -> Option<Pid> {
    let lock = store.join("lock");
    fs::read_dir("/proc").unwrap().flatten().find_map(|process| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        (fs::read_link(process.path().join("fd/0")).ok()? == lock).then_some(Pid::from_raw(pid))
    })
}
