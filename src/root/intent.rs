//! What an apply is about to do to a root, kept in the store until the root is whole again.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

use super::TEMPORARY;
use crate::durable;
use crate::error::{Context, Error, Reason, Result};
use crate::merge::Edit;
use crate::path::RawPath;
use crate::store::Inode;

const STAMP: &[u8] = b"wardfs apply 1\n";

#[derive(Serialize, Deserialize)]
pub struct Intent {
    /// In its temporary names, and in the fact that says that it is finished.
    pub token: String,
    pub edits: Vec<Edit>,
    /// For each edit, its new file. Empty until all are staged, and so while the root is unchanged.
    pub(super) staged: Vec<Option<Mark>>,
    /// The paths that stop or start being directories, in which no temporary file can wait.
    unstable: HashSet<RawPath>,
    #[serde(skip)]
    file: PathBuf,
}

/// Tells a file from one that has replaced it or been written since.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Mark {
    pub ino: u64,
    size: i64,
    mtime: (i64, i64),
}

impl From<FileStat> for Mark {
    fn from(stat: FileStat) -> Self {
        Self { ino: stat.st_ino, size: stat.st_size, mtime: (stat.st_mtime, stat.st_mtime_nsec) }
    }
}

impl Intent {
    pub fn new(file: PathBuf, edits: Vec<Edit>) -> Self {
        let is_dir = |side: &Option<Inode>| side.as_ref().is_some_and(Inode::is_dir);
        let unstable = edits.iter().filter(|edit| is_dir(&edit.old) != is_dir(&edit.new));
        let unstable = unstable.map(|edit| edit.path.clone()).collect();
        let token = hex::encode(&uuid::Uuid::new_v4().as_bytes()[..6]);
        Self { token, edits, staged: Vec::new(), unstable, file }
    }

    pub fn load(file: PathBuf) -> Result<Option<Self>> {
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        let intent = bytes.strip_prefix(STAMP).and_then(|body| postcard::from_bytes(body).ok());
        let intent = intent.ok_or_else(|| {
            Error::new(Reason::Damaged, format!("{} is unreadable", RawPath::from(&file)))
                .hint(format!("look for files named {TEMPORARY}* in the root, then remove it"))
        })?;
        Ok(Some(Self { file, ..intent }))
    }

    pub(super) fn save(&self) -> Result<()> {
        let (draft, dir) = (self.file.with_added_extension("new"), self.dir());
        let save = || -> Result<()> {
            fs::create_dir_all(dir)?;
            let body = postcard::to_vec(self).map_err(std::io::Error::other)?;
            durable::replace(&self.file, &draft, &[STAMP, &body].concat())?;
            Ok(durable::sync_dir(dir)?)
        };
        save().inspect_err(|_| drop(fs::remove_file(&draft))).context(|| RawPath::from(dir))
    }

    /// Durably, or a later recovery could take back what the user has since done alike.
    pub(super) fn remove(&self) -> Result<()> {
        match fs::remove_file(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => Ok(removed.and_then(|()| durable::sync_dir(self.dir()))?),
        }
    }

    fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    /// Where an edit's new file waits, and then its old one.
    pub(super) fn temporary(&self, index: usize, edit: &Edit) -> RawPath {
        let mut dirs = edit.path.as_path().ancestors().skip(1).map(RawPath::from);
        let dir = dirs.find(|dir| !self.unstable.contains(dir)).unwrap_or_default();
        dir.join(format!("{TEMPORARY}{}-{index}", self.token).as_bytes())
    }
}
