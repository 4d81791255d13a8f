//! Files whose bytes are being changed: their drafts, and the writes that await their event.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::handles::HandleId;
use super::state::{Commit, State};
use super::watch::{SessionId, Stale};
use crate::audit::{Origin, Payload, kind};
use crate::error::Result;
use crate::store::{
    CHUNK, Content, ContentIs, Demand, Draft, Edit, Effects, Ino, Inode, InodeVersion, Record,
    SharedDraft, Submission, Tree, Unsealed,
};

/// A file that more processes than this write to is sealed early.
const MOST_WRITERS: usize = 64;

/// What one process wrote through one handle.
#[derive(Clone)]
pub struct Tally {
    pub session: Option<SessionId>,
    pub handle: HandleId,
    pub origin: Arc<Origin>,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Edits {
    drafts: HashMap<Ino, SharedDraft>,
    unsealed: BTreeMap<Ino, Vec<Tally>>,
    sweep_at: usize,
    /// A file and its first and last chunk. Overwriting them again replaces nothing more.
    last_overwritten: Option<(Ino, u64, u64)>,
}

impl Edits {
    pub fn is_unsealed(&self, ino: Ino) -> bool {
        self.unsealed.contains_key(&ino)
    }

    pub fn has_unsealed(&self) -> bool {
        !self.unsealed.is_empty()
    }

    pub fn has_writes_through(&self, ino: Ino, handle: HandleId) -> bool {
        self.unsealed.get(&ino).is_some_and(|tallies| tallies.iter().any(|t| t.handle == handle))
    }

    pub fn forget(&mut self, ino: Ino) {
        self.drafts.remove(&ino);
    }
}

impl State {
    /// The file's draft, unless its inode has caught up with it.
    fn pending_draft(&mut self, ino: Ino) -> Option<SharedDraft> {
        let draft = self.edits.drafts.get(&ino)?;
        let settled = if self.edits.is_unsealed(ino) { None } else { draft.lock().settled() };
        let Some(content) = settled else { return Some(draft.clone()) };
        if let Some(node) = self.tree.loaded(ino) {
            node.inode.content = content;
        }
        self.edits.forget(ino);
        None
    }

    pub fn draft(&mut self, ino: Ino) -> Result<SharedDraft> {
        if let Some(draft) = self.pending_draft(ino) {
            return Ok(draft);
        }
        if self.edits.drafts.len() >= self.edits.sweep_at {
            let drafted = Vec::from_iter(self.edits.drafts.keys().copied());
            drafted.into_iter().for_each(|ino| drop(self.pending_draft(ino)));
            self.edits.sweep_at = 256 + 2 * self.edits.drafts.len();
        }
        let draft = Arc::new(Mutex::new(Draft::new(self.tree.node(ino)?.inode.content)));
        self.edits.drafts.insert(ino, draft.clone());
        Ok(draft)
    }

    /// Reads the file as it is now.
    pub fn with_bytes<T>(&mut self, ino: Ino, read: impl FnOnce(&Draft) -> Result<T>) -> Result<T> {
        match self.pending_draft(ino) {
            Some(draft) => read(&draft.lock()),
            None => read(&Draft::new(self.tree.node(ino)?.inode.content)),
        }
    }

    /// A version of an inode that changes anything but its bytes.
    pub fn version(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) -> Result<InodeVersion> {
        let is_pending = self.pending_draft(ino).is_some();
        let content = if is_pending { ContentIs::AsInLastVersion } else { ContentIs::Given };
        let mut inode = self.tree.inode(ino)?;
        change(&mut inode);
        Ok(InodeVersion { ino, inode, content })
    }

    /// The file's content, if that is a version and has been hashed.
    pub fn stored_content(&mut self, ino: Ino) -> Result<Option<Content>> {
        let is_stored = self.pending_draft(ino).is_none();
        Ok(is_stored.then_some(self.tree.node(ino)?.inode.content))
    }

    /// Makes an event name the file's sealed content.
    pub fn name_content(
        &mut self,
        ino: Ino,
        payload: &mut Payload,
        effects: &mut Effects,
    ) -> Result<()> {
        match self.stored_content(ino)? {
            Some(content) => payload.content = Some(content.id()),
            None => effects.names_content_of = Some(ino),
        }
        Ok(())
    }

