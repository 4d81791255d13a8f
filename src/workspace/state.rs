//! What a workspace's lock guards, and the one way in which it changes: by committing an event.

use std::collections::BTreeMap;

use std::sync::Arc;

use foldhash::HashMap;

use super::approvals::ApprovalCache;
use super::base::Base;
use super::contract::{Ledger, Trip, Tripwires};
use super::edits::Edits;
use super::facts::Facts;
use super::handles::Handles;
use super::live::LiveTree;
use super::locks::Locks;
use super::lookups::Lookups;
use super::news::News;
use super::policy::Policy;
use super::retention::MOST_IN_A_ROW;
use super::session::ScratchFiles;
use super::tasks::Steps;
use super::transfer::Shared;
use super::usage::Counts;
use super::watch::{SessionId, Watchers};
use crate::audit::{Event, Identity, Origin, Outcome, Payload, kind};
use crate::error::Result;
use crate::store::catalog::{Budget, Listed, Parent, Phase, Snapshot};
use crate::store::{
    Demand, Edit, Effects, Ino, Record, Seq, Store, Submission, Transaction, TreeId,
};

pub struct State {
    pub store: Arc<Store>,
    pub id: TreeId,
    pub identity: Identity,
    pub phase: Phase,
    pub phase_micros: i64,
    pub policy: Arc<Policy>,
    pub tree: LiveTree,
    pub edits: Edits,
    pub handles: Handles,
    pub watchers: Watchers,
    pub lookups: Lookups,
    pub locks: Locks,
    pub approvals: ApprovalCache,
    pub scratch: ScratchFiles,
    /// None until the tree has been counted.
    pub counts: Option<Counts>,
    pub head: Seq,
    /// The time of the last event.
    pub micros: i64,
    pub snapshots: BTreeMap<Seq, Snapshot>,
    /// With this many snapshots, the next one first has old ones expire.
    pub thin_at: usize,
    pub changes_since_snapshot: u64,
    /// The tree has not changed after this event. None until that is known.
    pub last_change: Option<Seq>,
    pub facts: Facts,
    pub steps: Steps,
    /// The last event that reported a tool's result, since the workspace was loaded.
    pub last_tool_result: Seq,
    pub news: News,
    pub ledger: Ledger,
    pub tripwires: Tripwires,
    pub base: Arc<Base>,
    pub shared: Shared,
    pub parent: Option<Parent>,
    /// Before this, only snapshots and `base` can still be read.
    pub horizon: Seq,
    pub budget: Budget,
    /// The states that are being read, and by how many.
    pub holds: HashMap<Seq, usize>,
}

/// An event on its way into the chain, with what it changes.
pub struct Commit<'a> {
    pub kind: &'static str,
    pub outcome: Outcome,
    pub payload: Payload,
    pub origin: &'a Arc<Origin>,
    pub edit: Option<Edit>,
    pub effects: Effects,
    pub demand: Demand,
    /// The mount whose kernel knows of the change already.
    pub session: Option<SessionId>,
}

impl<'a> Commit<'a> {
    pub fn new(kind: &'static str, payload: Payload, origin: &'a Arc<Origin>) -> Self {
        let (outcome, effects, demand) = (Outcome::Ok, Effects::default(), Demand::Essential);
        Self { kind, outcome, payload, origin, edit: None, effects, demand, session: None }
    }
}

impl State {
    pub fn new(
        store: Arc<Store>,
        listed: &Listed,
        snapshots: Vec<Snapshot>,
        policy: Arc<Policy>,
    ) -> Result<Self> {
        let facts = Facts::new(store.clone(), listed.tree);
        Ok(Self {
            id: listed.tree,
            identity: listed.identity.clone(),
            phase: listed.phase,
            phase_micros: listed.phase_micros,
            thin_at: snapshots.len() + MOST_IN_A_ROW,
            policy,
            tree: LiveTree::new(store.clone(), listed.tree, listed.tip.next_ino),

            steps: Steps::new(listed.identity.clone()),
            base: Arc::new(facts.get("")?.unwrap_or_default()),
            last_tool_result: 0,
            news: News::default(),
            ledger: facts.get("")?.unwrap_or_default(),
            tripwires: Tripwires::default(),
            shared: facts.get("")?.unwrap_or_default(),
            parent: listed.parent,
            facts,
            store,
            edits: Edits::default(),
            handles: Handles::default(),
            watchers: Watchers::default(),
            lookups: Lookups::default(),
            locks: Locks::default(),
            approvals: ApprovalCache::default(),
            scratch: ScratchFiles::default(),
            counts: None,
            head: listed.tip.head.seq,
            micros: listed.tip.micros,
            snapshots: snapshots.into_iter().map(|snapshot| (snapshot.seq, snapshot)).collect(),
            changes_since_snapshot: 0,
            last_change: None,
            horizon: listed.horizon,
            budget: listed.budget,
            holds: HashMap::default(),
        })
    }

