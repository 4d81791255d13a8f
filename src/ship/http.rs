//! One POST, and the pauses between attempts.

use std::io::Read;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::blocking::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{StatusCode, Url};

use super::headers::Headers;
use crate::error::{Error, Reason, Result};
use crate::remote::{first_cause, install_tls};
use crate::text::clip;

const SLOWEST_CONNECTION: Duration = Duration::from_secs(10);
const SLOWEST_REQUEST: Duration = Duration::from_secs(60);
const MOST_REPLY_BYTES: u64 = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub struct Endpoint {
    client: Client,
    url: Url,
    headers: Headers,
}

pub struct Reply {
    pub status: StatusCode,
    pub retry_after: Option<Duration>,
    pub body: String,
}

impl Reply {
    /// No collector answers in HTML, so something in front of it has.
    pub fn is_page(&self) -> bool {
        self.body.trim_start().starts_with('<')
    }

    pub fn complaint(&self) -> String {
        match self.body.trim() {
            body if body.is_empty() || self.status.is_redirection() => self.status.to_string(),
            body => format!("{}: {body}", self.status),
        }
    }
}

impl Endpoint {
    pub fn new(url: Url, headers: Headers) -> Result<Self> {
        install_tls();
        // A redirect would take the events and the credentials to a place that nobody named.
        let mut client = Client::builder()
            .redirect(Policy::none())
            .user_agent(concat!("wardfs/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers.0.clone())
            .connect_timeout(SLOWEST_CONNECTION);
        if url.scheme() == "http" {
            client = client.tls_certs_only([]);
        }
        let client = client.build().map_err(|error| {
            Error::new(Reason::Io, format!("cannot set up HTTP: {}", first_cause(&error)))
                .hint("install the system's CA certificates, or name a file in SSL_CERT_FILE")
        })?;
        Ok(Self { client, url, headers })
    }

    /// The error says why there is no reply.
    pub fn post(&self, content_type: &'static str, body: Vec<u8>) -> Result<Reply, String> {
        let request = self.client.post(self.url.clone()).timeout(SLOWEST_REQUEST);
        let response = request.header(CONTENT_TYPE, content_type).body(body).send();
        let response = response.map_err(|error| first_cause(&error))?;
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok());
        let (status, retry_after) = (response.status(), retry_after.and_then(parse_retry_after));
        let mut body = Vec::new();
        response.take(MOST_REPLY_BYTES).read_to_end(&mut body).map_err(|it| first_cause(&it))?;
        Ok(Reply { status, retry_after, body: String::from_utf8_lossy_owned(body) })
    }

    /// What the collector said, fit for a message.
    pub fn quote(&self, text: &str) -> String {
        clip(&self.headers.hide_in(text), 400)
    }
}

fn parse_retry_after(text: &str) -> Option<Duration> {
    let wait = text.parse().map(Duration::from_secs).ok().or_else(|| {
        let time = DateTimeParser::new().parse_timestamp(text).ok()?;
        Timestamp::now().duration_until(time).try_into().ok()
    });
    wait.map(|wait| wait.min(LONGEST_RETRY_AFTER))
}

/// Pauses that double, with jitter so that a fleet does not come back all at once.
pub struct Backoff {
    pause: Duration,
    began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        Self { pause: FIRST_PAUSE, began: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn next_pause(&mut self, at_least: Option<Duration>) -> Duration {
        let jitter = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
        let pause = self.pause.mul_f64(1.0 - jitter / 2.0);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        pause.max(at_least.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(parse_retry_after("7"), Some(Duration::from_secs(7)));
        assert_eq!(parse_retry_after("Tue, 31 Dec 2999 23:59:59 GMT"), Some(LONGEST_RETRY_AFTER));
        assert_eq!(parse_retry_after("Fri, 31 Dec 1999 23:59:59 GMT"), None);
        assert_eq!(parse_retry_after("soon"), None);
    }

    #[test]
    fn pauses_grow_to_a_limit_and_obey_the_collector() {
        let mut backoff = Backoff::new();
        let pauses = Vec::from_iter((0..12).map(|_| backoff.next_pause(None)));
        assert!(pauses[0] <= FIRST_PAUSE && pauses[..8].is_sorted(), "{pauses:?}");
        assert!((LONGEST_PAUSE / 2..=LONGEST_PAUSE).contains(&pauses[11]), "{pauses:?}");
        assert_eq!(backoff.next_pause(Some(LONGEST_RETRY_AFTER)), LONGEST_RETRY_AFTER);
    }
}
