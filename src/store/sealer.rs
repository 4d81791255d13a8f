//! Works through the journal's records after their replies: hashes contents, makes versions and
//! chains events. Recovery feeds it the same records, so both have one meaning.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::Data;
use super::agenda::Stir;
use super::catalog::{self, Phase, Snapshot, Tip};
use super::chunks::Chunks;
use super::content::Content;
use super::database::from_blob;
use super::draft::{Draft, Source};
use super::facts::FactChange;
use super::inode::{Ino, NOW, Seq, Time, TreeId};
use super::journal::Position;
use super::rebuild::rebuild;
use super::record::{ContentIs, Edit, Record, Transaction};
use super::versions::{SharedLayer, missing};
use crate::audit::{Chain, Identity, Linked, Origin};
use crate::error::{Error, Reason, Result};

/// A streaming write is hashed as it goes, in steps of this many bytes.
const HASH_EVERY: u64 = 4 << 20;

/// The draft that a workspace reads a file through. Each checkpoint moves it on to stored content.
pub type SharedDraft = Arc<Mutex<Draft>>;

/// What goes with a record.
pub struct Work {
    pub origin: Arc<Origin>,
    pub source: Source,
    /// With the number of edits that it had after this one.
    pub reader: Option<(SharedDraft, u64)>,
}

/// What recovery needs to seal a file's writes with their event.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unsealed {
    pub content: Content,
    pub allocated: u64,
    /// Of the last write, unless a version has come since.
    pub time: Option<Time>,
    pub writers: Vec<(Arc<Origin>, u64)>,
}

impl Unsealed {
    /// Takes off what one event accounts for, since each writer has its own. True if that was all.
    fn credit(&mut self, origin: &Arc<Origin>, bytes: u64) -> bool {
        self.time = None;
        self.writers.retain_mut(|(writer, sum)| {
            if writer == origin {
                *sum = sum.saturating_sub(bytes);
            }
            writer != origin || *sum > 0
        });
        self.writers.is_empty()
    }
}

