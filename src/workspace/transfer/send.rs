//! Turns a workspace into a manifest and the blobs that a destination lacks.

use std::sync::Arc;

use super::chunks::Outgoing;
use super::secrets::Secrets;
use super::states::States;
use super::{Arrivals, Outlet, Shared, events, facts, is_covered, settings, topmost};
use crate::api::Emitted;
use crate::audit::Head;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::catalog::{self, Listed, Phase, Snapshot};
use crate::store::facts::FactChange;
use crate::store::{IMPORT_SEQ, Ino, Seq};
use crate::transfer::{Files, Layer, Manifest, Pieces, Row};
use crate::workspace::facts::{Fact, Facts};
use crate::workspace::policy::Policy;
use crate::workspace::{Held, Workspace, Workspaces};

/// After this many pushes, one lists the trees whole again.
const MOST_INCREMENTS: usize = 512;

#[derive(Clone, Copy, Default)]
pub struct Sending<'a> {
    /// What the destination has.
    pub previous: Option<&'a Manifest>,
    /// What it had of this chain, before another line followed that.
    pub earlier: Option<&'a Manifest>,
    pub with_secrets: bool,
    pub record_only: bool,
}

/// A workspace as it was after one event, with its states held.
struct Moment {
    head: Held,
    /// The state of the previous manifest's head, if this chain's is still kept.
    previous: Option<Held>,
    _snapshots: Vec<Held>,
    snapshots: Vec<Snapshot>,
    facts: Vec<FactChange>,
    policy: Arc<Policy>,
    next_ino: Ino,
    phase: Phase,
}

impl Workspace {
    fn moment(self: &Arc<Self>, previous: Option<Seq>) -> Result<Moment> {
        self.settled(|state| {
            let (facts, snapshots) = (facts::read(&state.facts)?, state.snapshots.clone());
            let previous = previous.filter(|&seq| seq <= state.head && state.is_kept(seq));
            let (id, head, next_ino) = (state.id, state.head, state.tree.next_ino());
            let (policy, phase) = (state.policy.clone(), state.phase);
            let mut hold = |seq| self.hold(state, id, seq);
            Ok(Moment {
                head: hold(head),
                previous: previous.map(&mut hold),
                _snapshots: snapshots.keys().copied().map(hold).collect(),
                snapshots: snapshots.into_values().collect(),
                facts,
                policy,
                next_ino,
                phase,
            })
        })
    }

    /// Keeps states readable for later transfers. The caller holds them.
    fn note_shared(&self, seqs: impl Iterator<Item = Seq>, more: Option<FactChange>) -> Result<()> {
        let mut state = self.state.lock();
        let (tree, before) = (state.id, state.shared.clone());
        seqs.for_each(|seq| state.shared.add(seq));
        let shared = (state.shared != before).then(|| state.shared.put("")).transpose()?;
        drop(state);
        match &Vec::from_iter(shared.into_iter().chain(more))[..] {
            [] => Ok(()),
            facts => self.store.note_facts(tree, facts),
        }
    }
}

impl Workspaces {
    /// Records no event, so that a workspace that only moves about stays one line.
    pub fn send(&self, listed: &Listed, how: Sending, outlet: &mut dyn Outlet) -> Result<Emitted> {
        let workspace = match how.record_only {
            true => self.get_if_it_has_files(listed.tree)?,
            false => Some(self.get(listed.tree)?),
        };
        let previous_seq = how.earlier.or(how.previous).map(|it| it.head.seq);
        let moment = workspace.as_ref().map(|it| it.moment(previous_seq)).transpose()?;
        self.store.checkpoint()?;
        let record = self.store.read_record(&listed.identity.id)?;
        let seq =
            moment.as_ref().map_or_else(|| record.last_seq(), |moment| Ok(moment.head.seq))?;
        let head = record.head_at(seq)?;

        let arrivals = Arrivals::of(&self.store, listed.tree)?;
        let merged = workspace.as_ref().map(|it| self.merged_lines(it, &arrivals)).transpose()?;
        let merged = merged.unwrap_or_default();
        let mut own_previous = None;
        if let Some(previous) = how.previous {
            if previous.identity != listed.identity {
                return Err(another(&listed.identity.name));
            } else if previous.head.seq <= seq && record.holds(previous.head)? {
                let has_secrets = previous.files.as_ref().is_some_and(|files| files.has_secrets);
                if previous.head == head && (has_secrets || !how.with_secrets) {
                    return Ok(Emitted::UpToDate);
                }
                own_previous = how.earlier.is_none().then_some(previous);
            } else if previous.events.iter().any(|stretch| stretch.last == head) {
                return Ok(Emitted::Behind);
            } else if !merged.contains(&previous.head) {
                return Err(self.diverged(listed, &arrivals, previous.head)?);
            }
        }
        if let Some(earlier) = how.earlier
            && record.holds(earlier.head)?
        {
            own_previous = Some(earlier);
        }

        let known = own_previous.map_or(&[][..], |previous| &previous.events);
        let mut manifest = Manifest {
            identity: listed.identity.clone(),
            family: how.previous.map_or_else(|| self.family(listed), |it| Ok(it.family.clone()))?,
            created_micros: listed.created_micros,
            head,
            events: events::send(&record, head, known, outlet)?,
            merged,
            files: None,
        };
        if let Some((workspace, moment)) = workspace.zip(moment).filter(|_| !how.record_only) {
            let how = Sending { previous: own_previous, ..how };
            manifest.files = Some(workspace.send_files(listed, &moment, &arrivals, how, outlet)?);
        }
        manifest.to_hex().map(Emitted::Manifest)
    }

