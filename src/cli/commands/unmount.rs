//! `wardfs unmount`

use std::env;
use std::path::PathBuf;

use crate::api::{Unmount, Unmounted};
use crate::cli::{Context, Exit, mount_point};
use crate::client::Client;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::{guard, mounts};

#[derive(clap::Args)]
#[command(after_help = "\
The workspace and its history stay in the store. It also makes a mount point writable again whose
mount has gone in another way.")]
pub struct Args {
    /// The mount point
    dir: PathBuf,

    /// Detach it even if it is in use
    #[arg(long)]
    lazy: bool,
}

pub fn run(Args { dir, lazy }: Args, context: &mut Context) -> Result<Exit> {
    let (home, dir) = (context.home()?, mount_point::resolve(&dir)?);
    // This process must not be what keeps the mount busy.
    env::set_current_dir("/")?;
    let unmounted = unmount(&home, dir, lazy)?;
    let verb = if unmounted.was_dead { "Cleared the dead mount" } else { "Unmounted" };
    context.report(&unmounted, |out| out.line(format_args!("{verb} {}.", unmounted.path)))
}

fn unmount(home: &Home, dir: RawPath, lazy: bool) -> Result<Unmounted> {
    if let Some(mount) = mounts::at(&dir)?.filter(|mount| mount.is_wardfs()) {
        let ours = mounts::source(home).is_ok_and(|source| source == mount.source);
        if mount_point::is_dead(&mount) {
            // A starting daemon clears its store's dead mounts and records that. If it cannot
            // start, or the store is gone, the mount must still go.
            if ours && let Ok(Some(mut client)) = Client::connect_if_store_exists(home) {
                drop(client.call(Unmount { dir: dir.clone(), lazy }));
            }
            if mounts::at(&dir)?.as_ref().is_some_and(mount_point::is_dead) {
                mounts::unmount(dir.as_path(), true)?;
            }
            guard::lift(&dir)?;
            return Ok(Unmounted { path: dir, was_dead: true });
        }
        if !ours {
            return Err(Error::new(Reason::NotMounted, format!("{dir} belongs to another store"))
                .hint("set WARDFS_HOME to that store"));
        }
    }
    match Client::connect_if_store_exists(home)? {
        Some(mut client) => client.call(Unmount { dir, lazy }),
        None if guard::lift(&dir)? => Ok(Unmounted { path: dir, was_dead: true }),
        None => Err(mounts::not_mounted(&dir)),
    }
}
