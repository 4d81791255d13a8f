//! Gives a workspace another line's states, each as a `pull` event and a snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::lines::{Agreed, Followed, first_heads};
use super::replay::{self, Paths};
use super::{facts, in_use};
use crate::audit::{Field, Head, Origin, Payload, Reader, Stored, kind};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::catalog::{Cause, Phase};
use crate::store::facts::FactChange;
use crate::store::{Demand, Effects, Frozen, Ino, Seq, Tree};
use crate::transfer::{Files, Manifest};
use crate::workspace::checkpoints::Mark;
use crate::workspace::exchange::differs;
use crate::workspace::facts::{Fact, numbered};
use crate::workspace::graft::{FIRST_LINK_NUMBER, Graft, Scion};
use crate::workspace::state::{Commit, State};
use crate::workspace::{Held, Workspace};

pub enum Role<'a> {
    /// `agreed` is the line's state whose work the parent has.
    Fork { agreed: Option<Seq> },
    /// Its files must still be those of `start`. It has `merged` those heads before.
    Follower { start: &'a Held, merged: &'a [Head] },
}

pub struct Retrace<'a> {
    pub manifest: &'a Manifest,
    pub files: &'a Files,
    pub theirs: &'a Reader,
    pub withheld: &'a [RawPath],
    pub facts: &'a [FactChange],
    pub role: Role<'a>,
    pub origin: &'a Arc<Origin>,
}

const ORIGINAL_SEQ: &str = "original_seq";
const ORIGINAL_HASH: &str = "original_hash";

/// The event that a state first followed, on whichever machine that was. A staged record
/// cannot tell for the events that both chains have.
fn original(record: &Reader, seq: Seq) -> Option<Head> {
    let Stored { linked, .. } = record.get(seq).ok()??;
    let copied = match [ORIGINAL_SEQ, ORIGINAL_HASH].map(|key| linked.event.payload.get(key)) {
        [Some(&Field::Number(seq)), Some(Field::Text(hash))] => {
            hex::FromHex::from_hex(&**hash).ok().map(|hash| Head { seq, hash })
        }
        _ => None,
    };
    copied.or(Some(Head { seq, hash: linked.hash }))
}

impl Workspace {
    /// A line's files without the snapshots that began here or have been copied here, which would
    /// otherwise go round between machines for ever.
    pub(super) fn without_known_snapshots(&self, files: &Files, theirs: &Reader) -> Result<Files> {
        let record = self.store.read_record(&self.identity.id)?;
        let own = self.snapshots().into_iter().filter_map(|it| original(&record, it.seq));
        let (own, mut snapshots) = (BTreeSet::from_iter(own.map(|it| it.hash)), Vec::new());
        for snapshot in &files.snapshots {
            if let Some(original) = original(theirs, snapshot.seq)
                && !own.contains(&original.hash)
                && !record.holds(original)?
            {
                snapshots.push(snapshot.clone());
            }
        }
        Ok(Files { snapshots, ..files.clone() })
    }
}

impl State {
    /// Whether its files could change with nobody at work on them.
    pub(super) fn is_at_rest(&self) -> bool {
        self.phase == Phase::Active
            && self.lookups.agents().is_empty()
            && !self.steps.has_open_task()
    }
}

impl Retrace<'_> {
    /// Returns the snapshot of the last state.
    pub fn run(&self, workspace: &Workspace, states: Vec<replay::State>) -> Result<Seq> {
        let _alone = workspace.exchanging.lock();
        let (seq, caught_up) = workspace.settled(|state| {
            if let Role::Follower { start, .. } = self.role {
                workspace.store.drain()?;
                let now = workspace.store.frozen(state.id, state.head);
                if !state.is_at_rest() || start.changes_from(now, &[])?.iter().any(differs) {
                    return Err(in_use(&state.identity.name));
                }
            }
            for replay::State { seq, own, .. } in states {
                self.take(state, seq, own)?;
            }
            Ok((state.head, state.watchers.barrier()))
        })?;
        caught_up.wait();
        Ok(seq)
    }

    fn take(&self, state: &mut State, from_seq: Seq, paths: Paths) -> Result<()> {
        let store = state.store.clone();
        store.drain()?;
        let now = store.frozen(state.id, state.head);
        let scions = self.scions(now, paths);
        let hash = (from_seq == self.manifest.head.seq).then_some(self.manifest.head.hash);
        let payload = Payload::default()
            .with("from_seq", from_seq)
            .with_some("from_hash", hash.map(hex::encode))
            .with("changes", scions.len() as u64);
        let mut graft = Graft::new(now, state.tree.next_ino(), None);
        graft.set(scions)?;
        // With each event goes how far it got, so that after a crash the next pull goes on from it.
        let mut effects = Effects::from(graft.finish()?);
        effects.facts.extend(self.progress(from_seq, state.head + 1)?);
        let commit = Commit::new(kind::PULL, payload, self.origin);
        state.commit(Commit { effects, demand: Demand::Grows, ..commit })?;

        let sent = self.files.snapshots.iter().find(|snapshot| snapshot.seq == from_seq);
        let (label, cause) = sent.map_or((None, Cause::Merge), |it| (it.label.clone(), it.cause));
        let is_pinned = sent.is_some_and(|it| it.pinned && it.cause != Cause::Green);
        let mark = facts::find::<Mark>(self.facts, &numbered(from_seq));
        let mark = mark.filter(|_| cause == Cause::Checkpoint);
        let original = original(self.theirs, from_seq);
        let add_facts = |seq, commit: &mut Commit| {
            commit.payload = std::mem::take(&mut commit.payload)
                .with_some(ORIGINAL_SEQ, original.map(|it| it.seq))
                .with_some(ORIGINAL_HASH, original.map(|it| hex::encode(it.hash)));
            commit.effects.facts.extend(mark.map(|mark| mark.moved_to(seq)).transpose()?);
            self.progress(from_seq, seq).map(|fact| commit.effects.facts.extend(fact))
        };
        state.snapshot_with(label, cause, is_pinned, self.origin, add_facts).map(drop)
    }

    fn scions(&self, mut now: Frozen, paths: Paths) -> Vec<Scion> {
        let mut scions = Vec::new();
        for (path, node) in paths {
            // A file must not take the place of a directory whose secrets its sender never saw.
            let mut hidden = self.withheld.iter().filter(|it| **it != path && it.is_within(&path));
            if node.as_ref().is_some_and(|node| !node.inode.is_dir())
                && hidden.any(|it| matches!(now.resolve(it), Ok(Some(_))))
            {
                continue;
            }
            let linked = node.as_ref().filter(|node| node.inode.has_other_names());
            let ino = linked.map(|node| Ino(FIRST_LINK_NUMBER | node.ino.0));
            scions.push(Scion { path, ino, inode: node.map(|node| node.inode) });
        }
        scions
    }

    /// The fact that says that the line's state `from_seq` is `seq` here, if one is needed.
    fn progress(&self, from_seq: Seq, seq: Seq) -> Result<Option<FactChange>> {
        match self.role {
            Role::Fork { agreed } => (agreed == Some(from_seq)).then(|| Agreed(seq).put("")),
            Role::Follower { merged, .. } => {
                let head = self.theirs.head_at(from_seq)?;
                let theirs = self.manifest.merged.iter().filter(|_| head == self.manifest.head);
                let merged = first_heads(theirs.chain(merged).copied());
                Some(Followed { head, merged, seq }.put(""))
            }
        }
        .transpose()
    }
}
