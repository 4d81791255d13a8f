//! `wardfs log` on an agent socket, where the daemon picks the events.

use std::thread;

use super::{Args, FOLLOW_INTERVAL, Format, Log, csv};
use crate::api::{AgentLog, LogEnd, Status};
use crate::audit::{Identity, Linked, Stored};
use crate::cli::{Context, Exit};
use crate::client::{Client, Part};
use crate::error::Result;

pub fn run(args: &Args, context: &mut Context) -> Result<Exit> {
    let (mut client, mut query) = (context.client()?, args.query());
    let workspace = client.call(Status { target: context.target(), ..Status::default() })?.summary;
    let identity = Identity { id: workspace.id, name: workspace.name };
    let mut log = Log::new(&identity, None, args, context.json);
    if let Format::Csv = log.format {
        context.out.line(csv::HEADING)?;
    }
    loop {
        let (call, out) =
            (AgentLog { target: context.target(), query: query.clone() }, &mut context.out);
        let end = for_each_event(&mut client, call, |linked| {
            log.event(out, &Stored { linked, prev_hash: Default::default() })
        })?;
        log.folds(out)?;
        log.lines.flush(out)?;
        if !args.follow {
            return Ok(Exit::Done);
        }
        out.flush()?;
        (query.since, query.last) = (Some(format!("@{}", end.seq)), None);
        thread::sleep(FOLLOW_INTERVAL);
    }
}

pub fn for_each_event(
    client: &mut Client,
    call: AgentLog,
    mut take: impl FnMut(Linked) -> Result<()>,
) -> Result<LogEnd> {
    client.stream(call, |part| {
        let Part::Item((event, origin)) = part else { return Ok(()) };
        // A part of a chain proves nothing, and hashes would let the rest be guessed at.
        take(Linked { event, origin: origin.into(), hash: Default::default() })
    })
}
