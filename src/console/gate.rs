//! Who may talk to the console. Loopback is open to every user, sandbox and web page on the host.

use tiny_http::Request;

use crate::error::{Error, Reason, Result};
use crate::sha256::Sha256;

const LOOPBACK_NAMES: [&str; 3] = ["127.0.0.1", "localhost", "[::1]"];

pub struct Gate {
    pub token: String,
}

impl Gate {
    pub fn new() -> Self {
        Self { token: uuid::Uuid::new_v4().simple().to_string() }
    }

    /// It is no cookie, since a browser sends those to every port of a host.
    pub fn check_token(&self, request: &Request) -> Result<()> {
        let given = header(request, "Authorization").and_then(|it| it.strip_prefix("Bearer "));
        // How long a comparison of hashes takes says nothing about the token.
        if given.is_some_and(|given| Sha256::digest(given) == Sha256::digest(&self.token)) {
            return Ok(());
        }
        Err(Error::new(Reason::NotAllowed, "the console's token is missing or out of date")
            .hint("open the whole address that `wardfs ui` printed"))
    }
}

/// Refuses a name that was pointed at loopback, and a page of another site. Any port will do in
/// `Host`, for a tunnel.
pub fn check_site(request: &Request) -> Result<()> {
    let host = header(request, "Host").unwrap_or_default();
    let with_port = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let is_loopback = LOOPBACK_NAMES.contains(&with_port.map_or(host, |(name, _)| name));
    let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
    if is_loopback && header(request, "Origin").is_none_or(is_own) {
        return Ok(());
    }
    Err(Error::new(Reason::NotAllowed, "the console answers only its own pages, on loopback")
        .hint("open the address that `wardfs ui` printed"))
}

fn header<'a>(request: &'a Request, name: &'static str) -> Option<&'a str> {
    request.headers().iter().find(|it| it.field.equiv(name)).map(|it| it.value.as_str())
}
