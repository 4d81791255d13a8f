//! Two machines that went on from one event. The other's line arrives as a fork, and once that is
//! merged, this one's may follow it on the remote.

use std::sync::Arc;

use super::receive::Import;
use super::replay::{Paths, State, replay, subtract};
use super::{Arrivals, Line, settings, topmost};
use crate::api::{Arrived, Received};
use crate::audit::{Head, Origin, Payload, Reader, kind};
use crate::error::{Error, Reason, Result};
use crate::merge::same;
use crate::path::RawPath;
use crate::store::catalog::{self, Cause, Listed, Snapshot};
use crate::store::{Demand, IMPORT_SEQ, Ino, Seq, Tree};
use crate::transfer::Files;
use crate::workspace::facts::{Fact, Facts};
use crate::workspace::graft::{FIRST_LINK_NUMBER, Graft, Scion};
use crate::workspace::state::Commit;
use crate::workspace::{Workspace, Workspaces};

const MOST_LINES: usize = 16;
/// Of the workspace's name, in its fork's.
const MOST_NAME_BYTES: usize = 48;

impl Workspaces {
    pub(super) fn merged_lines(
        &self,
        parent: &Workspace,
        arrivals: &Arrivals,
    ) -> Result<Vec<Head>> {
        let mut merged = Vec::new();
        for line in &arrivals.lines {
            let is_merged = self.has_merged(parent, &line.fork_id, line.fork_seq)?;
            merged.extend(is_merged.then_some(line.head));
        }
        Ok(merged)
    }

    /// Why a push cannot follow `theirs`.
    pub(super) fn diverged(
        &self,
        listed: &Listed,
        arrivals: &Arrivals,
        theirs: Head,
    ) -> Result<Error> {
        let name = &listed.identity.name;
        let line = arrivals.lines.iter().rfind(|line| line.head == theirs);
        let fork = line.map(|line| self.fork_of(line)).transpose()?.flatten();
        let hint = match fork.as_ref().map(|fork| &fork.identity.name) {
            Some(fork) => format!("run `wardfs -w {name} merge {fork}`, then push again"),
            None => "`wardfs pull` brings that line as a fork; merge it, then push again".into(),
        };
        let cause = format!("another machine has pushed work on {name} that is not merged here");
        Ok(Error::new(Reason::Diverged, cause).hint(hint))
    }

    fn fork_of(&self, line: &Line) -> Result<Option<Listed>> {
        Ok(self.store.database().read(|db| catalog::by_name_or_id(db, &line.fork_id))?.pop())
    }

    pub(super) fn take_as_fork(
        &self,
        mut import: Import,
        live: &Listed,
        files: &Files,
        origin: &Arc<Origin>,
    ) -> Result<Received> {
        let (manifest, parent) = (import.manifest, self.get(live.tree)?);
        let arrivals = Facts::new(self.store.clone(), live.tree).get::<Arrivals>("")?;
        let mut arrivals = arrivals.unwrap_or_default();
        if let Some(line) = arrivals.lines.iter().rfind(|line| line.head == manifest.head) {
            let is_merged = self.has_merged(&parent, &line.fork_id, line.fork_seq)?;
            let fork = self.fork_of(line)?.filter(|_| !is_merged).map(|fork| fork.identity.name);
            if is_merged || fork.is_some() {
                return Ok(Received { fork, ..self.describe(manifest, Arrived::UpToDate)? });
            }
        }
        let sent = settings::admit(&files.config, &manifest.identity.name)?;
        let point = self.fork_point(&import, &parent)?;
        let earlier = self.earlier_fork(&import, &arrivals, point)?;
        let after = earlier.as_ref().map_or(import.events.common, |(_, line)| line.head.seq);
        let mut states = replay(files, manifest.head.seq, after, false, import.intake.supply)?;
        states.iter_mut().for_each(|state| state.base.clear());

        let at = format!("@{point}");
        let start =
            earlier.as_ref().map_or_else(|| parent.at(Some(&at)), |(fork, _)| fork.at(None))?;
        let withheld = topmost(files.withheld.iter().cloned());
        if let Some(first) = states.first_mut() {
            subtract(&mut first.own, start.tree(), &withheld, |node, _, inode| {
                same(Some(&node.inode), Some(inode))
            })?;
        }
        import.intake.fetch(states.iter().flat_map(State::contents))?;

        let fork = match earlier {
            Some((fork, _)) => fork,
            None => self.fork(&parent, &self.free_name(live)?, Some(&at), origin)?.0,
        };
        fork.reconfigure(origin, |config| settings::hide_too(&mut config.view, &sent.view))?;
        let mut fork_seq = IMPORT_SEQ;
        for State { seq, own, .. } in states {
            let hash = (seq == manifest.head.seq).then(|| hex::encode(manifest.head.hash));
            let payload = Payload::default().with("from_seq", seq).with_some("from_hash", hash);
            let snapshot = files.snapshots.iter().find(|snapshot| snapshot.seq == seq);
            fork_seq = fork.take_state(own, &withheld, payload, snapshot, origin)?;
        }
        let (head, fork_id) = (manifest.head, fork.identity.id.clone());
        arrivals.lines.push(Line { head, fork_id, fork_seq });
        arrivals.lines.drain(..arrivals.lines.len().saturating_sub(MOST_LINES));
        self.store.checkpoint()?;
        self.store.note_facts(live.tree, &[arrivals.put("")?])?;
        let fork = Some(fork.identity.name.clone());
        Ok(Received { fork, ..self.describe(manifest, Arrived::Forked)? })
    }

