//! Gets entries into a collector, whatever its protocol.
//!
//! A refused request is halved until the event at fault is alone, which then goes abridged. If even
//! that is refused, the fault is not the event's, so the round fails and the cursor stays.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use reqwest::{StatusCode, Url};

use super::Sink;
use super::batch::{Entry, Part};
use super::headers::Headers;
use super::http::{Backoff, Endpoint};
use super::protocol::{Answer, Fate, Protocol};
use super::report::Reporter;
use crate::error::{Error, Reason, Result};

/// Under the 1 MiB that proxies commonly allow. A larger event goes alone.
const REQUEST_BYTES: usize = 900 << 10;
const FEWEST_REQUEST_BYTES: usize = 16 << 10;

/// The detail of an error that says how long the collector wants to be left alone.
pub const RETRY_AFTER: &str = "retry_after_seconds";

const CHECK_SETTINGS: &str =
    "check the URL, the headers and the collector's settings; trying again loses nothing";

/// With the reply's status and `Retry-After`.
type Heard = (Answer, Option<StatusCode>, Option<Duration>);

pub struct Collector {
    protocol: Box<dyn Protocol>,
    endpoint: Endpoint,
    patience: Duration,
    /// It shrinks with each 413.
    request_bytes: AtomicUsize,
}

impl Sink for Collector {
    fn encode(&self, entry: &Entry, line: &str) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(line.len() * 2 + 256);
        Ok(self.protocol.encode(&mut text, entry, line).map(|()| text)?)
    }

    fn deliver(&self, parts: Vec<Part>, reporter: &Reporter) -> Result<()> {
        self.send_all(parts.into_iter().flat_map(|part| part.entries).collect(), reporter)
    }
}

impl Collector {
    pub fn new(
        protocol: Box<dyn Protocol>,
        url: Url,
        headers: Headers,
        patience: Duration,
    ) -> Result<Self> {
        let endpoint = Endpoint::new(url, headers)?;
        Ok(Self { protocol, endpoint, patience, request_bytes: REQUEST_BYTES.into() })
    }

    fn send_all(&self, entries: Vec<Entry>, reporter: &Reporter) -> Result<()> {
        let (mut request, mut bytes) = (Vec::new(), 0);
        for entry in entries {
            if bytes + entry.text.len() > self.request_bytes.load(Relaxed) {
                self.send(std::mem::take(&mut request), self.patience, reporter)?;
                bytes = 0;
            }
            bytes += entry.text.len();
            request.push(entry);
        }
        self.send(request, self.patience, reporter)
    }

    fn send(&self, mut entries: Vec<Entry>, patience: Duration, reporter: &Reporter) -> Result<()> {
        let (mut backoff, mut has_warned) = (Backoff::new(), false);
        reporter.note_request();
        while !entries.is_empty() {
            let (answer, status, retry_after) = self.ask(&entries)?;
            let why = match answer {
                Answer::Taken { rejected, remark } => {
                    reporter.note_taken(&entries, rejected, &self.endpoint.quote(&remark));
                    break;
                }
                Answer::Refused(why) => return self.narrow(entries, &why, reporter),
                Answer::Untimely { before, why } => match mark_late(&mut entries, before) {
                    true => continue,
                    false => return self.narrow(entries, &why, reporter),
                },
                Answer::Each(fates) => {
                    let asked = entries.len();
                    let why = self.settle(&mut entries, fates, reporter)?;
                    if entries.is_empty() {
                        break;
                    } else if entries.len() < asked {
                        backoff = Backoff::new();
                    }
                    why
                }
                Answer::Busy(why) => why,
                // One failure is too little to blame on an event's size.
                Answer::Failed(why) if is_huge(&entries) => why,
                Answer::Failed(why) => return Err(self.failure(&why, hint(status))),
            };
            let pause = backoff.next_pause(retry_after);
            if backoff.elapsed() + pause > patience {
                let mut error = self.failure(&why, hint(status));
                if let Some(wait) = retry_after {
                    error = error.detail(RETRY_AFTER, wait.as_secs_f64().ceil() as u64);
                }
                return self.give_up(entries, error, reporter);
            }
            // A rate limit makes short pauses all the time.
            if !has_warned && backoff.elapsed() + pause >= Duration::from_secs(1) {
                reporter.warn(format_args!("trying again after {}", self.endpoint.quote(&why)));
                has_warned = true;
            }
            std::thread::sleep(pause);
        }
        Ok(())
    }

