//! One repository in a merge: its three copies, and git's help with them.

use std::path::PathBuf;
use std::rc::Rc;

use super::config::Format;
use super::dir::Dir;
use super::layout::{Part, is_replacement};
use super::objects::{Objects, Oid, holds_objects};
use super::plan::Plan;
use super::scratch::{COPIES, Scratch, WORK, copy_out};
use crate::api::Side;
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Merge};
use crate::path::RawPath;
use crate::store::{Chunks, Inode};

/// A larger pack that seems new is likely to be old history, which `git gc` has rewritten.
const LIKELY_NEW_PACK: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replica {
    Base,
    Ours,
    Theirs,
}

/// Its methods take paths that start in the `.git` directory.
pub struct Repository<'m, 'a> {
    pub merge: &'m mut Merge<'a>,
    pub chunks: &'a Chunks,
    pub direction: Direction,
    pub git_dir: &'m RawPath,
    pub changed: &'m [RawPath],
    pub format: Format,
    /// Our side has no such repository yet, so the base counts as empty.
    pub is_new: bool,
    pub plan: Plan,
    objects: [Option<Objects>; 3],
    scratch: Option<Rc<Scratch>>,
    has_copied_all: bool,
}

impl<'m, 'a> Repository<'m, 'a> {
    pub fn new(merge: &'m mut Merge<'a>, git_dir: &'m RawPath, changed: &'m [RawPath]) -> Self {
        let (chunks, direction) = (merge.terms.chunks, merge.terms.direction);
        let (format, is_new, plan, objects, scratch, has_copied_all) = Default::default();
        Self {
            merge,
            chunks,
            direction,
            git_dir,
            changed,
            format,
            is_new,
            plan,
            objects,
            scratch,
            has_copied_all,
        }
    }

