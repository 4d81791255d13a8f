//! One client's connection. It has a thread of its own, so a slow client holds up nobody.

use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{getsockopt, sockopt};
use serde::Serialize;

use super::Daemon;
use super::agent::Grant;
use super::clients::{Clients, Connection, is_backed_up};
use super::tasks::Attended;
use crate::api::Request;
use crate::api::wire::{self, Envelope, Tag};
use crate::audit::{Actor, Origin, mask, mask_pinned};
use crate::error::{Error, Reason, Result};
use crate::inspect::Sink;
use crate::process;
use crate::view::View;

/// The agent's name in the events of commands.
const OPERATOR: &str = "operator";

pub struct Client<'a> {
    connection: &'a Connection,
    out: BufWriter<&'a UnixStream>,
    origin: Option<Arc<Origin>>,
    grant: Option<Arc<Grant>>,
    /// That of the request being served.
    step: Option<u64>,
    /// It fails if this connection closes first.
    pub task: Option<Attended>,
}

/// Serves a new connection: the owner's, or with a grant an agent's.
pub fn start(
    daemon: &Arc<Daemon>,
    accepted: io::Result<(UnixStream, SocketAddr)>,
    grant: Option<Arc<Grant>>,
    clients: &mut Clients,
) {
    let daemon = daemon.clone();
    let started = accepted.map_err(Error::from).and_then(|(socket, _)| {
        let connection = clients.add(socket);
        crate::threads::spawn("client", move || {
            let mut client = Client::new(&connection, grant);
            drop(serve(&daemon, &mut client));
            if let (Some(task), Some(origin)) = (&client.task, &client.origin) {
                daemon.abandon(task, origin);
            }
        })
    });
    if let Err(error) = started {
        tracing::warn!("a client could not be served: {error}");
        // Out of descriptors or threads: give the others time to finish.
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn serve(daemon: &Arc<Daemon>, client: &mut Client) -> Result<()> {
    let mut input = BufReader::new(&client.connection.socket);
    loop {
        let mut body = Vec::new();
        match wire::read_frame(&mut input, wire::MAX_REQUEST, &mut body) {
            Ok(None) => return Ok(()),
            Ok(Some(_)) => match parse(&body) {
                Ok(envelope) => answer(daemon, envelope, client)?,
                Err(error) => client.reply::<()>(Err(error))?,
            },
            // Where the next frame begins is unknown.
            Err(error) => return client.reply::<()>(Err(error)),
        }
    }
}

fn answer(daemon: &Arc<Daemon>, envelope: Envelope<Request>, client: &mut Client) -> Result<()> {
    client.step = envelope.step;
    let Some(acting) = envelope.acting else { return daemon.handle(envelope.request, client) };
    let grant = match daemon.grant_for(acting, client.grant()) {
        Ok(grant) => grant,
        Err(error) => return client.reply::<()>(Err(error)),
    };
    let own = client.grant.replace(grant);
    let answered = daemon.handle(envelope.request, client);
    client.grant = own;
    answered
}

fn parse(body: &[u8]) -> Result<Envelope<Request>> {
    let Envelope { version, request, .. } = wire::parse::<Envelope<serde_json::Value>>(body)?;
    if version != wire::VERSION && request["call"] != "stop" {
        let cause =
            format!("the store's daemon is wardfs {}, and this is {version}", wire::VERSION);
        let hint = "unmount with the daemon's version or `fusermount3 -u`, then run `wardfs stop`";
        return Err(Error::new(Reason::DaemonVersion, cause).hint(hint));
    }
    wire::parse(body)
}

impl<'a> Client<'a> {
    fn new(connection: &'a Connection, grant: Option<Arc<Grant>>) -> Self {
        let out = BufWriter::with_capacity(64 << 10, &connection.socket);
        Self { connection, out, origin: None, grant, step: None, task: None }
    }

    /// Set on an agent socket, where a handler must show and change only what the view allows.
    pub fn grant(&self) -> Option<Arc<Grant>> {
        self.grant.clone()
    }

    /// The view that the answer must keep to; none for the owner.
    pub fn view(&self) -> Result<Option<Arc<View>>> {
        self.grant.as_ref().map(|grant| grant.view()).transpose()
    }

    pub fn check_has_no_task(&self) -> Result<()> {
        let refusal = || Error::new(Reason::BadUsage, "a connection serves one task");
        self.task.is_none().ok_or_else(refusal)
    }

    /// An agent's connections stay under their limit whatever they hold.
    pub fn attend(&mut self, task: Attended) {
        self.connection.is_lasting.store(self.grant.is_none(), Ordering::Relaxed);
        self.task = Some(task);
    }

    /// Waits until `bell` hangs up. False if the daemon stops first, and an error if the client goes.
    pub fn wait_for(&self, bell: impl AsFd) -> Result<bool> {
        let watched = [bell.as_fd(), self.connection.socket.as_fd()];
        let mut events = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        while poll(&mut events, PollTimeout::NONE) == Err(nix::Error::EINTR) {}
        match events.map(|event| event.revents().is_some_and(|it| it.contains(PollFlags::POLLHUP)))
        {
            [_, true] => Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
            [has_rung, false] => Ok(has_rung),
        }
    }

    pub fn reply<T: Serialize>(&mut self, result: Result<T>) -> Result<()> {
        match result {
            Ok(reply) => wire::write_json(&mut self.out, Tag::Reply, &reply)?,
            Err(error) => {
                let error = error.with_texts(mask_pinned);
                let body = wire::Failure { object: error.to_object(""), error };
                wire::write_json(&mut self.out, Tag::Error, &body)?
            }
        }
        Ok(self.out.flush()?)
    }

    /// Sends an item at once, unless the client is behind with reading. Fails if it has gone.
    pub fn progress(&mut self, item: &impl Serialize) -> Result<()> {
        if is_backed_up(&self.connection.socket) {
            return Ok(());
        }
        self.item(item)?;
        Ok(self.out.flush()?)
    }

    /// Sends an item, and passes on the blocks that the client answers with, up to an empty one.
    pub fn ask(
        &mut self,
        item: &impl Serialize,
        limit: usize,
        mut take: impl FnMut(Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.item(item)?;
        self.out.flush()?;
        let (mut input, mut taken) =
            (BufReader::with_capacity(256 << 10, &self.connection.socket), Ok(()));
        loop {
            let mut body = Vec::new();
            match wire::read_frame(&mut input, limit, &mut body)? {
                Some(Tag::Bytes) if body.is_empty() => return taken,
                // The client reads no error until it has sent all.
                Some(Tag::Bytes) => taken = taken.and_then(|()| take(body)),
                _ => return Err(io::Error::from(io::ErrorKind::BrokenPipe).into()),
            }
        }
    }

    /// An agent's is in the step that the request names, else in its newest.
    pub fn origin(&mut self) -> Result<Arc<Origin>> {
        let peer = self.peer()?;
        let Some(Grant { workspace, agent, lane, .. }) = self.grant.as_deref() else {
            return Ok(peer);
        };
        let actor = Actor { agent: agent.clone(), ..peer.actor.clone() };
        Ok(Arc::new(workspace.attribution().in_step(lane, self.step, actor)))
    }

    fn peer(&mut self) -> Result<Arc<Origin>> {
        if let Some(origin) = &mut self.origin {
            // A secret may have been pinned since.
            let command = origin.actor.command.as_deref().map(|line| mask(line).into_owned());
            if command != origin.actor.command {
                Arc::make_mut(origin).actor.command = command;
            }
            return Ok(origin.clone());
        }
        let peer = getsockopt(&self.connection.socket, sockopt::PeerCredentials)?;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Create, Mount, Rollback, Stop};
    use crate::config::WorkspaceConfig;
    use crate::mutation::fuzz;
    use crate::path::RawPath;

    fn bodies() -> [Vec<u8>; 4] {
        let path = RawPath(b"/a/\xff%".to_vec());
        let config = WorkspaceConfig { root: Some(path.clone()), ..WorkspaceConfig::default() };
        let requests: [Request; 4] = [
            Create { workspaces: vec![config], ..Create::default() }.into(),
            Mount { dir: path.clone(), ..Mount::default() }.into(),
            Rollback { to: "@4".into(), paths: vec![path], ..Rollback::default() }.into(),
            Stop::default().into(),
        ];
        let envelope =
            |request| Envelope { version: wire::VERSION.into(), request, acting: None, step: None };
        requests.map(|request| serde_json::to_vec(&envelope(request)).unwrap())
    }

    #[test]
    fn fuzz_socket_frames_and_requests() {
        let frame = |tag, body: &[u8]| {
            let mut frame = Vec::new();
            wire::write_frame(&mut frame, tag, body).unwrap();
            frame
        };
        let frames = bodies().map(|body| frame(Tag::Request, &body).repeat(2));
        // Each input is tried as a stream of frames and as one body.
        fuzz(&[frames, bodies()].concat(), |input| {
            let (mut rest, mut body, mut read) = (input, Vec::new(), Vec::new());
            while let Ok(Some(tag)) = wire::read_frame(&mut rest, 1024, &mut body) {
                assert!(body.len() <= 1024);
                read.extend(frame(tag, &body));
            }
            assert!(input.starts_with(&read));
            let request = parse(input).or_else(|_| parse(&body)).map(|it| it.request);
            match &request {
                Ok(request) => {
                    let text = serde_json::to_vec(request).unwrap();
                    let again = wire::parse::<Request>(&text).unwrap();
                    assert_eq!(serde_json::to_vec(&again).unwrap(), text);
                }
                Err(e) => assert!(matches!(e.reason(), Reason::BadUsage | Reason::DaemonVersion)),
            }
            request.is_ok()
        });
    }

    #[test]
    fn progress_skips_a_client_that_does_not_read_and_fails_on_one_that_has_gone() {
        let (socket, peer) = UnixStream::pair().unwrap();
        // A write that would wait fails instead.
        socket.set_nonblocking(true).unwrap();
        let connection = Clients::default().add(socket);
        let mut client = Client::new(&connection, None);
        (0..10_000).for_each(|files| client.progress(&files).unwrap());
        drop(peer);
        assert!(client.progress(&0).is_err());
    }
}
