//! `wardfs serve`

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::cli::{Context, Exit};
use crate::client::Client;
use crate::daemon::{self, Exporter};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
It logs to standard error, tells systemd when it is ready, and ends cleanly on SIGTERM.

Examples:
  wardfs serve
  wardfs serve --metrics 127.0.0.1:9464")]
pub struct Args {
    /// Serve Prometheus metrics at /metrics on this loopback address
    #[arg(long, value_name = "IP:PORT")]
    metrics: Option<SocketAddr>,

    /// Write Prometheus metrics to this file every 10 seconds
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

pub fn run(Args { metrics, metrics_file }: Args, context: &mut Context) -> Result<Exit> {
    let (home, metrics) = (context.home()?, Exporter::new(metrics, metrics_file.as_deref())?);
    daemon::run_service(&home, Client::take_over(&home)?, metrics).map(|()| Exit::Done)
}
