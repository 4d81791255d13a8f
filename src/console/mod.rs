//! The web console: a server on loopback, in the process of `wardfs ui`. It is one more client of
//! the daemon, and reads records as the other commands do.

mod activity;
mod assets;
mod contents;
mod gate;
mod proof;
mod routes;
mod timeline;

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use serde_json::Value;
use tiny_http::{Header, Method, Request, Response, Server};

use self::gate::Gate;
use self::proof::Checks;
use crate::api::{Record, RecordInfo, Target};
use crate::audit::Reader;
use crate::client::Client;
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;

const MAX_BODY_BYTES: usize = 64 << 10;
const WORKERS: usize = 8;
const JSON: &str = "application/json";
const HEADERS: [(&str, &str); 6] = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
        connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
        require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("Referrer-Policy", "same-origin"),
    ("Cross-Origin-Opener-Policy", "same-origin"),
    ("Cross-Origin-Resource-Policy", "same-origin"),
    ("Cache-Control", "no-store"),
];

pub struct Console {
    home: Home,
    server: Server,
    pub port: u16,
    gate: Gate,
    checks: Arc<Checks>,
}

impl Console {
    /// Port 0 is any free one.
    pub fn listen(home: Home, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .context(|| format!("cannot listen on port {port}"))
            .map_err(|error| error.hint("choose another with --port, or leave that out"))?;
        let port = listener.local_addr()?.port();
        let server = Server::from_listener(listener, None).map_err(std::io::Error::other)?;
        Ok(Self { home, server, port, gate: Gate::new(), checks: Arc::default() })
    }

    pub fn token(&self) -> &str {
        &self.gate.token
    }

    /// The token is in the fragment, which a browser sends nowhere.
    pub fn url(&self, workspace_id: Option<&str>) -> String {
        let page = workspace_id.map(|id| format!("{id}/timeline")).unwrap_or_default();
        format!("http://{}:{}/#/{page}?token={}", Ipv4Addr::LOCALHOST, self.port, self.token())
    }

    /// Returns only if the listener fails.
    pub fn serve(self) -> Result<()> {
        let (console, (queue, queued)) = (Arc::new(self), crossbeam::channel::unbounded());
        for _ in 0..WORKERS {
            let (console, queued) = (console.clone(), queued.clone());
            crate::threads::spawn("console", move || {
                queued.iter().for_each(|r| console.answer(r))
            })?;
        }
        loop {
            let request =
                console.server.recv().context(|| "the console cannot accept a request")?;
            drop(queue.send(request));
        }
    }

    fn answer(&self, mut request: Request) {
        let (status, content_type, body) = match self.reply_to(&mut request) {
            Ok((content_type, body)) => (200, content_type, body),
            Err((status, error)) => (status, JSON, error.to_object("ui").to_string().into()),
        };
        let mut response = Response::from_data(body).with_status_code(status);
        let headers = HEADERS.into_iter().chain([("Content-Type", content_type)]);
        let headers = headers.flat_map(|(name, value)| Header::from_bytes(name, value));
        headers.for_each(|header| response.add_header(header));
        // The tab may have been closed.
        drop(request.respond(response));
    }

    fn reply_to(&self, request: &mut Request) -> Result<(&'static str, Vec<u8>), (u16, Error)> {
        let bad = |status, cause: &str| (status, Error::new(Reason::BadUsage, cause));
        gate::check_site(request).map_err(|error| (403, error))?;
        let path = request.url().split('?').next().unwrap_or_default().to_owned();
        let Some(name) = path.strip_prefix("/api/") else {
            let (content_type, text) =
                assets::find(&path).ok_or(bad(404, "there is no such page"))?;
            return Ok((content_type, text.into()));
        };
        self.gate.check_token(request).map_err(|error| (401, error))?;
        if *request.method() != Method::Post {
            return Err(bad(405, "the console's calls take POST"));
        }
        let mut body = Vec::new();
        let read = request.as_reader().take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut body);
        if read.map_err(|error| (400, error.into()))? > MAX_BODY_BYTES {
            return Err(bad(413, &format!("the request is over {} KiB", MAX_BODY_BYTES >> 10)));
        }
        let answer: Option<Value> = self
            .route(name, &body)
            .map_err(|error| (if error.exit_code() == 2 { 400 } else { 409 }, error))?;
        Ok((JSON, answer.ok_or(bad(404, "there is no such call"))?.to_string().into()))
    }

    fn client(&self) -> Result<Client> {
        let gone = || Error::new(Reason::UnknownWorkspace, "the store has been removed");
        Client::connect_if_store_exists(&self.home)?.ok_or_else(gone)
    }

    /// Looking at a page seals no open file, and so adds nothing to the record.
    fn record(&self, target: Target) -> Result<RecordInfo> {
        self.client()?.call(Record { target, seal: false })
    }

    fn reader(&self, target: Target) -> Result<Reader> {
        Reader::open(self.record(target)?.audit_db.as_path())
    }
}
