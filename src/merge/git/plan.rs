//! What is to change in our copy of a repository, held until the objects that it needs are there.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::Oid;
use super::repository::{Replica, Repository};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Content, Inode, Time};

#[derive(Default)]
pub struct Plan {
    /// None removes the file.
    pub files: BTreeMap<RawPath, Option<Inode>>,
    /// The objects that those files name, with the type that each must have.
    pub wanted: BTreeMap<Oid, Option<&'static str>>,
    /// Objects whose whole history our side has, if it has them.
    pub boundary: Vec<Oid>,
}

impl Repository<'_, '_> {
    /// A file with the owner and permissions that our repository gives its own.
    pub fn new_file(&mut self, content: Content, read_only: bool) -> Result<Inode> {
        let model = match self.dir(Replica::Ours).file(b"HEAD")? {
            None => self.dir(Replica::Theirs).get(b"")?.map(|dir| Inode { mode: 0o644, ..dir }),
            head => head,
        };
        let Inode { mode, uid, gid, .. } = model.unwrap_or_default();
        let mode = libc::S_IFREG | (mode | 0o600) & if read_only { 0o444 } else { 0o666 };
        Ok(Inode { content, allocated: content.size, ..Inode::new(mode, uid, gid, Time::now()) })
    }

    pub fn put(&mut self, name: &[u8], bytes: &[u8]) -> Result<()> {
        let file = self.new_file(Content::put(self.chunks, bytes)?, false)?;
        self.plan.files.insert(RawPath(name.to_vec()), Some(file));
        Ok(())
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<()> {
        if self.dir(Replica::Ours).get(name)?.is_some_and(|inode| !inode.is_dir()) {
            self.plan.files.insert(RawPath(name.to_vec()), None);
        }
        Ok(())
    }

    pub fn want(&mut self, id: &Oid, kind: Option<&'static str>) {
        let wanted = self.plan.wanted.entry(id.clone()).or_default();
        *wanted = wanted.or(kind);
    }

    /// Asks for an object that git can do without. Returns whether our side will have it.
    pub fn want_if_there(&mut self, id: &Oid) -> Result<bool> {
        if self.has(Replica::Ours, id)? {
            return Ok(true);
        }
        let is_there = self.has(Replica::Theirs, id)?;
        if is_there {
            self.want(id, None);
        }
        Ok(is_there)
    }

    /// Goes over the edits that have been handed to the merge, from `first` on.
    pub fn adjust_edits(&mut self, first: usize) {
        let (is_guarded, mut removed) = (self.is_guarded(), BTreeSet::new());
        for edit in self.merge.outcome.edits.iter_mut().skip(first).rev() {
            // A lock would keep its directory from being removed.
            edit.takes_lock &=
                edit.path.split_last().is_none_or(|(dir, _)| !removed.contains(&dir));
            match &mut edit.new {
                // One that is made on the way has whatever mode the agent chose.
                Some(dir) if dir.is_dir() && is_guarded => dir.mode = (dir.mode | 0o700) & !0o002,
                _ if edit.old.as_ref().is_some_and(Inode::is_dir) => {
                    removed.insert(edit.path.clone());
                }
                _ => {}
            }
        }
    }

    /// Hands the files to the merge, in an order that leaves a sound repository after each.
    pub fn write_plan(&mut self) -> Result<()> {
        let mut files = std::mem::take(&mut self.plan.files);
        // A branch `a` may give way to `a/b`, or the reverse. The path then has one edit.
        let written = Vec::from_iter(files.iter().filter(|f| f.1.is_some()).map(|f| f.0.clone()));
        let mut in_the_way = BTreeSet::new();
        for name in &written {
            for dir in name.as_path().ancestors().skip(1) {
                files.remove(&RawPath::from(dir));
            }
            if self.dir(Replica::Ours).is_dir(name)? {
                in_the_way.extend(self.dir(Replica::Ours).walk(name)?.into_keys().skip(1));
            }
        }
        files.extend(in_the_way.into_iter().map(|name| (name, None)));
        let (mut steps, removed): (Vec<_>, Vec<_>) = files.into_iter().partition(|f| f.1.is_some());
        steps.splice(0..0, removed.into_iter().rev());
        steps.sort_by_key(|(name, new)| match &name[..] {
            // Before the loose ref goes, or the packed one would show for a moment.
            b"config" | b"shallow" | b"packed-refs" => 0,
            // A reftable is listed once it is there, and removed once it is no longer listed.
            b"reftable/tables.list" => 2,
            b"index" => 3,
            b"HEAD" => 4,
            _ if new.is_none() && name.is_within(b"reftable") => 5,
            _ => 1,
        });
        for (name, new) in steps {
            let is_locked = name.is_within(b"refs")
                || [&b"config"[..], b"shallow", b"packed-refs", b"index", b"HEAD"]
                    .contains(&&*name)
                || name.ends_with(b"/tables.list");
            let path = self.git_dir.join(&name);
            match is_locked && (new.is_some() || !self.dir(Replica::Ours).is_dir(&name)?) {
                true => self.merge.write_locked(&path, new)?,
                false => self.merge.write(&path, new)?,
            }
        }
        Ok(())
    }
}