    /// Journals and applies a write, whose event follows when the file is sealed.
    pub fn write(&mut self, edit: Edit, data: &[u8], demand: Demand, tally: Tally) -> Result<()> {
        self.check_phase(true)?;
        let Edit { ino, size, allocated, time, ref range, .. } = edit;
        let range: Range<u64> = range.clone();
        if self.edits.unsealed.get(&ino).is_some_and(|tallies| tallies.len() >= MOST_WRITERS) {
            self.seal(ino)?;
        }
        let (draft, weighed) = (self.draft(ino)?, self.weigh_file(ino)?);
        let node = self.tree.node(ino)?;
        node.is_preloaded = false;
        let inode = &mut node.inode;
        let record = Record { tree: self.id, edit: Some(edit), transaction: None };
        let origin = &tally.origin;
        self.store.submit(Submission {
            record: &record,
            origin,
            demand,
            data,
            draft: Some(&draft),
        })?;

        // An edit replaces the chunks that it touches; the first append to a version, a branch.
        let overwritten = inode.content.size.min(range.end).saturating_sub(range.start);
        let chunk = Some((ino, range.start / CHUNK as u64, range.end / CHUNK as u64));
        let is_elsewhere =
            overwritten > 0 && std::mem::replace(&mut self.edits.last_overwritten, chunk) != chunk;
        if overwritten > 0 {
            self.store.note_garbage();
        }
        if is_elsewhere || !self.edits.unsealed.contains_key(&ino) {
            let least = if overwritten > 0 { CHUNK } else { CHUNK / 8 };
            self.budget.churn += overwritten.max(least as u64).min(inode.allocated);
        }
        (inode.content.size, inode.allocated) = (size, allocated);
        (inode.mtime, inode.ctime) = (time, time);
        self.recount(weighed);
        self.watchers.tell_others(tally.session, &Stale::Pages(ino, Some(range)));
        tally.session.inspect(|&session| self.lookups.note_change(session, ino));
        let tallies = self.edits.unsealed.entry(ino).or_default();
        match tallies.iter_mut().find(|t| t.handle == tally.handle && t.origin == tally.origin) {
            Some(sum) => sum.bytes += tally.bytes,
            None => tallies.push(tally),
        }
        Ok(())
    }

    /// Gives the file's writes their events, and their result a version.
    pub fn seal(&mut self, ino: Ino) -> Result<()> {
        while let Some(tally) = self.edits.unsealed.get(&ino).and_then(|all| all.first()).cloned() {
            let payload = Payload::at(self.tree.path(ino)?);
            self.commit_write(ino, &tally, payload)?;
            let tallies = self.edits.unsealed.entry(ino).or_default();
            tallies.remove(0);
            if tallies.is_empty() {
                self.edits.unsealed.remove(&ino);
                self.drop_uses(ino, 0);
            }
        }
        Ok(())
    }

    pub fn seal_all(&mut self) -> Result<()> {
        Vec::from_iter(self.edits.unsealed.keys().copied())
            .into_iter()
            .try_for_each(|ino| self.seal(ino))
    }

    /// Seals what a daemon acknowledged before it died.
    pub fn seal_recovered(&mut self, ino: Ino, file: Unsealed) -> Result<()> {
        let inode = &mut self.tree.node(ino)?.inode;
        (inode.content, inode.allocated) = (file.content, file.allocated);
        if let Some(time) = file.time {
            (inode.mtime, inode.ctime) = (time, time);
        }
        let path = (inode.nlink > 0).then(|| self.tree.path(ino)).transpose()?;
        for (origin, bytes) in file.writers {
            let tally = Tally { session: None, handle: HandleId::default(), origin, bytes };
            let payload = Payload { path: path.clone(), ..Payload::default() };
            self.commit_write(ino, &tally, payload.with("recovered", true))?;
            // Without a name it is dropped at once, and must not be loaded before it is stored.
            self.store.drain()?;
        }
        Ok(())
    }

    fn commit_write(&mut self, ino: Ino, tally: &Tally, payload: Payload) -> Result<()> {
        let inode = self.tree.inode(ino)?;
        let payload = Payload { bytes: Some(tally.bytes), ..payload };
        let payload =
            payload.with_some(self.scratch.mark_of(ino), (inode.nlink == 0).then_some(true));
        let mut commit = Commit::new(kind::WRITE, payload, &tally.origin);
        commit.effects.inodes.push(InodeVersion { ino, inode, content: ContentIs::AsEdited });
        (commit.effects.names_content_of, commit.session) = (Some(ino), tally.session);
        self.commit(commit).map(drop)
    }
}