    fn ask(&self, entries: &[Entry]) -> Result<Heard> {
        if let Some(preface) = self.protocol.preface(entries) {
            let (answer, status, retry_after) = self.post(preface, &entries[..1]);
            if let Some(obstacle) = answer.obstacle() {
                return Ok((obstacle, status, retry_after));
            }
        }
        let bytes = entries.iter().map(|entry| entry.text.len()).sum::<usize>();
        let mut body = Vec::with_capacity(bytes + bytes / 8);
        self.protocol.write_body(&mut body, entries)?;
        Ok(self.post(body, entries))
    }

    fn post(&self, body: Vec<u8>, entries: &[Entry]) -> Heard {
        let bytes = body.len();
        let reply = match self.endpoint.post(self.protocol.content_type(), body) {
            Ok(reply) => reply,
            Err(why) => return (Answer::Busy(format!("no answer: {why}")), None, None),
        };
        let answer = if reply.status == StatusCode::PAYLOAD_TOO_LARGE {
            self.request_bytes.fetch_min(FEWEST_REQUEST_BYTES.max(bytes / 2), Relaxed);
            Answer::Refused(reply.complaint())
        } else if reply.status == StatusCode::FORBIDDEN && reply.is_page() {
            // A firewall refuses a request for words in it, such as a path or a command.
            Answer::Refused(reply.complaint())
        } else {
            self.protocol.judge(&reply, entries)
        };
        (answer, Some(reply.status), reply.retry_after)
    }

    /// Leaves the entries that are to be tried again, and says why.
    fn settle(
        &self,
        entries: &mut Vec<Entry>,
        fates: Vec<Fate>,
        reporter: &Reporter,
    ) -> Result<String> {
        let (mut taken, mut refused, mut last_why) = (Vec::new(), Vec::new(), String::new());
        for (entry, fate) in std::mem::take(entries).into_iter().zip(fates) {
            match fate {
                Fate::Taken => taken.push(entry),
                Fate::Refused(why) => refused.push(self.abridged(entry, &why)?),
                Fate::Busy(why) => {
                    entries.push(entry);
                    last_why = why;
                }
            }
        }
        reporter.note_taken(&taken, 0, "");
        self.send_all(refused, reporter).map(|()| last_why)
    }

    fn narrow(&self, mut entries: Vec<Entry>, why: &str, reporter: &Reporter) -> Result<()> {
        let mut rest = entries.split_off(entries.len() / 2);
        if entries.is_empty() {
            rest =
                rest.into_iter().map(|entry| self.abridged(entry, why)).collect::<Result<_>>()?;
        }
        self.send_all(entries, reporter)?;
        self.send_all(rest, reporter)
    }

    /// Some collectors answer an event that is too large with a 429, a 500 or by hanging up.
    fn give_up(&self, mut entries: Vec<Entry>, error: Error, reporter: &Reporter) -> Result<()> {
        if !is_huge(&entries)
            || error.has_detail(RETRY_AFTER)
            || !entries[0].abridge(self, error.cause().into())?
        {
            return Err(error);
        }
        // Only an answer at once shows that the collector was up all along.
        self.send(entries, Duration::ZERO, reporter).map_err(|_| error)
    }

    fn abridged(&self, mut entry: Entry, why: &str) -> Result<Entry> {
        match entry.abridge(self, Arc::from(self.endpoint.quote(why)))? {
            true => Ok(entry),
            false => Err(self.failure(why, CHECK_SETTINGS)),
        }
    }

    fn failure(&self, why: &str, hint: &str) -> Error {
        Error::new(Reason::RemoteFailed, self.endpoint.quote(why)).hint(hint)
    }
}

fn hint(status: Option<StatusCode>) -> &'static str {
    match status.map(|status| status.as_u16()) {
        Some(401 | 403 | 407) => {
            "check the credentials in the file of headers, and what they allow"
        }
        Some(300..=399) => "redirects are not followed, so give the collector's final URL",
        None | Some(429 | 500..) => {
            "check that the collector is up and its certificate trusted; trying again loses nothing"
        }
        _ => CHECK_SETTINGS,
    }
}

fn is_huge(entries: &[Entry]) -> bool {
    matches!(entries, [entry] if entry.text.len() > REQUEST_BYTES)
}

/// Marks the events before a time, or else all. False if none was left to mark.
fn mark_late(entries: &mut [Entry], before: i64) -> bool {
    [before, i64::MAX].into_iter().any(|before| {
        let events = entries.iter_mut().filter(|it| it.stored().is_some() && !it.is_late);
        events.filter(|it| it.micros() < before).map(|it| it.is_late = true).count() > 0
    })
}
