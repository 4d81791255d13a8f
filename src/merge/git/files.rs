//! The files of a `.git` directory that are merged one by one.

use std::collections::BTreeMap;

use super::config::is_inert;
use super::index::Index;
use super::layout::Part;
use super::objects::Oid;
use super::repository::{Replica, Repository};
use crate::api::Side;
use crate::error::Result;
use crate::merge::same;
use crate::path::RawPath;
use crate::sha256::Sha256;
use crate::store::{CHUNK, Content, Inode};

/// A larger file is not searched for the ids of objects.
const MAX_SEARCHED: u64 = 128 << 20;

impl Repository<'_, '_> {
    /// Plans a path of a part that never conflicts. Returns false if it is to be guarded instead.
    pub fn merge_quietly(&mut self, name: &RawPath, part: Part) -> Result<bool> {
        if part == Part::Local && self.is_guarded() {
            return Ok(true);
        }
        let [base, ours, theirs] = self.versions(name)?;
        if [&base, &ours, &theirs].into_iter().flatten().any(Inode::is_dir) {
            return Ok(false);
        }
        let is_unchanged = same(base.as_ref(), ours.as_ref());
        let is_wanted = match part {
            // A lock that was imported goes once its owner has let go.
            Part::Local => theirs.is_none() && is_unchanged && name.ends_with(b".lock"),
            Part::Lfs => ours.is_none(),
            _ => is_unchanged || self.favoured() == Side::Theirs || self.is_named(name),
        };
        if is_wanted
            && !same(ours.as_ref(), theirs.as_ref())
            && !same(base.as_ref(), theirs.as_ref())
        {
            if self.is_guarded()
                && !self.is_named(name)
                && !self.is_harmless(name, part, &theirs)?
            {
                return Ok(false);
            }
            self.take(name, theirs)?;
        }
        self.agree(name)?;
        Ok(true)
    }

    fn is_harmless(&mut self, name: &RawPath, part: Part, file: &Option<Inode>) -> Result<bool> {
        for dir in name.as_path().ancestors().skip(1) {
            if self
                .dir(Replica::Ours)
                .get(&RawPath::from(dir))?
                .is_some_and(|inode| !inode.is_dir())
            {
                return Ok(false);
            }
        }
        match (part, file) {
            (Part::Lfs, Some(file)) if file.is_file() => {
                let mut hash = Sha256::new();
                for offset in (0..file.size()).step_by(CHUNK) {
                    let mut piece = vec![0; (file.size() - offset).min(CHUNK as u64) as usize];
                    file.content.fill(self.chunks, offset, &mut piece)?;
                    hash.update(piece);
                }
                Ok(name.ends_with(format!("/{}", hex::encode(hash.finalize())).as_bytes()))
            }
            _ => Ok(part == Part::Inert && file.as_ref().is_none_or(Inode::is_file)),
        }
    }

    /// Plans to copy their file, with the objects that it names.
    pub fn take(&mut self, name: &RawPath, file: Option<Inode>) -> Result<()> {
        if Part::of(name) != Part::Lfs && file.as_ref().is_some_and(|f| f.size() <= MAX_SEARCHED) {
            let known = foldhash::HashSet::from_iter(self.ids_in(Replica::Ours, name)?);
            for id in self.ids_in(Replica::Theirs, name)?.iter().filter(|id| !known.contains(id)) {
                self.want_if_there(id)?;
            }
        }
        self.plan.files.insert(name.clone(), file);
        Ok(())
    }

    fn ids_in(&mut self, copy: Replica, name: &RawPath) -> Result<Vec<Oid>> {
        let bytes = self.dir(copy).read(name)?.unwrap_or_default();
        Ok(match Index::parse(&bytes, self.format) {
            Some(index) => index.entries.into_iter().map(|entry| entry.id).collect(),
            None => Oid::all_in(&bytes, self.format).collect(),
        })
    }

    /// Merges paths as any others, unless they would reach the root unnamed. Directories are left
    /// to [`tidy`](Self::tidy).
    pub fn merge_all_guarded(&mut self, mut names: Vec<&RawPath>) -> Result<()> {
        names.sort_by(|a, b| a.components().cmp(b.components()));
        let mut replaced: Option<&RawPath> = None;
        for name in names {
            if replaced.is_some_and(|top| name.is_within(top)) {
                self.agree(name)?;
            } else if self.merge_guarded(name)? {
                replaced = Some(name);
            }
        }
        Ok(())
    }

    /// Returns whether that has settled all beneath the path too.
    fn merge_guarded(&mut self, name: &RawPath) -> Result<bool> {
        let [base, ours, theirs] = self.versions(name)?;
        let is_leaf = |side: &Option<Inode>| side.as_ref().is_some_and(|inode| !inode.is_dir());
        let has_dir = [&base, &ours, &theirs].into_iter().flatten().any(Inode::is_dir);
        if !is_leaf(&base) && !is_leaf(&theirs) {
            return Ok(false);
        }
        if same(base.as_ref(), theirs.as_ref()) || same(ours.as_ref(), theirs.as_ref()) {
            return self.agree(name).map(|()| false);
        }
        if self.is_guarded() && !self.is_named(name) {
            self.hold_back(name);
            return Ok(false);
        }
        if has_dir {
            return self.replace(name, [base, ours, theirs]);
        }
        if **name == *b"config" && self.merge_config()? {
            return self.agree(name).map(|()| false);
        }
        let planned = self.merge.outcome.edits.len();
        self.merge.leaf(&self.git_dir.join(name))?;
        if let Some(edit) = self.merge.outcome.edits.iter_mut().skip(planned).last() {
            edit.takes_lock = name.starts_with(b"config");
        }
        Ok(false)
    }

