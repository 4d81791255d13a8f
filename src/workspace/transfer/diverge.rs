//! Two machines that went on from one event. The other's line arrives as a fork, unless this one
//! has changed no file, and then the workspace follows it.

use std::sync::Arc;

use super::lines::{Line, Meeting, first_heads};
use super::receive::Import;
use super::replay::{State, Wanted, replay, subtract};
use super::retrace::{Retrace, Role};
use super::{Arrivals, facts, settings, topmost};
use crate::api::{Arrived, Received};
use crate::audit::{self, Origin};
use crate::config::WorkspaceConfig;
use crate::error::Result;
use crate::merge::same;
use crate::store::catalog::{self, Listed, Phase};
use crate::store::{IMPORT_SEQ, Seq};
use crate::transfer::Files;
use crate::workspace::exchange::differs;
use crate::workspace::facts::Fact;
use crate::workspace::{Held, Workspace, Workspaces};

const MOST_LINES: usize = 16;
/// Of the workspace's name, in its fork's.
const MOST_NAME_BYTES: usize = 48;

/// Where a line's states go.
enum Place {
    Here,
    EarlierFork(Arc<Workspace>),
    /// `agreed` is the line's state for a merge to start from, if the fork's first is older.
    NewFork {
        agreed: Option<Seq>,
    },
}

struct Route {
    place: Place,
    /// The tree that the first state replaces.
    start: Held,
    /// The line's states up to this event are here already.
    after: Seq,
}

impl Workspaces {
    pub(super) fn take_line(
        &self,
        mut import: Import,
        live: &Listed,
        files: &Files,
        origin: &Arc<Origin>,
    ) -> Result<Received> {
        let (manifest, parent) = (import.manifest, self.get(live.tree)?);
        let mut arrivals = Arrivals::of(&self.store, live.tree)?;
        let merged = self.merged_lines(&parent, &arrivals)?;
        let is_merged = merged.contains(&manifest.head);
        let fork = self.fork_with(&arrivals, manifest.head)?.filter(|_| !is_merged);
        if is_merged || fork.is_some() {
            return Ok(Received { fork, ..self.describe(manifest, Arrived::UpToDate)? });
        }
        let sent = settings::admit(&files.config, &manifest.identity.name)?;
        let theirs = self.store.read_record(&import.staging.identity.id)?;
        let files = &parent.without_known_snapshots(files, &theirs)?;
        let meeting = parent.meet(manifest, &theirs, import.events.common, &arrivals)?;
        let Route { place, start, after } = self.route(&parent, &meeting, import.events.common)?;

        let also = if let Place::NewFork { agreed } = place { agreed } else { None };
        let wanted = Wanted { head: manifest.head.seq, after, has_after: false, also };
        let mut states = replay(files, wanted, import.intake.supply)?;
        states.iter_mut().for_each(|state| state.base.clear());
        let mut hiding = WorkspaceConfig::clone(&parent.config());
        settings::hide_too(&mut hiding, &sent, &states, &files.withheld)?;
        let withheld = topmost(files.withheld.iter().cloned());
        if let Some(first) = states.first_mut() {
            subtract(&mut first.own, start.tree(), &withheld, |node, _, inode| {
                same(Some(&node.inode), Some(inode))
            })?;
        }
        let sent_facts = facts::fetch(&files.facts, manifest.head.seq, import.intake.supply)?;
        let of_facts = sent_facts.iter().flat_map(|fact| fact.contents.iter().copied());
        import.intake.fetch(states.iter().flat_map(State::contents).chain(of_facts))?;

        let record = self.store.home().audit_db(&live.identity.id);
        let events = audit::keep_line(&record, &theirs, after, manifest.head)?;
        arrivals.note_absent(&withheld, parent.at(None)?.tree());
        self.store.note_facts(live.tree, &[arrivals.put("")?])?;
        // A merge brings the files and not the rules, so the parent must hide them too.
        let hide = |config: &mut WorkspaceConfig| settings::add_hidden(config, &hiding.view);
        parent.reconfigure(origin, hide)?;
        let fork = match place {
            Place::Here => None,
            Place::EarlierFork(fork) => Some(fork.reconfigure(origin, hide).map(|_| fork)?),
            Place::NewFork { .. } => {
                let at = format!("@{}", start.seq);
                Some(self.fork(&parent, &self.free_name(live)?, Some(&at), origin)?.0)
            }
        };
        let role = match fork {
            Some(_) => Role::Fork { agreed: also },
            None => Role::Follower { start: &start, merged: &merged },
        };
        let (theirs, withheld, facts) = (&theirs, &withheld[..], &sent_facts[..]);
        let retrace = Retrace { manifest, files, theirs, withheld, facts, role, origin };
        let seq = retrace.run(fork.as_ref().unwrap_or(&parent), states)?;
        self.store.checkpoint()?;
        let outcome = if let Some(fork) = &fork {
            arrivals.lines.push(Line {
                head: manifest.head,
                merged: first_heads(manifest.merged.iter().copied()),
                point: meeting.point,
                fork_id: fork.identity.id.clone(),
                fork_seq: seq,
                is_void: self.has_merged(&parent, &fork.identity.id, seq)?,
            });
            arrivals.lines.drain(..arrivals.lines.len().saturating_sub(MOST_LINES));
            self.store.note_facts(live.tree, &[arrivals.put("")?])?;
            Arrived::Forked
        } else {
            Arrived::Followed
        };
        let (fork, events) = (fork.map(|it| it.identity.name.clone()), Some((&events).into()));
        Ok(Received { fork, events, ..self.describe(manifest, outcome)? })
    }

