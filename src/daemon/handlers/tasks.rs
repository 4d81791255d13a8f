//! Tasks, and the daemon's half of `run`.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{
    EndRun, EndTask, Ending, RunStarted, StartRun, StartTask, TaskStarted, TaskSummary, WatchRun,
};
use crate::audit::Origin;
use crate::config::{Class, ViewConfig};
use crate::contract::HiddenKeys;
use crate::daemon::agent::refusal;
use crate::daemon::tasks::{Attended, Begun, TaskOptions, describe_start};
use crate::error::{Error, Reason, Result};
use crate::git;
use crate::workspace::Workspace;

/// A task inside a run only groups events: syncing and `on_task_end` are the run's business.
fn enclosing_run(client: &Client) -> Option<Arc<Grant>> {
    client.grant().filter(|grant| grant.lane.is_led())
}

/// An agent socket ends with its mount, and a container would go on seeing the old one.
fn check_mount_may_change(workspace: &Workspace, client: &Client) -> Result<()> {
    if client.grant().is_some() && workspace.config().lifecycle.on_task_end.forks() {
        return Err(refusal(
            "here each task has a mount of its own, which this socket cannot make",
        ));
    }
    Ok(())
}

pub(super) fn no_open_task() -> Error {
    Error::new(Reason::BadUsage, "no task is open here").hint("start one with `wardfs task start`")
}

/// Starts a task in the mounts that there are: inside the caller's run, else under plain mounts.
pub(super) fn start_in_place(
    call: StartTask,
    daemon: &Arc<Daemon>,
    client: &mut Client,
) -> Result<(Attended, TaskStarted)> {
    let workspace = daemon.workspace(&call.target)?;
    daemon.mask_pinned(&workspace, &call.env);
    let origin = client.origin()?;
    if let Some(run) = enclosing_run(client) {
        let actor = origin.actor.clone();
        let task = workspace.start_task(call.task.as_deref(), run.lane.clone(), actor)?;
        let started = describe_start(&workspace, &task, Vec::new());
        return Ok((Attended::Inner(workspace, task.began), started));
    }
    let agent = call.agent.or_else(|| daemon.agent_at(&workspace, &call.target));
    let agent = agent.or_else(|| daemon.only_mounted_agent(&workspace));
    check_mount_may_change(&workspace, client)?;
    let options = TaskOptions { agent, id: call.task, env: call.env, ..TaskOptions::default() };
    let Begun { open, warnings, .. } = daemon.start_task(workspace, options, &origin)?;
    let started = describe_start(&open.workspace, &open.task, warnings);
    Ok((Attended::Own(open), started))
}

/// The caller's process, as the leader of a task.
pub(super) fn leader(origin: &Origin) -> Result<u32> {
    Some(origin.actor.pid).filter(|&pid| pid != 0).ok_or_else(|| {
        let cause = "the daemon is in another PID namespace, and cannot tell who does what here";
        Error::new(Reason::NoSandbox, cause).hint("run `wardfs stop`, then try again")
    })
}

/// Leaves out what the caller's view hides.
pub(super) fn as_seen_by(client: &Client, mut summary: TaskSummary) -> Result<TaskSummary> {
    if let Some(view) = client.view()? {
        if let Some((verdict, reason)) = summary.contract.as_ref().zip(summary.reason.as_mut()) {
            HiddenKeys::among(&verdict.item_paths, &view).censor(reason);
        }
        summary.contract = summary.contract.map(|verdict| verdict.seen_through(&view));
    }
    Ok(summary)
}

impl Serve for StartTask {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        self.env = Default::default();
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<TaskStarted> {
        Ok(start_in_place(self, daemon, client)?.1)
    }
}

impl Serve for EndTask {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<TaskSummary> {
        let (workspace, origin) = (daemon.workspace(&self.target)?, client.origin()?);
        let ending = Ending { failed: self.failed, ..Ending::default() };
        if let Some(run) = enclosing_run(client) {
            let steps = workspace.open_steps().into_iter();
            let inner = steps.filter(|open| open.is_task() && open.stamp.lane == run.lane).skip(1);
            let began = inner.last().ok_or_else(no_open_task)?.step.began;
            return daemon.end_attended(&Attended::Inner(workspace, began), ending, &origin);
        }
        let agent = self.agent.or_else(|| daemon.agent_at(&workspace, &self.target));
        check_mount_may_change(&workspace, client)?;
        let mut open = daemon.plain_tasks(&workspace);
        if open.len() != 1 || agent.is_some() {
            let agent = workspace.config().agent_named(agent.as_deref())?.name;
            open.retain(|open| open.task.agent == agent);
        }
        let open = open.first().ok_or_else(no_open_task)?;
        as_seen_by(client, daemon.end_task(open, ending, &origin)?)
    }
}

impl Serve for StartRun {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<RunStarted> {
        let Self { target, agent, task: id, fresh, sandbox, env } = self;
        let workspace = daemon.workspace(&target)?;
        daemon.mask_pinned(&workspace, &env);
        let origin = client.origin()?;
        let leader = Some(leader(&origin)?);
        client.check_has_no_task()?;
        workspace
            .config()
            .root
            .iter()
            .try_for_each(|root| git::check_confinable(root.as_path()))?;
        let options = TaskOptions { agent, id, leader, is_program: false, fresh, sandbox, env };
        let Begun { open, variables, warnings } = daemon.start_task(workspace, options, &origin)?;
        client.attend(Attended::Own(open.clone()));

        let (config, seat) = (open.workspace.config(), open.seat.lock());
        let seat = seat.as_ref().ok_or_else(no_open_task)?;
        let own = config.agents.get(&open.agent.name).map(|agent| &agent.view);
        let views = || own.into_iter().chain([&config.view]);
        let view = open.workspace.view(&open.agent.name)?;
        let secrets = config.view.secrets.iter();
        let secrets = secrets.filter(|path| view.standing(path, false).class() == Class::Hidden);
        let patterns = views().flat_map(|view| &view.hidden).filter(|rule| !rule.starts_with('!'));
        let unlisted = views().find(|view| view.default == Some(Class::Hidden));
        let hidden = unlisted.map(|_| "all that is not listed".to_owned()).into_iter();
        Ok(RunStarted {
            task: describe_start(&open.workspace, &open.task, warnings),
            root: config.root.clone(),
            mount: seat.mount.dir.clone(),
            socket: seat.socket.path(),
            sandbox: open.agent.sandbox.clone(),
            time_limit: open.agent.limits.time_limit(),
            variables,
            hidden: hidden
                .chain(patterns.cloned())
                .chain(secrets.map(ToString::to_string))
                .collect(),
            writable: views().find_map(writable_only),
        })
    }
}

fn writable_only(view: &ViewConfig) -> Option<Vec<String>> {
    match view.default {
        Some(Class::ReadWrite) => None,
        Some(_) => Some(view.read_write.clone().unwrap_or_default()),
        None => view.read_write.clone(),
    }
}

impl Serve for WatchRun {
    fn serve(self, _: &Arc<Daemon>, client: &mut Client) -> Result<Option<String>> {
        let Some(Attended::Own(open)) = client.task.clone() else { return Err(no_open_task()) };
        if !client.wait_for(&open.bell)? {
            open.stop("the daemon is stopping");
        }
        Ok(open.stopped_for().map(str::to_owned))
    }
}

impl Serve for EndRun {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<TaskSummary> {
        let mut open = daemon.tasks.of(&self.workspace_id).into_iter();
        let open = open.find(|open| open.task.began == self.began).ok_or_else(no_open_task)?;
        daemon.end_task(&open, self.ending, &client.origin()?)
    }
}