    /// Merges a path that is a directory on one side and not on another, such as a linked `hooks`.
    fn replace(
        &mut self,
        name: &RawPath,
        [base, ours, theirs]: [Option<Inode>; 3],
    ) -> Result<bool> {
        let mut contents = self.dir(Replica::Ours).walk(name)?;
        let mut is_unchanged = same(base.as_ref(), ours.as_ref());
        for (inner, inode) in &contents {
            is_unchanged &= same(self.dir(Replica::Base).get(inner)?.as_ref(), Some(inode));
        }
        let reason = |repository: &Self| repository.merge.describe_clash(&base, &ours, &theirs);
        match if is_unchanged { Some(Side::Theirs) } else { self.decide(name, reason) } {
            None | Some(Side::Ours) => self.agree(name).map(|()| true),
            Some(Side::Theirs) => {
                contents.remove(name);
                for inner in contents.keys().rev() {
                    self.merge.write(&self.git_dir.join(inner), None)?;
                }
                let has_contents = theirs.as_ref().is_some_and(Inode::is_dir);
                self.merge.write(&self.git_dir.join(name), theirs)?;
                self.agree(name).map(|()| !has_contents)
            }
        }
    }

    /// Git adds sections at the end, where two sides' additions would count as overlapping.
    fn merge_config(&mut self) -> Result<bool> {
        let [base, ours, theirs] = self.each(|r, copy| r.dir(copy).read(b"config"))?;
        let (Some(ours), Some(theirs)) = (ours, theirs) else { return Ok(false) };
        let Some(base) = base.filter(|base| *base != ours && base.ends_with(b"\n")) else {
            return Ok(false);
        };
        // Settings with no heading belong to the base's last section, so they come first.
        let text = match [&ours, &theirs].map(|text| text.strip_prefix(&base[..])) {
            [Some(end @ [b'[', ..]), Some([.., b'\n'])] => [&theirs[..], end].concat(),
            [Some([.., b'\n']), Some(end @ [b'[', ..])] => [&ours[..], end].concat(),
            _ => return Ok(false),
        };
        let file = self.new_file(Content::put(self.chunks, &text)?, false)?;
        self.merge.write_locked(&self.git_dir.join(b"config"), Some(file))?;
        Ok(true)
    }

    /// Gives a new repository in the root a configuration. Returns whether it is all of theirs.
    pub fn seed_config(&mut self) -> Result<bool> {
        let theirs = self.dir(Replica::Theirs).read(b"config")?;
        let theirs = theirs.filter(|text| is_inert(text) || self.is_named(b"config"));
        let is_whole = theirs.is_some();
        self.put(b"config", &theirs.unwrap_or(self.format.config().into_bytes()))?;
        let seeded = self.plan.files.get(&"config".into()).cloned().flatten();
        self.merge.outcome.agreed.push((self.git_dir.join(b"config"), seeded));
        Ok(is_whole)
    }

    /// Removes the directories that they have removed, once they are empty, and settles all.
    pub fn tidy(&mut self, names: &[&RawPath], first_edit: usize) -> Result<()> {
        let edits = self.merge.outcome.edits.iter().skip(first_edit);
        let mut stays =
            BTreeMap::from_iter(edits.map(|edit| (edit.path.clone(), edit.new.is_some())));
        for name in names.iter().rev() {
            let [base, ours, theirs] = self.versions(name)?;
            let path = self.git_dir.join(name);
            let is_dir = |side: &Option<Inode>| side.as_ref().is_some_and(Inode::is_dir);
            if is_dir(&theirs) && base.is_none() {
                self.agree(name)?;
            } else if is_dir(&base) && theirs.is_none() {
                let is_within = |other: &RawPath| other.is_within(&path);
                let beneath =
                    stays.range(path.join(b"")..).take_while(|(other, _)| is_within(other));
                let is_needed = beneath.into_iter().any(|(_, stays)| *stays);
                let children = self.dir(Replica::Ours).children(name)?;
                let goes = |child: &RawPath| stays.get(&self.git_dir.join(child)) == Some(&false);
                if is_dir(&ours)
                    && !is_needed
                    && !stays.contains_key(&path)
                    && children.iter().all(goes)
                    && (name.components().count() > 1 || Part::of(name) != Part::Refs)
                {
                    self.merge.write(&path, None)?;
                    stays.insert(path.clone(), false);
                }
                if !self.merge.outcome.held_back.iter().any(is_within) {
                    self.agree(name)?;
                }
            }
        }
        Ok(())
    }
}
