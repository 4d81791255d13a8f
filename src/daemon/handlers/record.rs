//! The record.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Client, Daemon, Grant, Serve};
use crate::api::{Append, Appended, Blame, Blamed, Place, Record, RecordInfo, Target};
use crate::audit::{Actor, Encoder, Linked, Stored};
use crate::error::Result;
use crate::home::Home;
use crate::inspect::Sink;
use crate::path::RawPath;
use crate::store::catalog::Listed;
use crate::workspace::{Placed, Recorder, Workspace};
use crate::{store, workspace};

/// Where a workspace's record is, in a store that no daemon is using.
pub fn record_at_rest(home: &Home, target: &Target) -> Result<RecordInfo> {
    let listed = workspace::find(&store::open_for_reading(&home.database())?, target, |_| None)?;
    let place = place_at_rest(&listed, target);
    Ok(record_info(home, listed, place))
}

fn place_at_rest(listed: &Listed, target: &Target) -> Place {
    Place { tops: Vec::from_iter(listed.config.root.clone()), cwd: target.cwd.clone() }
}

fn record_info(home: &Home, listed: Listed, place: Place) -> RecordInfo {
    let audit_db = RawPath::from(&home.audit_db(&listed.identity.id));
    RecordInfo { identity: listed.identity, audit_db, head: listed.tip.head, place }
}

impl Serve for Record {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<RecordInfo> {
        let (store, listed) = (&daemon.workspaces.store, daemon.find(&self.target)?);
        let workspace = daemon.workspaces.get_if_it_has_files(listed.tree)?;
        if let Some(workspace) = workspace.as_ref().filter(|_| self.seal) {
            workspace.settle()?;
        }
        store.checkpoint()?;
        let listed = daemon.find(&Target { workspace: Some(listed.identity.id), cwd: None })?;
        daemon.workspaces.check_record(&listed)?;
        let place = match workspace {
            Some(workspace) => daemon.place(&workspace, &self.target),
            None => place_at_rest(&listed, &self.target),
        };
        Ok(record_info(store.home(), listed, place))
    }
}

impl Serve for Append {
    fn admit(&mut self, grant: &Grant) -> Result<()> {
        grant.confine(&mut self.target)
    }

    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Appended> {
        let workspace = daemon.workspace(&self.target)?;
        let actor = Actor {
            agent: daemon.agent_served(&workspace, client)?,
            ..client.origin()?.actor.clone()
        };
        let recorder =
            Recorder { actor, confined_to: client.grant().map(|grant| grant.lane.clone()) };
        let events =
            workspace.append(&self.lines, self.lines_before.saturating_add(1), &recorder)?;
        drop(self.lines);
        if events.first().is_some_and(|(_, first)| workspace.has_step_ended(first.seq)) {
            daemon.step_ended(&workspace);
        }
        let seq = events.last().map(|(_, event)| event.seq);
        let event_id = seq.map(|seq| Encoder::new(&workspace.identity).event_id(seq).to_string());
        let appended = Appended { events: events.len() as u64, seq, event_id };
        if self.echo {
            daemon.echo(&workspace, events, client)?;
        }
        Ok(appended)
    }
}

impl Serve for Blame {
    fn serve(self, daemon: &Arc<Daemon>, _: &mut Client) -> Result<Blamed> {
        let listed = daemon.find(&self.target)?;
        if !listed.phase.has_files() && self.at.is_none() {
            let path = place_at_rest(&listed, &self.target).resolve(&self.path)?;
            let (id, seq) = (&listed.identity.id, listed.tip.head.seq);
            return daemon.workspaces.blame_whole(id, path, seq, "the workspace was destroyed");
        }
        let workspace = daemon.workspaces.get(listed.tree)?;
        let path = daemon.place(&workspace, &self.target).resolve(&self.path)?;
        daemon.workspaces.blame(&workspace, path, self.at.as_deref())
    }
}

impl Daemon {
    /// The agent that a call is about: its socket's, else the one that has tasks open, else the one
    /// that has mounts, else the default.
    pub(super) fn agent_served(
        &self,
        workspace: &Workspace,
        client: &mut Client,
    ) -> Result<String> {
        if let Some(grant) = client.grant() {
            return Ok(grant.agent.clone());
        }
        let tasks = workspace.open_steps().into_iter().filter(|open| open.is_task());
        let mounts = self.mounts.of(&workspace.identity.id).into_iter();
        let working = BTreeSet::from_iter(tasks.map(|open| open.step.agent));
        let mounted = BTreeSet::from_iter(mounts.map(|mount| mount.agent));
        let only = [working, mounted].into_iter().find(|agents| agents.len() == 1);
        let default = || Some(workspace.config().agent_named(None).ok()?.name);
        let agent = only.and_then(|mut agents| agents.pop_first()).or_else(default);
        Ok(agent.unwrap_or(client.origin()?.actor.agent.clone()))
    }

    fn echo(
        &self,
        workspace: &Workspace,
        events: Vec<Placed>,
        out: &mut impl Sink<()>,
    ) -> Result<()> {
        const BLOCK: usize = 256 << 10;
        let (store, Some((_, first))) = (&self.workspaces.store, events.first()) else {
            return Ok(());
        };
        store.checkpoint()?;
        let reader = store.read_record(&workspace.identity.id)?;
        let hashes = reader.hashes(first.seq - 1, events.len() + 1)?;
        let (encoder, mut block) = (Encoder::new(&workspace.identity), Vec::new());
        for ((origin, event), &[prev_hash, hash]) in events.into_iter().zip(hashes.array_windows())
        {
            let stored = Stored { linked: Linked { event, origin, hash }, prev_hash };
            crate::escape::write_json(&mut block, &encoder.printed(&stored))?;
            block.push(b'\n');
            if block.len() >= BLOCK {
                out.bytes(&std::mem::take(&mut block))?;
            }
        }
        out.bytes(&block)
    }
}
