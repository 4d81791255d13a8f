//! The daemon's half of the SDK.

use std::sync::Arc;

use super::tasks::{as_seen_by, leader, no_open_task, start_in_place};
use super::{Client, Daemon, Grant, Serve};
use crate::api::{
    Append, Declared, EndStepIfOpen, Enter, Entered, Greeting, Hello, Leave, Left, Resolve,
    StartStep, StartTask, StepStarted, Target,
};
use crate::daemon::agent::refusal;
use crate::daemon::tasks::{Attended, Begun, TaskOptions, describe_start};
use crate::error::{Error, Reason, Result};
use crate::mounts;
use crate::path::RawPath;

impl Serve for Hello {
    fn admit(&mut self, _: &Grant) -> Result<()> {
        Ok(())
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Greeting> {
        let Some(grant) = client.grant() else {
            return Ok(Greeting::Owner { store: daemon.workspaces.store.home().dir().into() });
        };
        let Grant { workspace, agent, lane, is_frozen } = &*grant;
        let mut own = daemon.mounts.of(&workspace.identity.id);
        own.retain(|mount| {
            let is_live = !is_frozen && mount.at.is_none();
            is_live && mount.agent == *agent && mount.socket.is_none() == lane.is_led()
        });
        let mut table = mounts::list()?;
        table.retain(|seen| seen.is_wardfs() && own.iter().any(|mount| mount.path == seen.path));
        Ok(Greeting::Agent {
            workspace: workspace.identity.name.clone(),
            workspace_id: workspace.identity.id.clone(),
            agent: agent.clone(),
            root: workspace.config().root.clone(),
            devices: table.iter().map(|seen| (seen.major, seen.minor)).collect(),
        })
    }
}

impl Serve for Declared {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<String> {
        let name = &self.config.name;
        let workspace = daemon.workspace(&Target { workspace: Some(name.clone()), cwd: None })?;
        let stored = workspace.config();
        let has_its_root = stored.root == self.config.root;
        if has_its_root && stored.obeys(&self.config) {
            return Ok(workspace.identity.id.clone());
        }
        let other = if has_its_root { "configuration" } else { "root" };
        let cause = format!("a workspace named {name} exists already, with another {other}");
        Err(Error::new(Reason::WorkspaceExists, cause)
            .hint("give the file that it was made from, declare another name, or destroy it"))
    }
}

impl Serve for Enter {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        if self.fresh {
            return Err(refusal("only the owner may fork a workspace"));
        }
        self.env = Default::default();
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Entered> {
        let Self { target, agent, task: id, fresh, env } = self;
        client.check_has_no_task()?;
        if client.grant().is_some() {
            let call = StartTask { target, agent, task: id, env };
            let (attended, task) = start_in_place(call, daemon, client)?;
            client.attend(attended);
            return Ok(Entered { variables: task.variables(), task, socket: None });
        }
        let workspace = daemon.workspace(&target)?;
        daemon.mask_pinned(&workspace, &env);
        let origin = client.origin()?;
        let leader = Some(leader(&origin)?);
        let options =
            TaskOptions { agent, id, leader, is_program: true, fresh, sandbox: None, env };
        let Begun { open, variables, warnings } = daemon.start_task(workspace, options, &origin)?;
        client.attend(Attended::Own(open.clone()));
        let task = describe_start(&open.workspace, &open.task, warnings);
        let socket = open.seat.lock().as_ref().map(|seat| seat.socket.path());
        let socket = Some(socket.ok_or_else(no_open_task)?);
        Ok(Entered { variables: [variables, task.variables()].concat(), task, socket })
    }
}

impl Serve for Leave {
    fn admit(&mut self, _: &Grant) -> Result<()> {
        Ok(())
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Left> {
        let task = client.task.take().ok_or_else(no_open_task)?;
        let summary = daemon.end_attended(&task, self.ending, &client.origin()?)?;
        let is_missed = matches!(task, Attended::Own(open) if open.has_missed_policy(&summary));
        let warning = format!("the results of task {} are {}", summary.task_id, summary.results);
        let warnings = Vec::from_iter(is_missed.then_some(warning));
        Ok(Left { summary: as_seen_by(client, summary)?, warnings })
    }
}

impl Serve for StartStep {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<StepStarted> {
        let Self { target, lines } = self;
        let workspace = daemon.workspace(&target)?;
        let red = daemon.red_now(&workspace, &daemon.agent_served(&workspace, client)?)?;
        let seq = Append { target, lines, ..Append::default() }.serve(daemon, client)?.seq;
        let own = workspace.open_steps().into_iter().rfind(|open| Some(open.step.began) == seq);
        Ok(StepStarted { seq, number: own.map(|open| open.step.number), red })
    }
}

impl Serve for EndStepIfOpen {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<()> {
        let Self { target, call_id, lines } = self;
        let steps = daemon.workspace(&target)?.open_steps();
        if steps.iter().any(|open| open.call_id() == Some(&call_id)) {
            Append { target, lines, ..Append::default() }.serve(daemon, client)?;
        }
        Ok(())
    }
}

impl Serve for Resolve {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(self, _: &Arc<Daemon>, client: &mut Client) -> Result<RawPath> {
        let no_view = || Error::new(Reason::BadUsage, "only an agent socket resolves paths");
        let grant = client.grant().ok_or_else(no_view)?;
        grant.workspace.follow(&*grant.view()?, &self.path, &self.top, &client.origin()?)
    }
}
