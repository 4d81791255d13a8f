//! Where a workspace's space goes.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::chunks::Chunks;
use super::content::{self, Content, Digest};
use super::database::from_blob;
use super::inode::{Ino, Inode, Seq};
use super::prune::Keep;
use super::{Store, catalog};
use crate::error::{Reason, Result};

/// A read is dear to begin, and keeps the log from being trimmed while it lasts.
const CHUNKS_IN_ONE_READ: usize = 4096;

/// Each heading leaves out what an earlier one has. Other workspaces may share any of it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ContentsSpace {
    pub files: u64,
    /// With `base` and the states that forks began as.
    pub snapshots: u64,
    /// The versions between snapshots.
    pub recent: u64,
}

/// Of all workspaces together.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoreSpace {
    pub contents: u64,
    /// The contents on tmpfs.
    pub memory: u64,
    pub versions: u64,
    pub journal: u64,
    /// What workspaces may still take.
    pub room: u64,
}

impl Store {
    /// The stored bytes of a workspace's own versions, each chunk under the first heading that has
    /// it. None if it has more than `most` versions or chunks.
    pub fn contents_space(&self, keep: &Keep, most: usize) -> Result<Option<ContentsSpace>> {
        const COUNT: &str =
            "SELECT count(*) FROM (SELECT 1 FROM inodes WHERE tree IN (?, ?) LIMIT ?)";
        const QUERY: &str =
            "SELECT tree, ino, seq, inode FROM inodes WHERE tree IN (?, ?) ORDER BY 1, 2, 3";
        let (mut keep, own, base) = (keep.clone(), keep.tree.0, keep.tree.base().0);
        let bounds = (own, base, most.min(u32::MAX as usize) + 1);
        let count =
            |db: &Connection| Ok(db.prepare_cached(COUNT)?.query_row(bounds, |row| row.get(0))?);
        if self.database().read::<usize>(count)? > most {
            return Ok(None);
        }
        let versions: Vec<(u32, Ino, Seq, Content, bool)> = self.database().read(|db| {
            keep.held.extend(catalog::fork_points(db, keep.tree)?);
            let version = |row: &rusqlite::Row| {
                let inode: Inode = from_blob(row, 3)?;
                Ok((row.get(0)?, Ino(row.get(1)?), row.get(2)?, inode.content, inode.nlink > 0))
            };
            let mut query = db.prepare_cached(QUERY)?;
            let rows = query.query_map((own, base), version)?;
            Ok(rows.collect::<Result<_, _>>()?)
        })?;
        keep.held.sort_unstable();
        let mut headings: [Vec<Content>; 3] = Default::default();
        for (index, &(tree, ino, seq, content, is_named)) in versions.iter().enumerate() {
            let next = versions.get(index + 1).filter(|next| (next.0, next.1) == (tree, ino));
            let until = next.map(|next| next.2);
            let heading = match until {
                None if tree == keep.tree.0 && (is_named || keep.orphans.contains(&ino)) => 0,
                _ if is_named && keep.needs(seq, until) => 1,
                _ => 2,
            };
            headings[heading].push(content);
        }
        let (mut seen, mut digests) = (HashSet::default(), [const { Vec::new() }; 3]);
        for (contents, digests) in headings.iter().zip(&mut digests) {
            let mut pending =
                Vec::from_iter(contents.iter().map(|c| (c.root, content::depth(c.size))));
            while let Some((digest, level)) = pending.pop() {
                if digest == Digest::HOLE || !seen.insert(digest) {
                    continue;
                } else if seen.len() > most {
                    return Ok(None);
                }
                digests.push(digest);
                match (level > 0).then(|| content::children(self.chunks(), &digest)) {
                    Some(Err(error)) if error.reason() == Reason::Damaged => {}
                    Some(children) => pending.extend(children?.into_iter().map(|c| (c, level - 1))),
                    None => {}
                }
            }
        }
        let measure = |some| self.database().read_together(|db| Chunks::saved_bytes(db, some));
        let [files, snapshots, recent] = digests
            .each_ref()
            .map(|all| all.chunks(CHUNKS_IN_ONE_READ).map(measure).sum::<Result<_>>());
        Ok(Some(ContentsSpace { files: files?, snapshots: snapshots?, recent: recent? }))
    }

    pub fn record_space(&self, workspace_id: &str) -> u64 {
        database_bytes(self.home().audit_db(workspace_id))
    }

    pub fn store_space(&self) -> Result<StoreSpace> {
        let home = self.home();
        Ok(StoreSpace {
            contents: directory_bytes(&home.packs()),
            memory: directory_bytes(self.memory_dir()),
            versions: database_bytes(home.database()),
            journal: directory_bytes(&home.journal()),
            room: self.space().measure()?.1,
        })
    }
}

fn bytes(file: PathBuf) -> u64 {
    file.symlink_metadata().map_or(0, |file| file.blocks() * 512)
}

fn database_bytes(file: PathBuf) -> u64 {
    bytes(file.with_extension("db-wal")) + bytes(file)
}

fn directory_bytes(dir: &Path) -> u64 {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| bytes(entry.path())).sum()
}
