//! `wardfs serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use super::ship::destination;
use crate::cli::{Context, Exit};
use crate::client::Client;
use crate::daemon::{self, Exporter};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
It logs to standard error, tells systemd when it is ready, and ends cleanly on SIGTERM.

Examples:
  wardfs serve
  wardfs serve --metrics 127.0.0.1:9464
  wardfs serve --ship https://logs.example.com/v1/logs --ship-headers otlp.headers")]
pub struct Args {
    /// Serve Prometheus metrics at /metrics on this loopback address
    #[arg(long, value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,

    /// Write Prometheus metrics to this file every 10 seconds
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,

    /// Keep sending every workspace's record here; see `wardfs ship --help`
    #[arg(long, value_name = "URL")]
    ship: Option<String>,

    /// Send this file's headers with what is shipped
    #[arg(long, value_name = "FILE", requires = "ship")]
    ship_headers: Option<PathBuf>,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { metrics, metrics_file, ship, ship_headers } = args;
    let ship = ship.map(|url| destination(&url, ship_headers.as_deref())).transpose()?;
    let (home, metrics) = (context.home()?, Exporter::new(metrics, metrics_file.as_deref())?);
    daemon::run_service(&home, Client::take_over(&home)?, metrics, ship).map(|()| Exit::Done)
}