    /// The last heads that were sent or received.
    pub fn shared_heads(&self, listed: &Listed) -> Result<Vec<Head>> {
        let shared = Facts::new(self.store.clone(), listed.tree).get::<Shared>("")?;
        let record = self.store.read_record(&listed.identity.id)?;
        shared.unwrap_or_default().0.into_iter().map(|seq| record.head_at(seq)).collect()
    }

    /// The id under which it shares blobs with its parent and its forks.
    pub fn family(&self, listed: &Listed) -> Result<String> {
        let mut eldest = listed.clone();
        while let Some(parent) = eldest.parent
            && let Some(parent) =
                self.store.database().read(|db| catalog::by_tree(db, parent.tree))?
        {
            eldest = parent;
        }
        Ok(Arrivals::of(&self.store, eldest.tree)?.family.unwrap_or(eldest.identity.id))
    }
}

fn another(name: &str) -> Error {
    Error::new(Reason::WorkspaceExists, format!("it holds another workspace named {name}"))
        .hint("push to another prefix or directory")
}

impl Workspace {
    fn send_files(
        &self,
        listed: &Listed,
        moment: &Moment,
        arrivals: &Arrivals,
        how: Sending,
        outlet: &mut dyn Outlet,
    ) -> Result<Files> {
        let seqs = moment.snapshots.iter().map(|snapshot| snapshot.seq);
        let mut seqs =
            Vec::from_iter([IMPORT_SEQ].into_iter().chain(seqs).chain([moment.head.seq]));
        seqs.dedup();
        let states =
            States { tree: moment.head.tree(), seqs: &seqs, is_fork: listed.parent.is_some() };
        let after = moment.previous.as_ref().filter(|_| how.previous.is_some()).map(|it| it.seq);

        let (mut secrets, mut news) = (Secrets::default(), None);
        if !how.with_secrets {
            let known = Facts::new(self.store.clone(), listed.tree).get::<Secrets>("")?;
            let known = known.unwrap_or_default();
            secrets = Secrets::find(states, &moment.policy, known.clone(), after.unwrap_or(0))?;
            news = (secrets != known).then(|| secrets.put("")).transpose()?;
        }
        let withheld = topmost(secrets.paths.iter().chain(&arrivals.absent).cloned());
        let previous = how.previous.and_then(|previous| previous.files.as_ref());
        let can_go_on = |(files, after): &(&Files, Seq)| {
            let is_sent = |seq| files.snapshots.binary_search_by_key(&seq, |it| it.seq).is_ok();
            (&files.withheld, files.has_secrets) == (&withheld, how.with_secrets)
                && arrivals.own_base_at < Some(*after)
                && files.layers.chunk_by(|a, b| a.after == b.after).count() < MOST_INCREMENTS
                && seqs.iter().all(|&seq| seq == IMPORT_SEQ || seq >= *after || is_sent(seq))
        };
        let start = previous.zip(after).filter(can_go_on);

        let (mut outgoing, chunks) = (Outgoing::default(), self.store.chunks());
        let mut layers = start.map_or_else(Vec::new, |(files, _)| files.layers.clone());
        let from = start.map_or(0, |(_, after)| after);
        layers.extend(self.send_layers(states, from, &secrets.paths, &mut outgoing, outlet)?);
        let known = previous.map_or(&[][..], |files| &files.facts);
        let facts = facts::send(&moment.facts, known, outlet, |fact, is_there| {
            fact.contents.iter().try_for_each(|content| outgoing.add(chunks, content, is_there))
        })?;
        outgoing.send(chunks, outlet)?;
        self.note_shared(after.into_iter().chain([moment.head.seq]), news)?;

        let config = &moment.policy.config;
        Ok(Files {
            config: serde_json::to_string(&settings::portable(config))
                .map_err(std::io::Error::from)?,
            left_out: settings::left_out(config),
            is_archived: moment.phase == Phase::Archived,
            next_ino: moment.next_ino,
            snapshots: moment.snapshots.clone(),
            layers,
            facts,
            withheld,
            has_secrets: how.with_secrets,
        })
    }

    fn send_layers(
        &self,
        states: States,
        after: Seq,
        withheld: &[RawPath],
        outgoing: &mut Outgoing,
        outlet: &mut dyn Outlet,
    ) -> Result<Vec<Layer>> {
        let (mut pieces, mut layers, mut contents) = (Pieces::default(), Vec::new(), Vec::new());
        let chunks = self.store.chunks();
        let mut cut = |pieces: &mut Pieces| {
            let Some(blob) = pieces.cut() else { return Ok(()) };
            layers.push(Layer { blob: blob.digest(), after });
            outlet.blob(&blob)
        };
        // Until the first state ends, what a row replaces is at the destination.
        let mut replaces_sent = after > 0;
        states.for_each_row(after, &mut |row, before| {
            match &row {
                Row::Set { path, .. } if is_covered(withheld, path) => return Ok(()),
                Row::Set { node, .. } => {
                    if let Some(before) = before.filter(|_| replaces_sent) {
                        outgoing.add(chunks, &before.inode.content, true)?;
                    }
                    contents.extend(node.as_ref().map(|node| node.inode.content));
                }
                Row::State(_) => replaces_sent = false,
            }
            pieces.push(&row)?;
            if pieces.is_full() { cut(&mut pieces) } else { Ok(()) }
        })?;
        cut(&mut pieces)?;
        contents.iter().try_for_each(|content| outgoing.add(chunks, content, false))?;
        Ok(layers)
    }
}
