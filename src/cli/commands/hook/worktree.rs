//! Gives a harness that asks for a worktree a mounted workspace instead.

use std::fs;
use std::path::{Path, PathBuf};

use crate::api::{Environment, Fork, Mount, Status, Target, Unmount};
use crate::cli::output::PLAIN;
use crate::cli::{Context, Exit, mount_point};
use crate::error::{Context as _, Error, Reason, Result};
use crate::harness::Input;
use crate::home::xdg_dir;
use crate::mounts;
use crate::path::RawPath;

fn missing(what: &str) -> Error {
    Error::new(Reason::BadUsage, format!("there is no {what} for the worktree"))
}

fn mount_points() -> Result<PathBuf> {
    let state = xdg_dir("XDG_STATE_HOME", ".local/state").ok_or_else(|| missing("home"))?;
    Ok(state.join("wardfs/worktrees"))
}

/// Mounts the workspace of that name, which is first forked from the project's if there is none.
pub fn create(input: &Input, context: &mut Context) -> Result<Exit> {
    let name = input.text(&["/name"]).ok_or_else(|| missing("name"))?;
    let (mut client, target) =
        (context.client()?, Target { workspace: Some(name.into()), cwd: None });
    let cwd = input.text(&["/cwd"]).map(RawPath::from);
    let project = Target { cwd: cwd.or(context.target().cwd), ..context.target() };
    let mut summary_of = |target: &Target| {
        client.call(Status { target: target.clone(), ..Status::default() }).map(|it| it.summary)
    };
    let name = match summary_of(&target) {
        Ok(named) => match (summary_of(&project).ok(), &named.root) {
            // Names such as `fix` come up in every project.
            (Some(own), Some(root)) if own.root != named.root => {
                let cause = format!("the workspace {} belongs to {root}", named.name);
                return Err(
                    Error::new(Reason::BadUsage, cause).hint("give the worktree another name")
                );
            }
            _ => named.name,
        },
        Err(error) if error.reason() == Reason::UnknownWorkspace => {
            client.call(Fork { target: project, name: name.into(), at: None })?.name
        }
        Err(error) => return Err(error),
    };
    let dir = mount_points()?.join(name);
    fs::create_dir_all(&dir).context(|| format!("cannot make {}", RawPath::from(&dir)))?;
    let dir = mount_point::resolve(&dir)?;
    if mounts::at(&dir)?.is_none() {
        let env = Environment::current();
        client.call(Mount { target, dir: dir.clone(), guard: true, env, ..Mount::default() })?;
    }
    mount_point::let_kernel_learn_mode(dir.as_path());
    context.out.contents(PLAIN, &[&dir[..], b"\n"].concat())?;
    Ok(Exit::Done)
}

/// The workspace stays, for `diff`, `merge` and `apply`.
pub fn remove(input: &Input, context: &mut Context) -> Result<Exit> {
    let dir = input.text(&["/worktree_path"]).ok_or_else(|| missing("path"))?;
    let dir = mount_point::resolve(Path::new(dir))?;
    if dir.as_path().parent() == mount_points()?.canonicalize().ok().as_deref() {
        context.call(Unmount { dir: dir.clone(), lazy: true })?;
        fs::remove_dir(dir.as_path())?;
    }
    Ok(Exit::Done)
}
