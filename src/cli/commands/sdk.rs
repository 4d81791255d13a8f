//! `wardfs sdk`: what the SDK needs done in its own process's surroundings, where no daemon can.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::run::first_use;
use crate::api::{Declared, Greeting, Hello, wire};
use crate::cli::context::current_dir;
use crate::cli::{Context, Exit, declared, mount_point};
use crate::client::Client;
use crate::config::Selection;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::{mounts, sandbox};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the socket to use, after starting the daemon if need be
    Socket,
    /// Print the id of a declared workspace, after making it if need be; null if none is declared
    Declare {
        #[arg(long)]
        config: Option<PathBuf>,
    },
    /// Print where this process has the agent socket's mount, once that is usable
    Top,
}

pub fn run(Args { action }: Args, context: &mut Context) -> Result<Exit> {
    let home = context.home()?;
    let mut client = Client::connect(&home)?;
    let answer = match action {
        Action::Socket => {
            let socket = sandbox::agent_socket().unwrap_or(home.dir().join(wire::SOCKET_NAME));
            json!(RawPath::from(&std::path::absolute(socket)?))
        }
        Action::Declare { config } => json!(declare(config.as_deref(), &mut client, context)?),
        Action::Top => json!(top(&mut client)?),
    };
    context.out.json(&json!({"answer": answer})).map(|()| Exit::Done)
}

fn declare(
    file: Option<&Path>,
    client: &mut Client,
    context: &mut Context,
) -> Result<Option<String>> {
    let cwd = current_dir()?;
    let name = context.target().workspace;
    let name = name.as_deref();
    let declared = match file {
        None => first_use::declaration(name, &cwd)?,
        Some(_) => {
            let mut loaded =
                declared::select(&Selection { name: None, from: None, file, cwd: &cwd })?;
            loaded.workspaces.retain(|config| name.is_none_or(|name| name == config.name));
            let is_declared = !loaded.workspaces.is_empty();
            is_declared.then(|| first_use::pick(loaded, None, &cwd)).transpose()?.flatten()
        }
    };
    let Some((config, warnings)) = declared else { return Ok(None) };
    if file.is_none() {
        return first_use::find_or_create(config, &warnings, client, context).map(Some);
    }
    // A workspace that only shares its name would not have the file's view.
    match client.call(Declared { config: config.clone() }) {
        Err(error) if error.reason() == Reason::UnknownWorkspace => {
            first_use::find_or_create(config, &warnings, client, context).map(Some)
        }
        found => found.map(Some),
    }
}

fn top(client: &mut Client) -> Result<RawPath> {
    let Greeting::Agent { workspace, root, devices, .. } = client.call(Hello {})? else {
        return Err(Error::new(Reason::BadUsage, "only an agent socket has a mount"));
    };
    let mut own = mounts::list()?;
    own.retain(|it| devices.contains(&(it.major, it.minor)) && *it.subtree == *b"/");
    // A sandbox also lists the mount where the store has it, which is covered there.
    own.retain(|mount| {
        mount_point::let_kernel_learn_mode(mount.path.as_path());
        mount.path.as_path().metadata().is_ok_and(|top| {
            std::os::unix::fs::MetadataExt::dev(&top) == libc::makedev(mount.major, mount.minor)
        })
    });
    let cwd = RawPath::from(&env::current_dir().unwrap_or_default());
    let tops = own.into_iter().map(|mount| mount.path);
    tops.max_by_key(|top| (cwd.is_within(top), Some(top) == root.as_ref())).ok_or_else(|| {
        let cause = format!("this process sees no live mount of {workspace}");
        Error::new(Reason::NotMounted, cause).hint(
            "bind the mount into the container; if the daemon is in another mount namespace, \
             run `wardfs stop`",
        )
    })
}
