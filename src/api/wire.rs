//! Frames on the daemon's socket: a tag byte, a little-endian 32-bit length, and a body.
//!
//! A client sends a `Request` frame and reads `Item` and `Bytes` frames up to a `Reply` or an
//! `Error`. Bodies are JSON, except for `Bytes`. A connection serves any number of requests.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::error::{Error, Reason, Result};
use crate::home::Home;

/// A daemon serves only clients of its own version, apart from a request to stop.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Room for a batch of events in which every byte needs an escape.
pub const MAX_REQUEST: usize = 33 << 20;
pub const MAX_ANSWER: usize = 1 << 30;
/// The detail of an error from a daemon that did nothing, and whose successor would serve the call.
pub const SEND_AGAIN: &str = "send_again";
pub const SOCKET_NAME: &str = "daemon.sock";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Tag {
    Request = b'Q',
    Item = b'I',
    Bytes = b'B',
    Reply = b'R',
    Error = b'E',
}

/// The body of a `Request` frame.
#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<R> {
    pub version: String,
    pub request: R,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acting: Option<Acting>,
    /// The open step that an agent makes the request in, which need not be its newest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<u64>,
}

/// Has a request served as that agent's socket would serve it, whichever socket it comes by.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Acting {
    pub target: Target,
    /// None is that of the mount which holds the caller, else the workspace's default.
    pub agent: Option<String>,
}

/// The body of an `Error` frame. It reads as an [`Error`].
#[derive(Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub error: Error,
    /// As `--json` prints it but with no stage, for clients in other languages.
    #[serde(flatten)]
    pub object: serde_json::Value,
}

pub fn write_frame(out: &mut impl Write, tag: Tag, body: &[u8]) -> io::Result<()> {
    let length = u32::try_from(body.len()).map_err(io::Error::other)?;
    out.write_all(&[tag as u8])?;
    out.write_all(&length.to_le_bytes())?;
    out.write_all(body)
}

pub fn write_json(out: &mut impl Write, tag: Tag, body: &impl Serialize) -> io::Result<()> {
    write_frame(out, tag, &serde_json::to_vec(body)?)
}

/// Reads a frame into `body`; `None` if the peer has hung up.
pub fn read_frame(input: &mut impl Read, limit: usize, body: &mut Vec<u8>) -> Result<Option<Tag>> {
    let mut header = [0; 5];
    match input.read_exact(&mut header) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        other => other?,
    }
    let [tag, length @ ..] = header;
    let tags = [Tag::Request, Tag::Item, Tag::Bytes, Tag::Reply, Tag::Error];
    let tag = tags.into_iter().find(|known| *known as u8 == tag);
    let tag = tag.ok_or_else(|| bad_message("it has an unknown tag"))?;
    let length = u32::from_le_bytes(length) as usize;
    if length > limit {
        return Err(bad_message(format!("its {length} bytes are over the limit of {limit}")));
    }
    body.clear();
    // The buffer grows with what arrives, not with what the header claims.
    let received = input.take(length as u64).read_to_end(body)?;
    Ok((received == length).then_some(tag))
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(bad_message)
}

fn bad_message(why: impl std::fmt::Display) -> Error {
    Error::new(Reason::BadUsage, format!("a message on the socket was refused: {why}"))
}

pub fn with_socket<T>(home: &Home, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    with_address(&home.dir().join(SOCKET_NAME), act)
}

/// Calls `act` with an address of a socket that fits `sun_path` however long its own path is.
pub fn with_address<T>(socket: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let socket = std::path::absolute(socket)?;
    let (dir, name) = socket.parent().zip(socket.file_name()).ok_or(io::ErrorKind::NotFound)?;
    let dir = File::options().read(true).custom_flags(libc::O_PATH).open(dir)?;
    act(&Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(name))
}
