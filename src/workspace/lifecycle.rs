//! The end of a workspace: archiving, reviving, destroying and purging.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::retention::Reach;
use super::state::{Commit, State};
use super::{Workspace, Workspaces};
use crate::audit::{Identity, Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::process;
use crate::store::agenda::Stir;
use crate::store::catalog::{self, Phase};
use crate::store::{Effects, IMPORT_SEQ, Ino, NOW, Seq, Tree, TreeId};

const WAIT_FOR_READERS: Duration = Duration::from_secs(2);

/// Why a workspace may be destroyed.
#[derive(Clone, Copy)]
pub enum Grounds {
    /// It held no work of its own after this event.
    AllAppliedAt(Seq),
    /// Whatever it holds, for the reason that its event gives.
    Because(&'static str),
}

pub fn destroyed(identity: &Identity) -> Error {
    let Identity { name, id } = identity;
    Error::new(Reason::UnknownWorkspace, format!("the workspace {name} was destroyed"))
        .hint(format!("`wardfs -w {id} log` still reads its record"))
}

impl State {
    /// Fails unless the workspace can take an event, or one that changes its files.
    pub(super) fn check_phase(&self, changes_files: bool) -> Result<()> {
        match self.phase {
            Phase::Archived if changes_files => {
                let name = &self.identity.name;
                Err(Error::new(Reason::Archived, format!("the workspace {name} is archived"))
                    .hint(format!("run `wardfs -w {name} revive` first")))
            }
            phase if phase.has_files() => Ok(()),
            _ => Err(destroyed(&self.identity)),
        }
    }

    fn was_never_used(&mut self) -> Result<bool> {
        let first = self.store.frozen(self.id, IMPORT_SEQ).inode(Ino::TOP)?;
        let has_only_top = self.tree.next_ino() == Ino::TOP.next() && first.extra.is_none();
        Ok(has_only_top && first == self.tree.inode(Ino::TOP)?)
    }

    fn enter(&mut self, phase: Phase, payload: Payload, origin: &Arc<Origin>) -> Result<()> {
        let kind = match phase {
            Phase::Active => kind::REVIVE,
            Phase::Archived => kind::ARCHIVE,
            Phase::Destroyed | Phase::Purged => kind::DESTROY,
        };
        let effects = Effects { phase: Some(phase), ..Effects::default() };
        self.commit(Commit { effects, ..Commit::new(kind, payload, origin) })?;
        (self.phase, self.phase_micros) = (phase, self.micros);
        Ok(())
    }
}

impl Workspace {
    pub fn tree(&self) -> TreeId {
        self.tree
    }

    pub fn phase(&self) -> Phase {
        self.state.lock().phase
    }

    /// Fails if the workspace is archived.
    pub fn check_is_active(&self) -> Result<()> {
        self.state.lock().check_phase(true)
    }

    /// Records the last event. What the workspace holds is then garbage.
    pub(super) fn end(&self, why: Grounds, origin: &Arc<Origin>) -> Result<()> {
        self.abandon_tasks("the workspace was destroyed")?;
        let mut state = self.state.lock();
        if !state.holds.is_empty() {
            let cause = format!("a command or a mount is reading {}", self.identity.name);
            return Err(Error::new(Reason::MountBusy, cause).hint("try again once it has ended"));
        }
        state.seal_all()?;
        let reason = match why {
            Grounds::Because(reason) => Some(reason),
            Grounds::AllAppliedAt(seq) if state.last_change <= Some(seq) => None,
            Grounds::AllAppliedAt(_) => {
                let cause = format!("{} changed while it was being destroyed", self.identity.name);
                return Err(Error::new(Reason::MountBusy, cause).hint("look at it, and try again"));
            }
        };
        state.enter(Phase::Destroyed, Payload::default().with_some("reason", reason), origin)?;
        tracing::info!("destroyed {}", self.identity.name);
        Ok(())
    }
}

impl Workspaces {
    /// Returns the bytes that were freed. No mount may be writing to it.
    pub fn archive(&self, workspace: &Workspace, origin: &Arc<Origin>) -> Result<u64> {
        workspace.abandon_tasks("the workspace was archived")?;
        let tree = workspace.settled(|state| {
            if state.phase != Phase::Archived {
                state.enter(Phase::Archived, Payload::default(), origin)?;
            }
            Ok(state.id)
        })?;
        Ok(self.reclaim_from(&[tree], Reach::Archive)?.bytes)
    }

    pub fn revive(&self, workspace: &Workspace, origin: &Arc<Origin>) -> Result<()> {
        workspace.settled(|state| match state.phase {
            Phase::Active => Ok(()),
            _ => state.enter(Phase::Active, Payload::default(), origin),
        })?;
        self.store.checkpoint()
    }

    /// Returns the bytes that were freed. For a workspace that is destroyed already, it finishes
    /// what a crash may have left.
    pub fn destroy(
        &self,
        tree: TreeId,
        why: Grounds,
        purge: bool,
        origin: &Arc<Origin>,
    ) -> Result<u64> {
        let mut reach = Reach::Everything;
        if let Some(workspace) = self.get_if_it_has_files(tree)? {
            let (began, is_read) = (Instant::now(), || !workspace.state.lock().holds.is_empty());
            while is_read() && began.elapsed() < WAIT_FOR_READERS {
                std::thread::sleep(Duration::from_millis(2));
            }
            workspace.end(why, origin)?;
            if !purge && workspace.state.lock().was_never_used().unwrap_or(false) {
                reach = Reach::Unused;
            }
        }
        if purge {
            // After this, nothing opens the record again.
            self.store.checkpoint()?;
            let now = self.store.now();
            let mark = |db: &_| {
                catalog::save_phase(db, tree, Phase::Purged, now)?;
                Stir { loose: Some(NOW), due: Some(now) }.save(db, tree)
            };
            self.store.insist(|| self.store.database().write(mark))?;
        }
        Ok(self.reclaim_from(&[tree], reach)?.bytes)
    }

    pub(super) fn destroy_lost(&self) -> Result<()> {
        let mut lost = Vec::new();
        for &tree in self.store.lost() {
            let Some(workspace) = self.get_if_it_has_files(tree)? else { continue };
            tracing::warn!("the contents of {} went with the tmpfs", workspace.identity.name);
            workspace.end(Grounds::Because("memory_lost"), &process::own())?;
            lost.push(tree);
        }
        if !lost.is_empty() {
            self.reclaim_from(&lost, Reach::Everything)?;
        }
        Ok(())
    }
}
