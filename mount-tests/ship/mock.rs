//! An HTTP server on loopback that keeps to a protocol's rules, and fails when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use super::rules::{Held, Protocol};

#[derive(Clone, Copy)]
pub enum Fault {
    /// Keeps nothing. The status is followed by any headers, each after `\r\n`.
    Reply(&'static str, &'static str),
    /// Keeps the entries, and hangs up before it has said so.
    LostReply,
    /// Keeps nothing, and never answers.
    Silence,
    /// Serves the request as usual.
    None,
}

#[derive(Default)]
pub struct State {
    pub held: Held,
    /// For the next requests.
    pub faults: VecDeque<Fault>,
    /// It hangs up on every request.
    pub is_down: bool,
    /// A longer request gets this status.
    pub most_bytes: Option<(usize, &'static str)>,
    /// A request that holds this gets a page of HTML.
    pub firewall: Option<&'static str>,
    /// The headers of each request, with names in lower case.
    pub requests: Vec<BTreeMap<String, String>>,
    breaches: Vec<String>,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Mock {
    pub fn start(protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}{}", listener.local_addr().unwrap(), protocol.path());
        let mock = Self { url, state: Arc::default() };
        let state = mock.state.clone();
        thread::spawn(move || {
            for (stream, state) in listener.incoming().flatten().zip(std::iter::repeat(state)) {
                thread::spawn(move || serve(&stream, protocol, &state));
            }
        });
        mock
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, faults: impl IntoIterator<Item = Fault>) {
        self.state().faults.extend(faults);
    }

    pub fn requests(&self) -> usize {
        self.state().requests.len()
    }

    /// A workspace's distinct lines, by seq.
    pub fn lines(&self, workspace: &str) -> Vec<String> {
        let events = self.state().held.events.clone().into_iter();
        events.filter(|(name, ..)| name == workspace).map(|(.., line)| line).collect()
    }

    pub fn checkpoints(&self) -> Vec<String> {
        self.state().held.checkpoints.clone()
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        let breaches = self.state.lock().map(|state| state.breaches.clone()).unwrap_or_default();
        assert!(thread::panicking() || breaches.is_empty(), "against the protocol: {breaches:?}");
    }
}

fn serve(mut stream: &TcpStream, protocol: Protocol, state: &Mutex<State>) -> io::Result<()> {
    let mut input = BufReader::new(stream);
    loop {
        let head = (&mut input).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = Vec::from_iter(head);
        let Some((first, fields)) = head.split_first() else { return Ok(()) };
        let fields = fields.iter().filter_map(|line| line.split_once(": "));
        let headers = BTreeMap::from_iter(fields.map(|(k, v)| (k.to_lowercase(), v.to_owned())));
        let mut body = vec![0; headers["content-length"].parse().unwrap()];
        input.read_exact(&mut body)?;

        let mut state = state.lock().unwrap();
        state.requests.push(headers.clone());
        let too_large = state.most_bytes.filter(|(most, _)| body.len() > *most);
        let too_large = too_large.map(|(_, status)| Fault::Reply(status, "too large"));
        let blocked = state.firewall.filter(|words| String::from_utf8_lossy(&body).contains(words));
        let blocked = blocked.map(|_| Fault::Reply("403 Forbidden", "<html>Blocked</html>"));
        let (status, text) = match too_large.or(blocked).or_else(|| state.faults.pop_front()) {
            _ if state.is_down => return Ok(()),
            Some(Fault::Reply(status, text)) => (status, text.to_owned()),
            Some(Fault::Silence) => {
                drop(state);
                return io::copy(&mut input, &mut io::sink()).map(drop);
            }
            fault => {
                let taken = protocol.take(first, &headers["content-type"], &body, &mut state.held);
                if matches!(fault, Some(Fault::LostReply)) {
                    return Ok(());
                }
                taken.unwrap_or_else(|breach| {
                    state.breaches.push(breach.to_string());
                    ("418 Breach", breach.to_string())
                })
            }
        };
        let reply = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{text}", text.len());
        stream.write_all(reply.as_bytes())?;
    }
}
