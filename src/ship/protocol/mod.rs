//! How each kind of collector wants its entries, and what its replies mean.

mod ecs;
mod elasticsearch;
mod loki;
mod otlp;

use std::io;

pub use self::elasticsearch::Elasticsearch;
pub use self::loki::Loki;
pub use self::otlp::Otlp;

use super::batch::Entry;
use super::http::Reply;

pub trait Protocol: Send + Sync {
    fn content_type(&self) -> &'static str {
        "application/json"
    }

    /// Writes an entry's share of a request, given its JSON.
    fn encode(&self, out: &mut Vec<u8>, entry: &Entry, line: &str) -> io::Result<()>;

    /// The body of a request, of one item, that must succeed before these entries are sent.
    fn preface(&self, _: &[Entry]) -> Option<Vec<u8>> {
        None
    }

    fn write_body(&self, out: &mut Vec<u8>, entries: &[Entry]) -> io::Result<()>;

    fn judge(&self, reply: &Reply, entries: &[Entry]) -> Answer;
}

pub enum Answer {
    /// None is to be sent again, not even those that were rejected.
    Taken { rejected: u64, remark: String },
    /// One for each entry.
    Each(Vec<Fate>),
    /// Something in the request is at fault.
    Refused(String),
    /// The collector takes no entry from before a time, in microseconds.
    Untimely { before: i64, why: String },
    /// The same request may do later.
    Busy(String),
    /// No request will do until somebody has seen to it.
    Failed(String),
}

impl Answer {
    const TAKEN: Self = Self::Taken { rejected: 0, remark: String::new() };

    /// What it says of the collector, and so of any other request.
    pub fn obstacle(self) -> Option<Self> {
        match self {
            Self::Busy(_) | Self::Failed(_) => Some(self),
            Self::Each(fates) => fates.into_iter().find_map(|fate| match fate {
                Fate::Busy(why) => Some(Self::Busy(why)),
                _ => None,
            }),
            _ => None,
        }
    }

    /// A login page, say, has the status of success too.
    fn foreign(reply: &Reply, protocol: &str) -> Self {
        Self::Failed(format!("the reply is not that of {protocol}: {}", reply.complaint()))
    }
}

pub enum Fate {
    Taken,
    Refused(String),
    Busy(String),
}

/// Writes the items with commas between them.
fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T) -> io::Result<()>,
) -> io::Result<()> {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item)?;
    }
    out.push(b']');
    Ok(())
}

fn nanos(micros: i64) -> i64 {
    micros.saturating_mul(1000)
}
