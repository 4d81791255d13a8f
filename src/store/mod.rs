//! The store: contents, versions and the journal of every workspace. `docs/format.md` has the
//! files and their invariants.

pub(crate) mod agenda;
mod arrival;
mod backlog;
pub mod catalog;
mod changes;
mod chunks;
mod committer;
pub(crate) mod content;
mod counters;
mod database;
mod draft;
pub(crate) mod facts;
mod files;
mod fsck;
mod gc;
mod growing;
mod inode;
mod journal;
mod memory;
mod packs;
mod pipeline;
mod prune;
mod rebuild;
mod record;
mod sealer;
mod space;
mod sweep;
mod tree;
mod usage;
mod uses;
mod versions;

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

pub(crate) use self::arrival::Arrival;
pub(crate) use self::backlog::stopping;
pub(crate) use self::changes::{Change, Item, Suspects, changes};
pub(crate) use self::chunks::Chunks;
pub(crate) use self::content::{CHUNK, Content, Digest, MAX_FILE_SIZE, put_piece};
pub(crate) use self::counters::Counters;
pub(crate) use self::database::{Database, open_for_reading};
pub(crate) use self::draft::Draft;
pub(crate) use self::fsck::Checker;
pub(crate) use self::gc::Collected;
pub use self::inode::Time;
pub(crate) use self::inode::{IMPORT_SEQ, Ino, Inode, Link, NOW, Name, Seq, TreeId};
pub(crate) use self::pipeline::Submission;
pub(crate) use self::prune::Keep;
pub(crate) use self::record::{
    ContentIs, Edit, Effects, InodeVersion, Record, Transaction, TreeChanges,
};
pub(crate) use self::sealer::{SharedDraft, Unsealed};
pub(crate) use self::space::{Demand, Space};
pub(crate) use self::tree::{Frozen, Links, MAX_DEPTH, Tree};
pub(crate) use self::usage::{ContentsSpace, StoreSpace};

use self::files::Unsynced;
use self::memory::Memory;
use self::packs::Packs;
use self::pipeline::Pipeline;
use self::versions::Versions;
use crate::audit;
use crate::audit::Key;
use crate::durable;
use crate::error::{Context, Result};
use crate::home::Home;

/// What both requests and the background threads work on.
struct Data {
    home: Home,
    database: Arc<Database>,
    chunks: Chunks,
    memory: Memory,
    versions: Versions,
    space: Space,
    key: Arc<Key>,
    counters: Counters,
    /// The journal, and the packs that hold its large writes.
    journal_unsynced: Unsynced,
}

pub struct Store {
    data: Arc<Data>,
    pipeline: Arc<Pipeline>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Shared by imports, whose chunks nothing refers to yet, and taken whole to collect garbage.
    collecting: RwLock<()>,
    may_have_garbage: AtomicBool,
    #[cfg(test)]
    pub clock_lead: std::sync::atomic::AtomicI64,
}

impl Store {
    /// Opens a store or makes one, and recovers it. The caller holds the store's lock.
    pub fn open(home: &Home) -> Result<Self> {
        let space = Space::new(home)?;
        // First, so that a store of a newer format stays untouched.
        let database = Arc::new(space.insist(|| Database::open(&home.database()))?);
        for dir in [home.journal(), home.packs(), home.records()] {
            if !dir.exists() {
                DirBuilder::new().mode(0o700).create(&dir).context(|| dir.display())?;
                durable::sync_dir(home.dir())?;
            }
        }
        let key = Arc::new(space.insist(|| Key::load_or_create(&home.keys()))?);
        let chunks = Chunks::new(database.clone(), Packs::open(home)?);
        let memory = Memory::open(home, &database, &chunks)?;
        let versions = Versions::new(database.clone());
        let journal_unsynced = Unsynced::default();
        let data = Arc::new(Data {
            home: home.clone(),
            database,
            chunks,
            memory,
            versions,
            space,
            key,
            counters: Counters::default(),
            journal_unsynced,
        });
        let (pipeline, threads) = Pipeline::start(data.clone())?;
        let store = Self {
            data,
            pipeline,
            threads: Mutex::new(threads),
            collecting: RwLock::default(),
            may_have_garbage: true.into(),
            #[cfg(test)]
            clock_lead: 0.into(),
        };
        store.forget_missing_packs()?;
        store.end_arrival()?;
        for unfinished in store.database().read(catalog::unfinished)? {
            store.discard(&unfinished)?;
        }
        Ok(store)
    }

    /// Whether a daemon is running on the store, or died there.
    pub fn is_in_use(home: &Home) -> bool {
        journal::segments(home).numbers().is_ok_and(|segments| !segments.is_empty())
    }

    /// A workspace's record, as far as it has been committed.
    pub fn read_record(&self, workspace_id: &str) -> Result<audit::Reader> {
        audit::Reader::open(&self.home().audit_db(workspace_id))
    }

    pub fn home(&self) -> &Home {
        &self.data.home
    }

    pub fn database(&self) -> &Database {
        &self.data.database
    }

