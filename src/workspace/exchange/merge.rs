//! `merge`: brings a fork's changes into its parent.

use std::sync::Arc;

use super::receive::{Incoming, Plan, Reception};
use super::synced::Synced;
use super::{MergeOptions, differs};
use crate::api::Merged;
use crate::audit::{Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Merge, Overlay, Rules, Stored, Terms};
use crate::path::RawPath;
use crate::store::catalog::{self, Cause, Parent};
use crate::store::{Change, Frozen, IMPORT_SEQ, changes};
use crate::view::Patterns;
use crate::workspace::transfer::Agreed;
use crate::workspace::{Held, Workspace, Workspaces};

struct FromFork<'a> {
    shared: Frozen<'a>,
    theirs: Frozen<'a>,
    /// The parent's seq when the fork began.
    forked_at: u64,
    exclude: Patterns,
    secrets: Vec<RawPath>,
}

impl Workspaces {
    pub fn merge(
        &self,
        parent: &Arc<Workspace>,
        fork: &Arc<Workspace>,
        options: MergeOptions,
        origin: &Arc<Origin>,
    ) -> Result<Merged> {
        let (lineage, tree) = (fork.state.lock().parent, parent.state.lock().id);
        let Some(Parent { seq: forked_at, .. }) = lineage.filter(|lineage| lineage.tree == tree)
        else {
            let forks = self.store.database().read(|db| catalog::forks(db, tree))?;
            let names = Vec::from_iter(forks.into_iter().map(|fork| fork.identity.name));
            let cause = format!("{} is not a fork of {}", fork.identity.name, parent.identity.name);
            let own = lineage.map(|it| self.get_if_it_has_files(it.tree)).transpose()?.flatten();
            let name = &fork.identity.name;
            let error = Error::new(Reason::BadUsage, cause).hint(match own {
                Some(own) => format!("run `wardfs -w {} merge {name}`", own.identity.name),
                None => format!("it has no parent; `wardfs -w {name} apply` brings its work out"),
            });
            return Err(error.detail("candidates", names));
        };
        let _alone = parent.exchanging.lock();
        let shared = last_merged(parent, fork)?;
        let mut theirs = fork.at(None)?;
        if !shared.changes_to(&theirs, &[])?.iter().any(differs) {
            return Ok(Merged { dry_run: options.dry_run, ..Merged::default() });
        } else if !options.dry_run {
            // The next merge starts from this state.
            let seq = fork.settled(|state| state.snapshot(None, Cause::Merge, false, origin))?.seq;
            theirs = fork.at(Some(&format!("@{seq}")))?;
        }
        let (exclude, secrets) =
            (Patterns::excluding(&parent.config().exclude)?, fork.config().view.secrets.clone());
        let mut incoming =
            FromFork { shared: shared.tree(), theirs: theirs.tree(), forked_at, exclude, secrets };
        let payload = Payload::default()
            .with("fork", fork.identity.name.clone())
            .with("fork_id", fork.identity.id.clone())
            .with("fork_seq", theirs.seq);
        let how =
            Reception { kind: kind::MERGE, payload, options, from: &fork.identity.name, origin };
        Ok(parent.receive(&mut incoming, how)?.0)
    }

    /// Whether a parent has a fork's work up to an event. The fork may be gone.
    pub(in crate::workspace) fn has_merged(
        &self,
        parent: &Workspace,
        fork_id: &str,
        seq: u64,
    ) -> Result<bool> {
        if parent.timeline()?.merged_from(fork_id).any(|merged| merged >= seq) {
            return Ok(true);
        }
        let listed = self.store.database().read(|db| catalog::by_name_or_id(db, fork_id))?.pop();
        let Some(fork) = listed.map(|listed| self.get(listed.tree)).transpose()? else {
            return Ok(false);
        };
        Ok(!last_merged(parent, &fork)?.changes_to(&fork.at(None)?, &[])?.iter().any(differs))
    }

    /// The last state of a fork that its parent has, if the parent is still there.
    pub(super) fn shared_with_parent(&self, fork: &Arc<Workspace>) -> Result<Option<Held>> {
        let Some(Parent { tree, .. }) = fork.state.lock().parent else { return Ok(None) };
        self.get_if_it_has_files(tree)?.map(|parent| last_merged(&parent, fork)).transpose()
    }
}

fn last_merged(parent: &Workspace, fork: &Arc<Workspace>) -> Result<Held> {
    let timeline = parent.timeline()?;
    let state = fork.state.lock();
    let agreed = state.facts.get::<Agreed>("")?.map(|agreed| agreed.0);
    let seq = timeline.merged_from(&fork.identity.id).chain(agreed).find(|&seq| state.is_kept(seq));
    drop(state);
    fork.at(Some(&format!("@{}", seq.unwrap_or(IMPORT_SEQ))))
}

impl Incoming for FromFork<'_> {
    const DIRECTION: Direction = Direction::Merge;

    fn plan(&mut self, now: Frozen, terms: Terms) -> Result<Plan> {
        let synced = Synced::between(self.shared, self.theirs, now)?;
        let changed = changes(self.shared, self.theirs, &[])?.into_iter().map(|change| change.path);
        let mut changed = Vec::from_iter(changed.filter(|path| !path.is_empty()));
        let mut base = Overlay::new(Stored::new(self.shared));
        for edit in synced.superseded(terms)? {
            base.set(&edit.path, edit.new);
            changed.push(edit.path);
        }
        let [mut ours, mut theirs] = [now, self.theirs].map(Stored::new);
        let rules = Rules::into_workspace(&self.exclude, now, terms);
        let outcome = Merge::new(&mut base, &mut ours, &mut theirs, terms).run(changed, rules)?;
        let base = synced.into_base(&outcome, terms)?;
        Ok(Plan { outcome, base, secrets: self.secrets.clone(), needs_no_event: false })
    }

    fn unseen(&mut self, now: Frozen) -> Result<Vec<Change>> {
        changes(Frozen { seq: self.forked_at, ..now }, now, &[])
    }
}
