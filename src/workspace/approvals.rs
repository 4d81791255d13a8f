//! Approvals: filed when an `ask` rule refuses a change, and decided by an operator.

use std::collections::BTreeMap;
use std::sync::Arc;

use nix::unistd::{Uid, User};

use super::Workspace;
use super::facts::Fact;
use super::state::{Commit, State};
use crate::api::{Approval, ApprovalStatus};
use crate::audit::{Field, Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::store::Seq;
use crate::store::facts::FactChange;

pub(super) const MOST_PENDING: usize = 1000;

/// Keyed by id. One that is denied or used up is removed.
impl Fact for Approval {
    const KIND: &'static str = "approval";
}

impl Approval {
    /// The seq of its first refusal.
    pub(super) fn filed_at(&self) -> Option<Seq> {
        self.id.strip_prefix('a')?.split('-').next()?.parse().ok()
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RawPath> {
        std::iter::once(&self.path).chain(&self.to)
    }
}

#[derive(Default)]
pub struct ApprovalCache {
    /// A copy, which a flood of refusals consults.
    stored: Option<Arc<[Approval]>>,
    /// The parent's standing ones, while a task works in this fork.
    pub(super) borrowed: Arc<[Approval]>,
}

impl ApprovalCache {
    pub fn note(&mut self, changes: &[FactChange]) {
        if changes.iter().any(|change| change.kind == Approval::KIND) {
            self.stored = None;
        }
    }
}

impl State {
    /// Those that are pending or granted, oldest first.
    pub fn approvals(&mut self) -> Result<Arc<[Approval]>> {
        if let Some(known) = &self.approvals.stored {
            return Ok(known.clone());
        }
        let mut all = self.facts.all::<Approval>()?;
        all.sort_by_key(|approval| (approval.ts, approval.filed_at()));
        Ok(self.approvals.stored.insert(all.into()).clone())
    }

    /// A fork's differ from its parent's, so that they can pass from one to the other.
    pub(super) fn approval_id(&self, seq: Seq) -> String {
        match self.parent {
            Some(_) => format!("a{seq}-{:.8}", self.identity.id),
            None => format!("a{seq}"),
        }
    }

    fn record_handover(
        &mut self,
        payload: Payload,
        facts: Vec<FactChange>,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let ids = Field::Texts(facts.iter().map(|fact| fact.key.clone()).collect());
        let mut commit = Commit::new(kind::HANDOVER, payload.with("approvals", ids), origin);
        commit.effects.facts = facts;
        match commit.effects.facts.is_empty() {
            true => Ok(()),
            false => self.commit(commit).map(drop),
        }
    }
}

impl Workspace {
    /// Those that are pending or granted, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        Ok(self.state.lock().approvals()?.to_vec())
    }

    /// Honours these standing approvals of another workspace, until the next call.
    pub fn borrow_approvals(&self, standing: Vec<Approval>) {
        self.state.lock().approvals.borrowed = standing.into();
    }

    /// Moves the chosen ones. A pending one that the taker has already is merged into that, whose id
    /// is returned under its own. They leave first, so a crash cannot make two of one.
    pub fn hand_approvals_to(
        &self,
        taker: &Self,
        is_chosen: impl Fn(&Approval) -> bool,
        origin: &Arc<Origin>,
    ) -> Result<BTreeMap<String, String>> {
        let mut state = self.state.lock();
        let chosen = Vec::from_iter(state.approvals()?.iter().filter(|it| is_chosen(it)).cloned());
        let gone = chosen.iter().map(|approval| Approval::remove(&approval.id)).collect();
        let payload = Payload::default().with("taker", taker.identity.name.clone());
        state.record_handover(payload, gone, origin)?;
        drop(state);

        let mut state = taker.state.lock();
        let (known, mut merged, mut taken) = (state.approvals()?, BTreeMap::new(), Vec::new());
        let pending = known.iter().filter(|it| it.status == ApprovalStatus::Pending);
        let room = MOST_PENDING.saturating_sub(pending.clone().count());
        for approval in chosen {
            let is_pending = approval.status == ApprovalStatus::Pending;
            let is_same =
                |it: &&Approval| it.agent == approval.agent && it.paths().eq(approval.paths());
            if let Some(same) = pending.clone().find(is_same).filter(|_| is_pending) {
                merged.insert(approval.id, same.id.clone());
            } else if !is_pending || taken.len() < room {
                taken.push(approval.put(&approval.id)?);
            }
        }
        let payload = Payload::default().with("giver", self.identity.name.clone());
        state.record_handover(payload, taken, origin).map(|()| merged)
    }

    /// Grants, denies or withdraws an approval, and records who did.
    pub fn decide(
        &self,
        id: &str,
        status: ApprovalStatus,
        origin: &Arc<Origin>,
    ) -> Result<Approval> {
        let uid = origin.actor.uid;
        let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
        let user = user.map_or(uid.to_string(), |user| user.name);
        let mut state = self.state.lock();
        let key = id.parse().map_or(id.to_owned(), |seq| state.approval_id(seq));
        let filed = state.facts.get::<Approval>(&key)?.ok_or_else(|| {
            let cause = format!("no approval `{}` is pending or granted", Printable(id.as_bytes()));
            Error::new(Reason::UnknownApproval, cause).hint("`wardfs approvals --all` lists them")
        })?;
        let approval = Approval { status, decided_by: Some(user.clone()), ..filed };
        let payload = Payload { to: approval.to.clone(), ..Payload::at(approval.path.clone()) }
            .with("approval", key.clone())
            .with("agent", approval.agent.clone())
            .with("by", user);
        let (kind, payload, fact) = match status {
            ApprovalStatus::Denied => (kind::DENY, payload, Approval::remove(key)),
            _ => {
                let payload = payload.with("always", status == ApprovalStatus::Always);
                (kind::APPROVE, payload, approval.put(key)?)
            }
        };
        let mut commit = Commit::new(kind, payload, origin);
        commit.effects.facts.push(fact);
        state.commit(commit)?;
        Ok(approval)
    }
}
