//! `run --sync-every`. It says nothing while the command has the terminal.

use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use crossbeam::channel::{self, Sender};

use crate::api::{RunStarted, Sync, Target};
use crate::client::Client;
use crate::config::parse_duration;
use crate::error::{Error, Reason, Result};
use crate::home::Home;

const SHORTEST: Duration = Duration::from_millis(100);

/// A bare number is seconds.
pub fn interval(text: &str) -> Result<Duration> {
    let every = text.parse().map(Duration::from_secs).or_else(|_| parse_duration(text))?;
    let too_short = || Error::new(Reason::BadUsage, format!("it must be at least {SHORTEST:?}"));
    Some(every).filter(|every| *every >= SHORTEST).ok_or_else(too_short)
}

pub struct Syncer {
    running: Sender<()>,
    thread: JoinHandle<Option<String>>,
}

impl Syncer {
    pub fn start(home: &Home, run: &RunStarted, every: Duration) -> Result<Self> {
        let target = Target { workspace: Some(run.task.workspace_id.clone()), cwd: None };
        let (home, call) = (home.clone(), Sync { target, ..Sync::default() });
        let (running, ended) = channel::bounded(0);
        let thread = Builder::new().spawn(move || {
            let mut obstacle = None;
            while ended.recv_timeout(every).is_err_and(|error| error.is_timeout()) {
                obstacle =
                    sync(&home, call.clone()).unwrap_or_else(|error| Some(error.to_string()));
            }
            obstacle
        })?;
        Ok(Self { running, thread })
    }

    /// A warning, if the last sync did not go through.
    pub fn finish(self) -> Option<String> {
        drop(self.running);
        let obstacle = self.thread.join().ok()??;
        Some(format!("the root's latest changes were not brought in: {obstacle}"))
    }
}

fn sync(home: &Home, call: Sync) -> Result<Option<String>> {
    let Some(mut client) = Client::connect_if_running(home)? else { return Ok(None) };
    let conflict = client.call(call)?.conflicts.into_iter().next();
    Ok(conflict.map(|it| format!("{} conflicts; settle that with `wardfs sync`", it.path)))
}
