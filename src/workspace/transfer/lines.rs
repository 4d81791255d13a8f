//! What a workspace has of other machines' lines, and so where it and another last agreed.

use serde::{Deserialize, Serialize};

use super::Arrivals;
use crate::audit::{Head, Reader};
use crate::error::{Error, Reason, Result};
use crate::store::Seq;
use crate::store::catalog::{self, Listed};
use crate::transfer::Manifest;
use crate::workspace::facts::Fact;
use crate::workspace::{Workspace, Workspaces};

const MOST_MERGED: usize = 64;

/// Another machine's line of the workspace, and the fork that it arrived as.
#[derive(Clone, Serialize, Deserialize)]
pub struct Line {
    pub head: Head,
    /// The lines that it had merged.
    pub merged: Vec<Head>,
    /// The last state here whose work it had.
    pub point: Seq,
    pub fork_id: String,
    /// The fork's snapshot of that head.
    pub fork_seq: Seq,
    /// It had nothing to merge, so no event will say that it was merged.
    pub is_void: bool,
}

/// The last state of another line that the workspace took as it was, with no fork.
#[derive(Clone, Serialize, Deserialize)]
pub struct Followed {
    pub head: Head,
    pub merged: Vec<Head>,
    /// That state here.
    pub seq: Seq,
}

impl Fact for Followed {
    const KIND: &'static str = "followed";
}

/// A state of a fork whose work its parent has already, so a merge starts from it.
#[derive(Serialize, Deserialize)]
pub struct Agreed(pub Seq);

impl Fact for Agreed {
    const KIND: &'static str = "agreed";
}

/// How an arriving line stands to the workspace.
pub struct Meeting {
    /// The last state here whose work it has.
    pub point: Seq,
    /// Its last event that was taken in as part of this chain, or followed.
    pub taken: Seq,
    /// Its earlier heads that arrived as forks and had that work too, newest first.
    pub earlier: Vec<Line>,
}

/// Without repeats, and as many of the first as a manifest names.
pub fn first_heads(heads: impl IntoIterator<Item = Head>) -> Vec<Head> {
    let mut first = Vec::new();
    for head in heads {
        if first.len() < MOST_MERGED && !first.contains(&head) {
            first.push(head);
        }
    }
    first
}

impl Workspace {
    fn followed(&self) -> Result<Option<Followed>> {
        self.state.lock().facts.get("")
    }

    /// `theirs` has the manifest's events after the `common` one.
    pub(super) fn meet(
        &self,
        manifest: &Manifest,
        theirs: &Reader,
        common: Seq,
        arrivals: &Arrivals,
    ) -> Result<Meeting> {
        let record = self.store.read_record(&self.identity.id)?;
        let (mut point, mut taken, mut earlier) = (common, common, Vec::new());
        for &head in &manifest.merged {
            if head.seq > point && record.holds(head)? {
                point = head.seq;
            }
        }
        if let Some(Followed { head, seq, .. }) = self.followed()? {
            if theirs.holds(head)? {
                (point, taken) = (point.max(seq), taken.max(head.seq));
            } else if manifest.merged.contains(&head) {
                point = point.max(seq);
            }
        }
        for line in arrivals.lines.iter().rev() {
            if line.point >= point && line.head != manifest.head && theirs.holds(line.head)? {
                earlier.push(line.clone());
            }
        }
        Ok(Meeting { point, taken, earlier })
    }
}

impl Workspaces {
    /// The heads of other lines whose work the workspace has, also by way of a third.
    pub(super) fn merged_lines(
        &self,
        parent: &Workspace,
        arrivals: &Arrivals,
    ) -> Result<Vec<Head>> {
        let mut taken = Vec::from_iter(parent.followed()?.map(|it| (it.head, it.merged)));
        for line in arrivals.lines.iter().rev() {
            let is_merged = self.is_merged(parent, line)?;
            taken.extend(is_merged.then(|| (line.head, line.merged.clone())));
        }
        let indirect = taken.iter().flat_map(|(_, merged)| merged).chain(&arrivals.merged);
        Ok(first_heads(taken.iter().map(|(head, _)| head).chain(indirect).copied()))
    }

    pub(super) fn is_merged(&self, parent: &Workspace, line: &Line) -> Result<bool> {
        Ok(line.is_void || self.has_merged(parent, &line.fork_id, line.fork_seq)?)
    }

    /// Why a push cannot follow `theirs`.
    pub(super) fn diverged(
        &self,
        listed: &Listed,
        arrivals: &Arrivals,
        theirs: Head,
    ) -> Result<Error> {
        let name = &listed.identity.name;
        let hint = match self.fork_with(arrivals, theirs)? {
            Some(fork) => format!("run `wardfs -w {name} merge {fork}`, then push again"),
            None => "run `wardfs pull`, merge the fork if one arrives, and push again".into(),
        };
        let cause = format!("another machine has pushed work on {name} that is not merged here");
        Ok(Error::new(Reason::Diverged, cause).hint(hint))
    }

    /// The name of the fork that a head arrived as, if that is still there.
    pub(super) fn fork_with(&self, arrivals: &Arrivals, head: Head) -> Result<Option<String>> {
        let line = arrivals.lines.iter().rfind(|line| line.head == head);
        let fork = line.map(|line| self.fork_of(line)).transpose()?.flatten();
        Ok(fork.map(|fork| fork.identity.name))
    }

    pub(super) fn fork_of(&self, line: &Line) -> Result<Option<Listed>> {
        Ok(self.store.database().read(|db| catalog::by_name_or_id(db, &line.fork_id))?.pop())
    }
}
