//! A typed client of a store's daemon.

mod launch;
mod store_dir;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;

use crate::api::wire::{self, Acting, Envelope, Tag};
use crate::api::{Call, Request, Stop};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use launch::Patience;
pub use store_dir::{check_location, enclosing_mount, nearest_existing, store_exists};

/// What the daemon sends ahead of its reply.
#[derive(Debug)]
pub enum Part<'a, Item> {
    Item(Item),
    Bytes(&'a [u8]),
}

pub struct Client {
    home: Home,
    /// None after a call that left the connection in an unknown state.
    connection: Option<BufReader<UnixStream>>,
    starts_daemon: bool,
    acting: Option<Acting>,
}

impl Client {
    /// Connects to the store's daemon. Makes the store and starts the daemon if need be.
    pub fn connect(home: &Home) -> Result<Self> {
        Ok(Self::new(home, launch::connect_or_start(home)?, true))
    }

    /// Like [`connect`](Self::connect), but `None` where there is no store.
    pub fn connect_if_store_exists(home: &Home) -> Result<Option<Self>> {
        match launch::try_connect(home)? {
            Some(socket) => Ok(Some(Self::new(home, socket, true))),
            None if store_exists(home)? => Self::connect(home).map(Some),
            None => Ok(None),
        }
    }

    /// Connects only to a daemon that is listening now. If that one exits, calls fail with
    /// [`Reason::DaemonUnavailable`].
    pub fn connect_if_running(home: &Home) -> Result<Option<Self>> {
        Ok(launch::try_connect(home)?.map(|socket| Self::new(home, socket, false)))
    }

    fn new(home: &Home, socket: UnixStream, starts_daemon: bool) -> Self {
        Self {
            home: home.clone(),
            connection: Some(BufReader::new(socket)),
            starts_daemon,
            acting: None,
        }
    }

    /// From now on, the daemon holds each call to that agent's view and rights.
    pub fn acting(self, acting: Acting) -> Self {
        Self { acting: Some(acting), ..self }
    }

    /// Makes a call and returns only its reply.
    pub fn call<C: Call>(&mut self, call: C) -> Result<C::Reply> {
        self.stream(call, |_| Ok(()))
    }

    /// For a call whose answer is its items.
    pub fn collect<C: Call>(&mut self, call: C) -> Result<Vec<C::Item>> {
        let mut items = Vec::new();
        self.stream(call, |part| {
            if let Part::Item(item) = part {
                items.push(item);
            }
            Ok(())
        })?;
        Ok(items)
    }

