//! `sync`: brings the user's changes from the root into the workspace.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::MergeOptions;
use super::receive::{Incoming, Plan, Reception};
use super::secrets::{Secrets, hidden_among};
use crate::api::Merged;
use crate::audit::{Origin, Payload, kind};
use crate::config::WorkspaceConfig;
use crate::error::Result;
use crate::merge::{Direction, Edit, Merge, Rules, Source, Stored, Terms, same};
use crate::path::RawPath;
use crate::root::{self, Clean, Root};
use crate::store::{Change, Frozen, TreeId, catalog};
use crate::view::Patterns;
use crate::workspace::Workspace;
use crate::workspace::base::Base;
use crate::workspace::graft::Scion;

/// A sync that finds only new times records them if that spares reading this much again.
const WORTH_RECORDING: u64 = 16 << 20;
/// What opening a file costs, as a number of bytes read.
const OPENING: u64 = 16 << 10;

/// Judges the edits that a sync would make to the tree; an error refuses it. It may be called with
/// the workspace's lock held.
pub type Vet<'a> = &'a mut dyn FnMut(Frozen, &[Edit]) -> Result<()>;

struct FromRoot<'a, 'b> {
    root: Root<'a>,
    base: (Arc<Base>, Frozen<'a>),
    changed: &'a [RawPath],
    exclude: &'a Patterns,
    vet: Vet<'b>,
    known_secrets: &'a [RawPath],
    secrets: Secrets,
}

impl Workspace {
    /// Goes by the `exclude` of `terms`.
    pub fn sync(
        &self,
        terms: &WorkspaceConfig,
        options: MergeOptions,
        vet: Vet,
        origin: &Arc<Origin>,
    ) -> Result<Merged> {
        let (path, exclude) = (self.root()?, Patterns::excluding(&terms.exclude)?);
        let _alone = self.exchanging.lock();
        self.finish_writing()?;
        let (base, tree) = self.present_base()?;
        let root = Root::open(&self.store, &path, tree)?;
        let known = self.clean_directories(base.edition)?;
        let scan = root::scan(&root, tree, &exclude, &known)?;

        let (mut merged, mut agreed) =
            (Merged { dry_run: options.dry_run, ..Merged::default() }, Vec::new());
        let mut found = Secrets::default();
        if !scan.changed.is_empty() {
            let config = self.config();
            let (changed, exclude, secrets) = (&scan.changed, &exclude, found);
            let mut incoming = FromRoot {
                root,
                base: (base, tree),
                changed,
                exclude,
                vet,
                known_secrets: &config.view.secrets,
                secrets,
            };
            let (payload, from) = (Payload::default(), &self.identity.name);
            let how = Reception { kind: kind::SYNC, payload, options, from, origin };
            let outcome;
            (merged, outcome) = self.receive(&mut incoming, how)?;
            (agreed, found) = (outcome.agreed, incoming.secrets);
        }
        if merged.conflicts.is_empty() {
            let untracked =
                self.hide_untracked_secrets(&path, found.tracked, options.dry_run, origin)?;
            let all = BTreeSet::from_iter(found.untracked.into_iter().chain(untracked));
            merged.secrets = hidden_among(Vec::from_iter(all), &self.config().view)?;
        }
        if !merged.dry_run && merged.conflicts.is_empty() {
            self.remember_clean(scan.clean_after(&agreed), &known);
        }
        Ok(merged)
    }

    /// Base stays as it is, and readable, while `exchanging` is held.
    pub(super) fn present_base(&self) -> Result<(Arc<Base>, Frozen<'_>)> {
        let (base, id) = {
            let state = self.state.lock();
            (state.base.clone(), state.id)
        };
        self.store.drain()?;
        let tree = self.store.frozen(id.base(), base.seq);
        Ok((base, tree))
    }

    /// A fork that has not synced yet goes by its parent's.
    pub(super) fn clean_directories(&self, edition: u64) -> Result<Clean> {
        let trees: [Option<TreeId>; 2] = {
            let state = self.state.lock();
            [Some(state.id), state.parent.map(|parent| parent.tree)]
        };
        for tree in trees.into_iter().flatten() {
            let clean = self.store.database().read(|db| catalog::scan::<Clean>(db, tree))?;
            if let Some(clean) = clean.filter(|clean| clean.edition == edition) {
                return Ok(clean);
            }
        }
        Ok(Clean::default())
    }

    /// Follows a change of base from `edition` at these paths, so that the next sync need not
    /// compare every directory. The caller holds `exchanging`.
    pub(in crate::workspace) fn keep_clean_but_for(&self, paths: &[RawPath], edition: u64) {
        if self.state.lock().base.edition != edition
            && let Ok(mut clean) = self.clean_directories(edition)
        {
            paths.iter().for_each(|path| clean.doubt_with_ancestors(path));
            self.remember_clean(clean, &Clean::default());
        }
    }

    /// A failure costs only the next sync's time.
    pub(super) fn remember_clean(&self, mut clean: Clean, known: &Clean) {
        let state = self.state.lock();
        let tree = state.id;
        clean.edition = state.base.edition;
        drop(state);
        if clean != *known {
            drop(self.store.database().write_lazily(|db| catalog::save_scan(db, tree, &clean)));
        }
    }
}

impl Incoming for FromRoot<'_, '_> {
    const DIRECTION: Direction = Direction::Sync;

    fn plan(&mut self, now: Frozen, terms: Terms) -> Result<Plan> {
        let (base, ours) = (&mut Stored::new(self.base.1), &mut Stored::new(now));
        let rules = Rules::into_workspace(self.exclude, now, terms);
        let outcome =
            Merge::new(base, ours, &mut self.root, terms).run(self.changed.to_vec(), rules)?;
        if !outcome.conflicts.is_empty() {
            return Ok(Plan { outcome, ..Plan::default() });
        } else if !outcome.edits.is_empty() {
            (self.vet)(now, &outcome.edits)?;
        }
        let (mut is_news, mut read) = (!outcome.edits.is_empty(), 0);
        // A version that only reaches base can be read there.
        let mut versions = Vec::new();
        for (path, version) in &outcome.agreed {
            if !same(base.get(path)?.as_ref(), version.as_ref()) {
                is_news = true;
                versions.extend(version.as_ref().map(|version| (path, version)));
            }
            read += OPENING + version.as_ref().map_or(0, |inode| inode.content.size);
        }
        let known = self.known_secrets.iter().filter_map(|path| ours.get(path).transpose());
        let known = known.map(|inode| Ok(inode?.content)).collect::<Result<_>>()?;
        self.secrets =
            Secrets::arriving(self.root.path, &versions, &outcome.edits, &known, terms.chunks)?;
        Ok(Plan {
            base: outcome.agreed.iter().cloned().map(Scion::from).collect(),
            secrets: self.secrets.untracked.clone(),
            needs_no_event: !is_news && read < WORTH_RECORDING,
            outcome,
        })
    }

    fn unseen(&mut self, now: Frozen) -> Result<Vec<Change>> {
        self.base.0.changes(self.base.1, now, &[])
    }
}
