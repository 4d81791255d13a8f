//! Puts a task's fork in the place of its parent under plain mounts, and takes it away again.

use std::sync::Arc;

use super::Daemon;
use crate::api::{Mount, Target, Unmount};
use crate::audit::Origin;
use crate::error::Result;
use crate::workspace::Workspace;

impl Daemon {
    /// The agent that has every live mount of a workspace.
    pub(super) fn only_mounted_agent(&self, workspace: &Workspace) -> Option<String> {
        let mut mounts = self.mounts.of(&workspace.identity.id);
        mounts.retain(|mount| mount.at.is_none() && mount.socket.is_some());
        let agent = mounts.pop()?.agent;
        mounts.iter().all(|mount| mount.agent == agent).then_some(agent)
    }

    /// Refuses a mount that is in use: a process inside it would go on working in the parent.
    pub(super) fn move_mounts_to_fork(
        self: &Arc<Self>,
        parent: &Workspace,
        fork: &Workspace,
        agent: &str,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        for call in self.mounts.live_calls(&parent.identity.id, Some(agent)) {
            self.mounts
                .detach(&Unmount { dir: call.dir.clone(), lazy: false }, origin.clone())
                .map_err(|error| {
                    error.hint("the task works in a fork, which is mounted there: leave it first")
                })?;
            let call = Mount { is_for_task: true, ..call };
            self.mount_again(call.clone(), fork, origin)
                .inspect_err(|_| drop(self.mount_again(call, parent, origin)))?;
        }
        Ok(())
    }

    pub(super) fn move_mounts_back(
        self: &Arc<Self>,
        fork: &Workspace,
        parent: &Workspace,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        self.mounts.live_calls(&fork.identity.id, None).into_iter().try_for_each(|call| {
            self.mounts.detach(&Unmount { dir: call.dir.clone(), lazy: true }, origin.clone())?;
            self.mount_again(Mount { is_for_task: false, ..call }, parent, origin)
        })
    }

    fn mount_again(
        self: &Arc<Self>,
        call: Mount,
        of: &Workspace,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let target = Target { workspace: Some(of.identity.id.clone()), cwd: None };
        self.mount(Mount { target, is_moved: true, ..call }, origin.clone()).map(drop)
    }
}