    /// Makes a call, and passes on each item and block of bytes that comes before its reply.
    pub fn stream<C: Call>(
        &mut self,
        call: C,
        mut on_part: impl FnMut(Part<'_, C::Item>) -> Result<()>,
    ) -> Result<C::Reply> {
        self.converse(call, |part, _| on_part(part))
    }

    /// Like [`stream`](Self::stream), for a call whose items are answered on the socket.
    pub fn converse<C: Call>(
        &mut self,
        call: C,
        mut on_part: impl FnMut(Part<'_, C::Item>, &UnixStream) -> Result<()>,
    ) -> Result<C::Reply> {
        let (request, home) = (encode(call.into(), self.acting.clone())?, self.home.clone());
        let patience = Patience::new(&home);
        loop {
            match self.exchange::<C>(&request, &mut on_part) {
                Err(error) if error.has_detail(wire::SEND_AGAIN) => patience.pause()?,
                answer => return answer,
            }
        }
    }

    fn exchange<C: Call>(
        &mut self,
        request: &[u8],
        mut on_part: impl FnMut(Part<'_, C::Item>, &UnixStream) -> Result<()>,
    ) -> Result<C::Reply> {
        let mut connection = self.deliver(request)?;
        let mut body = Vec::new();
        let answer = loop {
            match wire::read_frame(&mut connection, wire::MAX_ANSWER, &mut body)? {
                Some(Tag::Item) => on_part(Part::Item(wire::parse(&body)?), connection.get_ref())?,
                Some(Tag::Bytes) => on_part(Part::Bytes(&body), connection.get_ref())?,
                Some(Tag::Reply) => break wire::parse(&body),
                Some(Tag::Error) => break Err(wire::parse(&body)?),
                Some(Tag::Request) | None => {
                    return Err(unavailable(&self.home, "the daemon ended before it had answered"));
                }
            }
        };
        self.connection = Some(connection);
        answer
    }

    /// Ends the store's daemon and waits until it has let go of the store. False if none ran.
    pub fn stop(home: &Home) -> Result<bool> {
        let Some(socket) = launch::connect_unless_idle(home, |_| true)? else { return Ok(false) };
        let pid = launch::peer_pid(&socket);
        match Self::new(home, socket, false).call(Stop::default()) {
            Err(error) if error.reason() != Reason::DaemonUnavailable => return Err(error),
            _ => {}
        }
        // Another command may start a successor before the lock is seen to be free.
        launch::connect_unless_idle(home, |socket| launch::peer_pid(socket) != pid)?;
        Ok(true)
    }

    /// Takes the store's lock, from a daemon that was started on demand if need be.
    pub fn take_over(home: &Home) -> Result<File> {
        store_dir::prepare(home)?;
        let patience = Patience::new(home);
        loop {
            if let Some(lock) = launch::try_lock(home)? {
                return Ok(lock);
            }
            if let Some(mut client) = Self::connect_if_running(home)? {
                match client.call(Stop { for_service: true }) {
                    Err(error) if error.reason() != Reason::DaemonUnavailable => return Err(error),
                    _ => {}
                }
            }
            patience.pause()?;
        }
    }

    /// Sends a request until a daemon reads it. One that is exiting closes new connections
    /// unread, which the kernel reports as a reset, so no request is ever served twice.
    fn deliver(&mut self, request: &[u8]) -> Result<BufReader<UnixStream>> {
        let patience = Patience::new(&self.home);
        loop {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => BufReader::new(self.reconnect()?),
            };
            match send_and_wait(&mut connection, request) {
                Ok(()) => return Ok(connection),
                Err(error) if was_unread(&error) => patience.pause()?,
                Err(error) => return Err(error).context(|| "cannot talk to the daemon"),
            }
        }
    }

    fn reconnect(&self) -> Result<UnixStream> {
        if self.starts_daemon {
            return launch::connect_or_start(&self.home);
        }
        launch::try_connect(&self.home)?
            .ok_or_else(|| unavailable(&self.home, "the daemon has exited"))
    }
}

/// Takes the items of a [`Rollback`](crate::api::Rollback).
pub fn look_up_moved(part: Part<RawPath>) -> Result<()> {
    if let Part::Item(moved) = part {
        drop(moved.as_path().symlink_metadata());
    }
    Ok(())
}

/// A whole frame, so that a request takes one write.
fn encode(request: Request, acting: Option<Acting>) -> Result<Vec<u8>> {
    let mut frame = Vec::new();
    let envelope = Envelope { version: wire::VERSION.to_owned(), request, acting, step: None };
    wire::write_json(&mut frame, Tag::Request, &envelope)?;
    if frame.len() > wire::MAX_REQUEST {
        let cause = format!("the request is over the limit of {} MiB", wire::MAX_REQUEST >> 20);
        return Err(Error::new(Reason::BadUsage, cause).hint("give fewer paths or patterns"));
    }
    Ok(frame)
}

fn send_and_wait(connection: &mut BufReader<UnixStream>, request: &[u8]) -> io::Result<()> {
    connection.get_mut().write_all(request)?;
    connection.fill_buf().map(drop)
}

fn was_unread(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
}

fn unavailable(home: &Home, cause: impl Into<String>) -> Error {
    let log = RawPath::from(&home.log());
    Error::new(Reason::DaemonUnavailable, cause).hint(format!("see {log}, then try again"))
}
