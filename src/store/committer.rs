//! Makes a batch durable, in the order that lets any prefix of the steps survive a power loss:
//! journal and packs, then the records, then the database, and only then the journal's trimming.

use std::collections::hash_map::Entry;
use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rusqlite::{Connection, params};

use super::chunks::Chunks;
use super::database::to_blob;
use super::inode::{IMPORT_SEQ, Time, TreeId};
use super::journal::Position;
use super::sealer::{Batch, TreeBatch};
use super::uses::Uses;
use super::{Data, catalog, sealer};
use crate::audit;
use crate::error::{Reason, Result};

const CLOSE_RECORD_AFTER: Duration = Duration::from_secs(30);
const MOST_OPEN_RECORDS: usize = 256;

pub struct Committer {
    data: Arc<Data>,
    records: HashMap<TreeId, (audit::Writer, Instant)>,
}

pub fn checkpointed(db: &Connection) -> Result<Position> {
    let position = |row: &rusqlite::Row| Ok(Position { segment: row.get(0)?, offset: row.get(1)? });
    Ok(db.query_row("SELECT segment, offset FROM checkpoint", [], position)?)
}

impl Committer {
    pub fn new(data: Arc<Data>) -> Self {
        Self { data, records: HashMap::default() }
    }

    /// After a failure it can be called again with the same batch.
    pub fn commit(&mut self, batch: &Batch) -> Result<()> {
        let data = self.data.clone();
        let chunks = data.chunks.unsaved();
        data.journal_unsynced.sync()?;
        data.chunks.unsynced.sync()?;
        batch.trees.iter().try_for_each(|tree| self.save_events(tree))?;
        data.database.write(|db| {
            let uses = save(db, batch)?.save_branches(db, &data.chunks)?;
            Chunks::save(db, &chunks, uses)
        })?;
        data.chunks.saved(&chunks);
        data.versions.saved();
        self.close_idle_records(batch);
        if data.space.is_short() {
            // Each log would otherwise grow to some megabytes. A failure here loses nothing.
            self.records.values().for_each(|(record, _)| drop(record.trim_log()));
            drop(data.database.trim_log());
        }

        Ok(())
    }

    /// Closing a record folds its log in. A retired workspace's seldom gets more events.
    fn close_idle_records(&mut self, batch: &Batch) {
        for retired in batch.trees.iter().filter(|tree| tree.phase.is_some()) {
            self.records.remove(&retired.tree);
        }
        self.records.retain(|_, (_, used)| used.elapsed() < CLOSE_RECORD_AFTER);
        while self.records.len() > MOST_OPEN_RECORDS
            && let Some((&idlest, _)) = self.records.iter().min_by_key(|(_, (_, used))| *used)
        {
            self.records.remove(&idlest);
        }
    }

    /// A damaged record must not stop the store. It is set aside and a new one begins, in which
    /// `verify` finds the gap.
    fn save_events(&mut self, batch: &TreeBatch) -> Result<()> {
        let is_first = batch.events.first().is_some_and(|first| first.event.seq == IMPORT_SEQ);
        match self.append(batch, is_first) {
            Err(error) if error.reason() == Reason::Damaged => {
                tracing::error!("the record of {} is set aside: {error}", batch.identity.name);
                self.records.remove(&batch.tree);
                let path = self.data.home.audit_db(&batch.identity.id);
                let aside = self.data.home.damaged_records(&batch.identity.id);
                fs::create_dir_all(&aside)?;
                let name = format!("{}.db", Time::now().micros());
                for suffix in ["", "-wal", "-shm"] {
                    let from = path.with_extension(format!("db{suffix}"));
                    if from.exists() {
                        fs::rename(from, aside.join(format!("{name}{suffix}")))?;
                    }
                }
                self.append(batch, true)
            }
            result => result,
        }
    }

    fn append(&mut self, batch: &TreeBatch, create: bool) -> Result<()> {
        let (writer, used) = match self.records.entry(batch.tree) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                let path = self.data.home.audit_db(&batch.identity.id);
                let writer = if create {
                    audit::Writer::create(&path, &batch.identity)?
                } else {
                    audit::Writer::open(&path)?
                };
                slot.insert((writer, Instant::now()))
            }
        };
        *used = Instant::now();
        writer.append(&batch.events)
    }
}

fn save(db: &Connection, batch: &Batch) -> Result<Uses> {
    let mut uses = Uses::default();
    batch.versions.read().save(db, &mut uses)?;
    for tree in &batch.trees {
        catalog::save_tip(db, tree.tree, &tree.tip)?;
        tree.snapshots.iter().try_for_each(|s| catalog::save_snapshot(db, tree.tree, s))?;
        tree.config.iter().try_for_each(|config| catalog::save_config(db, tree.tree, config))?;
        tree.facts.iter().try_for_each(|fact| fact.save(db, tree.tree, &mut uses))?;
        tree.expired.iter().try_for_each(|seq| catalog::remove_snapshot(db, tree.tree, *seq))?;
        tree.phase
            .iter()
            .try_for_each(|&(phase, at)| catalog::save_phase(db, tree.tree, phase, at))?;
        tree.stir.save(db, tree.tree)?;
    }
    sealer::unsealed(db)?.iter().for_each(|(_, _, file)| uses.remove(&file.content));
    db.prepare_cached("DELETE FROM unsealed WHERE true")?.execute([])?;
    for (tree, ino, file) in &batch.unsealed {
        let mut insert = db.prepare_cached("INSERT INTO unsealed VALUES (?, ?, ?)")?;
        insert.execute(params![tree.0, ino.0, to_blob(file)?])?;
        uses.add(&file.content);
    }
    let mut update = db.prepare_cached("UPDATE checkpoint SET segment = ?, offset = ?")?;
    update.execute(params![batch.position.segment, batch.position.offset])?;
    Ok(uses)
}
