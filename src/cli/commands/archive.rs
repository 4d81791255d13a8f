//! `wardfs archive` and `wardfs revive`

use indicatif::HumanBytes;

use crate::api::{Archive, Retired, Revive};
use crate::cli::format::local_time;
use crate::cli::transfer::{SendFlags, print_sent, with_progress};
use crate::cli::{Context, Exit};
use crate::error::{Context as _, Result};
use crate::remote::{Remote, Sent};

#[derive(clap::Args)]
pub struct Args {
    /// Then push it to this remote
    #[arg(long, value_name = "URL")]
    to: Option<String>,

    #[command(flatten)]
    flags: SendFlags,
}

#[derive(serde::Serialize)]
struct Archived {
    #[serde(flatten)]
    retired: Retired,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<Sent>,
}

pub fn archive(Args { to, flags }: Args, context: &mut Context) -> Result<Exit> {
    let (mut client, target) = (context.client()?, context.target());
    let remote = to.map(|url| Remote::open_or_create(&url, flags.key.read()?)).transpose()?;
    let retired = client.call(Archive { target: target.clone() })?;
    let push = |remote: Remote| {
        with_progress("Pushing", |bar| remote.push(&mut client, target, flags.with_secrets, bar))
            .context(|| "it is archived, but only here")
    };
    let both = Archived { retired, pushed: remote.map(push).transpose()? };
    let archived = &both.retired;
    context.report(&both, |out| {
        let (name, freed) = (&archived.name, HumanBytes(archived.freed_bytes));
        let end =
            archived.expires.map(|end| format!(" It will be destroyed at {}.", local_time(end)));
        out.line(format_args!("Archived {name}, which freed {freed}.{}", end.unwrap_or_default()))?;
        both.pushed.iter().try_for_each(|sent| print_sent(out, "Pushed", sent))
    })
}

pub fn revive(context: &mut Context) -> Result<Exit> {
    let revived = context.call(Revive { target: context.target() })?;
    context.report(&revived, |out| out.line(format_args!("Revived {}.", revived.name)))
}
