//! The one process that writes a store. It starts on demand and is gone when idle, or it runs as
//! a service.

mod agent;
mod clients;
mod connection;
mod contract;
mod handlers;
mod hooks;
mod log;
mod memory;
mod metrics;
mod mounting;
mod moving;
mod persistent;
mod refusals;
mod service;
mod shipping;
mod tasks;

use std::fs;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixListener;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::stat::{Mode, umask};

pub use self::handlers::record_at_rest;
pub use self::metrics::Exporter;
pub use self::service::run_service;

use self::clients::Clients;
use self::mounting::Mounts;
use crate::api::wire::{self, Tag};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::threads;
use crate::workspace::Workspaces;

const TIDY_EVERY: Duration = Duration::from_secs(10);
const EXIT_AFTER_IDLE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    OnDemand,
    Service,
}

/// Each connection and each mount holds a reference, so the daemon is idle when only one is left.
struct Daemon {
    role: Role,
    workspaces: Arc<Workspaces>,
    mounts: Mounts,
    tasks: tasks::Tasks,
    guards: contract::Guards,
    sessions: hooks::Sessions,
    shipping: OnceLock<Arc<shipping::Shipping>>,
}

/// Runs the daemon that a command has started. Standard input is the store's lock, and standard
/// output takes one frame that says whether the daemon is listening.
pub fn run_on_demand(home: &Home) -> Result<()> {
    let started = start(home, Role::OnDemand);
    let mut starter = io::stdout();
    // The starter may be gone, which is no reason to stop.
    drop(match &started {
        Ok(_) => wire::write_json(&mut starter, Tag::Reply, &()),
        Err(error) => wire::write_json(&mut starter, Tag::Error, error),
    });
    drop(starter.flush());
    started?.serve(|| ())
}

struct Started {
    daemon: Arc<Daemon>,
    listener: UnixListener,
    signals: SignalFd,
}

impl Started {
    fn serve(self, on_stopping: impl FnOnce()) -> Result<()> {
        let Self { daemon, listener, signals } = self;
        let mut clients = Clients::default();
        let served = daemon.serve(&listener, &signals, &mut clients);
        on_stopping();
        drop(listener);
        clients.finish();
        let stopped = daemon.stop();
        served.and(stopped).inspect_err(|error| tracing::error!("the daemon ends: {error}"))
    }
}

fn start(home: &Home, role: Role) -> Result<Started> {
    check_owner(home)?;
    umask(Mode::from_bits_truncate(0o077));
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    // Before any thread starts, so that they all leave these to the main loop.
    let stop_signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    stop_signals.thread_block()?;
    let signals = SignalFd::with_flags(&stop_signals, SfdFlags::SFD_CLOEXEC)?;
    log::start(home);
    memory::tune();

    let mounts = Mounts::clear_dead(home)?;
    tasks::clear_leftovers(home);
    let workspaces = Workspaces::open(home).context(|| "cannot open the store")?;
    let listener = wire::with_socket(home, |address| {
        drop(fs::remove_file(address));
        UnixListener::bind(address)
    })?;
    tracing::info!("wardfs {} serves as process {}", wire::VERSION, std::process::id());
    let daemon = Arc::new(Daemon {
        role,
        workspaces,
        mounts,
        tasks: Default::default(),
        guards: Default::default(),
        sessions: Default::default(),
        shipping: OnceLock::new(),
    });
    daemon.mounts.persistent.all().iter().for_each(|call| daemon.hold_frozen_state(call));
    Ok(Started { daemon, listener, signals })
}

/// Another user's daemon would leave files that the owner cannot open.
pub fn check_owner(home: &Home) -> Result<()> {
    let owner = fs::metadata(home.dir())?.uid();
    if owner == nix::unistd::geteuid().as_raw() {
        return Ok(());
    }
    let cause = format!("the store {} belongs to user {owner}", RawPath::from(home.dir()));
    Err(Error::new(Reason::BadUsage, cause).hint("run wardfs as that user, or set WARDFS_HOME"))
}

impl Daemon {
    /// Returns on a signal to stop, or when idle.
    fn serve(
        self: &Arc<Self>,
        listener: &UnixListener,
        signals: &SignalFd,
        clients: &mut Clients,
    ) -> Result<()> {
        let (mut tidied, mut busy, mut upkeep) = (Instant::now(), Instant::now(), None);
        while self.role == Role::Service || busy.elapsed() < EXIT_AFTER_IDLE {
            let mut events =
                [listener.as_fd(), signals.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut events, PollTimeout::try_from(TIDY_EVERY).unwrap_or(PollTimeout::MAX)) {
                Err(nix::Error::EINTR) => continue,
                polled => polled?,
            };
            let [is_called, must_stop] = events.map(|event| event.any() == Some(true));
            if must_stop {
                break;
            }
            if is_called {
                connection::start(self, listener.accept(), None, clients);
            }
            if is_called || Arc::strong_count(self) > 1 || !self.tasks.is_empty() {
                busy = Instant::now();
            }
            if tidied.elapsed() >= TIDY_EVERY {
                if upkeep.as_ref().is_none_or(JoinHandle::is_finished) {
                    upkeep = self.start_upkeep().ok();
                }
                self.workspaces.unload_unused();
                memory::give_back();
                tidied = Instant::now();
            }
        }
        Ok(())
    }

    fn start_upkeep(&self) -> Result<JoinHandle<()>> {
        let workspaces = self.workspaces.clone();
        threads::spawn_background("upkeep", move || {
            workspaces.tidy().unwrap_or_else(|error| tracing::warn!("upkeep has paused: {error}"));
        })
    }

    fn stop(&self) -> Result<()> {
        self.workspaces.settle_all();
        self.mounts.remove_all();
        drop(wire::with_socket(self.workspaces.store.home(), |address| fs::remove_file(address)));
        self.workspaces.close()?;
        tracing::info!("stopped");
        Ok(())
    }
}
