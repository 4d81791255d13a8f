//! Starts a run, after making its workspace if this is the first.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::api::{RunStarted, StartRun, Status, Target};
use crate::cli::commands::create;
use crate::cli::context::current_dir;
use crate::cli::{Context, context::no_workspaces, declared};
use crate::client::Client;
use crate::config::{self, FILE_NAME, Loaded, Selection, WorkspaceConfig};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::{git, sandbox};

const WAIT_FOR_OTHER_IMPORT: Duration = Duration::from_secs(3600);
const ASK_EVERY: Duration = Duration::from_millis(50);

/// The connection must stay open until the run has ended.
pub fn start(mut call: StartRun, context: &mut Context) -> Result<(Client, RunStarted)> {
    let home = context.home()?;
    let unknown = match Client::connect_if_store_exists(&home)? {
        Some(mut client) => match client.call(call.clone()) {
            Err(error) if error.reason() == Reason::UnknownWorkspace => error,
            started => return Ok((client, started?)),
        },
        None => no_workspaces(&home),
    };
    let cwd = current_dir()?;
    let Some((config, warnings)) = declaration(call.target.workspace.as_deref(), &cwd)? else {
        return Err(unknown);
    };
    // Before an import that may take long.
    config.agent_named(call.agent.as_deref())?;
    config.root.iter().try_for_each(|root| git::check_confinable(root.as_path()))?;
    if call.sandbox.or(config.sandbox.mode) != Some(config::SandboxMode::Trusted) {
        sandbox::check_namespaces()?;
    }
    let mut client = Client::connect(&home)?;
    call.target.workspace = Some(find_or_create(config, &warnings, &mut client, context)?);
    let started = client.call(call)?;
    Ok((client, started))
}

/// What a workspace for this directory would be. None for a name that no file declares.
pub fn declaration(
    name: Option<&str>,
    cwd: &Path,
) -> Result<Option<(WorkspaceConfig, Vec<String>)>> {
    let top = git::checkout_top(cwd);
    let mut within =
        cwd.ancestors().take_while(|dir| dir.starts_with(top.as_deref().unwrap_or("/".as_ref())));
    let configured =
        within.find(|dir| is_users_own(&dir.join(FILE_NAME), *dir == cwd || top.is_some()));
    let dir = configured.or(top.as_deref()).unwrap_or(cwd);
    let from = (configured.is_none() && name.is_none()).then_some(dir);
    let loaded = declared::select(&Selection { name, from, file: None, cwd: dir })?;
    let user_dir = env::home_dir().and_then(|dir| dir.canonicalize().ok()).unwrap_or("/".into());
    let picked = pick(loaded, name, cwd)?;
    if from.is_some_and(|root| user_dir.starts_with(root)) {
        let cause = format!("{} holds the whole home directory", RawPath::from(dir));
        return Err(Error::new(Reason::BadUsage, cause).hint(
            "change to a project's directory, or import it all with `wardfs create --from`",
        ));
    }
    Ok(picked)
}

/// The one that is declared with this name, else the only one, else the one whose root holds `cwd`.
pub fn pick(
    Loaded { mut workspaces, warnings }: Loaded,
    name: Option<&str>,
    cwd: &Path,
) -> Result<Option<(WorkspaceConfig, Vec<String>)>> {
    if name.is_some() {
        let declared = |config: &WorkspaceConfig| config.source.as_ref()?.name.clone();
        workspaces.retain(|config| declared(config).as_deref() == name);
        return Ok(workspaces.pop().map(|config| (config, warnings)));
    }
    let names = Vec::from_iter(workspaces.iter().map(|config| config.name.clone()));
    if names.len() > 1 {
        workspaces
            .retain(|it| it.root.as_ref().is_some_and(|root| cwd.starts_with(root.as_path())));
    }
    let Ok([config]) = <[WorkspaceConfig; 1]>::try_from(workspaces) else {
        return Err(Error::new(Reason::AmbiguousWorkspace, "several workspaces are declared here")
            .hint(format!("pick one with -w: {}", names.join(", ")))
            .detail("candidates", names));
    };
    Ok(Some((config, warnings)))
}

/// Above a project, a directory such as /tmp may hold anyone's file.
fn is_users_own(file: &Path, is_in_project: bool) -> bool {
    use std::os::unix::fs::MetadataExt;
    let owner = file.symlink_metadata().map(|file| file.uid());
    owner.is_ok_and(|owner| is_in_project || owner == nix::unistd::geteuid().as_raw())
}

/// Returns its id. Another run may be importing it, or another directory may have its name.
pub fn find_or_create(
    mut config: WorkspaceConfig,
    warnings: &[String],
    client: &mut Client,
    context: &mut Context,
) -> Result<String> {
    let is_declared = config.source.as_ref().is_some_and(|source| source.name.is_some());
    let (stem, since, mut number) = (config.name.clone(), Instant::now(), 1);
    loop {
        let taken = match create::import(client, vec![config.clone()]).map(|mut made| made.pop()) {
            Ok(Some(created)) => {
                let out = &mut context.out;
                warnings.iter().chain(&created.warnings).try_for_each(|line| out.warn(line))?;
                if !context.json {
                    out.note(format_args!("wardfs: {}", create::describe(&created)))?;
                }
                return Ok(created.id);
            }
            Ok(None) => return Err(Error::new(Reason::Internal, "no workspace was made")),
            Err(error) if error.reason() == Reason::WorkspaceExists => error,
            Err(error) => return Err(error),
        };
        let target = Target { workspace: Some(config.name.clone()), cwd: None };
        match client.call(Status { target, measure_up_to: 0 }) {
            Ok(other) if other.summary.root == config.root => return Ok(other.summary.id),
            Ok(_) if !is_declared => {
                number += 1;
                config.name = format!("{}-{number}", &stem[..stem.floor_char_boundary(48)]);
            }
            Ok(other) => {
                let name = &config.name;
                let root =
                    other.summary.root.map_or("no root".into(), |it| format!("the root {it}"));
                let cause = format!("a workspace named {name} exists already, with {root}");
                return Err(Error::new(Reason::WorkspaceExists, cause).hint(format!(
                    "change or remove `name` in the configuration, or run `wardfs -w {name} destroy`"
                )));
            }
            Err(error)
                if error.reason() == Reason::UnknownWorkspace
                    && since.elapsed() < WAIT_FOR_OTHER_IMPORT =>
            {
                thread::sleep(ASK_EVERY);
            }
            _ => return Err(taken),
        }
    }
}
