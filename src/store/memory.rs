//! Workspaces whose contents are on tmpfs. Their names, versions and records are on disk like any
//! other's, and so are the branches of their large files, which hold only digests.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use nix::sys::statfs::{TMPFS_MAGIC, statfs};
use nix::unistd::geteuid;
use parking_lot::RwLock;

use super::catalog::{self, Listed};
use super::chunks::Chunks;
use super::database::Database;
use super::inode::TreeId;
use super::packs::Medium;
use super::space::Space;
use super::sweep::is_used;
use super::{Data, Store};
use crate::audit::{Head, Reader, Stored};
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;

const TMPFS: &str = "/dev/shm";
const SCRATCH: &str = "scratch";

pub fn dir(home: &Home) -> Result<PathBuf> {
    let store = fs::metadata(home.dir())?;
    Ok(Path::new(TMPFS).join(format!("wardfs-{}-{}-{}", store.uid(), store.dev(), store.ino())))
}

/// Anyone can make a name in `/dev/shm`.
pub fn is_ours(dir: &Path) -> bool {
    dir.symlink_metadata().is_ok_and(|found| {
        found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o077 == 0
    })
}

pub struct Memory {
    pub chunks: Chunks,
    /// None on a host without the tmpfs.
    pub space: Option<Space>,
    dir: PathBuf,
    trees: RwLock<HashSet<TreeId>>,
    /// Those whose contents were gone when the store was opened.
    pub lost: Vec<TreeId>,
}

impl Memory {
    pub fn open(home: &Home, database: &Database, disk: &Chunks) -> Result<Self> {
        let (dir, listed) = (dir(home)?, database.read(catalog::in_memory)?);
        let trees = HashSet::from_iter(listed.iter().map(|listed| listed.tree));
        let mut lost = Vec::new();
        for listed in listed.iter().filter(|_| !is_ours(&dir)) {
            follow_record(home, database, listed)?;
            lost.push(listed.tree);
        }
        let is_tmpfs = statfs(TMPFS).is_ok_and(|found| found.filesystem_type() == TMPFS_MAGIC);
        let space = is_tmpfs.then(|| Space::without_reserve(TMPFS.into())).transpose()?;
        Ok(Self { chunks: disk.on(Medium::Memory), space, dir, trees: trees.into(), lost })
    }
}

/// A lost workspace's journal cannot be replayed, so its chain goes on from the record, which a
/// power cut may have left one checkpoint ahead.
fn follow_record(home: &Home, database: &Database, listed: &Listed) -> Result<()> {
    let last = Reader::open(&home.audit_db(&listed.identity.id))
        .and_then(|record| record.get(record.last_seq()?));
    match last {
        Ok(Some(Stored { linked: last, .. })) if last.event.seq > listed.tip.head.seq => {
            let (head, micros) = (Head { seq: last.event.seq, hash: last.hash }, last.event.micros);
            let tip = catalog::Tip { head, micros, ..listed.tip };
            database.write(|db| catalog::save_tip(db, listed.tree, &tip))
        }
        _ => Ok(()),
    }
}

impl Data {
    pub fn medium(&self, tree: TreeId) -> Medium {
        let is_in_memory = self.memory.trees.read().contains(&tree.workspace());
        if is_in_memory { Medium::Memory } else { Medium::Disk }
    }

    pub fn chunks_for(&self, tree: TreeId) -> &Chunks {
        if self.medium(tree) == Medium::Memory { &self.memory.chunks } else { &self.chunks }
    }

    pub fn space_for(&self, medium: Medium) -> &Space {
        self.memory.space.as_ref().filter(|_| medium == Medium::Memory).unwrap_or(&self.space)
    }

    pub fn spaces(&self) -> impl Iterator<Item = &Space> {
        self.memory.space.iter().chain([&self.space])
    }
}

impl Store {
    /// Where a workspace's new contents go. Any handle reads all contents.
    pub fn chunks_for(&self, tree: TreeId) -> &Chunks {
        self.data.chunks_for(tree)
    }

    /// The room for a workspace's contents.
    pub fn space_for(&self, tree: TreeId) -> &Space {
        self.data.space_for(self.data.medium(tree))
    }

    pub fn scratch_for(&self, tree: TreeId) -> PathBuf {
        match self.data.medium(tree) {
            Medium::Disk => self.home().scratch(),
            Medium::Memory => self.memory_dir().join(SCRATCH),
        }
    }

    pub fn memory_dir(&self) -> &Path {
        &self.data.memory.dir
    }

    /// The memory workspaces that must be destroyed, since a reboot has taken their contents.
    pub fn lost(&self) -> &[TreeId] {
        &self.data.memory.lost
    }

    pub fn note_medium(&self, listed: &Listed) {
        if listed.config.in_memory {
            self.data.memory.trees.write().insert(listed.tree);
        }
    }

    /// Prepares for a new workspace's contents. Collection must be paused.
    pub fn make_room_for(&self, new: &Listed) -> Result<()> {
        let Memory { space, dir, .. } = &self.data.memory;
        if !new.config.in_memory {
            return Ok(());
        } else if space.is_none() {
            let cause = format!("`physical.type: memory` needs a tmpfs at {TMPFS}");
            return Err(Error::new(Reason::Io, cause).hint("mount one, or use `local`"));
        }
        self.note_medium(new);
        let made = DirBuilder::new().mode(0o700).create(dir);
        made.or_else(|error| if is_ours(dir) { Ok(()) } else { Err(error) })
            .context(|| format!("cannot make {}", RawPath::from(dir)))
    }

    /// Removes the directory once no workspace has anything in it.
    pub(super) fn release_memory(&self) -> Result<()> {
        let Memory { dir, trees, .. } = &self.data.memory;
        if !is_ours(dir) || self.database().read(catalog::needs_memory)? {
            return Ok(());
        }
        self.pipeline.finish_memory_pack();
        self.chunks().finish_memory_packs();
        let packs = &self.chunks().packs;
        for pack in packs.numbers()?.into_iter().filter(|pack| Medium::of(*pack) == Medium::Memory)
        {
            if !self.database().read(|db| is_used(db, pack))? {
                packs.remove(pack)?;
            }
        }
        trees.write().clear();
        drop(fs::remove_dir_all(dir.join(SCRATCH)));
        // A chunk that a workspace on disk is just taking over may remain.
        drop(fs::remove_dir(dir));
        Ok(())
    }
}
