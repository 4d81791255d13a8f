//! The daemon in the foreground: it stays when idle, and brings the persistent mounts back.

use std::env;
use std::fs::File;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::{Command, Stdio};
use std::sync::Arc;

use super::metrics::Exporter;
use super::shipping::Shipping;
use super::{Daemon, Role, start};
use crate::error::Result;
use crate::home::Home;
use crate::process;
use crate::ship::Destination;

/// Runs until a signal or `wardfs stop` ends it. `lock` is the store's.
pub fn run_service(
    home: &Home,
    lock: File,
    metrics: Exporter,
    ship: Option<Destination>,
) -> Result<()> {
    nix::unistd::dup2_stdin(&lock)?;
    drop(lock);
    env::set_current_dir("/")?;
    let started = start(home, Role::Service)?;
    started.daemon.bring_back_mounts();
    let shipping = ship.map(|destination| Shipping::start(home, destination)).transpose();
    let shipping = match shipping.and_then(|it| metrics.start(&started.daemon).map(|()| it)) {
        Ok(shipping) => shipping.inspect(|it| drop(started.daemon.shipping.set(it.clone()))),
        Err(error) => return started.daemon.stop().and(Err(error)),
    };
    tracing::info!("ready");
    notify("READY=1");
    let served = started.serve(|| notify("STOPPING=1"));
    shipping.inspect(|shipping| shipping.finish());
    served
}

impl Daemon {
    /// One that fails holds up neither the others nor the service, and is tried at the next start.
    fn bring_back_mounts(self: &Arc<Self>) {
        let mut mounted = Vec::new();
        for call in self.mounts.persistent.all() {
            let dir = call.dir.clone();
            match self.mount(call, process::own()) {
                Ok(_) => mounted.push(dir),
                Err(error) => tracing::error!("the persistent mount {dir} is not back: {error}"),
            }
        }
        // A daemon that was killed while it waited for its own mount could never end.
        let enter = |program| {
            let mut child = Command::new(program);
            child.arg("enter").args(mounted.iter().map(|dir| dir.as_path()));
            child.stdin(Stdio::null()).status()
        };
        if !mounted.is_empty()
            && let Err(error) = env::current_exe().and_then(enter)
        {
            tracing::warn!("the mounts could not be entered: {error}");
        }
    }
}

/// Tells the service manager, if one has asked, as `sd_notify(3)` describes.
fn notify(state: &str) {
    let Some(socket) = env::var_os("NOTIFY_SOCKET") else { return };
    let send = || -> io::Result<usize> {
        let address = match socket.as_encoded_bytes() {
            [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
            _ => SocketAddr::from_pathname(&socket),
        };
        UnixDatagram::unbound()?.send_to_addr(state.as_bytes(), &address?)
    };
    if let Err(error) = send() {
        tracing::warn!("the service manager was not told {state}: {error}");
    }
}
