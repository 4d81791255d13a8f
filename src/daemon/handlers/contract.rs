//! `check` and `green`.

use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Check, Environment, MarkGreen, RedNow, Target, Verdict};
use crate::daemon::agent::refusal;
use crate::daemon::contract::Examiner;
use crate::error::Result;
use crate::reference::snapshot_id;

fn examiner(
    daemon: &Arc<Daemon>,
    client: &mut Client,
    target: &Target,
    agent: Option<&str>,
    env: Environment,
) -> Result<Examiner> {
    let workspace = daemon.workspace(target)?;
    daemon.mask_pinned(&workspace, &env);
    let origin = client.origin()?;
    match client.grant() {
        Some(grant) => {
            if let Some(examiner) = daemon.examiner_of(&workspace, &grant.agent) {
                return Ok(Examiner { origin, ..examiner });
            }
        }
        None => daemon.reread_contract(&workspace, &origin)?,
    }
    daemon.examiner_outside_runs(&workspace, agent, env, &origin)
}

impl Serve for Check {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        if self.recover || self.rebuild {
            return Err(refusal("an agent may check its contract, but not recover or rebuild"));
        }
        self.env = Environment::default();
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Verdict> {
        let examiner = examiner(daemon, client, &self.target, self.agent.as_deref(), self.env)?;
        let mut inspection = examiner.inspect_all()?;
        let recovered = self.recover.then(|| examiner.recover(&mut inspection)).transpose()?;
        let Verdict { restored, damaged_steps, .. } = recovered.unwrap_or_default();
        let rebuilt = if self.rebuild { examiner.rebuild(&mut inspection)? } else { Vec::new() };
        let verdict = Verdict { restored, damaged_steps, rebuilt, ..examiner.verdict(&inspection) };
        examiner.record(&verdict, "request", &inspection)?;
        match client.grant() {
            Some(grant) => Ok(verdict.seen_through(&*grant.view()?)),
            None => Ok(verdict),
        }
    }
}

impl Serve for RedNow {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine_with_agent(&mut self.target, &mut self.agent)
    }

    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Option<Verdict>> {
        let workspace = daemon.workspace(&self.target)?;
        let agent = self.agent.or_else(|| daemon.agent_at(&workspace, &self.target));
        daemon.red_now(&workspace, &workspace.config().agent_named(agent.as_deref())?.name)
    }
}

impl Serve for MarkGreen {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Verdict> {
        let examiner = examiner(daemon, client, &self.target, self.agent.as_deref(), self.env)?;
        let inspection = examiner.inspect(&examiner.items())?;
        let mut verdict = examiner.verdict(&inspection);
        examiner.record(&verdict, "request", &inspection)?;
        if verdict.is_green() {
            verdict.green = Some(snapshot_id(examiner.mark_green(inspection)?));
        }
        match self.in_view {
            true => Ok(verdict.seen_through(&*examiner.workspace.view(&examiner.agent.name)?)),
            false => Ok(verdict),
        }
    }
}
