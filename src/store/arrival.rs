//! Takes in a workspace from elsewhere. Its versions gather in an unfinished workspace, which a
//! crash discards, and one transaction makes them real.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use rusqlite::{Connection, params};

use super::agenda::{REVISIT, Stir};
use super::backlog::Load;
use super::catalog::{self, Listed, Parent, Phase, Snapshot, Tip};
use super::facts::FactChange;
use super::pipeline::ROW_BYTES;
use super::uses::Uses;
use super::{Seq, Store, TreeChanges, TreeId};
use crate::audit::{self, Identity};
use crate::config::WorkspaceConfig;
use crate::durable;
use crate::error::Result;

/// What a workspace is to be, besides the versions and the events that were staged.
pub struct Arrival {
    pub identity: Identity,
    pub created_micros: i64,
    pub config: WorkspaceConfig,
    pub phase: Phase,
    pub tip: Tip,
    pub snapshots: Vec<Snapshot>,
    pub facts: Vec<FactChange>,
    /// The keys that signed the staged events.
    pub signers: BTreeSet<String>,
}

impl Store {
    /// An unfinished workspace, which begins as the present state of `onto`.
    pub fn begin_staging(&self, onto: Option<&Listed>) -> Result<Listed> {
        let config = WorkspaceConfig { name: catalog::new_id(), ..WorkspaceConfig::default() };
        self.database().write(|db| {
            let staging = catalog::begin(db, &config)?;
            if let Some(Listed { tree, tip, .. }) = onto {
                let (tree, seq) = (*tree, tip.head.seq);
                catalog::adopt(db, &staging, Parent { tree, seq, anchor: seq, is_base: false })?;
            }
            Ok(staging)
        })
    }

    /// Adds versions, whose contents are stored, to an unfinished workspace or its base.
    pub fn stage(&self, tree: TreeId, seq: Seq, changes: TreeChanges, bytes: u64) -> Result<()> {
        let rows = (changes.inodes.len() + changes.entries.len()) as u64;
        self.pipeline.backlog.admit(tree.workspace(), true)?;
        self.data.space.claim(0, rows * ROW_BYTES)?;
        self.data.versions.add(tree, seq, changes.inodes, changes.entries);
        self.pipeline.backlog.add(tree.workspace(), Load { rows, bytes });
        Ok(())
    }

    /// Saves everything, and has the sealer forget the heads of idle chains.
    pub fn come_to_rest(&self) -> Result<()> {
        self.pipeline.backlog.checkpoint_anew()?;
        self.pipeline.backlog.checkpoint_anew()
    }

    /// Makes what was staged real. `known` is the workspace of the same id, which must not be
    /// loaded: one that has files goes on with the staged versions, and any other gives way.
    /// The store must have come to rest, and only one arrival may be accepted at a time.
    pub fn accept(
        &self,
        staging: &Listed,
        known: Option<&Listed>,
        arrival: &Arrival,
    ) -> Result<()> {
        let [staged, record] =
            [&staging.identity, &arrival.identity].map(|it| self.home().audit_db(&it.id));
        let list = || {
            audit::add_signers(&record, &arrival.signers)?;
            self.database().write(|db| self.list(db, staging, known, arrival))
        };
        let Some(known) = known.filter(|known| known.phase != Phase::Purged) else {
            self.remove_record(&arrival.identity.id)?;
            let listed = audit::move_record(&staged, &record).and_then(|()| list());
            return listed.inspect_err(|_| drop(self.remove_record(&arrival.identity.id)));
        };
        if arrival.tip.head == known.tip.head {
            return list();
        }
        let mut note = File::create(self.home().arriving())?;
        note.write_all(known.identity.id.as_bytes())?;
        note.sync_all()?;
        durable::sync_dir(self.home().dir())?;
        let listed =
            audit::extend_record(&record, &staged, known.tip.head.seq).and_then(|()| list());
        listed.and(self.end_arrival())
    }

    /// Leaves the record that an arrival was extending no longer than the store knows it to be.
    pub(super) fn end_arrival(&self) -> Result<()> {
        let id = match fs::read_to_string(self.home().arriving()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            id => id?,
        };
        self.checkpoint()?;
        let known = self.database().read(|db| catalog::by_id(db, &id))?;
        if let Some(known) = known.filter(|known| known.phase != Phase::Purged) {
            self.insist(|| audit::shorten_record(&self.home().audit_db(&id), known.tip.head.seq))?;
        }
        Ok(fs::remove_file(self.home().arriving())?)
    }

    fn list(
        &self,
        db: &Connection,
        staging: &Listed,
        known: Option<&Listed>,
        arrival: &Arrival,
    ) -> Result<()> {
        let Arrival { identity, config, phase, tip, .. } = arrival;
        let now = self.now();
        let tree = match known {
            Some(known) if known.phase.has_files() => {
                move_versions(db, staging.tree, known.tree)?;
                known.tree
            }
            _ => {
                known.map(|known| give_way(db, known.tree, now)).transpose()?;
                if phase.has_files() {
                    catalog::check_name_is_free(db, &identity.name)?;
                }
                let root = config.root.as_ref().map(|root| &root.0);
                db.execute(
                    "UPDATE workspaces SET (id, name, root, created) = (?, ?, ?, ?) WHERE tree = ?",
                    params![
                        identity.id,
                        identity.name,
                        root,
                        arrival.created_micros,
                        staging.tree.0
                    ],
                )?;
                staging.tree
            }
        };
        db.execute(
            "UPDATE workspaces SET horizon = ?, usage = NULL WHERE tree = ?",
            params![tip.head.seq, tree.0],
        )?;
        catalog::save_tip(db, tree, tip)?;
        catalog::save_phase(db, tree, *phase, now)?;
        db.execute("DELETE FROM snapshots WHERE tree = ?", [tree.0])?;
        arrival.snapshots.iter().try_for_each(|it| catalog::save_snapshot(db, tree, it))?;
        self.save_facts(db, tree, &arrival.facts)?;
        Stir { loose: Some(tip.head.seq), due: Some(now + REVISIT) }.save(db, tree)?;
        catalog::finish(db, tree, config)
    }

    /// Saves facts that no event ever changes, since they concern this store alone.
    pub fn note_facts(&self, tree: TreeId, facts: &[FactChange]) -> Result<()> {
        self.database().write(|db| self.save_facts(db, tree, facts))
    }

    fn save_facts(&self, db: &Connection, tree: TreeId, facts: &[FactChange]) -> Result<()> {
        let mut uses = Uses::default();
        facts.iter().try_for_each(|fact| fact.save(db, tree, &mut uses))?;
        uses.save(db, self.chunks())
    }
}

fn move_versions(db: &Connection, from: TreeId, to: TreeId) -> Result<()> {
    for table in ["inodes", "entries"] {
        for (to, from) in [(to, from), (to.base(), from.base())] {
            db.execute(&format!("UPDATE {table} SET tree = ? WHERE tree = ?"), [to.0, from.0])?;
        }
    }
    Ok(())
}

/// Frees a destroyed workspace's id. What its forks need stays, as after a purge.
fn give_way(db: &Connection, tree: TreeId, now: i64) -> Result<()> {
    db.execute("UPDATE workspaces SET id = ? WHERE tree = ?", params![catalog::new_id(), tree.0])?;
    catalog::save_phase(db, tree, Phase::Purged, now)?;
    Stir { loose: Some(super::NOW), due: Some(now) }.save(db, tree)
}
