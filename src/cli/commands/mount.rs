//! `wardfs mount`

use std::path::PathBuf;

use super::status::describe_mount;
use crate::api::{Environment, Mount, Unmount};
use crate::cli::{Context, Exit, mount_point};
use crate::client::Client;
use crate::error::{Error, Reason, Result};
use crate::mounts;
use crate::path::RawPath;

#[derive(clap::Args)]
#[command(after_help = super::with_refs("\
Examples:
  mkdir /tmp/demo /tmp/then
  wardfs -w demo mount /tmp/demo --agent coder
  wardfs -w demo mount /tmp/then --at '1h ago'"))]
pub struct Args {
    /// An empty directory outside the workspace's root
    dir: PathBuf,

    /// Whose view to serve, and the agent's name in the record
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    /// Mount this earlier state, read-only
    #[arg(long, value_name = "REF")]
    at: Option<String>,

    /// Let other users in, as far as the files' modes allow
    #[arg(long)]
    allow_other: bool,

    /// Show every file as this user's, for a container that runs as that user
    #[arg(long, requires = "allow_other", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    uid: Option<u32>,

    /// Show every file as this group's
    #[arg(long, requires = "allow_other", value_parser = clap::value_parser!(u32).range(..i64::from(u32::MAX)))]
    gid: Option<u32>,

    /// Have `wardfs serve` bring it back, until it is unmounted
    #[arg(long)]
    persist: bool,
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    let Args { dir, agent, at, allow_other, uid, gid, persist } = args;
    let dir = mount_point::resolve(&dir)?;
    let mut client = context.client()?;
    let mount = client.call(Mount {
        target: context.target(),
        dir,
        agent,
        at,
        allow_other,
        uid,
        gid,
        persist,
        guard: true,
        env: Environment::current(),
        ..Mount::default()
    })?;
    mount.warnings.iter().try_for_each(|warning| context.out.warn(warning))?;

    check_is_visible(context, &mut client, &mount.path)?;
    context.report(&mount, |out| {
        out.line(format_args!("Mounted {} at {}.", mount.workspace, describe_mount(&mount)))
    })
}

/// Takes a new mount back if this process cannot see it.
pub fn check_is_visible(context: &Context, client: &mut Client, path: &RawPath) -> Result<()> {
    let source = mounts::source(&context.home()?)?;
    if mounts::at(path)?.is_none_or(|seen| seen.source != source) {
        client.call(Unmount { dir: path.clone(), lazy: true })?;
        let cause =
            format!("the daemon is in another mount namespace, so {} would stay empty here", path);
        return Err(Error::new(Reason::DaemonUnavailable, cause)
            .hint("run `wardfs stop` and mount again, or mount where the daemon was started"));
    }
    mount_point::let_kernel_learn_mode(path.as_path());
    Ok(())
}
