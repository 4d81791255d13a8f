//! A `.git` directory in a merge. `docs/git.md` says what holds.
//!
//! `layout` sorts its paths into parts. `checkout`, `branches`, `logs`, `staging` and `files` each
//! add to a `plan`; `transfer` then brings the objects that the plan names, ahead of all else.

mod advice;
mod branches;
mod checkout;
mod commits;
mod comparison;
mod config;
mod dir;
mod files;
mod index;
mod layout;
mod logs;
mod objects;
mod plan;
mod refs;
mod reftable;
mod repository;
mod scratch;
mod staging;
mod transfer;
mod unconfined;
mod whole;

use std::collections::BTreeMap;

pub use self::comparison::Comparison;
use self::config::Format;
use self::layout::Part;
use self::refs::{HEAD, Target};
use self::repository::{Replica, Repository};
use self::staging::Heads;
pub use self::unconfined::Unconfined;
use super::{Direction, Merge, Source, same};
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::Chunks;

/// Merges the `.git` at `git_dir`, which is a directory or absent on each side. `changed` has the
/// paths at and beneath it where theirs may differ from base, directories too, parents first.
pub fn merge(merge: &mut Merge, git_dir: &RawPath, changed: &[RawPath]) -> Result<()> {
    let mut settled = Vec::<RawPath>::new();
    for (git_dir, changed) in repositories(merge, git_dir, changed)? {
        if !settled.iter().any(|outer| git_dir.is_within(outer))
            && Repository::new(merge, &git_dir, &changed).run()? == Extent::WithSubmodules
        {
            settled.push(git_dir);
        }
    }
    Ok(())
}

/// The files in the index of the checkout at `top`, if that differs between two trees.
pub fn tracked_anew<'a>(
    [before, after]: [&'a mut dyn Source; 2],
    chunks: &'a Chunks,
    top: &RawPath,
) -> Result<Vec<RawPath>> {
    let index = top.join(b".git/index");
    if same(before.get(&index)?.as_ref(), after.get(&index)?.as_ref()) {
        return Ok(Vec::new());
    }
    let mut git_dir = dir::Dir { source: after, chunks, top: &top.join(b".git") };
    let (format, bytes) = (Format::of(&mut git_dir)?, git_dir.read(b"index")?.unwrap_or_default());
    let entries = index::Index::parse(&bytes, format).unwrap_or_default().entries;
    Ok(entries.iter().map(|entry| top.join(&entry.path)).collect())
}

/// Shares out changed paths between a repository and those of its submodules, outermost first.
fn repositories(
    merge: &mut Merge,
    git_dir: &RawPath,
    changed: &[RawPath],
) -> Result<BTreeMap<RawPath, Vec<RawPath>>> {
    let mut found = BTreeMap::<RawPath, Vec<RawPath>>::new();
    for path in changed {
        let (mut owner, mut name) = (git_dir.clone(), RawPath::default());
        for part in path.components().skip(git_dir.components().count()) {
            name.push(part);
            if name.starts_with(b"modules/") {
                let (dir, mut has_head) =
                    (owner.join(&name), found.contains_key(&owner.join(&name)));
                for side in [&mut *merge.base, &mut *merge.ours, &mut *merge.theirs] {
                    has_head = has_head || side.get(&dir.join(HEAD))?.is_some_and(|h| h.is_file());
                }
                if has_head {
                    (owner, name) = (dir, RawPath::default());
                }
            }
        }
        found.entry(owner).or_default().push(name);
    }
    Ok(found)
}

/// How much a repository's merge has dealt with.
#[derive(PartialEq)]
enum Extent {
    Own,
    WithSubmodules,
}

impl Repository<'_, '_> {
    fn run(&mut self) -> Result<Extent> {
        let [base, ours, theirs] =
            self.each(|repository, copy| repository.dir(copy).is_repository())?;
        let format_of = if ours && (!theirs || self.is_root(Replica::Ours)) {
            Replica::Ours
        } else {
            Replica::Theirs
        };
        self.format = Format::of(&mut self.dir(format_of))?;
        if !self.is_chosen() {
            return self.merge_named().map(|()| Extent::Own);
        }
        if base && !theirs {
            return self.remove_all().map(|()| Extent::WithSubmodules);
        }
        if theirs && !ours {
            self.check_links()?;
            if base && !self.is_revived()? {
                return Ok(Extent::WithSubmodules);
            }
            if !self.is_guarded() {
                return self.copy_all().map(|()| Extent::WithSubmodules);
            }
            let mut all = Vec::from_iter(self.dir(Replica::Theirs).walk(b"")?.into_keys());
            all.retain(|name| !name.is_within(b"modules"));
            let mut new = Repository::new(self.merge, self.git_dir, &all);
            (new.format, new.is_new) = (self.format, true);
            return new.lay_out().and_then(|()| new.merge_parts(true)).map(|()| Extent::Own);
        }
        self.merge_parts(theirs).map(|()| Extent::Own)
    }

    /// Naming any of its history chooses all of it; naming a hook or the like chooses only that.
    fn is_chosen(&self) -> bool {
        let is_history =
            |part| matches!(part, Part::Objects | Part::Refs | Part::Index | Part::Operation);
        let named = self.merge.terms.named;
        named.is_empty()
            || named.iter().any(|top| self.git_dir.is_within(top))
            || self.named().any(|name| is_history(Part::of(&name)))
    }

