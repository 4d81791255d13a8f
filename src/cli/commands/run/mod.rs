//! `wardfs run`

pub mod first_use;
mod opening;
mod syncing;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use nix::sys::signal::Signal;

use self::syncing::Syncer;
use super::task;
use crate::api::{EndRun, Ending, Environment, RunStarted, StartRun, TaskSummary, WatchRun};
use crate::audit;
use crate::cli::{Context, Exit, mount_point, output, verdict};
use crate::client::Client;
use crate::config::SandboxMode;
use crate::error::{Error, Reason, Result};
use crate::harness::Launch;
use crate::home::Home;
use crate::mounts;
use crate::path::RawPath;
use crate::sandbox::{self, Confinement, Finish, Signals, Supervised};

/// The status when the command could not be confined, was not allowed to start, or was stopped.
pub const REFUSED: u8 = 125;

#[derive(clap::Args)]
#[command(after_help = "\
The command sees the workspace at the root's own path, and the real files stay untouched.
The first run in a directory imports it, or the repository that it is in.
Exit status: the command's; 2 for bad usage; 125 if it was not confined or had to be stopped.

Examples:
  wardfs run -- claude
  wardfs run --agent reviewer --sandbox strict -- make check
  wardfs run --fresh --task issue-12 -- ./solve.sh")]
pub struct Args {
    /// The agent whose view and limits hold, and whom the record names
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,

    /// The task's id in the record [default: t and the number of its first event]
    #[arg(long, value_name = "ID")]
    task: Option<String>,

    /// Work in a new fork of the workspace
    #[arg(long)]
    fresh: bool,

    /// How much of the host the command gets [default: as configured, else workspace]
    #[arg(long, value_name = "MODE", value_parser = modes())]
    sandbox: Option<SandboxMode>,

    /// Bring in the root's changes this often, such as 5s, for editing beside the agent
    #[arg(long, value_name = "TIME", value_parser = syncing::interval)]
    sync_every: Option<Duration>,

