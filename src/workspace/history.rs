//! Finds the state that a REF names, and keeps it from being reclaimed while it is read.

use std::sync::Arc;

use super::Workspace;
use super::base::Base;
use super::state::State;
use crate::audit::{Filter, Order, Outcome, kind};
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::reference::Reference;
use crate::store::{Change, Chunks, Frozen, IMPORT_SEQ, Keep, Seq, Tree, TreeId, changes};
use crate::story;

/// A state of a workspace that stays readable until this is dropped.
pub struct Held {
    pub(super) workspace: Arc<Workspace>,
    pub(super) id: TreeId,
    pub seq: Seq,
    /// Of a base tree, with its anchor held too.
    base: Option<Arc<Base>>,
}

impl Held {
    pub fn tree(&self) -> Frozen<'_> {
        self.workspace.store.frozen(self.id, self.seq)
    }

    pub fn chunks(&self) -> &Chunks {
        self.workspace.store.chunks_for(self.id)
    }

    /// Like [`changes`]. Next to a base, it may also list paths that are alike on both sides.
    pub fn changes_to(&self, after: &Self, within: &[RawPath]) -> Result<Vec<Change>> {
        self.changes_between(self.tree(), after.tree(), after, within)
    }

    /// The changes from the present tree `now` back to this state.
    pub(super) fn changes_from(&self, now: Frozen, within: &[RawPath]) -> Result<Vec<Change>> {
        self.changes_between(now, self.tree(), self, within)
    }

    fn changes_between(
        &self,
        before: Frozen,
        after: Frozen,
        other: &Self,
        within: &[RawPath],
    ) -> Result<Vec<Change>> {
        match self.base.as_ref().or(other.base.as_ref()) {
            Some(base) if before.tree != after.tree => base.changes(before, after, within),
            _ => changes(before, after, within),
        }
    }

    fn seqs(&self) -> impl Iterator<Item = Seq> {
        self.base.iter().map(|base| base.anchor).chain([self.seq])
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let holds = &mut self.workspace.state.lock().holds;
        for seq in self.seqs() {
            let others = holds.remove(&seq).filter(|&count| count > 1);
            holds.extend(others.map(|count| (seq, count - 1)));
        }
    }
}

impl Workspace {
    /// The state that a REF names; without one, the present.
    pub fn at(self: &Arc<Self>, reference: Option<&str>) -> Result<Held> {
        let held = match reference {
            None => self.settled(|state| Ok(self.hold(state, state.id, state.head)))?,
            Some(text) => {
                let unknown = |why: &str| {
                    let (text, name) = (Printable(text.as_bytes()), &self.identity.name);
                    Error::new(
                        Reason::UnknownRef,
                        format!("`{text}` names no state of {name}: {why}"),
                    )
                    .hint("`wardfs snapshots` lists the snapshots")
                };
                let reference = match text.parse()? {
                    Reference::Time(time) if time > jiff::Timestamp::now() => {
                        return Err(unknown("that is in the future"));
                    }
                    Reference::Time(time) => Reference::Seq(self.seq_at(time)?.unwrap_or(0)),
                    Reference::Call(id) => Reference::Seq(
                        self.before_call(&id)?
                            .ok_or_else(|| unknown("no tool call has that id"))?,
                    ),
                    other => other,
                };
                let mut state = self.state.lock();
                let seq = state.resolve(&reference).map_err(|why| {
                    match state.tree.resolve(&text.into()) {
                        Ok(Some(_)) => unknown("it is a path")
                            .hint("paths come after the REF, and after `--` in `diff`"),
                        _ => unknown(&why),
                    }
                })?;
                let tree = state.tree_of(&reference);
                self.hold(&mut state, tree, seq)
            }
        };
        let is_still_there = self.state.lock().check_phase(false);
        is_still_there.and_then(|()| self.store.drain()).map(|()| held)
    }

    /// It must be dropped outside the state's lock.
    pub(super) fn hold(self: &Arc<Self>, state: &mut State, id: TreeId, seq: Seq) -> Held {
        let base = id.is_base().then(|| state.base.clone());
        let held = Held { workspace: self.clone(), id, seq, base };
        held.seqs().for_each(|seq| *state.holds.entry(seq).or_default() += 1);
        held
    }

    /// The snapshot before a tool call if nothing changed between the two, else its own event.
    fn before_call(&self, id: &str) -> Result<Option<Seq>> {
        self.store.checkpoint()?;
        let record = self.store.read_record(&self.identity.id)?;
        let Some(call) = story::call_named(&record, id, record.last_seq()?) else {
            return Ok(None);
        };
        let snapshot = self.state.lock().snapshots.range(..call).next_back().map(|(seq, _)| *seq);
        let Some(snapshot) = snapshot else { return Ok(Some(call)) };
        let kinds = [&kind::CHANGES[..], &kind::REWRITES, &[kind::CACHE]].concat();
        let changes = Filter { outcomes: vec![Outcome::Ok], ..Filter::of_kinds(&kinds) };
        let change = record.first(&changes, snapshot..=call, Order::OldestFirst)?;
        Ok(Some(if change.is_some() { call } else { snapshot }))
    }

    fn seq_at(&self, time: jiff::Timestamp) -> Result<Option<Seq>> {
        self.settle()?;
        self.store.checkpoint()?;
        let record = self.store.read_record(&self.identity.id)?;
        record.seq_at(time.as_microsecond())
    }
}

impl State {
    pub fn tree_of(&self, reference: &Reference) -> TreeId {
        if *reference == Reference::Base { self.id.base() } else { self.id }
    }

    /// Whether the state after an event can still be read.
    pub fn is_kept(&self, seq: Seq) -> bool {
        seq >= self.horizon
            || seq == IMPORT_SEQ
            || self.snapshots.contains_key(&seq)
            || self.shared.0.contains(&seq)
    }

    /// Fails with the reason in words.
    pub fn resolve(&self, reference: &Reference) -> Result<Seq, String> {
        match *reference {
            Reference::Base => Ok(self.base.seq),
            Reference::Green => self.green().ok_or_else(|| "it has never been marked green".into()),
            Reference::Label(ref label) => self
                .labelled(label)
                .map(|s| s.seq)
                .ok_or_else(|| "no snapshot has that label".into()),
            Reference::Snapshot(seq) if self.snapshots.contains_key(&seq) => Ok(seq),
            Reference::Snapshot(_) => Err("no snapshot has that id".into()),
            Reference::Call(_) => Err("only the record knows a tool call".into()),
            Reference::Seq(0) | Reference::Time(_) => Err("that is before its first event".into()),
            Reference::Seq(seq) if seq > self.head => {
                Err(format!("its last event is {}", self.head))
            }
            Reference::Seq(seq) if self.is_kept(seq) => Ok(seq),
            Reference::Seq(_) => Err(format!(
                "the versions between snapshots before @{} were reclaimed",
                self.horizon
            )),
        }
    }

    /// Those that are being read, by a command, a frozen mount or a file open in `.snapshots`.
    pub fn states_in_use(&self) -> impl Iterator<Item = Seq> {
        self.holds.keys().copied().chain(self.handles.frozen_states())
    }

    /// What must stay if everything between snapshots were reclaimed now.
    pub fn keep(&self) -> Keep {
        let held = self.snapshots.keys().chain(&self.shared.0).copied().chain(self.states_in_use());
        let mut held = Vec::from_iter(held.chain([IMPORT_SEQ, self.base.anchor]));
        held.sort_unstable();
        let orphans = self.tree.orphans().collect();
        Keep { tree: self.id, horizon: self.head, held, orphans, is_destroyed: false }
    }
}