    pub fn dir(&mut self, copy: Replica) -> Dir<'_> {
        let source = match copy {
            Replica::Base => &mut *self.merge.base,
            Replica::Ours => &mut *self.merge.ours,
            Replica::Theirs => &mut *self.merge.theirs,
        };
        Dir { source, chunks: self.chunks, top: self.git_dir }
    }

    /// Reads something of base, ours and theirs.
    pub fn each<T: Default>(
        &mut self,
        mut read: impl FnMut(&mut Self, Replica) -> Result<T>,
    ) -> Result<[T; 3]> {
        let base = if self.is_new { T::default() } else { read(self, Replica::Base)? };
        Ok([base, read(self, Replica::Ours)?, read(self, Replica::Theirs)?])
    }

    pub fn versions(&mut self, name: &[u8]) -> Result<[Option<Inode>; 3]> {
        self.each(|repository, copy| repository.dir(copy).get(name))
    }

    /// Who wins where nothing is worth a conflict. In a sync that is the root: otherwise the next
    /// apply would take back what the user did.
    pub fn favoured(&self) -> Side {
        if self.direction == Direction::Sync { Side::Theirs } else { Side::Ours }
    }

    /// Whether the agent's work is on its way out of the sandbox.
    pub fn is_guarded(&self) -> bool {
        self.direction == Direction::Apply
    }

    pub fn is_root(&self, copy: Replica) -> bool {
        match copy {
            Replica::Base => false,
            Replica::Ours => self.direction.writes_root(),
            Replica::Theirs => self.direction == Direction::Sync,
        }
    }

    /// Where the root has this repository, if it has.
    pub fn on_disk(&self) -> Option<PathBuf> {
        let git_dir = self.merge.terms.root?.as_path().join(self.git_dir.as_path());
        let is_absent = self.is_new && self.is_root(Replica::Ours);
        (!is_absent && git_dir.join("objects").is_dir()).then_some(git_dir)
    }

    fn with_objects<T>(
        &mut self,
        copy: Replica,
        ask: impl FnOnce(&mut Objects, &mut Dir) -> Result<T>,
    ) -> Result<T> {
        let mut objects = match self.objects[copy as usize].take() {
            Some(objects) => objects,
            None => {
                let on_disk = self.on_disk().filter(|_| self.is_root(copy));
                Objects::of(&mut self.dir(copy), on_disk)?
            }
        };
        let answer = ask(&mut objects, &mut self.dir(copy));
        self.objects[copy as usize] = Some(objects);
        answer
    }

    pub fn has(&mut self, copy: Replica, id: &Oid) -> Result<bool> {
        self.with_objects(copy, |objects, dir| objects.has(dir, id))
    }

    /// The agent cannot make the root's repository one that may lack objects.
    pub fn is_partial(&mut self) -> Result<bool> {
        let ask = |repository: &mut Self, copy| {
            repository.with_objects(copy, |objects, _| Ok(objects.is_partial))
        };
        let trusts_them = !self.is_guarded() || self.is_new;
        Ok(ask(self, Replica::Ours)? || trusts_them && ask(self, Replica::Theirs)?)
    }

    pub fn scratch(&mut self) -> Result<Rc<Scratch>> {
        if let Some(scratch) = &self.scratch {
            return Ok(scratch.clone());
        }
        let scratch =
            Scratch::new(self.merge.terms.scratch, self.format, self.on_disk().as_deref());
        let scratch = self.scratch.insert(Rc::new(scratch?)).clone();
        self.copy_objects(&scratch, Replica::Theirs, self.changed, LIKELY_NEW_PACK)?;
        Ok(scratch)
    }

    /// Runs git with the objects that are likely to do, and if that fails, with all there are.
    pub fn ask<T>(&mut self, ask: impl Fn(&mut Self, &Scratch) -> Result<T>) -> Result<T> {
        let scratch = self.scratch()?;
        match ask(self, &scratch) {
            Err(error) if error.reason() == Reason::BadRepository && !self.has_copied_all => {}
            answer => return answer,
        }
        self.has_copied_all = true;
        for copy in [Replica::Theirs, Replica::Ours, Replica::Base] {
            let mut names = Vec::new();
            for dir in self.dir(copy).children(b"objects")? {
                names.extend(self.dir(copy).children(&dir)?);
            }
            self.copy_objects(&scratch, copy, &names, u64::MAX)?;
        }
        ask(self, &scratch)
    }

    /// The output of a git command that needs objects.
    pub fn git(&mut self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.ask(|_, scratch| scratch.git(WORK, args, input))
    }

    pub fn is_ancestor(&mut self, older: &Oid, newer: &Oid) -> Result<bool> {
        let range = format!("{newer}..{older}");
        match self.git(&["rev-list", "--max-count=1", &range], b"") {
            Err(error) if error.reason() == Reason::BadRepository => Ok(false),
            beyond => Ok(beyond?.is_empty()),
        }
    }

    fn copy_objects(
        &mut self,
        scratch: &Scratch,
        copy: Replica,
        names: &[RawPath],
        most_bytes: u64,
    ) -> Result<()> {
        let (on_disk, copies) = (self.on_disk(), scratch.path(COPIES));
        if self.is_root(copy) && on_disk.is_some() {
            return Ok(());
        }
        for name in names.iter().filter(|name| holds_objects(name)) {
            let is_in = |dir: &PathBuf| dir.join(name.as_path()).exists();
            if !on_disk.iter().chain([&copies]).any(is_in)
                && let Some(file) = self.dir(copy).file(name)?
                && (file.size() <= most_bytes || !name.is_within(b"objects/pack"))
            {
                copy_out(self.chunks, file.content, &copies.join(name.as_path()))?;
            }
        }
        Ok(())
    }

    /// What messages call a copy.
    pub fn name_of(&self, copy: Replica) -> &'static str {
        let [ours, theirs] = self.direction.sides();
        match (self.direction, copy) {
            (Direction::Undo, _) | (_, Replica::Base) => "the workspace",
            (Direction::Unapply, _) => "the root",
            (_, Replica::Ours) => ours,
            (_, Replica::Theirs) => theirs,
        }
    }

    pub fn damaged(&self, copy: Replica, how: impl std::fmt::Display) -> Error {
        let cause = format!("{} in {} is damaged: {how}", self.git_dir, self.name_of(copy));
        Error::new(Reason::BadRepository, cause).hint(match self.is_root(copy) {
            true => "repair it; `git fsck` there says more",
            false => "`git fsck` there says more; repair it, roll it back, or name the other paths",
        })
    }

    /// Settles a path: their version becomes its base.
    pub fn agree(&mut self, name: &[u8]) -> Result<()> {
        let path = self.dir(Replica::Theirs).path(name);
        self.merge.agree(&path)
    }

    pub fn hold_back(&mut self, name: &[u8]) {
        let path = self.dir(Replica::Theirs).path(name);
        if self.merge.outcome.held_back.last() != Some(&path) {
            self.merge.outcome.held_back.push(path);
        }
    }

    /// The side that the user has chosen. Without one, this is a conflict.
    pub fn decide(&mut self, name: &[u8], reason: impl FnOnce(&Self) -> String) -> Option<Side> {
        if self.merge.terms.prefer.is_none() {
            let (reason, path) = (reason(self), self.dir(Replica::Ours).path(name));
            self.merge.conflict(&path, reason);
        }
        self.merge.terms.prefer
    }

    /// The paths in this repository that the user has named.
    pub fn named(&self) -> impl Iterator<Item = RawPath> {
        let (top, named) = (self.git_dir.join(b""), self.merge.terms.named.iter());
        named.filter_map(move |path| Some(RawPath(path.strip_prefix(&top[..])?.to_vec())))
    }

    /// Whether the user has named this, or a directory of its kind such as `hooks`.
    pub fn is_named(&self, name: &[u8]) -> bool {
        let name = RawPath(name.to_vec());
        let kind = |path: &RawPath| (Part::of(path), is_replacement(path));
        self.named().any(|named| name.is_within(&named) && kind(&named) == kind(&name))
    }
}
