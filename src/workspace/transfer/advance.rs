//! Brings a workspace to a manifest's head: from nothing, or from an earlier event of its chain.

use super::lines::first_heads;
use super::plant::plant;
use super::receive::Import;
use super::replay::{Paths, State, Wanted, replay, subtract};
use super::{Arrivals, Shared, facts, in_use, settings, topmost};
use crate::config::WorkspaceConfig;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::catalog::{self, Listed, Phase, Snapshot, Tip};
use crate::store::{Arrival, Frozen, IMPORT_SEQ, Ino, Inode, Seq, Store, TreeId};
use crate::transfer::{Files, Node};
use crate::workspace::Workspaces;
use crate::workspace::base::Base;
use crate::workspace::facts::{Fact, Facts};

impl Workspaces {
    pub(super) fn advance(&self, mut import: Import, own: Option<WorkspaceConfig>) -> Result<()> {
        let (manifest, known) = (import.manifest, import.known);
        let live = known.filter(|known| known.phase.has_files());
        live.map(|live| self.while_unloaded(Some(live), || Ok(()))).transpose()?;

        let sent = Tip { head: manifest.head, micros: import.events.micros, next_ino: Ino::TOP };
        let tips = known.filter(|known| known.phase != Phase::Purged).map(|known| known.tip);
        let name = manifest.identity.name.clone();
        let mut arrival = Arrival {
            identity: manifest.identity.clone(),
            created_micros: manifest.created_micros,
            config: WorkspaceConfig { name, ..WorkspaceConfig::default() },
            phase: Phase::Destroyed,
            tip: tips.filter(|tip| tip.head.seq >= sent.head.seq).unwrap_or(sent),
            snapshots: Vec::new(),
            facts: Vec::new(),
            signers: import.events.keys.clone(),
        };
        if let Some(files) = &manifest.files {
            let sent = settings::admit(&files.config, &manifest.identity.name)?;
            arrival.config =
                live.map_or_else(|| settings::for_new(&sent, own), |live| live.config.clone());
            let is_revived = arrival.tip.head != manifest.head;
            arrival.phase =
                if files.is_archived && !is_revived { Phase::Archived } else { Phase::Active };
            arrival.tip.next_ino = files.next_ino.max(tips.map_or(Ino::TOP, |tip| tip.next_ino));
            self.stage_files(&mut import, files, &sent, live, &mut arrival)?;
        }
        self.while_unloaded(known, || self.store.accept(import.staging, known, &arrival))
    }

    /// Acts while no workspace can be loaded, once `known` is out of memory and as it was listed.
    fn while_unloaded(
        &self,
        known: Option<&Listed>,
        act: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.store.checkpoint()?;
        self.without_loading(known.map(|known| known.tree), |is_unloaded| {
            self.store.come_to_rest()?;
            let Some(Listed { identity, tip, phase, .. }) = known else { return act() };
            let now = self.store.database().read(|db| catalog::by_id(db, &identity.id))?;
            let is_as_listed =
                now.is_some_and(|now| (now.tip.head, now.phase) == (tip.head, *phase));
            if is_unloaded && (is_as_listed || *phase == Phase::Purged) {
                return act();
            }
            Err(in_use(&identity.name))
        })
    }

