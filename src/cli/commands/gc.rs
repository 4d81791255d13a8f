//! `wardfs gc`

use indicatif::HumanBytes;

use crate::api::Gc;
use crate::cli::format::count;
use crate::cli::{Context, Exit};
use crate::error::Result;

#[derive(clap::Args)]
pub struct Args {
    /// Only say how much would be reclaimed
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Args { dry_run }: Args, context: &mut Context) -> Result<Exit> {
    let report = context.call(Gc { dry_run })?;
    context.report(&report, |out| {
        out.line(format_args!(
            "{} {}: {} and {}.",
            if report.dry_run { "Would reclaim" } else { "Reclaimed" },
            HumanBytes(report.bytes),
            count(report.versions, "version"),
            count(report.chunks, "chunk"),
        ))
    })
}