    /// For reading. New contents go to [`chunks_for`](Self::chunks_for).
    pub fn chunks(&self) -> &Chunks {
        &self.data.chunks
    }

    pub fn space(&self) -> &Space {
        &self.data.space
    }

    /// The time for events and for retention, in microseconds.
    pub fn now(&self) -> i64 {
        let now = Time::now().micros();
        #[cfg(test)]
        let now = now + self.clock_lead.load(Ordering::Relaxed);
        now
    }

    pub fn counters(&self) -> &Counters {
        &self.data.counters
    }

    /// Has the versions of all records up to the last [`drain`](Self::drain).
    pub fn frozen(&self, tree: TreeId, seq: Seq) -> Frozen<'_> {
        Frozen { versions: &self.data.versions, tree, seq }
    }

    pub fn submit(&self, submission: Submission) -> Result<()> {
        self.pipeline.submit(submission)
    }

    /// Says that something may have lost its last reference.
    pub fn note_garbage(&self) {
        self.may_have_garbage.store(true, Ordering::Relaxed);
    }

    /// Says that a collection of everything is about to be planned.
    pub fn clear_garbage_note(&self) {
        self.may_have_garbage.store(false, Ordering::Relaxed);
    }

    /// Whether collecting now could free anything.
    pub fn may_have_garbage(&self) -> bool {
        self.may_have_garbage.load(Ordering::Relaxed)
    }

    /// No garbage is collected while the guard lives.
    pub fn pause_collection(&self) -> RwLockReadGuard<'_, ()> {
        self.collecting.read()
    }

    /// Adds part of an unfinished workspace's first tree, whose contents took `bytes`.
    /// It needs no journal: a crash discards the workspace.
    pub fn import(
        &self,
        tree: TreeId,
        inodes: Vec<(Ino, Inode)>,
        entries: Vec<(Link, Option<Ino>)>,
        bytes: u64,
    ) -> Result<()> {
        self.stage(tree, IMPORT_SEQ, TreeChanges { inodes, entries }, bytes)
    }

    /// Removes a workspace whose import failed.
    pub fn discard(&self, unfinished: &catalog::Listed) -> Result<()> {
        self.checkpoint()?;
        self.remove_record(&unfinished.identity.id)?;
        self.prune(&Keep::nothing(unfinished.tree), &mut Collected::default())?;
        self.insist(|| self.database().write(|db| catalog::detach(db, unfinished.tree))).map(drop)
    }

    /// With its large payloads, and any damaged one that was set aside.
    pub fn remove_record(&self, workspace_id: &str) -> Result<()> {
        let record = self.home().audit_db(workspace_id);
        let files =
            ["db", "db-wal", "db-shm", "db.new", "signers"].map(|end| record.with_extension(end));
        let dirs = [
            audit::payloads_dir(&record),
            audit::lines_dir(&record),
            self.home().damaged_records(workspace_id),
        ];
        let removed = files.iter().map(fs::remove_file).chain(dirs.iter().map(fs::remove_dir_all));
        let mut failures = removed.filter_map(Result::err);
        let failure = failures.find(|error| error.kind() != std::io::ErrorKind::NotFound);
        failure.map_or(Ok(()), Err).context(|| format!("cannot remove {}", record.display()))
    }

    /// The files whose writes have no event yet, as of the last checkpoint.
    pub fn unsealed(&self) -> Result<Vec<(TreeId, Ino, Unsealed)>> {
        self.database().read(sealer::unsealed)
    }

    /// Waits until every record so far can be read through [`frozen`](Self::frozen).
    pub fn drain(&self) -> Result<()> {
        self.pipeline.drain()
    }

    /// Waits until every record so far is durable in the databases.
    pub fn checkpoint(&self) -> Result<()> {
        self.pipeline.backlog.checkpoint()
    }

    /// Makes the chunks that were stored outside the journal durable, so that a record may name them.
    pub fn save_contents(&self) -> Result<()> {
        if self.chunks().unsaved().is_empty() {
            Ok(())
        } else {
            self.pipeline.backlog.checkpoint_anew()
        }
    }

    /// Calls back, on another thread, once every record so far would survive a power loss.
    pub fn when_synced(&self, then: impl FnOnce(Result<()>) + Send + 'static) {
        self.pipeline.when_synced(Box::new(then));
    }

    /// Waits until every record so far would survive a power loss.
    pub fn sync(&self) -> Result<()> {
        let (done, synced) = crossbeam::channel::bounded(1);
        self.when_synced(move |result| drop(done.send(result)));
        synced.recv().unwrap_or_else(|_| Err(stopping()))
    }

    /// Saves everything and removes the journal, so that the next start has nothing to recover.
    pub fn close(&self) -> Result<()> {
        self.pipeline.refuse_more();
        let saved = self.checkpoint();
        self.stop();
        saved?;
        let segments = journal::segments(self.home());
        Ok(segments.numbers()?.into_iter().try_for_each(|number| segments.remove(number))?)
    }

    /// Ends the background threads without saving, which leaves what a crash would.
    pub fn stop(&self) {
        self.pipeline.stop();
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.stop();
    }
}
