//! Approvals: filed when an `ask` rule refuses a change, and decided by an operator.

use std::sync::Arc;

use nix::unistd::{Uid, User};

use super::Workspace;
use super::facts::Fact;
use super::state::{Commit, State};
use crate::api::{Approval, ApprovalStatus};
use crate::audit::{Origin, Payload, kind};
use crate::error::{Error, Reason, Result};
use crate::path::{Printable, RawPath};
use crate::store::Seq;
use crate::store::facts::FactChange;

/// Keyed by id. One that is denied or used up is removed.
impl Fact for Approval {
    const KIND: &'static str = "approval";
}

impl Approval {
    pub(super) fn id_at(seq: Seq) -> String {
        format!("a{seq}")
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &RawPath> {
        std::iter::once(&self.path).chain(&self.to)
    }
}

/// A copy of the stored approvals, which a flood of refusals consults.
#[derive(Default)]
pub struct ApprovalCache(Option<Arc<[Approval]>>);

impl ApprovalCache {
    pub fn note(&mut self, changes: &[FactChange]) {
        if changes.iter().any(|change| change.kind == Approval::KIND) {
            self.0 = None;
        }
    }
}

impl State {
    /// Those that are pending or granted, oldest first.
    pub fn approvals(&mut self) -> Result<Arc<[Approval]>> {
        if let Some(known) = &self.approvals.0 {
            return Ok(known.clone());
        }
        let mut all = self.facts.all::<Approval>()?;
        all.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
        Ok(self.approvals.0.insert(all.into()).clone())
    }
}

impl Workspace {
    /// Those that are pending or granted, oldest first.
    pub fn approvals(&self) -> Result<Vec<Approval>> {
        Ok(self.state.lock().approvals()?.to_vec())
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
        let key = id.parse().map_or(id.to_owned(), Approval::id_at);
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
