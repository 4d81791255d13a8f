//! Large payloads: files beside the database, each named by its SHA-256.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use super::event::Hash;
use super::schema::damaged;
use crate::durable;
use crate::error::Result;
use crate::sha256::Sha256;

/// A payload and metadata of more bytes than this are not kept in the database.
pub(super) const LARGE: usize = 32 << 10;

/// The directory that goes with a record's database. It exists only once it is needed.
pub fn payloads_dir(database: &Path) -> PathBuf {
    database.with_extension("payloads")
}

#[derive(Default)]
pub(super) struct Beside {
    dir: PathBuf,
    is_unsynced: bool,
}

impl Beside {
    pub fn new(database: &Path) -> Self {
        Self { dir: payloads_dir(database), is_unsynced: false }
    }

    pub fn put(&mut self, text: &[u8]) -> Result<Hash> {
        let hash = Sha256::digest(text);
        self.is_unsynced = true;
        if self.get(&hash).is_err() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)?;
            durable::replace(&self.dir.join(hex::encode(hash)), &self.dir.join("new"), text)?;
        }
        Ok(hash)
    }

    /// Comes before the commit of the rows that name the files.
    pub fn sync(&mut self) -> Result<()> {
        if self.is_unsynced {
            durable::sync_dir(&self.dir)?;
            durable::sync_dir(self.dir.join(".."))?;
            self.is_unsynced = false;
        }
        Ok(())
    }

    pub fn get(&self, hash: &Hash) -> Result<Vec<u8>> {
        let name = hex::encode(hash);
        match fs::read(self.dir.join(&name)) {
            Ok(text) if Sha256::digest(&text)[..] == hash[..] => Ok(text),
            Ok(_) => Err(damaged(format!("its payload's file {name} was altered"))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(damaged(format!("its payload's file {name} is missing")))
            }
            Err(error) => Err(error.into()),
        }
    }
}
