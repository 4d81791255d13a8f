//! What becomes of caches between tasks.

use std::sync::Arc;

use crate::audit::{Origin, Payload, kind};
use crate::config::Contract;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, IMPORT_SEQ, Time, Tree, changes};
use crate::workspace::Workspace;
use crate::workspace::graft::{Graft, Scion};
use crate::workspace::state::Commit;

fn caches(contract: &Contract, is_per_session: bool) -> Vec<RawPath> {
    let chosen = contract.caches().filter(|cache| cache.is_per_session == is_per_session);
    chosen.map(|cache| cache.path.clone()).filter(|path| path.as_path().is_relative()).collect()
}

impl Workspace {
    /// Empties each `session` cache, unless a task that may be using it is open.
    pub fn empty_session_caches(&self, contract: &Contract, origin: &Arc<Origin>) -> Result<()> {
        let dirs = caches(contract, true);
        if dirs.is_empty() || self.state.lock().steps.has_open_task() {
            return Ok(());
        }
        let payload = Payload::default().with("action", "emptied").with("paths", &dirs[..]);
        self.change_caches(payload, origin, |mut tree| {
            let (mut pending, mut scions) = (dirs.clone(), Vec::new());
            while let Some(dir) = pending.pop() {
                let Some(ino) = tree.resolve(&dir)? else { continue };
                for (name, _, inode) in tree.list(ino)? {
                    pending.extend(inode.is_dir().then(|| dir.join(&name)));
                    scions.push(Scion::of(dir.join(&name), None));
                }
            }
            Ok(scions)
        })
    }

    /// Takes over what a task's fork did to the `cross-session` caches, so that the next fork has it.
    pub fn adopt_caches(
        &self,
        fork: &Arc<Self>,
        contract: &Contract,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let (dirs, end) = (caches(contract, false), fork.at(None)?);
        let learned = fork.state.lock().ledger.clone();
        let mut found = match dirs.is_empty() {
            true => Vec::new(),
            false => changes(Frozen { seq: IMPORT_SEQ, ..end.tree() }, end.tree(), &dirs)?,
        };
        found.retain(|change| dirs.iter().any(|dir| change.path.is_within(dir)));
        let scions = found
            .into_iter()
            .map(|change| Scion { ino: None, ..Scion::of(change.path, change.after) });
        let payload = Payload::default().with("action", "carried").with("paths", &dirs[..]);
        let payload = payload.with("fork", fork.identity.name.clone());
        self.change_caches(payload, origin, |_| Ok(scions.collect()))?;

        let state = &mut *self.state.lock();
        let ledger = &mut state.ledger;
        if learned.warm.is_subset(&ledger.warm) && learned.fingerprints == ledger.fingerprints {
            return Ok(());
        }
        ledger.warm.extend(learned.warm);
        ledger.fingerprints = learned.fingerprints;
        let payload =
            Payload::default().with("when", "fork_end").with("fork", fork.identity.name.clone());
        state
            .commit_ledger(Commit::new(kind::CHECK, payload.with("status", "green"), origin))
            .map(drop)
    }

    fn change_caches(
        &self,
        payload: Payload,
        origin: &Arc<Origin>,
        plan: impl FnOnce(Frozen) -> Result<Vec<Scion>>,
    ) -> Result<()> {
        let _alone = self.exchanging.lock();
        let caught_up = self.settled(|state| {
            self.store.drain()?;
            let tree = self.store.frozen(state.id, state.head);
            let scions = plan(tree)?;
            if !scions.is_empty() {
                let mut commit =
                    Commit::new(kind::CACHE, payload.with("changes", scions.len() as u64), origin);
                let mut graft = Graft::new(tree, state.tree.next_ino(), Some(Time::now()));
                graft.set(scions)?;
                commit.effects = graft.finish()?.into();
                state.commit(commit)?;
            }
            Ok(state.watchers.barrier())
        })?;
        caught_up.wait();
        Ok(())
    }
}