    fn stage_files(
        &self,
        import: &mut Import,
        files: &Files,
        sent: &WorkspaceConfig,
        live: Option<&Listed>,
        arrival: &mut Arrival,
    ) -> Result<()> {
        let (head, after) = (import.manifest.head.seq, live.map_or(0, |live| live.tip.head.seq));
        let here = Facts::new(self.store.clone(), live.unwrap_or(import.staging).tree);
        let mut arrivals = here.get::<Arrivals>("")?.unwrap_or_default();
        // Base belongs to a root, so where there is one here, the sender's applies mean nothing.
        let keeps_base = live.is_some_and(|live| live.config.root.is_some());

        let wanted = Wanted { head, after, has_after: live.is_some(), also: None };
        let mut states = replay(files, wanted, import.intake.supply)?;
        settings::hide_too(&mut arrival.config, sent, &states, &files.withheld)?;
        let sent_facts = facts::fetch(&files.facts, head, import.intake.supply)?;
        let withheld = topmost(files.withheld.iter().cloned());
        let mut gardener = Gardener {
            store: &self.store,
            tree: import.staging.tree,
            base: here.get("")?.unwrap_or_default(),
        };
        if let Some(first) = states.first_mut().filter(|first| first.is_whole && live.is_some()) {
            gardener.subtract(gardener.tree, after, &mut first.own, &withheld)?;
            gardener.subtract(gardener.tree.base(), after, &mut first.base, &withheld)?;
            first.is_whole = false;
        }
        if keeps_base {
            let differs = states.iter().any(|state| !state.base.is_empty());
            if differs || arrivals.own_base_at == Some(after) {
                arrivals.own_base_at = Some(head);
            }
            states.iter_mut().for_each(|state| state.base.clear());
        }
        let of_facts = sent_facts.iter().flat_map(|fact| fact.contents.iter().copied());
        import.intake.fetch(states.iter().flat_map(State::contents).chain(of_facts))?;
        states.into_iter().try_for_each(|state| gardener.grow(state, &withheld))?;

        let own =
            live.map(|live| self.store.database().read(|db| catalog::snapshots(db, live.tree)));
        arrival.snapshots = snapshots(own.transpose()?.unwrap_or_default(), files, after);
        let mut shared = here.get::<Shared>("")?.unwrap_or_default();
        shared.add(head);
        arrivals.family = Some(import.manifest.family.clone());
        arrivals.merged = first_heads(import.manifest.merged.iter().copied());
        arrivals.note_absent(&withheld, self.store.frozen(gardener.tree, head));
        arrival.facts = facts::replace(facts::read(&here)?, sent_facts);
        arrival.facts.extend([gardener.base.put("")?, shared.put("")?, arrivals.put("")?]);
        Ok(())
    }
}

/// The sender's, of those whose states are here, and any that is pinned here.
fn snapshots(own: Vec<Snapshot>, files: &Files, after: Seq) -> Vec<Snapshot> {
    let is_here = |seq| seq > after || own.binary_search_by_key(&seq, |it| it.seq).is_ok();
    let sent = files.snapshots.iter().filter(|snapshot| is_here(snapshot.seq));
    // Of two with one seq, the later is saved.
    own.iter().filter(|snapshot| snapshot.pinned).chain(sent).cloned().collect()
}

/// Adds states to a staging workspace.
struct Gardener<'a> {
    store: &'a Store,
    tree: TreeId,
    base: Base,
}

impl Gardener<'_> {
    fn subtract(
        &self,
        tree: TreeId,
        seq: Seq,
        listing: &mut Paths,
        withheld: &[RawPath],
    ) -> Result<()> {
        subtract(listing, self.store.frozen(tree, seq), withheld, |node: &Node, ino, inode| {
            let (nlink, uid, gid) = (inode.nlink, inode.uid, inode.gid);
            node.ino == ino && Inode { nlink, uid, gid, ..node.inode.clone() } == *inode
        })
    }

    fn grow(&mut self, mut state: State, withheld: &[RawPath]) -> Result<()> {
        let (seq, base) = (state.seq, self.tree.base());
        let before = |tree| -> Frozen { self.store.frozen(tree, seq) };
        if state.is_whole {
            self.subtract(self.tree, seq, &mut state.own, withheld)?;
        }
        let own = plant(before(self.tree), state.own)?;
        self.store.stage(self.tree, seq, own.changes, 0)?;
        if state.is_whole {
            self.subtract(base, seq, &mut state.base, &[])?;
        }
        // The sender never had these, so it did not delete them, and nor may `apply`.
        for path in own.dropped {
            state.base.entry(path).or_default();
        }
        let planted = plant(before(base), state.base)?;
        if seq == IMPORT_SEQ {
            self.base = Base::arrived(topmost(planted.differing));
        } else if !planted.changes.inodes.is_empty() {
            self.base = self.base.changed_at(seq);
        }
        self.store.stage(base, seq, planted.changes, 0)
    }
}
