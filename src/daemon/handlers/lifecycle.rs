//! Archiving, reviving and destroying.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Client, Daemon, Serve};
use crate::api::{Archive, Destroy, Ending, Phase, Retired, Revive, Unmount};
use crate::audit::{Identity, Origin};
use crate::daemon::tasks::OpenTask;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::catalog;
use crate::workspace::{Grounds, Workspace};

fn retired(Identity { name, id }: Identity, state: Phase, freed_bytes: u64) -> Retired {
    Retired { name, id, state, freed_bytes, expires: None, forks: 0 }
}

fn still_mounted(identity: &Identity, dir: &RawPath) -> Error {
    Error::new(Reason::MountBusy, format!("{} is mounted at {dir}", identity.name))
}

impl Serve for Archive {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Retired> {
        daemon.archive(&*daemon.workspace(&self.target)?, &client.origin()?)
    }
}

impl Serve for Revive {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Retired> {
        let workspace = daemon.workspace(&self.target)?;
        daemon.workspaces.revive(&workspace, &client.origin()?)?;
        Ok(retired(workspace.identity.clone(), Phase::Active, 0))
    }
}

impl Serve for Destroy {
    fn serve(self, daemon: &Arc<Daemon>, client: &mut Client) -> Result<Retired> {
        let (listed, origin) = (daemon.find(&self.target)?, client.origin()?);
        match self.force {
            true => daemon.stop_tasks(&listed.identity, &origin),
            false => daemon.check_is_idle(&listed.identity)?,
        }
        let dirs = daemon.mounts.dirs_of(&listed.identity.id);
        if let Some(dir) = dirs.first().filter(|_| !self.force) {
            let hint = "unmount it first, or have --force detach it";
            return Err(still_mounted(&listed.identity, dir).hint(hint));
        }
        let mut why = Grounds::Because("force");
        if listed.phase.has_files() && !self.force {
            let workspace = daemon.workspaces.get(listed.tree)?;
            why = Grounds::AllAppliedAt(workspace.settle()?);
            daemon.check_is_applied(&workspace)?;
            daemon.workspaces.check_is_not_last_copy(&workspace)?;
        }
        for dir in dirs {
            daemon.mounts.remove(Unmount { dir, lazy: true }, origin.clone())?;
        }
        let workspaces = &daemon.workspaces;
        let mut freed = 0;
        if self.purge && daemon.shipping.get().is_some() {
            freed = workspaces.destroy(listed.tree, why, false, &origin)?;
            daemon.wait_until_shipped(&listed.identity)?;
        }
        freed += workspaces.destroy(listed.tree, why, self.purge, &origin)?;
        let forks = workspaces.store.database().read(|db| catalog::forks(db, listed.tree))?;
        let state = if self.purge { Phase::Purged } else { Phase::Destroyed };
        Ok(Retired { forks: forks.len() as u64, ..retired(listed.identity, state, freed) })
    }
}

impl Daemon {
    fn check_is_applied(&self, workspace: &Arc<Workspace>) -> Result<()> {
        let (name, paths) = (&workspace.identity.name, self.workspaces.unapplied(workspace)?);
        let Some(first) = paths.first() else { return Ok(()) };
        let more =
            if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { "".into() };
        let cause = format!("{name} has unapplied changes, to {first}{more}");
        let hint = format!("see them with `wardfs -w {name} diff`, or give them up with --force");
        Err(Error::new(Reason::Unapplied, cause).hint(hint).detail("changes", paths.len()))
    }

    pub(in crate::daemon) fn archive(
        &self,
        workspace: &Workspace,
        origin: &Arc<Origin>,
    ) -> Result<Retired> {
        let identity = workspace.identity.clone();
        self.check_is_idle(&identity)?;
        if let Some(mount) = self.mounts.of(&identity.id).iter().find(|mount| mount.at.is_none()) {
            return Err(still_mounted(&identity, &mount.path).hint("unmount it first"));
        }
        let waiting =
            self.mounts.persistent.of(&identity.id).into_iter().find(|it| it.at.is_none());
        if let Some(call) = waiting.filter(|_| workspace.phase() == Phase::Active) {
            return Err(still_mounted(&identity, &call.dir).hint("unmount it first"));
        }
        let freed = self.workspaces.archive(workspace, origin)?;
        let expires = self
            .workspaces
            .archive_ends(workspace)?
            .and_then(|end| Timestamp::from_microsecond(end).ok());
        Ok(Retired { expires, ..retired(identity, workspace.phase(), freed) })
    }

    /// Those that work in it, or will return to it from their forks.
    fn tasks_needing(&self, identity: &Identity) -> Vec<Arc<OpenTask>> {
        let away = self.tasks_in_forks(&identity.id).into_iter().filter(|it| it.home().is_some());
        away.chain(self.tasks.of(&identity.id)).collect()
    }

    /// Ends its tasks as failed, which leaves their results alone.
    fn stop_tasks(self: &Arc<Self>, identity: &Identity, origin: &Arc<Origin>) {
        for open in self.tasks_needing(identity) {
            open.stop("its workspace was destroyed");
            // Its run may be first to end it.
            drop(self.end_task(&open, Ending::default(), origin));
        }
    }

    fn check_is_idle(&self, identity: &Identity) -> Result<()> {
        let Some(open) = self.tasks_needing(identity).pop() else { return Ok(()) };
        let cause = format!("the task `{}` is still open in {}", open.task.id, identity.name);
        Err(Error::new(Reason::MountBusy, cause).hint("let it finish, or run `wardfs task end`"))
    }
}
