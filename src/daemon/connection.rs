//! One client's connection. It has a thread of its own, so a slow client holds up nobody.

use std::io::{BufReader, BufWriter, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use serde::Serialize;

use super::Daemon;
use crate::api::Request;
use crate::api::wire::{self, Envelope, Tag};
use crate::audit::Origin;
use crate::error::{Error, Reason, Result};
use crate::inspect::Sink;
use crate::process;

/// The agent's name in the events of commands.
const OPERATOR: &str = "operator";

pub struct Client<'a> {
    socket: &'a UnixStream,
    out: BufWriter<&'a UnixStream>,
    origin: Option<Arc<Origin>>,
}

pub fn accept(daemon: &Arc<Daemon>, listener: &UnixListener) {
    let daemon = daemon.clone();
    let accepted = listener.accept().map_err(Error::from);
    let started = accepted
        .and_then(|(socket, _)| crate::spawn("client", move || drop(serve(&daemon, &socket))));
    if let Err(error) = started {
        tracing::warn!("a client could not be served: {error}");
        // Out of descriptors or threads: give the others time to finish.
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn serve(daemon: &Arc<Daemon>, socket: &UnixStream) -> Result<()> {
    let mut client =
        Client { socket, out: BufWriter::with_capacity(64 << 10, socket), origin: None };
    let (mut input, mut body) = (BufReader::new(socket), Vec::new());
    loop {
        match wire::read_frame(&mut input, wire::MAX_REQUEST, &mut body) {
            Ok(None) => return Ok(()),
            Ok(Some(_)) => match parse(&body) {
                Ok(request) => daemon.handle(request, &mut client)?,
                Err(error) => client.reply::<()>(Err(error))?,
            },
            // Where the next frame begins is unknown.
            Err(error) => return client.reply::<()>(Err(error)),
        }
    }
}

fn parse(body: &[u8]) -> Result<Request> {
    let Envelope { version, request } = wire::parse::<Envelope<serde_json::Value>>(body)?;
    if version != wire::VERSION && request["call"] != "stop" {
        let cause =
            format!("the store's daemon is wardfs {}, and this is {version}", wire::VERSION);
        let hint = "unmount with the daemon's version or `fusermount3 -u`, then run `wardfs stop`";
        return Err(Error::new(Reason::DaemonVersion, cause).hint(hint));
    }
    Ok(wire::parse::<Envelope<Request>>(body)?.request)
}

impl Client<'_> {
    pub fn reply<T: Serialize>(&mut self, result: Result<T>) -> Result<()> {
        match result {
            Ok(reply) => wire::write_json(&mut self.out, Tag::Reply, &reply)?,
            Err(error) => wire::write_json(&mut self.out, Tag::Error, &error)?,
        }
        Ok(self.out.flush()?)
    }

    /// Sends an item at once, and fails if the client has stopped reading.
    pub fn progress(&mut self, item: &impl Serialize) -> Result<()> {
        self.socket.set_write_timeout(Some(Duration::from_secs(30)))?;
        self.item(item)?;
        self.out.flush()?;
        Ok(self.socket.set_write_timeout(None)?)
    }

    pub fn origin(&mut self) -> Result<Arc<Origin>> {
        if let Some(origin) = &self.origin {
            return Ok(origin.clone());
        }
        let peer = getsockopt(self.socket, sockopt::PeerCredentials)?;
        Ok(self.origin.insert(process::describe(OPERATOR, peer.pid() as u32, peer.uid())).clone())
    }
}

impl<Item: Serialize> Sink<Item> for Client<'_> {
    fn item(&mut self, item: &Item) -> Result<()> {
        Ok(wire::write_json(&mut self.out, Tag::Item, item)?)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(wire::write_frame(&mut self.out, Tag::Bytes, bytes)?)
    }
}
