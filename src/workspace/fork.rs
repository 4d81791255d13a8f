//! A fork: a workspace with a chain of its own, which shares its parent's past and stores nothing.

use std::sync::Arc;

use super::facts::Fact;
use super::state::Commit;
use super::{Workspace, Workspaces};
use crate::api::Forked;
use crate::audit::{Origin, Payload, kind};
use crate::config::{WorkspaceConfig, check_name};
use crate::error::{Error, Reason, Result};
use crate::store::catalog::{self, Listed, Parent};

/// Each generation adds a query to every read of what it has not changed.
const MOST_GENERATIONS: usize = 64;

impl Workspaces {
    pub fn fork(
        &self,
        parent: &Arc<Workspace>,
        name: &str,
        at: Option<&str>,
        origin: &Arc<Origin>,
    ) -> Result<(Arc<Workspace>, Forked)> {
        check_name("workspace", name)?;
        let point = parent.at(at)?;
        self.check_generations(parent)?;
        let (base, next_ino, _anchor) = {
            let mut state = parent.state.lock();
            let (tree, seq) = (state.id.base(), state.base.seq);
            (state.base.clone(), state.tree.next_ino(), parent.hold(&mut state, tree, seq))
        };
        let counts = parent.state.lock().counts_for_fork(point.id, point.seq)?;
        let (tree, seq) = (point.id.workspace(), point.seq);
        let lineage = Parent { tree, seq, anchor: base.anchor, is_base: point.id.is_base() };
        let config =
            WorkspaceConfig { name: name.to_owned(), ..WorkspaceConfig::clone(&parent.config()) };
        let listed = self.store.database().write(|db| {
            let mut listed = Listed { parent: Some(lineage), ..catalog::begin(db, &config)? };
            listed.tip.next_ino = next_ino;
            catalog::adopt(db, &listed, lineage).map(|()| listed)
        })?;

        let begin = || {
            let fork = Arc::new(Workspace::load(self.store.clone(), listed.clone())?);
            let payload = Payload::default()
                .with("parent", parent.identity.name.clone())
                .with("parent_id", parent.identity.id.clone())
                .with("parent_seq", seq);
            let (base, mut commit) =
                (base.for_fork(point.id, seq), Commit::new(kind::FORK, payload, origin));
            commit.effects.facts.push(base.put("")?);
            let ledger = parent.ledger_for_fork(&point)?;
            commit.effects.facts.push(ledger.put("")?);
            let mut state = fork.state.lock();
            state.ledger = ledger;
            state.commit(commit)?;
            state.base = Arc::new(base);
            state.counts = counts.clone().filter(|_| state.policy.counts_as(&parent.policy()));
            drop(state);
            // It is listed only once its first event, and the parent's before it, are durable.
            self.store.sync()?;
            self.admit(listed.tree, &fork, |db| catalog::finish(db, listed.tree, &config))?;
            Ok(fork)
        };
        // Should discarding fail too, the next daemon does it.
        let fork = begin().inspect_err(|_: &Error| drop(self.store.discard(&listed)))?;
        let (name, id) = (listed.identity.name, listed.identity.id);
        let payload = Payload::default().with("fork", name.clone()).with("fork_id", id.clone());
        parent.record(kind::FORK, payload.with("at", seq), origin)?;
        Ok((fork, Forked { name, id, parent: parent.identity.name.clone(), at: seq }))
    }

    fn check_generations(&self, parent: &Workspace) -> Result<()> {
        let mut above = parent.state.lock().parent;
        for _ in 0..MOST_GENERATIONS {
            let Some(Parent { tree, .. }) = above else { return Ok(()) };
            above = self.store.database().read(|db| catalog::parent(db, tree))?;
        }
        let cause = format!("forks of forks may nest only {MOST_GENERATIONS} deep");
        Err(Error::new(Reason::BadUsage, cause).hint("merge it into its parent, and fork that"))
    }
}
