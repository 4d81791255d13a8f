//! `wardfs browse`

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::mount::check_is_visible;
use crate::api::Browse;
use crate::cli::{Context, Exit, mount_point};
use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "\
Each workspace is a directory with current/, base/, snapshots/, by-label/, by-date/ and log.jsonl.

Examples:
  mkdir /tmp/audit && wardfs browse /tmp/audit
  diff -r /tmp/audit/sales/by-label/before-send /tmp/audit/sales/current
  grep '\"outcome\":\"denied\"' /tmp/audit/*/log.jsonl
  wardfs unmount /tmp/audit")]
pub struct Args {
    /// An empty directory outside every workspace's root
    dir: PathBuf,

    /// Let in whoever may enter DIR. Files that any agent may not see are left out
    #[arg(long)]
    allow_other: bool,
}

pub fn run(Args { dir, allow_other }: Args, context: &mut Context) -> Result<Exit> {
    let (dir, mut client) = (mount_point::resolve(&dir)?, context.client()?);
    let browsed = client.call(Browse { dir, allow_other })?;
    check_is_visible(context, &mut client, &browsed.path)?;
    if allow_other && browsed.path.as_path().metadata()?.permissions().mode() & 0o001 != 0 {
        context.out.warn(
            "every user who can reach it can read all the logs, prompts included; \
            to admit one group, mount on a directory of that group with mode 750",
        )?;
    }
    context.report(&browsed, |out| {
        out.line(format_args!("Mounted every workspace at {}, read-only.", browsed.path))
    })
}
