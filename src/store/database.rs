//! The store's SQLite database: its schema, one writer, and a pool of readers.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::audit;
use crate::error::{Context, Error, Reason, Result};

/// Of everything in the store but the records, which carry their own.
pub const FORMAT: u32 = 1;
const SCHEMA: &str = include_str!("schema.sql");
const MOST_IDLE_READERS: usize = 4;

pub struct Database {
    path: PathBuf,
    readers: Mutex<Vec<Connection>>,
    // Dropped last, because only a connection that may write tidies up the log.
    writer: Mutex<Connection>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let writer = connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        let is_new = format(&writer, path)? == 0;
        if is_new {
            writer.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        }
        writer.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 4194304; PRAGMA cache_size = -8192;
             PRAGMA secure_delete = ON;",
        )?;
        if is_new {
            writer.execute_batch(&format!(
                "BEGIN; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT"
            ))?;
        }
        Ok(Self { path: path.to_owned(), readers: Mutex::default(), writer: Mutex::new(writer) })
    }

    pub fn read<T>(&self, query: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = self.readers.lock().pop();
        let reader = idle.map_or_else(|| connect(&self.path, OpenFlags::empty()), Ok)?;
        let result = query(&reader);
        let mut readers = self.readers.lock();
        if readers.len() < MOST_IDLE_READERS {
            readers.push(reader);
        }
        result
    }

    /// Runs several queries on one state of the database.
    pub fn read_together<T>(&self, queries: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.read(|db| queries(&*db.unchecked_transaction()?))
    }

    /// Runs one transaction, which is durable on return.
    pub fn write<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.lock_writer(|db| transact(db, change))
    }

    /// Like [`write`](Self::write), but a power cut may undo it until the next one has returned.
    pub fn write_lazily<T>(&self, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.lock_writer(|db| {
            db.execute_batch("PRAGMA synchronous = NORMAL")?;
            let result = transact(db, change);
            db.execute_batch("PRAGMA synchronous = FULL")?;
            result
        })
    }

    pub fn lock_writer<T>(&self, act: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        act(&mut self.writer.lock())
    }

    /// Gives the write-ahead log's space back, unless a reader needs it.
    pub fn trim_log(&self) -> Result<()> {
        self.lock_writer(|db| audit::trim_log(db))
    }

    /// Waits for the readers that need the log, since it has the old pages of what was deleted.
    pub fn empty_log(&self) -> Result<()> {
        let (log, began) = (self.path.with_extension("db-wal"), Instant::now());
        let is_empty =
            |db: &mut Connection| audit::trim_log(db).and_then(|()| Ok(log.metadata()?.len() == 0));
        while !self.lock_writer(is_empty)? {
            if began.elapsed() > BUSY_TIMEOUT {
                let cause = "a reader keeps old pages of store.db in its log";
                return Err(Error::new(Reason::Io, cause).hint("try again once it has ended"));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }

    /// Gives unused pages back, a few at a time because moving them takes space.
    pub fn shrink(&self) -> Result<()> {
        let step = |db: &Connection| {
            Ok(db
                .prepare("PRAGMA incremental_vacuum(32)")?
                .query_map([], |_| Ok(()))?
                .try_fold(0, |pages, row| row.map(|()| pages + 1))?)
        };
        loop {
            self.trim_log()?;
            if self.write(step)? == 0 {
                return Ok(());
            }
        }
    }
}

fn transact<T>(db: &mut Connection, change: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
    let transaction = db.transaction()?;
    let result = change(&transaction)?;
    transaction.commit()?;
    Ok(result)
}

const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags).context(|| path.display())?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(64);
    // Else a query on a table with a partial index may be compiled anew each time that it runs.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(db)
}

/// Opens the database without a daemon, for queries only.
pub fn open_for_reading(path: &Path) -> Result<Connection> {
    let db = connect(path, OpenFlags::empty())?;
    db.execute_batch("PRAGMA query_only = ON")?;
    format(&db, path)?;
    Ok(db)
}

fn format(db: &Connection, path: &Path) -> Result<u32> {
    let found = db.query_row("PRAGMA user_version", [], |row| row.get(0));
    match found.context(|| path.display())? {
        found if found <= FORMAT => Ok(found),
        found => {
            // Closing would otherwise fold what a crash left in the log into the database.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let cause =
                format!("{} has format {found}; this wardfs reads up to {FORMAT}", path.display());
            Err(Error::new(Reason::StoreFormat, cause).hint("install a newer wardfs"))
        }
    }
}

pub fn to_blob(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut blob = Vec::with_capacity(128);
    postcard::to_extend(value, &mut blob)
        .map_err(|error| Error::new(Reason::Internal, error.to_string()))?;
    Ok(blob)
}

pub fn from_blob<T: DeserializeOwned>(row: &rusqlite::Row, column: usize) -> rusqlite::Result<T> {
    postcard::from_bytes(row.get_ref(column)?.as_blob()?).map_err(|error| {
        rusqlite::Error::FromSqlConversionFailure(column, rusqlite::types::Type::Blob, error.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_compiled_once_whatever_is_bound() {
        let dir = tempfile::tempdir().unwrap();
        let database = Database::open(&dir.path().join("store.db")).unwrap();
        let recompilations = |db: &Connection| {
            let mut query = db.prepare(
                "SELECT inode FROM inodes WHERE tree = ? AND ino = ? AND seq <= ?
                 ORDER BY seq DESC LIMIT 1",
            )?;
            (0..10).try_for_each(|number| query.exists([number; 3]).map(drop))?;
            Ok(query.get_status(rusqlite::StatementStatus::RePrepare))
        };
        assert_eq!(database.read(recompilations).unwrap(), 0);
    }
}
