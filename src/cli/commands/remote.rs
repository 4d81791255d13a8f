//! `wardfs push` and `wardfs pull`

use crate::api::Lineage;
use crate::cli::transfer::{ReceiveFlags, SendFlags, print_sent, report_received, with_progress};
use crate::cli::{Context, Exit};
use crate::error::Result;
use crate::remote::Remote;

const URLS: &str = "\
A URL is s3://BUCKET/PREFIX, file:///DIRECTORY or a directory's path. S3 takes AWS_ACCESS_KEY_ID,
AWS_SECRET_ACCESS_KEY, AWS_REGION and, for another server than Amazon's, AWS_ENDPOINT_URL.";

#[derive(clap::Args)]
#[command(after_help = format!("{URLS}

Hidden files are left out unless a key is set, or --with-secrets is given. Exits 1 if another
machine has pushed work that is not merged here.

Examples:
  wardfs push s3://agents/team-a --key team.key
  wardfs push file:///mnt/shared/workspaces"))]
pub struct PushArgs {
    /// The remote
    url: String,

    #[command(flatten)]
    flags: SendFlags,
}

pub fn push(PushArgs { url, flags }: PushArgs, context: &mut Context) -> Result<Exit> {
    let (mut client, target) = (context.client()?, context.target());
    // A mistyped name must not leave a new remote behind.
    client.call(Lineage { target: target.clone() })?;
    let remote = Remote::open_or_create(&url, flags.key.read()?)?;
    let sent =
        with_progress("Pushing", |bar| remote.push(&mut client, target, flags.with_secrets, bar))?;
    context.report(&sent, |out| print_sent(out, "Pushed", &sent))
}

#[derive(clap::Args)]
#[command(after_help = format!("{URLS}

-w names the workspace to fetch. If both machines have changed files, the other line arrives as a
fork.

Examples:
  wardfs pull s3://agents/team-a -w sales --key team.key
  wardfs pull file:///mnt/shared/workspaces -w sales --root ~/sales"))]
pub struct PullArgs {
    /// The remote
    url: String,

    #[command(flatten)]
    flags: ReceiveFlags,
}

pub fn pull(PullArgs { url, flags }: PullArgs, context: &mut Context) -> Result<Exit> {
    let (home, target) = (context.home()?, context.target());
    let remote = Remote::open(&url, flags.key.read()?)?;
    let here = context.call(Lineage { target: target.clone() }).ok().map(|here| here.name);
    let name = here.or(target.workspace);
    let received = with_progress("Pulling", |bar| {
        remote.pull(&home, name.as_deref(), |name| flags.own(name), bar)
    })?;
    report_received(context, &received)
}
