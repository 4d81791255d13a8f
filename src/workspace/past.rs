//! Gives `blame` the versions that are still stored, and never a stand-in for one that is not.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Held, Workspace, Workspaces};
use crate::api::Blamed;
use crate::audit::{ContentId, Order, Reader};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::{Digest, Inode, Seq, Tree, catalog};
use crate::story::{self, Past, Stay};

const MAX_BLAMED_BYTES: u64 = 32 << 20;

impl Workspace {
    /// The first or the last state among `seqs` that is kept.
    fn kept_among(self: &Arc<Self>, seqs: &RangeInclusive<Seq>, order: Order) -> Option<Held> {
        let state = &mut *self.state.lock();
        let mut snapshots = state.snapshots.range(seqs.clone()).map(|(&seq, _)| seq);
        let choices =
            [Some(*seqs.start()), snapshots.next(), snapshots.next_back(), Some(*seqs.end())];
        let kept = choices.into_iter().flatten().filter(|&seq| state.is_kept(seq));
        let seq = if order == Order::OldestFirst { kept.min() } else { kept.max() }?;
        Some(self.hold(state, state.id, seq))
    }
}

fn inode_at(state: &Held, path: &RawPath) -> Result<Option<Inode>> {
    let mut tree = state.tree();
    tree.resolve(path)?.map(|ino| tree.inode(ino)).transpose()
}

impl Past for Workspaces {
    fn record(&self, workspace: &str) -> Result<Reader> {
        self.store.read_record(workspace)
    }

    fn contents(&self, stays: &[Stay], id: Option<ContentId>) -> Result<Option<Vec<u8>>> {
        // A small file's id names its chunk, which any other version may have kept in the store.
        if let Some(ContentId::Sha256(hash)) = id
            && let Ok(bytes) = self.store.chunks().get(&Digest(hash))
        {
            return Ok(Some(bytes));
        }
        // The two differ only if the file was written through another hard link meanwhile.
        for order in [Order::OldestFirst, Order::NewestFirst] {
            let Some((state, Inode { content, .. })) = self.kept(stays, order)? else { break };
            if id.is_none_or(|id| id == content.id()) && content.size <= MAX_BLAMED_BYTES {
                return content.read_all(state.chunks()).map(Some);
            }
        }
        Ok(None)
    }

    fn last_kept(&self, stays: &[Stay]) -> Result<Option<ContentId>> {
        let inode = self.kept(stays, Order::NewestFirst)?.map(|(_, inode)| inode);
        Ok(inode.filter(Inode::is_file).map(|inode| inode.content.id()))
    }
}

impl Workspaces {
    /// The file in the first or the last state of its stays that is kept.
    fn kept(&self, stays: &[Stay], order: Order) -> Result<Option<(Held, Inode)>> {
        let mut stays = Vec::from_iter(stays);
        if order == Order::OldestFirst {
            stays.reverse();
        }
        for Stay { workspace, path, seqs } in stays {
            let listed = self.store.database().read(|db| catalog::by_name_or_id(db, workspace))?;
            let workspace = listed.first().and_then(|listed| self.get(listed.tree).ok());
            if let Some(state) = workspace.and_then(|found| found.kept_among(seqs, order)) {
                let inode = inode_at(&state, path)?.unwrap_or_default();
                return Ok(Some((state, inode)));
            }
        }
        Ok(None)
    }

    pub fn blame(
        &self,
        workspace: &Arc<Workspace>,
        path: RawPath,
        at: Option<&str>,
    ) -> Result<Blamed> {
        let state = workspace.at(at)?;
        let refuse = |why: &str, hint: &str| {
            Error::new(Reason::UnknownPath, format!("{path} {why}")).hint(hint)
        };
        if state.id.is_base() {
            return Err(refuse("has no history in base", "give a snapshot, an event or a time"));
        }
        let missing = || {
            refuse(
                "does not exist",
                "for a file that is gone, give --at REF or see `wardfs log --path`",
            )
        };
        let inode = inode_at(&state, &path)?.ok_or_else(missing)?;
        if !inode.is_file() {
            return Err(refuse("is not a regular file", "`wardfs log --path` shows its history"));
        }
        self.store.checkpoint()?;
        let (id, seq) = (&workspace.identity.id, state.seq);
        if inode.content.size > MAX_BLAMED_BYTES {
            return self.blame_whole(id, path, seq, "it is over 32 MiB");
        }
        let text = inode.content.read_all(state.chunks())?;
        if text.contains(&0) {
            return self.blame_whole(id, path, seq, "it is not text");
        }
        Ok(Blamed::Lines(story::blame(self, id, path, seq, text)?))
    }

    pub fn blame_whole(&self, id: &str, path: RawPath, seq: Seq, why: &str) -> Result<Blamed> {
        Ok(Blamed::Writes { why: why.into(), writes: story::writes(self, id, path, seq)? })
    }
}