    fn merge_named(&mut self) -> Result<()> {
        let named = Vec::from_iter(self.changed.iter().filter(|name| self.is_named(name)).cloned());
        let mut part = Repository::new(self.merge, self.git_dir, &named);
        part.format = self.format;
        part.merge_parts(false)
    }

    fn merge_parts(&mut self, is_repository: bool) -> Result<()> {
        let first_edit = self.merge.outcome.edits.len();
        let mut parts = BTreeMap::<Part, Vec<&RawPath>>::new();
        for name in self.changed {
            let part =
                if is_repository || self.is_named(name) { Part::of(name) } else { Part::Guarded };
            parts.entry(part).or_default().push(name);
        }
        let mut take = |part| parts.remove(&part).unwrap_or_default();
        let (objects, mut guarded) = (take(Part::Objects), take(Part::Guarded));
        let (refs, index) = (take(Part::Refs), take(Part::Index));
        let has_moved = !refs.is_empty() || !take(Part::Operation).is_empty();
        let has_staged = !index.is_empty() && self.has_staged()?;
        if has_moved || has_staged {
            self.merge_history(&refs, has_staged)?;
        }
        index.into_iter().try_for_each(|name| self.agree(name))?;
        let mut others = [refs, guarded.clone()].concat();
        for (part, names) in parts {
            for name in names {
                if !self.merge_quietly(name, part)? {
                    guarded.push(name);
                    others.push(name);
                }
            }
        }
        if self.is_new && self.dir(Replica::Ours).get(b"config")?.is_none() {
            guarded.retain(|name| ***name != *b"config");
            if !self.seed_config()? {
                self.hold_back(b"config");
            }
        }
        if self.merge.outcome.conflicts.is_empty() {
            self.transfer()?;
            self.write_plan()?;
        }
        self.merge_all_guarded(guarded)?;
        others.sort();
        self.tidy(&others, first_edit)?;
        self.adjust_edits(first_edit);
        self.agree_on_objects(&objects)
    }

    fn merge_history(&mut self, names: &[&RawPath], has_staged: bool) -> Result<()> {
        self.check_links()?;
        self.check_formats()?;
        let (sides, operations) = (self.each(Self::refs)?, self.each(Self::operation)?);
        let ([base, ours, theirs], mut merged) = (sides.each_ref(), sides[1].clone());
        let takes_staged = self.merge_checkout(sides.each_ref(), &operations, &mut merged)?;
        let busy = self.busy_branches(&operations, &merged)?;
        let held_back = self.merge_refs(sides.each_ref(), &busy, &mut merged)?;
        if !self.merge.outcome.conflicts.is_empty() {
            return Ok(());
        }
        let updates = ours.updates_to(&merged);
        for (name, id) in
            updates.iter().filter_map(|(n, new)| Some((n, new.as_ref().and_then(Target::id)?)))
        {
            self.want(id, (name.is_within(b"refs/heads") || **name == *HEAD).then_some("commit"));
        }
        self.plan.boundary.extend(ours.ids().chain(base.ids()).cloned());
        let at = sides.each_ref().map(|refs| refs.resolve(HEAD).cloned());
        let heads = Heads { sides: at, merged: merged.resolve(HEAD).cloned() };
        if has_staged || heads.merged != heads.sides[1] || heads.sides[0] != heads.sides[2] {
            self.merge_index(heads, takes_staged)?;
        }
        if self.format.reftable {
            self.write_reftable(&updates)?;
        } else {
            self.write_refs(&updates)?;
            self.write_logs(ours, theirs, &merged)?;
        }
        self.agree_on_refs(names, &held_back)
    }

    /// The base's objects follow the root's, since `sync` is the command that must find nothing to
    /// do. A pack stays out of it: agreeing would read all of it.
    fn agree_on_objects(&mut self, names: &[&RawPath]) -> Result<()> {
        let packs = self.dir(Replica::Theirs).children(b"objects/pack")?;
        for name in names {
            let is_file = name.components().count() > 2;
            let is_agreed = match self.direction {
                Direction::Apply => !is_file && self.dir(Replica::Theirs).is_dir(name)?,
                Direction::Sync if is_file && name.is_within(b"objects/pack") => {
                    !packs.contains(name)
                }
                _ => true,
            };
            if is_agreed {
                self.agree(name)?;
            }
        }
        Ok(())
    }

    /// Some tools share parts of one repository with another through symlinks.
    fn check_links(&mut self) -> Result<()> {
        for copy in [Replica::Ours, Replica::Theirs] {
            for name in ["HEAD", "objects", "refs", "packed-refs", "logs", "reftable"] {
                if self.dir(copy).get(name.as_bytes())?.is_some_and(|inode| inode.is_symlink()) {
                    return Err(self.unsupported(format!(
                        "its {name} in {} is a symlink",
                        self.name_of(copy)
                    )));
                }
            }
        }
        Ok(())
    }

    fn check_formats(&mut self) -> Result<()> {
        if self.is_new
            || Format::of(&mut self.dir(Replica::Ours))?
                == Format::of(&mut self.dir(Replica::Theirs))?
        {
            return Ok(());
        }
        Err(self
            .unsupported("the two sides differ in their hash function or storage of refs".into()))
    }

    fn unsupported(&self, why: String) -> Error {
        Error::new(Reason::BadRepository, format!("cannot merge {}: {why}", self.git_dir))
            .hint("change that back, list it under `exclude`, or use a new workspace")
    }
}
