//! `wardfs ship`

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::cli::context::no_workspaces;
use crate::cli::format::count;
use crate::cli::source::{read_at_most, read_file};
use crate::cli::{Context, Exit, Output, output};
use crate::error::{Error, Reason, Result};
use crate::ship::{self, Chain, Destination, Follower, PATIENCE, Shipper, Tally, URLS};
use crate::{client, daemon, store};

#[derive(clap::Args)]
#[command(after_help = format!("{URLS}

Each run goes on where the last one ended. Exits 1 if an event did not arrive whole.

Examples:
  wardfs ship file:///var/log/agents
  wardfs ship http://localhost:4318/v1/logs --all --follow
  wardfs ship https://logs.example.com/loki/api/v1/push --headers loki.headers"))]
pub struct Args {
    /// The collector or the directory
    url: String,

    /// Keep shipping events as they happen
    #[arg(short, long)]
    follow: bool,

    /// Ship every workspace, archived and destroyed ones too
    #[arg(long)]
    all: bool,

    /// Send this file's headers, each a line such as `Authorization: Bearer TOKEN`; - is standard
    /// input
    #[arg(long, value_name = "FILE")]
    headers: Option<PathBuf>,

    /// Begin at the first event again
    #[arg(long)]
    again: bool,

    /// Give up on a request that has failed for this long; --follow then begins anew
    #[arg(long, value_name = "SECONDS", default_value_t = PATIENCE.as_secs())]
    retry_for: u64,
}

#[derive(Serialize)]
struct Shipped<'a> {
    destination: &'a str,
    #[serde(flatten)]
    tally: Tally,
}

pub(super) fn destination(url: &str, headers: Option<&Path>) -> Result<Destination> {
    let read = |path| read_file(path, |input| read_at_most(input, 1 << 20));
    Destination::parse(url, headers.map(read).transpose()?.as_deref())
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let (home, destination) = (context.home()?, destination(&args.url, args.headers.as_deref())?);
    let chains = if args.all { all_chains(context)? } else { vec![chain(context, true)?] };
    daemon::check_owner(&home)?;
    let warn = |text: &str| drop(Output::stderr().warn(text));
    let shipper = Shipper::new(&home, destination, Duration::from_secs(args.retry_for), warn)?;
    if args.again {
        shipper.rewind(&chains)?;
    }
    if args.follow {
        let only = chains.into_iter().next().filter(|_| !args.all);
        return follow(&shipper, only.map(|chain| chain.identity.id), context);
    }
    let mut stuck = shipper.ship(&chains)?.into_iter().map(|(_, error)| error);
    let last = stuck.next_back();
    stuck.for_each(|error| output::error(&error));
    last.map_or_else(|| print(&shipper, shipper.tally(), context), Err)
}

fn chain(context: &Context, seal: bool) -> Result<Chain> {
    context.record(seal).map(|record| Chain { identity: record.identity, head: record.head })
}

fn all_chains(context: &mut Context) -> Result<Vec<Chain>> {
    let home = context.home()?;
    if context.workspace.is_some() {
        return Err(Error::new(Reason::BadUsage, "give -w or --all, not both"));
    } else if !client::store_exists(&home)? {
        return Err(no_workspaces(&home));
    }
    let db = store::open_for_reading(&home.database())?;
    // Asking for one record makes the events of all durable.
    if let Some(oldest) = ship::chains(&db)?.into_iter().next() {
        context.workspace = Some(oldest.identity.id);
        chain(context, false)?;
    }
    ship::chains(&db)
}

fn follow(shipper: &Shipper, only: Option<String>, context: &mut Context) -> Result<Exit> {
    let (mut follower, mut exit) = (Follower::new(shipper, only)?, Exit::Done);
    loop {
        let (pause, tally) = (follower.turn(), shipper.take_tally());
        if tally != Tally::default() && print(shipper, tally, context)? == Exit::Finding {
            exit = Exit::Finding;
        }
        if follower.has_ended() {
            return Ok(exit);
        }
        context.out.flush()?;
        std::thread::sleep(pause);
    }
}

fn print(shipper: &Shipper, tally: Tally, context: &mut Context) -> Result<Exit> {
    let destination = shipper.name();
    context.report_check(&Shipped { destination, tally }, !tally.has_findings(), |out| {
        if tally.checkpoints + tally.events == 0 {
            return out.line(format_args!("Nothing new to ship to {destination}."));
        }
        let (events, signed) =
            (count(tally.events, "event"), count(tally.checkpoints, "checkpoint"));
        out.line(format_args!("Shipped {events} and {signed} to {destination}."))
    })
}
