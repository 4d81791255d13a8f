//! Plain directories: a root, or the host as a whole.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crossbeam::channel;
use parking_lot::Mutex;

use super::files::{Entry, Files, Visit};
use crate::config::contract::DEFAULT_TIMEOUT;
use crate::error::{Context, Error, Reason, Result};
use crate::mounts::{self, HostMount};
use crate::path::RawPath;
use crate::view::Patterns;

/// Filesystems that always answer.
const LOCAL: [&str; 7] = ["ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"];

/// The paths that a thread is still waiting for. No second one is sent after it.
static STUCK: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Plain {
    top: PathBuf,
    /// For a root, what an import would leave out besides other mounts.
    exclude: Option<Patterns>,
    /// The source of the mounts that must not be entered: a daemon would wait for itself.
    own_source: Option<String>,
    mounts: OnceCell<Vec<HostMount>>,
    /// How long a path may take to answer.
    pub timeout: Duration,
}

impl Plain {
    /// It takes absolute paths.
    pub fn host(own_source: Option<String>) -> Self {
        let mounts = OnceCell::new();
        Self { top: "/".into(), exclude: None, own_source, mounts, timeout: DEFAULT_TIMEOUT }
    }

    /// The root as a workspace made from it would be.
    pub fn root(root: &RawPath, exclude: &[String]) -> Result<Self> {
        let exclude = Some(Patterns::excluding(exclude)?);
        Ok(Self { top: root.as_path().into(), exclude, ..Self::host(None) })
    }

    fn mounts(&self) -> &[HostMount] {
        self.mounts.get_or_init(|| mounts::list().unwrap_or_default())
    }

    pub fn mount_at(&self, path: &Path) -> Option<&HostMount> {
        self.mounts().iter().rfind(|mount| mount.path.as_path() == path)
    }

    fn is_local(&self, path: &Path) -> bool {
        let around = self.mounts().iter().filter(|mount| path.starts_with(mount.path.as_path()));
        around.map(|mount| LOCAL.contains(&&*mount.fstype)).min() == Some(true)
    }

    fn is_own_mount(&self, path: &Path) -> bool {
        self.own_source
            .as_ref()
            .is_some_and(|own| self.mount_at(path).is_some_and(|m| m.source == *own))
    }

    fn leaves_out(&self, path: &RawPath, is_dir: bool) -> bool {
        let is_mount = || is_dir && self.mount_at(&self.top.join(path.as_path())).is_some();
        let excludes = |exclude: &Patterns| exclude.matches(path, is_dir) || is_mount();
        !path.is_empty() && self.exclude.as_ref().is_some_and(excludes)
    }

    /// Asks on another thread, since a network mount that is gone may never answer.
    pub fn ask<T: Send + 'static>(
        &self,
        path: &RawPath,
        question: fn(&Path) -> io::Result<T>,
    ) -> Result<io::Result<T>> {
        let full = self.top.join(path.as_path());
        if self.is_own_mount(&full) {
            return Err(Error::new(Reason::BadConfig, format!("a wardfs mount at {path}")));
        } else if self.is_local(&full) {
            return Ok(question(&full));
        }
        let silent =
            || Error::new(Reason::Io, format!("no answer from {path} in {:?}", self.timeout));
        if STUCK.lock().contains(&full) {
            return Err(silent());
        }
        let ((reply, replied), asked) = (channel::bounded(1), full.clone());
        crate::threads::spawn("probe", move || {
            drop(reply.send(question(&asked)));
            STUCK.lock().remove(&asked);
        })?;
        replied.recv_timeout(self.timeout).or_else(|_| {
            let mut stuck = STUCK.lock();
            replied.try_recv().map_err(|_| {
                stuck.insert(full);
                silent()
            })
        })
    }
}

fn lstat(path: &Path) -> io::Result<Entry> {
    let found = fs::symlink_metadata(path)?;
    let target =
        if found.is_symlink() { (&fs::read_link(path)?).into() } else { RawPath::default() };
    Ok(Entry { mode: found.mode(), size: found.len(), target })
}

impl Files for Plain {
    fn entry(&mut self, path: &RawPath) -> Result<Option<Entry>> {
        let is_dir = |entry: &Entry| entry.mode & libc::S_IFMT == libc::S_IFDIR;
        match self.ask(path, lstat)? {
            Ok(entry) => Ok(Some(entry).filter(|entry| !self.leaves_out(path, is_dir(entry)))),
            Err(e) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(None)
            }
            Err(error) => Err(error).context(|| path),
        }
    }

    fn walk(&mut self, dir: &RawPath, visit: Visit) -> Result<()> {
        let mut pending = vec![dir.clone()];
        while let Some(dir) = pending.pop() {
            let entries = match fs::read_dir(self.top.join(dir.as_path())) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.context(|| &dir)?,
            };
            for entry in entries {
                let entry = entry.context(|| &dir)?;
                let path = RawPath::from(&dir.as_path().join(entry.file_name()));
                let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
                if self.leaves_out(&path, is_dir) {
                    continue;
                } else if is_dir {
                    pending.extend((!self.is_own_mount(&entry.path())).then_some(path));
                } else if let Ok(file) = entry.metadata()
                    && file.is_file()
                    && file.len() > 0
                    && visit(path, file.len()).is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, file: &RawPath) -> Result<Box<dyn Read + '_>> {
        const FLAGS: i32 = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let opened =
            self.ask(file, |path| File::options().read(true).custom_flags(FLAGS).open(path))?;
        Ok(Box::new(opened.context(|| file)?))
    }

    fn on_host(&self, file: &RawPath) -> Option<PathBuf> {
        Some(self.top.join(file.as_path()))
    }
}