    /// Leave a harness's hooks off, so that the whole run is one step
    #[arg(long)]
    no_hooks: bool,

    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn modes() -> impl TypedValueParser<Value = SandboxMode> {
    PossibleValuesParser::new(SandboxMode::NAMED.map(|(name, _)| name))
        .try_map(|name| serde_json::from_value(name.into()))
}

pub fn run(args: Args, context: &mut Context) -> Result<Exit> {
    if sandbox::agent_socket().is_some() {
        return Err(Error::new(Reason::BadUsage, "this is inside a workspace's sandbox already")
            .hint("run the command by itself, or use `wardfs run` from outside"));
    }
    sandbox::find_bubblewrap()?;
    let Args { agent, task, fresh, sandbox, .. } = &args;
    let (agent, task, target) = (agent.clone(), task.clone(), context.target());
    let call = StartRun {
        target,
        agent,
        task,
        fresh: *fresh,
        sandbox: *sandbox,
        env: Environment::current(),
    };
    let (client, started) = first_use::start(call, context)?;

    let (home, signals) = (context.home()?, Signals::take()?);
    let mut syncer = None;
    let finish = prepare(&args, &started, &home, context).and_then(|(sandbox, launch)| {
        let stop = sandbox.stopper();
        thread::Builder::new().spawn(move || watch(client, stop))?;
        opening::print(&started, context)?;
        syncer = args.sync_every.map(|every| Syncer::start(&home, &started, every)).transpose()?;
        sandbox.run(
            [started.variables.clone(), started.task.variables(), launch.variables.clone()]
                .concat(),
            started.time_limit,
            &signals,
        )
    });
    let missed = syncer.and_then(Syncer::finish);
    let (status, ending) = judge(&finish, &args, &started);
    let summary = end(&started, ending.clone(), &home);
    let finish = finish?;

    // From here on standard output is the command's, so even JSON goes to standard error.
    missed.iter().try_for_each(|warning| context.out.warn(warning))?;
    let complaint = match (&summary, &finish) {
        (_, Finish::OutOfTime | Finish::Stopped(_) | Finish::Unstartable(_)) => ending.reason,
        (Ok(summary), _) => summary.reason.clone(),
        (Err(error), _) => Some(format!("the task could not be ended: {error}")),
    };
    let complaint = complaint.map(|cause| complain(cause, &finish));
    if let (Ok(summary), false) = (&summary, context.json) {
        verdict::tell_story(summary.contract.as_ref());
    }
    complaint.iter().for_each(|error| match context.json {
        true => output::stderr_json(&error.to_object("run")),
        false => output::error(error),
    });
    match &summary {
        Ok(summary) if context.json => output::stderr_json(summary),
        Ok(summary) => closing(summary, context).iter().for_each(|line| output::stderr_line(line)),
        Err(_) => {}
    }
    Ok(Exit::Status(match finish {
        Finish::Ended { .. } if complaint.is_some() => REFUSED,
        // A shell ends its loop or script only if its child dies of the Ctrl-C.
        Finish::Ended { was_interrupted: true, .. } => {
            Signals::suffer(Signal::SIGINT);
            status
        }
        _ => status,
    }))
}

fn closing(summary: &TaskSummary, context: &Context) -> Vec<String> {
    task::describe(summary, context).iter().map(|line| format!("wardfs: {line}")).collect()
}

fn complain(cause: String, finish: &Finish) -> Error {
    let complaint = Error::new(Reason::Stopped, cause);
    match finish {
        Finish::Unstartable(error) if error.kind() == ErrorKind::NotFound => complaint.hint(
            "check its name and PATH; if the sandbox leaves its directory out, as it does /tmp, \
             add that to `sandbox.readable`",
        ),
        Finish::Unstartable(_) => complaint.hint("make it executable, or name its interpreter"),
        _ => complaint,
    }
}

fn prepare(
    args: &Args,
    started: &RunStarted,
    home: &Home,
    context: &mut Context,
) -> Result<(Supervised, Launch)> {
    let (mount, root) = (started.mount.as_path(), started.root.as_ref().map(RawPath::as_path));
    if mounts::at(&started.mount)?.is_none_or(|seen| !seen.is_wardfs()) {
        let cause = "the daemon is in another mount namespace, so its mount is not here";
        return Err(Error::new(Reason::NoSandbox, cause).hint("run `wardfs stop`, then try again"));
    }
    mount_point::let_kernel_learn_mode(mount);
    let cwd = env::current_dir().unwrap_or_default();
    let mut dir = root.and_then(|root| cwd.strip_prefix(root).ok()).unwrap_or(Path::new(""));
    if !mount.join(dir).is_dir() {
        let missing = RawPath::from(dir);
        context.out.warn(format_args!("{missing} is not in the view; starting at the top"))?;
        dir = Path::new("");
    }
    let (config, socket) = (&started.sandbox, Some(started.socket.as_path()));
    let launch = match args.no_hooks {
        true => Launch::plain(&args.command),
        false => Launch::hooked(&args.command, config)?,
    };
    let confinement = Confinement { config, home, mount, root, dir, socket, lent: &launch.lent };
    Ok((Supervised::prepare(&confinement, &launch.words)?, launch))
}

/// Keeps the connection for as long as the process lives: the daemon takes its end for that of `run`.
fn watch(mut client: Client, stop: impl FnOnce(String)) {
    match client.call(WatchRun {}) {
        Ok(None) => {}
        Ok(Some(reason)) => stop(reason),
        Err(_) => stop("the daemon died; what had been written is kept".to_owned()),
    }
    std::mem::forget(client);
}

/// The status to exit with, and how the task ends.
fn judge(finish: &Result<Finish>, args: &Args, started: &RunStarted) -> (u8, Ending) {
    let stopped =
        |why: &str| (REFUSED, Ending::cut_short(format!("the command was stopped: {why}")));
    match finish {
        Ok(Finish::Ended { status, .. }) => {
            let status = status.code().or(status.signal().map(|signal| 128 + signal));
            let status = status.map_or(REFUSED, |status| status as u8);
            (status, Ending { failed: status != 0, status: Some(status), reason: None })
        }
        Ok(Finish::Unstartable(error)) => {
            started.variables.iter().for_each(|(_, value)| audit::mask_from_now_on(value));
            let program = args.command.first().map(RawPath::from).unwrap_or_default().to_string();
            let program = audit::mask_pinned(&program);
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            (status, Ending::cut_short(format!("cannot run `{program}` in the sandbox: {error}")))
        }
        Ok(Finish::OutOfTime) => {
            let limit = started.time_limit.unwrap_or_default();
            stopped(&format!("it reached its `limits.time_limit` of {limit:?}"))
        }
        Ok(Finish::Stopped(reason)) => stopped(reason),
        Err(error) => (REFUSED, Ending::cut_short(error.cause())),
    }
}

/// It starts no daemon, which could get in the way of a service that is restarting.
fn end(started: &RunStarted, ending: Ending, home: &Home) -> Result<TaskSummary> {
    let (workspace_id, began) = (started.task.workspace_id.clone(), started.task.seq);
    let gone = || Error::new(Reason::DaemonUnavailable, "the daemon is gone");
    let client = Client::connect_if_running(home).and_then(|client| client.ok_or_else(gone));
    client.and_then(|mut client| client.call(EndRun { workspace_id, began, ending })).inspect_err(
        |_| {
            if let Ok(Some(dead)) =
                mounts::at(&started.mount).map(|it| it.filter(mount_point::is_dead))
            {
                drop(mounts::clear(&dead));
                drop(fs::remove_dir(dead.path.as_path()));
            }
        },
    )
}
