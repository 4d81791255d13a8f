//! A repository that one side has made or removed.

use super::layout::Part;
use super::repository::{Replica, Repository};
use crate::api::Side;
use crate::error::Result;
use crate::path::RawPath;

impl Repository<'_, '_> {
    pub fn has_moved_refs(&mut self, copy: Replica) -> Result<bool> {
        Ok(self.refs(Replica::Base)?.targets != self.refs(copy)?.targets)
    }

    /// Whether a side has commits, staged changes or anything else of worth that the base has not.
    fn has_worked(&mut self, copy: Replica) -> Result<bool> {
        if self.has_moved_refs(copy)? {
            return Ok(true);
        }
        let mut names = self.dir(copy).children(b"")?;
        names.retain(|name| Part::of(name) == Part::Guarded);
        for name in names {
            for (name, inode) in self.dir(copy).walk(&name)? {
                let is_refreshed = name.ends_with(b"/index") || Part::of(&name) == Part::Local;
                let base = self.dir(Replica::Base).get(&name)?;
                if !is_refreshed && !base.is_some_and(|base| base.same_data(&inode)) {
                    return Ok(true);
                }
            }
        }
        Ok(self.index(Replica::Base)? != self.index(copy)?)
    }

    /// They have removed the repository. The root's goes only if it is named.
    pub fn remove_all(&mut self) -> Result<()> {
        let ours = self.dir(Replica::Ours).walk(b"")?;
        if self.is_guarded() && !ours.is_empty() && !self.merge.terms.named.contains(self.git_dir) {
            self.hold_back(b"");
            let note = format!("The workspace has removed the repository {}.", self.git_dir);
            self.merge.outcome.notes.push(note);
            return Ok(());
        }
        let [we, they] = self.direction.sides();
        let side = match !ours.is_empty() && self.has_worked(Replica::Ours)? {
            true => {
                self.decide(b"", |_| format!("{we} changes this repository, and {they} removes it"))
            }
            false => Some(Side::Theirs),
        };
        if side == Some(Side::Theirs) {
            // Without HEAD, git no longer takes the rest for a repository.
            let mut names = Vec::from_iter(ours.into_keys().rev());
            names.sort_by_key(|name| **name != *b"HEAD");
            for name in names {
                let path = self.dir(Replica::Ours).path(&name);
                self.merge.write(&path, None)?;
            }
        }
        if side.is_some() {
            for name in self.dir(Replica::Base).walk(b"")?.keys() {
                let path = self.dir(Replica::Base).path(name);
                self.merge.outcome.agreed.push((path, None));
            }
        }
        Ok(())
    }

    /// Whether a repository that our side has removed comes back.
    pub fn is_revived(&mut self) -> Result<bool> {
        let [we, they] = self.direction.sides();
        let reason = |_: &Self| format!("{we} removes this repository, and {they} changes it");
        if !self.has_worked(Replica::Theirs)? {
            return Ok(false);
        }
        let side = self.decide(b"", reason);
        if side == Some(Side::Ours) {
            self.changed.iter().try_for_each(|name| self.agree(name))?;
        }
        Ok(side == Some(Side::Theirs))
    }

    /// Copies a repository to where no guard is needed.
    pub fn copy_all(&mut self) -> Result<()> {
        let mut files = Vec::from_iter(self.dir(Replica::Theirs).walk(b"")?);
        files.sort_by_key(|(name, _)| **name == *b"HEAD");
        for (name, inode) in files {
            let path = self.dir(Replica::Theirs).path(&name);
            let is_there = inode.is_dir() && self.dir(Replica::Ours).is_dir(&name)?;
            if !is_there && !name.ends_with(b".lock") {
                self.merge.write(&path, Some(inode))?;
            }
            self.agree(&name)?;
        }
        Ok(())
    }

    /// Makes the directories without which git finds no repository.
    pub fn lay_out(&mut self) -> Result<()> {
        for name in ["", "objects", "refs"].map(RawPath::from) {
            if !self.dir(Replica::Ours).is_dir(&name)? {
                let dir = self.new_file(Default::default(), false)?.directory_for();
                let path = self.dir(Replica::Ours).path(&name);
                self.merge.write(&path, Some(dir))?;
            }
        }
        Ok(())
    }
}