    /// The latest state here whose work the other line has.
    fn fork_point(&self, import: &Import, parent: &Workspace) -> Result<Seq> {
        let record = Reader::open(&self.store.home().audit_db(&parent.identity.id))?;
        let mut point = import.events.common;
        for head in &import.manifest.merged {
            if head.seq > point && record.holds(*head)? {
                point = head.seq;
            }
        }
        let state = parent.state.lock();
        let kept = state.snapshots.keys().chain(&state.shared.0).copied().chain([point]);
        Ok(kept.filter(|&seq| seq <= point && state.is_kept(seq)).max().unwrap_or(IMPORT_SEQ))
    }

    /// The untouched fork of an earlier head of this line, from whose last merge the next goes on.
    fn earlier_fork(
        &self,
        import: &Import,
        arrivals: &Arrivals,
        point: Seq,
    ) -> Result<Option<(Arc<Workspace>, Line)>> {
        let theirs = Reader::open(&self.store.home().audit_db(&import.staging.identity.id))?;
        for line in arrivals.lines.iter().rev() {
            if let Some(listed) = self.fork_of(line)?
                && listed.phase == catalog::Phase::Active
                && listed.parent.is_some_and(|parent| parent.seq >= point)
                && line.head.seq < import.manifest.head.seq
                && theirs.holds(line.head)?
            {
                let fork = self.get(listed.tree)?;
                let Ok(arrived) = fork.at(Some(&format!("@{}", line.fork_seq))) else { break };
                let is_untouched = arrived.changes_to(&fork.at(None)?, &[])?.is_empty();
                return Ok(is_untouched.then(|| (fork, line.clone())));
            }
        }
        Ok(None)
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
    /// Gives the tree another line's paths with one event, and returns the snapshot of that.
    fn take_state(
        &self,
        paths: Paths,
        withheld: &[RawPath],
        payload: Payload,
        snapshot: Option<&Snapshot>,
        origin: &Arc<Origin>,
    ) -> Result<Seq> {
        let (seq, caught_up) = self.settled(|state| {
            self.store.drain()?;
            let (mut now, mut scions) = (self.store.frozen(state.id, state.head), Vec::new());
            for (path, node) in paths {
                // A file must not take the place of a directory whose secrets its sender never saw.
                let hidden = withheld.iter().filter(|it| **it != path && it.is_within(&path));
                if node.as_ref().is_some_and(|node| !node.inode.is_dir())
                    && hidden.into_iter().any(|it| matches!(now.resolve(it), Ok(Some(_))))
                {
                    continue;
                }
                let linked = node.as_ref().filter(|node| node.inode.has_other_names());
                let ino = linked.map(|node| Ino(FIRST_LINK_NUMBER | node.ino.0));
                scions.push(Scion { path, ino, inode: node.map(|node| node.inode) });
            }
            let payload = payload.with("changes", scions.len() as u64);
            let mut graft = Graft::new(now, state.tree.next_ino(), None);
            graft.set(scions)?;
            let (effects, commit) =
                (graft.finish()?.into(), Commit::new(kind::PULL, payload, origin));
            state.commit(Commit { effects, demand: Demand::Grows, ..commit })?;
            let (label, cause) =
                snapshot.map_or((None, Cause::Merge), |it| (it.label.clone(), it.cause));
            Ok((state.snapshot(label, cause, false, origin)?.seq, state.watchers.barrier()))
        })?;
        caught_up.wait();
        Ok(seq)
    }
}
