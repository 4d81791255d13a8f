//! How far each workspace has been shipped to one destination.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use rusqlite::{Connection, OpenFlags, OptionalExtension};

use super::Destination;
use super::report::Reporter;
use crate::audit::{Head, Identity};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::sha256::Sha256;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE destination (url TEXT NOT NULL);
    CREATE TABLE cursors (
        workspace TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash BLOB NOT NULL
    ) WITHOUT ROWID";

pub struct Cursors {
    path: PathBuf,
    url: String,
}

/// While it lives, no other shipper sends to this destination.
pub struct Locked<'a> {
    cursors: &'a Cursors,
    db: Connection,
    _lock: File,
}

impl Cursors {
    pub fn of(home: &Home, destination: &Destination) -> Self {
        let key = hex::encode(&Sha256::digest(destination.identity())[..16]);
        Self { path: home.shipping().join(format!("{key}.db")), url: destination.to_string() }
    }

    pub fn lock(&self, reporter: &Reporter) -> Result<Locked<'_>> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.with_file_name(""))?;
        let lock = self.path.with_extension("lock");
        let lock = File::options().append(true).create(true).mode(0o600).open(lock)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                reporter.warn(format_args!("waiting for another shipper to {}", self.url));
                lock.lock()?;
            }
            locked => locked.map_err(std::io::Error::from)?,
        }
        let db = self.explain(self.open_or_create())?;
        Ok(Locked { cursors: self, db, _lock: lock })
    }

    /// Waits for no shipper.
    pub fn peek(&self, workspace: &Identity) -> Result<Head> {
        let db = Connection::open_with_flags(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        self.explain(db.map_err(Error::from).and_then(|db| get(&db, workspace)))
    }

    fn open_or_create(&self) -> Result<Connection> {
        let mut db = Connection::open(&self.path)?;
        let version: u32 = db.query_row("PRAGMA user_version", [], |row| row.get(0))?;
        if version > VERSION {
            let cause = format!("they have format {version}, and this wardfs knows only {VERSION}");
            return Err(Error::new(Reason::StoreFormat, cause).hint("upgrade wardfs"));
        }
        db.execute_batch("PRAGMA journal_mode = TRUNCATE")?;
        if version == 0 {
            let draft = db.transaction()?;
            draft.execute_batch(SCHEMA)?;
            draft.execute("INSERT INTO destination VALUES (?)", [&self.url])?;
            draft.pragma_update(None, "user_version", VERSION)?;
            draft.commit()?;
        }
        Ok(db)
    }

    fn explain<T>(&self, result: Result<T>) -> Result<T> {
        let result = result.context(|| format!("the cursors in {}", RawPath::from(&self.path)));
        result.map_err(|error| match error.reason() {
            Reason::Damaged => error.hint("delete that file, and everything is sent again"),
            _ => error,
        })
    }
}

impl Locked<'_> {
    pub fn get(&self, workspace: &Identity) -> Result<Head> {
        self.cursors.explain(get(&self.db, workspace))
    }

    pub fn save<'a>(&mut self, heads: impl Iterator<Item = (&'a Identity, Head)>) -> Result<()> {
        let save = |db: &mut Connection| {
            let draft = db.transaction()?;
            for (workspace, Head { seq, hash }) in heads {
                let mut replace = draft.prepare_cached("REPLACE INTO cursors VALUES (?, ?, ?)")?;
                replace.execute((&workspace.id, seq, hash))?;
            }
            Ok(draft.commit()?)
        };
        self.cursors.explain(save(&mut self.db))
    }
}

fn get(db: &Connection, workspace: &Identity) -> Result<Head> {
    let mut select = db.prepare_cached("SELECT seq, hash FROM cursors WHERE workspace = ?")?;
    let head = |row: &rusqlite::Row| Ok(Head { seq: row.get(0)?, hash: row.get(1)? });
    Ok(select.query_row([&workspace.id], head).optional()?.unwrap_or_default())
}
