//! The service's figures in Prometheus's text format, on a loopback address or in a file.

use std::fs::{self, Permissions};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use tiny_http::{Header, Request, Response, Server};

use super::Daemon;
use crate::api::{Phase, wire};
use crate::client::enclosing_mount;
use crate::error::{Context, Error, Reason, Result};
use crate::path::RawPath;
use crate::ship::Tally;
use crate::store::{StoreSpace, catalog};
use crate::threads;

const WRITE_EVERY: Duration = Duration::from_secs(10);
const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub struct Exporter {
    listener: Option<TcpListener>,
    file: Option<PathBuf>,
}

impl Exporter {
    /// Finds what is wrong with either place before a running daemon is asked to give way.
    pub fn new(address: Option<SocketAddr>, file: Option<&Path>) -> Result<Self> {
        let file = file.map(std::path::absolute).transpose()?;
        if let Some(mount) = file.as_deref().map(enclosing_mount).transpose()?.flatten() {
            let cause = format!("the metrics file would be inside the mount {mount}");
            return Err(Error::new(Reason::BadUsage, cause).hint("choose a path elsewhere"));
        }
        Ok(Self { listener: address.map(listen).transpose()?, file })
    }

    pub(super) fn start(self, daemon: &Arc<Daemon>) -> Result<()> {
        if let Some(file) = self.file {
            write(daemon, &file)?;
            let daemon = Arc::downgrade(daemon);
            threads::spawn("metrics", move || keep_writing(&daemon, &file))?;
        }
        if let Some(listener) = self.listener {
            tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
            let server = Server::from_listener(listener, None).map_err(std::io::Error::other)?;
            let daemon = Arc::downgrade(daemon);
            let serve = move || server.incoming_requests().for_each(|r| answer(&daemon, r));
            threads::spawn("metrics", serve)?;
        }
        Ok(())
    }
}

fn listen(address: SocketAddr) -> Result<TcpListener> {
    if !address.ip().is_loopback() {
        let cause = format!("{address} is not a loopback address, and metrics have no password");
        let hint = format!("use 127.0.0.1:{}, behind a proxy if need be", address.port());
        return Err(Error::new(Reason::BadUsage, cause).hint(hint));
    }
    TcpListener::bind(address)
        .context(|| format!("cannot listen on {address}"))
        .map_err(|error| error.hint("choose another port"))
}

fn answer(daemon: &Weak<Daemon>, request: Request) {
    let Some(daemon) = daemon.upgrade() else { return };
    let (status, body) = match request.url().split('?').next() {
        Some("/metrics") => render(&daemon).map_or_else(|e| (500, format!("{e}\n")), |t| (200, t)),
        _ => (404, "The metrics are at /metrics.\n".to_owned()),
    };
    let mut response = Response::from_string(body).with_status_code(status);
    Header::from_bytes("Content-Type", CONTENT_TYPE)
        .into_iter()
        .for_each(|h| response.add_header(h));
    drop(request.respond(response));
}

fn keep_writing(daemon: &Weak<Daemon>, file: &Path) {
    loop {
        std::thread::sleep(WRITE_EVERY);
        let Some(daemon) = daemon.upgrade() else { return };
        write(&daemon, file).unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

/// A collector runs as another user, and must never see half a file.
fn write(daemon: &Daemon, file: &Path) -> Result<()> {
    let draft = file.with_added_extension("new");
    fs::write(&draft, render(daemon)?)
        .and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(0o644)))
        .and_then(|()| fs::rename(&draft, file))
        .context(|| format!("cannot write the metrics to {}", RawPath::from(file)))
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter's.
    fn family(&mut self, name: &str, help: &str, label: &str, samples: &[(&str, u64)]) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP wardfs_{name} {help}\n# TYPE wardfs_{name} {kind}\n");
        for (value, number) in samples {
            let labels = if label.is_empty() { "" } else { &format!("{{{label}=\"{value}\"}}") };
            self.0 += &format!("wardfs_{name}{labels} {number}\n");
        }
    }

    fn one(&mut self, name: &str, help: &str, number: u64) {
        self.family(name, help, "", &[("", number)]);
    }
}

fn render(daemon: &Daemon) -> Result<String> {
    let (store, mut page) = (&daemon.workspaces.store, Page::default());
    let counters = store.counters();
    page.family("build_info", "The daemon's version.", "version", &[(wire::VERSION, 1)]);
    let mut workspaces = [Phase::Active, Phase::Archived, Phase::Destroyed].map(|phase| (phase, 0));
    for (phase, count) in &mut workspaces {
        *count = store.database().read(|db| catalog::count(db, *phase))?;
    }
    page.family(
        "workspaces",
        "Stored workspaces.",
        "state",
        &workspaces.map(|(p, n)| (p.name(), n)),
    );
    let StoreSpace { contents, memory, versions, journal, room } = store.store_space()?;
    let parts =
        [("contents", contents), ("memory", memory), ("versions", versions), ("journal", journal)];
    page.family("store_bytes", "The store's size, apart from the records.", "part", &parts);
    let (served, missing) = daemon.mounts.count();
    page.one("mounts", "Mounts being served.", served);
    page.one("persistent_mounts_missing", "Persistent mounts that are not mounted.", missing);
    page.family("events_total", "Recorded events.", "outcome", &counters.events());
    page.one("written_bytes_total", "Bytes written to files.", counters.written_bytes.get());
    page.one("collections_total", "Times that space was reclaimed.", counters.collections.get());
    page.one("reclaimed_bytes_total", "Bytes reclaimed.", counters.reclaimed_bytes.get());
    page.one("room_bytes", "What workspaces may still take of the disk.", room);
    page.one("resident_memory_bytes", "The daemon's resident memory.", super::memory::resident()?);
    if let Some(shipping) = daemon.shipping.get() {
        let Tally { events, late, abridged, rejected, unreadable, .. } = shipping.tally();
        page.one("shipped_events_total", "Events sent to the collector.", events);
        let flaws = [
            ("late", late),
            ("abridged", abridged),
            ("rejected", rejected),
            ("unreadable", unreadable),
        ];
        page.family("ship_flaws_total", "Events that did not arrive as recorded.", "flaw", &flaws);
        page.one("ship_behind", "Workspaces whose shipping has failed.", shipping.behind());
    }
    Ok(page.0)
}