    /// Journals the event and its effects as one record, then applies them. If the record cannot
    /// be written, nothing changes.
    pub fn commit(&mut self, commit: Commit) -> Result<Seq> {
        let Commit { kind, outcome, payload, origin, edit, mut effects, demand, session } = commit;
        self.check_phase(!effects.inodes.is_empty() || effects.base.is_some())?;
        let orphaned = self.tree.prepare(&effects)?;
        let weighed = self.weigh_effects(&effects)?;
        let (seq, micros) = (self.head + 1, self.store.now().max(self.micros));
        if let Some(snapshot) = effects.snapshot.as_mut().filter(|snapshot| snapshot.seq == seq) {
            snapshot.micros = micros;
        }
        let draft = edit.as_ref().map(|edit| self.draft(edit.ino)).transpose()?;
        let truncated = edit.as_ref().map(|edit| edit.ino);
        self.tripwires.note(Trip { seq, kind, origin }, &payload, &effects, &mut self.tree);
        let news = self.news_of(kind, outcome, &payload, origin);
        let payload = self.steps.marked(kind, payload, origin);
        let event = Event::new(seq, micros, kind, outcome, payload);
        let transaction = Some(Transaction { event, effects });
        let record = Record { tree: self.id, edit, transaction };
        self.store.submit(Submission {
            record: &record,
            origin,
            demand,
            data: &[],
            draft: draft.as_ref(),
        })?;
        let effects = record.transaction.map(|made| made.effects).unwrap_or_default();

        (self.head, self.micros) = (seq, micros);
        self.news.add(news);
        let first_new = self.tree.next_ino();
        self.budget.churn += self.tree.superseded_by(&effects);
        self.tree.apply(&effects, orphaned);
        self.recount(weighed);
        self.watchers.announce(session, &mut self.tree, &effects, truncated);
        // Only a change that a view has not checked can give a file a name that is stricter in it.
        let is_unchecked = session.is_none() || self.policy.has_agents();
        for version in &effects.inodes {
            session.inspect(|&session| self.lookups.note_change(session, version.ino));
            if is_unchecked && let Some(node) = self.tree.loaded(version.ino) {
                node.only_writable_names_in = Default::default();
            }
        }
        for version in effects.inodes.iter().filter(|v| v.inode.nlink == 0 && v.ino < first_new) {
            self.drop_uses(version.ino, 0);
        }
        if !effects.inodes.is_empty() {
            self.store.note_garbage();
            self.changes_since_snapshot += u64::from(kind::CHANGES.contains(&kind));
            self.last_change = Some(seq);
        }
        if !effects.inodes.is_empty() || outcome == Outcome::Denied {
            self.steps.note(outcome, origin);
        }
        self.snapshots.extend(effects.snapshot.map(|snapshot| (snapshot.seq, snapshot)));
        self.approvals.note(&effects.facts);
        effects.expired.iter().for_each(|seq| drop(self.snapshots.remove(seq)));
        self.facts.apply(effects.facts);
        Ok(seq)
    }

    /// Counts a reply that gives a mount's kernel one more reference to a node.
    pub fn add_lookup(&mut self, session: SessionId, ino: Ino) {
        self.lookups.add(session, ino);
        self.tree.add_use(ino);
    }

    pub fn drop_lookups(&mut self, session: SessionId, ino: Ino, count: u64) {
        let dropped = self.lookups.remove(session, ino, count);
        self.drop_uses(ino, dropped);
    }

    /// A kernel does not say what it forgets when a mount ends.
    pub fn drop_all_lookups(&mut self, session: SessionId) {
        self.lookups.remove_all(session).for_each(|(ino, count)| self.drop_uses(ino, count));
    }

    /// For a full disk. A kernel may send several requests before it forgets a deleted file, so
    /// those that nobody has open go without waiting for that.
    pub fn drop_deleted_files(&mut self) {
        for ino in Vec::from_iter(self.tree.orphans()) {
            let has_bytes = self.tree.loaded(ino).is_some_and(|node| node.inode.content.size > 0);
            if has_bytes && self.handles.count(ino) == 0 && !self.scratch.holds(ino) {
                let references = self.lookups.remove_node(ino);
                self.drop_uses(ino, references);
            }
        }
    }

    /// Lets go of a node that the kernel knew or had open. One whose writes await their event
    /// stays until it is sealed.
    pub fn drop_uses(&mut self, ino: Ino, count: u64) {
        self.tree.drop_uses(ino, count);
        if !self.edits.is_unsealed(ino) && self.tree.drop_if_gone(ino) {
            self.edits.forget(ino);
            self.store.note_garbage();
        }
    }
}
