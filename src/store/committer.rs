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
use super::journal::{self, Position};
use super::sealer::{Batch, TreeBatch};
use super::{Data, catalog};
use crate::audit;
use crate::error::{Reason, Result};

const CLOSE_RECORD_AFTER: Duration = Duration::from_secs(30);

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
            Chunks::save(db, &chunks)?;
            save(db, batch)
        })?;
        data.chunks.saved(&chunks);
        data.versions.saved();
        self.records.retain(|_, (_, used)| used.elapsed() < CLOSE_RECORD_AFTER);
        if data.space.is_short() {
            // Each log would otherwise grow to some megabytes. A failure here loses nothing.
            self.records.values().for_each(|(record, _)| drop(record.trim_log()));
            drop(data.database.trim_log());
        }

        Ok(())
    }

    /// Deletes the segments that a committed batch has made needless.
    pub fn trim_journal(&self, batch: &Batch) -> Result<()> {
        let segments = journal::segments(&self.data.home);
        let done =
            segments.numbers()?.into_iter().filter(|&number| number < batch.position.segment);
        Ok(done.into_iter().try_for_each(|number| segments.remove(number))?)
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
                let aside = format!("damaged-{}.db", Time::now().micros());
                for suffix in ["", "-wal", "-shm"] {
                    let from = path.with_extension(format!("db{suffix}"));
                    if from.exists() {
                        fs::rename(from, path.with_extension(format!("{aside}{suffix}")))?;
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

fn save(db: &Connection, batch: &Batch) -> Result<()> {
    batch.versions.read().save(db)?;
    for tree in &batch.trees {
        catalog::save_tip(db, tree.tree, &tree.tip)?;
        tree.snapshots.iter().try_for_each(|s| catalog::save_snapshot(db, tree.tree, s))?;
        tree.config.iter().try_for_each(|config| catalog::save_config(db, tree.tree, config))?;
        tree.facts.iter().try_for_each(|fact| fact.save(db, tree.tree))?;
    }
    db.prepare_cached("DELETE FROM unsealed WHERE true")?.execute([])?;
    for (tree, ino, file) in &batch.unsealed {
        let mut insert = db.prepare_cached("INSERT INTO unsealed VALUES (?, ?, ?)")?;
        insert.execute(params![tree.0, ino.0, to_blob(file)?])?;
    }
    let mut update = db.prepare_cached("UPDATE checkpoint SET segment = ?, offset = ?")?;
    update.execute(params![batch.position.segment, batch.position.offset])?;
    Ok(())
}
