//! `wardfs log`

mod bounds;
mod plain;

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::thread;
use std::time::Duration;

use crate::api::Place;
use crate::audit::{Encoder, Filter, Order, Outcome, Reader, kind};
use crate::cli::{Context, Exit, Output};
use crate::error::{Reason, Result};
use crate::path::RawPath;
use plain::Lines;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

const EXAMPLES: &str = "\
WHEN is a time ('10m ago', 2027-01-02, '2027-01-02 08:30', RFC 3339), an event (@17), or a
snapshot's id or label. An event must pass every filter; a repeated filter offers choices.

Examples:
  wardfs log -n 20                       The last 20 events
  wardfs log --denied                    What the view refused
  wardfs log --path src --type write     Who wrote under src
  wardfs log --since before --follow     Everything since a snapshot, and what comes next
  wardfs log --json > log.jsonl          An export that `wardfs verify --file` checks";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only events on this path or beneath it
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<OsString>,

    /// Only these types, such as write,rename,unlink
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    kinds: Vec<String>,

    /// Only these agents' events
    #[arg(long = "agent", value_name = "AGENT", value_delimiter = ',')]
    agents: Vec<String>,

    /// Only events from this time on, or after this event or snapshot
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,

    /// Only events up to this time, event or snapshot
    #[arg(long, value_name = "WHEN", conflicts_with = "follow")]
    until: Option<String>,

    /// Only what a view refused
    #[arg(long)]
    denied: bool,

    /// Only what failed; with --denied, both
    #[arg(long)]
    failed: bool,

    /// Only the last N events that match
    #[arg(short = 'n', long, value_name = "N")]
    last: Option<usize>,

    /// Keep printing events as they happen
    #[arg(short, long)]
    follow: bool,
}

impl Args {
    fn filter(&self, place: &Place) -> Result<Filter> {
        let paths = self.paths.iter().map(|path| place.resolve(&RawPath::from(path)));
        let outcomes =
            [self.denied.then_some(Outcome::Denied), self.failed.then_some(Outcome::Failed)];
        Ok(Filter {
            paths: paths.collect::<Result<_>>()?,
            kinds: self.kinds.iter().map(|kind| kind.trim().to_owned()).collect(),
            outcomes: outcomes.into_iter().flatten().collect(),
            agents: self.agents.clone(),
            tasks: Vec::new(),
        })
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let record = context.record(true)?;
    let reader = Reader::open(record.audit_db.as_path())?;
    let filter = args.filter(&record.place)?;
    let mut seqs = bounds::between(&reader, args.since.as_deref(), args.until.as_deref())?;
    let mut end = *seqs.end();
    if let Some(count) = args.last {
        seqs = bounds::last_matches(&reader, &filter, seqs, count);
    }

    let mut log = Log::new(&reader, &filter, context.json);
    log.print(&mut context.out, seqs)?;
    if !log.matched && args.last != Some(0) {
        let mut hints = filter.kinds.iter().filter_map(|typed| near_miss(typed));
        hints.try_for_each(|hint| context.out.note(hint))?;
    }
    if !args.follow {
        return Ok(log.exit);
    }

    // The name or the directory could come to mean another workspace.
    context.workspace = Some(record.identity.id);
    loop {
        context.out.flush()?;
        thread::sleep(FOLLOW_INTERVAL);
        match context.record(false) {
            Err(error) if error.reason() != Reason::DaemonUnavailable => return Err(error),
            // A daemon that is stopping or starting is asked again next time.
            _ => {}
        }
        let start = end + 1;
        end = end.max(reader.last_seq()?);
        log.print(&mut context.out, start..=end)?;
    }
}

struct Log<'a> {
    reader: &'a Reader,
    filter: &'a Filter,
    /// Set for JSON.
    encoder: Option<Encoder>,
    lines: Lines,
    matched: bool,
    exit: Exit,
}

impl<'a> Log<'a> {
    fn new(reader: &'a Reader, filter: &'a Filter, json: bool) -> Self {
        let encoder = json.then(|| Encoder::new(reader.identity()));
        Self { reader, filter, encoder, lines: Lines::default(), matched: false, exit: Exit::Done }
    }

    fn print(&mut self, out: &mut Output, seqs: RangeInclusive<u64>) -> Result<()> {
        for stored in self.reader.scan(self.filter, seqs, Order::OldestFirst) {
            self.matched |= stored.is_ok();
            match (stored, &self.encoder) {
                (Ok(stored), Some(encoder)) => out.json(&encoder.printed(&stored))?,
                (Ok(stored), None) => self.lines.push(out, &stored.linked)?,
                // One damaged row must not hide the events after it.
                (Err(error), _) if error.reason() == Reason::Damaged => {
                    self.exit = Exit::Finding;
                    self.lines.flush(out)?;
                    out.warn(error)?;
                }
                (Err(error), _) => return Err(error),
            }
        }
        self.lines.flush(out)
    }
}

/// Callers may record types of their own, so an unknown one is no error.
fn near_miss(typed: &str) -> Option<String> {
    if kind::ALL.contains(&typed) {
        return None;
    }
    let lower = typed.to_lowercase();
    let nearest =
        kind::ALL.into_iter().map(|kind| (strsim::osa_distance(kind, &lower), kind)).min();
    Some(match nearest {
        Some((..=2, kind)) => format!("wardfs records no type '{typed}'; did you mean '{kind}'?"),
        _ => format!("wardfs records no type '{typed}'; its types are {}", kind::ALL.join(", ")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_type_gets_the_nearest_or_the_list() {
        assert_eq!(near_miss("write"), None);
        assert!(near_miss("WRTIE").unwrap().ends_with("did you mean 'write'?"));
        assert!(near_miss("removal").unwrap().contains("rmdir, unlink"));
    }
}