pub fn unsealed(db: &Connection) -> Result<Vec<(TreeId, Ino, Unsealed)>> {
    let mut query = db.prepare("SELECT tree, ino, file FROM unsealed")?;
    let rows =
        query.query_map([], |r| Ok((TreeId(r.get(0)?), Ino(r.get(1)?), from_blob(r, 2)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// All that happened before a place in the journal, since the last batch.
pub struct Batch {
    pub position: Position,
    pub versions: SharedLayer,
    pub trees: Vec<TreeBatch>,
    pub unsealed: Vec<(TreeId, Ino, Unsealed)>,
}

pub struct TreeBatch {
    pub tree: TreeId,
    pub identity: Identity,
    pub tip: Tip,
    pub events: Vec<Linked>,
    pub snapshots: Vec<Snapshot>,
    pub expired: Vec<Seq>,
    /// With its time.
    pub phase: Option<(Phase, i64)>,
    pub stir: Stir,
    pub facts: Vec<FactChange>,
    pub config: Option<Box<str>>,
}

struct Edited {
    draft: Draft,
    unhashed_bytes: u64,
    unsealed: Option<Unsealed>,
    reader: Option<(SharedDraft, u64)>,
}

impl Edited {
    fn new(content: Content, unsealed: Option<Unsealed>) -> Self {
        Self { draft: Draft::new(content), unhashed_bytes: 0, unsealed, reader: None }
    }

    fn store(&mut self, chunks: &Chunks) -> Result<Content> {
        let content = self.draft.settled().map_or_else(|| rebuild(chunks, &self.draft), Ok)?;
        self.draft.rebase(content, self.draft.edits());
        self.unhashed_bytes = 0;
        Ok(content)
    }
}

/// Repeats a step that failed until it works, or gives up with its error.
pub trait Retry {
    fn retry<T>(&self, step: impl FnMut() -> Result<T>) -> Result<T>;
}

pub struct Sealer {
    data: Arc<Data>,
    trees: HashMap<TreeId, (Chain, TreeBatch)>,
    files: HashMap<(TreeId, Ino), Edited>,
}

impl Sealer {
    pub fn new(data: Arc<Data>) -> Result<Self> {
        let files = data.database.read(unsealed)?.into_iter();
        let files =
            files.map(|(tree, ino, file)| ((tree, ino), Edited::new(file.content, Some(file))));
        Ok(Self { files: files.collect(), trees: HashMap::default(), data })
    }

    pub fn apply(&mut self, record: Record, work: Work, policy: &impl Retry) -> Result<()> {
        let (Record { tree, edit, transaction }, Work { origin, source, reader }) = (record, work);
        if let Some(edit) = edit {
            self.edit(tree, edit, &origin, source, reader, policy)?;
        }
        transaction.map_or(Ok(()), |transaction| self.transact(tree, transaction, origin, policy))
    }

    fn edit(
        &mut self,
        tree: TreeId,
        edit: Edit,
        origin: &Arc<Origin>,
        source: Source,
        reader: Option<(SharedDraft, u64)>,
        policy: &impl Retry,
    ) -> Result<()> {
        let file = match self.files.entry((tree, edit.ino)) {
            Entry::Occupied(file) => file.into_mut(),
            Entry::Vacant(slot) => {
                let content = policy.retry(|| last_content(&self.data, tree, edit.ino))?;
                slot.insert(Edited::new(content, None))
            }
        };
        let bytes = edit.range.end.saturating_sub(edit.range.start);
        let unsealed = file.unsealed.get_or_insert_default();
        (unsealed.allocated, unsealed.time) = (edit.allocated, Some(edit.time));
        match unsealed.writers.iter_mut().find(|(writer, _)| writer == origin) {
            Some((_, sum)) => *sum += bytes,
            None => unsealed.writers.push((origin.clone(), bytes)),
        }
        file.draft.apply(&edit, source);
        file.reader = reader;
        file.unhashed_bytes += bytes;
        if file.unhashed_bytes >= HASH_EVERY {
            policy.retry(|| file.store(self.data.chunks_for(tree)))?;
        }
        Ok(())
    }

    fn transact(
        &mut self,
        tree: TreeId,
        Transaction { mut event, mut effects }: Transaction,
        mut origin: Arc<Origin>,
        policy: &impl Retry,
    ) -> Result<()> {
        let data = &*self.data;
        let (chain, batch) = match self.trees.entry(tree) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(policy.retry(|| start_tree(data, tree))?),
        };
        batch.stir.note(&event, &effects);
        for version in &mut effects.inodes {
            batch.tip.next_ino = batch.tip.next_ino.max(Ino(version.ino.0 + 1));
            let file = self.files.get_mut(&(tree, version.ino));
            version.inode.content = match (version.content, file) {
                (ContentIs::Given, _) => continue,
                (ContentIs::AsEdited, Some(file)) => {
                    file.unsealed.take_if(|unsealed| {
                        unsealed.credit(&origin, event.payload.bytes.unwrap_or(0))
                    });
                    policy.retry(|| file.store(data.chunks_for(tree)))?
                }
                (_, file) => {
                    file.and_then(|file| file.unsealed.as_mut()).map(|file| file.time.take());
                    policy.retry(|| last_content(data, tree, version.ino))?
                }
            };
        }
        let inodes = effects.inodes.into_iter().map(|version| (version.ino, version.inode));
        data.versions.add(tree, event.seq, inodes, effects.entries);
        if let Some(base) = effects.base {
            batch.tip.next_ino = batch.tip.next_ino.max(base.next_ino());
            data.versions.add(tree.base(), event.seq, base.inodes, base.entries);
        }
        if let Some(ino) = effects.names_content_of {
            event.payload.content = Some(policy.retry(|| last_content(data, tree, ino))?.id());
        }
        batch.snapshots.extend(effects.snapshot);
        batch.expired.extend(effects.expired);
        batch.phase = effects.phase.map(|phase| (phase, event.micros)).or(batch.phase);
        batch.facts.extend(effects.facts);
        batch.config = effects.config.or(batch.config.take());
        batch.tip.micros = event.micros;
        batch.events.push(chain.link(event, origin.clone()));
        for (by, event) in effects.following {
            // Events that share one value have it encoded and stored once.
            if by != origin {
                origin = by;
            }
            batch.events.push(chain.link(event, origin.clone()));
        }
        batch.tip.head = chain.head();
        Ok(())
    }

    /// Stores what is still only in the journal, so that the journal can be trimmed.
    /// The last batch must have been saved.
    pub fn cut(&mut self, position: Position, policy: &impl Retry) -> Result<Batch> {
        let mut unsealed = Vec::new();
        for (&(tree, ino), file) in &mut self.files {
            let content = policy.retry(|| file.store(self.data.chunks_for(tree)))?;
            if let Some((reader, edits)) = file.reader.take() {
                reader.lock().rebase(content, edits);
            }
            unsealed.extend(file.unsealed.clone().map(|f| (tree, ino, Unsealed { content, ..f })));
        }
        self.files.retain(|_, file| file.unsealed.is_some());
        self.files.shrink_to(256);
        self.trees.retain(|_, (_, batch)| !batch.events.is_empty());
        let trees = self.trees.values_mut().map(|(_, batch)| TreeBatch {
            identity: batch.identity.clone(),
            events: std::mem::take(&mut batch.events),
            snapshots: std::mem::take(&mut batch.snapshots),
            expired: std::mem::take(&mut batch.expired),
            phase: batch.phase.take(),
            stir: std::mem::take(&mut batch.stir),
            facts: std::mem::take(&mut batch.facts),
            config: batch.config.take(),
            ..*batch
        });
        Ok(Batch { position, trees: trees.collect(), versions: self.data.versions.cut(), unsealed })
    }
}

fn last_content(data: &Data, tree: TreeId, ino: Ino) -> Result<Content> {
    Ok(data.versions.inode(tree, ino, NOW)?.ok_or_else(|| missing(ino))?.content)
}

fn start_tree(data: &Data, tree: TreeId) -> Result<(Chain, TreeBatch)> {
    let listed = data.database.read(|db| catalog::by_tree(db, tree))?;
    let unknown =
        || Error::new(Reason::Damaged, "the journal names a workspace that is not stored");
    let catalog::Listed { identity, tip, .. } = listed.ok_or_else(unknown)?;
    let chain = Chain::new(identity.clone(), tip.head).signed_by(data.key.clone());
    let (events, snapshots, expired, phase, stir, facts) = Default::default();
    Ok((
        chain,
        TreeBatch {
            tree,
            identity,
            tip,
            events,
            snapshots,
            expired,
            phase,
            stir,
            facts,
            config: None,
        },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_awaits_its_event_after_another_has_had_one() {
        let [one, two] =
            [1, 2].map(|step| Arc::new(Origin { step: Some(step), ..Origin::default() }));
        let writers = vec![(one.clone(), 10), (two.clone(), 5)];
        let mut file = Unsealed { writers, ..Unsealed::default() };
        assert!(!file.credit(&one, 4) && !file.credit(&one, 6));
        assert_eq!(file.writers, [(two.clone(), 5)]);
        assert!(file.credit(&two, 5));
    }
}
