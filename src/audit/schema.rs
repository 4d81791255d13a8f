//! Creates and opens a record's database.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension};

use super::bloom::Bloom;
use super::event::{Identity, Outcome};
use crate::durable;
use crate::error::{Error, Reason, Result};

const VERSION: i64 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// By their number in the `outcome` column.
pub(super) const OUTCOMES: [Outcome; 3] = [Outcome::Ok, Outcome::Denied, Outcome::Failed];

/// Builds the database under another name, so that it appears whole and needs no journal.
pub(super) fn create(path: &Path, identity: &Identity) -> Result<()> {
    let draft = path.with_added_extension("new");
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
    let db = Connection::open_with_flags(&draft, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN")?;
    db.execute_batch(include_str!("schema.sql"))?;
    db.execute("INSERT INTO workspace VALUES (?, ?)", [&identity.id, &identity.name])?;
    db.pragma_update(None, "user_version", VERSION)?;
    db.execute_batch("COMMIT; PRAGMA journal_mode = WAL")?;
    db.close().map_err(|(_, error)| error)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    Ok(durable::sync_name(path)?)
}

/// Opens a database of this version, and changes nothing in one of any other.
pub(super) fn open(path: &Path, access: OpenFlags) -> Result<(Connection, Identity)> {
    if !path.try_exists()? {
        return Err(damaged("it is missing"));
    }
    let db = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    // The first read makes SQLite create the `-wal` and `-shm` files.
    let version = db.query_row("PRAGMA user_version", [], |row| row.get(0));
    let version: i64 = version.map_err(|error| match Error::from(error) {
        error if error.reason() != Reason::Io => error,
        error => error.hint("check that its directory is writable and its disk is not full"),
    })?;
    if version > VERSION {
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let cause = format!("it has format {version}, and this wardfs knows only {VERSION}");
        return Err(Error::new(Reason::StoreFormat, cause).hint("upgrade wardfs"));
    }
    if version != VERSION {
        return Err(damaged("it is not a wardfs record"));
    }
    let identity = db.query_one("SELECT id, name FROM workspace", [], |row| {
        Ok(Identity { id: row.get(0)?, name: row.get(1)? })
    });
    Ok((db, identity.map_err(classify)?))
}

/// Gives the space of a database's write-ahead log back, unless a reader needs it.
pub fn trim_log(db: &Connection) -> Result<()> {
    let usual = db.query_row("PRAGMA busy_timeout", [], |row| row.get(0))?;
    db.busy_timeout(Duration::from_millis(20))?;
    let trimmed = db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
    db.busy_timeout(Duration::from_millis(usual))?;
    Ok(trimmed?)
}

/// The filter of the block that starts at `first_seq`, unless it is missing or malformed.
pub(super) fn read_bloom(db: &Connection, first_seq: u64) -> Result<Option<Bloom>> {
    let mut select =
        db.prepare_cached("SELECT bloom FROM blocks WHERE first_seq = ?").map_err(classify)?;
    let bloom = select.query_row([first_seq], |row| Ok(row.get(0).ok().map(Bloom)));
    Ok(bloom.optional()?.flatten())
}

pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(Reason::Damaged, cause).hint("restore the store from a backup")
}

/// The statements are constants, so one that SQLite rejects means that a table was altered.
pub(super) fn classify(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::Unknown) => damaged(error.to_string()),
        _ => error.into(),
    }
}
