//! `sync`: brings the user's changes from the root into the workspace.

use std::sync::Arc;

use foldhash::HashSet;

use super::MergeOptions;
use super::receive::{Incoming, Plan, Reception};
use crate::api::Merged;
use crate::audit::{Origin, Payload, kind};
use crate::error::Result;
use crate::git;
use crate::merge::{Direction, Edit, Merge, Rules, Source, Stored, Terms, same};
use crate::path::RawPath;
use crate::root::{self, Clean, Root, links};
use crate::store::{Change, Chunks, Content, Frozen, Inode, TreeId, catalog};
use crate::view::{Class, Patterns, secrets};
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
    secrets: Vec<RawPath>,
}

impl Workspace {
    pub fn sync(&self, options: MergeOptions, vet: Vet, origin: &Arc<Origin>) -> Result<Merged> {
        let (path, exclude) = (self.root()?, Patterns::excluding(&self.config().exclude)?);
        let _alone = self.exchanging.lock();
        self.finish_writing()?;
        let (base, tree) = self.present_base()?;
        let root = Root::open(&self.store, &path, tree)?;
        let known = self.clean_directories(base.edition)?;
        let scan = root::scan(&root, tree, &exclude, &known)?;

        let (mut merged, mut agreed) =
            (Merged { dry_run: options.dry_run, ..Merged::default() }, Vec::new());
        if !scan.changed.is_empty() {
            let config = self.config();
            let (changed, exclude, secrets) = (&scan.changed, &exclude, Vec::new());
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
            (agreed, merged.secrets) = (outcome.agreed, incoming.secrets);
            let view = self.shared_view();
            merged.secrets.retain(|path| view.standing(path, false).class() == Class::Hidden);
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
        for (path, version) in &outcome.agreed {
            is_news = is_news || !same(base.get(path)?.as_ref(), version.as_ref());
            read += OPENING + version.as_ref().map_or(0, |inode| inode.content.size);
        }
        let known = self.known_secrets.iter().filter_map(|path| ours.get(path).transpose());
        let known = known.map(|inode| Ok(inode?.content)).collect::<Result<_>>()?;
        self.secrets = find_secrets(self.root.path, &outcome.edits, &known, terms.chunks)?;
        Ok(Plan {
            base: outcome.agreed.iter().cloned().map(Scion::from).collect(),
            secrets: self.secrets.clone(),
            needs_no_event: !is_news && read < WORTH_RECORDING,
            outcome,
        })
    }

    fn unseen(&mut self, now: Frozen) -> Result<Vec<Change>> {
        self.base.0.changes(self.base.1, now, &[])
    }
}

/// The secret files among those that arrive: those that an import would find, and the `known`
/// ones under a new name.
fn find_secrets(
    root: &RawPath,
    edits: &[Edit],
    known: &HashSet<Content>,
    chunks: &Chunks,
) -> Result<Vec<RawPath>> {
    let is_known = |new: &Inode| new.content.size > 0 && known.contains(&new.content);
    let copies =
        edits.iter().filter(|edit| edit.old.is_none() && edit.new.as_ref().is_some_and(is_known));
    let mut found = Vec::from_iter(copies.map(|edit| edit.path.clone()));
    for Edit { path, new, .. } in edits.iter().filter(|edit| secrets::may_be_secret(&edit.path)) {
        match new {
            Some(link) if link.is_symlink() => {
                found.extend(links::secrets_behind(root, path, link.target()))
            }
            Some(file) if file.is_file() => {
                let start = file.content.start(chunks)?;
                found.extend(secrets::is_secret(path, &start).then(|| path.clone()));
            }
            _ => {}
        }
    }
    found.sort_unstable();
    found.dedup();
    let tracked = git::tracked(root, &found);
    found.retain(|path| !tracked.contains(path));
    Ok(found)
}