    fn route(&self, parent: &Arc<Workspace>, meeting: &Meeting, common: Seq) -> Result<Route> {
        let Meeting { point, taken, ref earlier } = *meeting;
        let start = parent.at(Some(&format!("@{}", parent.kept_up_to(point))))?;
        let mut agreed = None;
        for line in earlier.iter().rev() {
            if self.is_merged(parent, line)? {
                agreed = Some(line.head.seq);
            }
        }
        if agreed.is_none() && start.seq == point && parent.is_idle_since(&start)? {
            return Ok(Route { place: Place::Here, start, after: taken });
        }
        if let Some(line) = earlier.first()
            && let Some(start) = self.untouched_fork(line)?
        {
            let place = Place::EarlierFork(start.workspace.clone());
            return Ok(Route { place, start, after: line.head.seq });
        }
        let agreed = agreed.or((start.seq < point && point == common).then_some(common));
        Ok(Route { place: Place::NewFork { agreed }, start, after: agreed.unwrap_or(taken) })
    }

    /// The present of a line's fork, if it is as it arrived. Its next merge goes on from its last.
    fn untouched_fork(&self, line: &Line) -> Result<Option<Held>> {
        let Some(listed) = self.fork_of(line)?.filter(|it| it.phase == Phase::Active) else {
            return Ok(None);
        };
        let fork = self.get(listed.tree)?;
        let Ok(arrived) = fork.at(Some(&format!("@{}", line.fork_seq))) else { return Ok(None) };
        let now = fork.at(None)?;
        Ok(arrived.changes_to(&now, &[])?.is_empty().then_some(now))
    }

    fn free_name(&self, parent: &Listed) -> Result<String> {
        let name = &parent.identity.name;
        let stem = format!("{}-pulled", &name[..name.floor_char_boundary(MOST_NAME_BYTES)]);
        let (mut name, mut number) = (stem.clone(), 1);
        while !self.store.database().read(|db| catalog::by_name_or_id(db, &name))?.is_empty() {
            number += 1;
            name = format!("{stem}-{number}");
        }
        Ok(name)
    }
}

impl Workspace {
    /// The last state that can still be read, of those up to an event.
    fn kept_up_to(&self, point: Seq) -> Seq {
        let state = self.state.lock();
        let kept = state.snapshots.keys().chain(&state.shared.0).copied().chain([point]);
        kept.filter(|&seq| seq <= point && state.is_kept(seq)).max().unwrap_or(IMPORT_SEQ)
    }

    fn is_idle_since(self: &Arc<Self>, start: &Held) -> Result<bool> {
        let is_at_rest = self.state.lock().is_at_rest();
        Ok(is_at_rest && !start.changes_to(&self.at(None)?, &[])?.iter().any(differs))
    }
}
