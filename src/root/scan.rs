//! Finds, by `stat` alone, the paths at which a root may differ from base.
//!
//! A directory whose entries have the same fingerprint as when it last matched base is not
//! compared again, so an unchanged root costs its `stat` calls and no query.

use std::fs::File;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use nix::dir::{Entry, Type};
use nix::sys::stat::FileStat;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Pool, Root, Skipped, check_depth, read, reading};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Digest, Frozen, Ino, Inode, Name, Time, Tree};
use crate::view::Patterns;

type Short = [u8; 16];

/// The directories that match one edition of base: by the hash of each path, its fingerprint.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Clean {
    pub edition: u64,
    prints: HashMap<Short, Short>,
}

impl Clean {
    /// Says that base has changed at this path.
    pub fn doubt(&mut self, path: &RawPath) {
        self.prints.remove(&key(path));
        path.split_last().map(|(dir, _)| self.prints.remove(&key(&dir)));
    }

    /// For a change that may also have made the directories above it.
    pub fn doubt_with_ancestors(&mut self, path: &RawPath) {
        for dir in path.as_path().ancestors() {
            self.prints.remove(&key(&dir.into()));
        }
    }
}

#[derive(Default)]
pub struct Scan {
    pub changed: Vec<RawPath>,
    clean: Clean,
    /// The directories that will be clean once their changes are settled.
    unsettled: Vec<(Short, Short)>,
}

impl Scan {
    /// What is clean after a merge that settled these paths.
    pub fn clean_after(mut self, agreed: &[(RawPath, Option<Inode>)]) -> Clean {
        let agreed = HashSet::from_iter(agreed.iter().map(|(path, _)| path));
        agreed.iter().for_each(|path| self.clean.doubt(path));
        self.clean.prints.extend(self.unsettled);
        let left = self.changed.iter().filter(|path| !agreed.contains(path));
        left.for_each(|path| self.clean.doubt(path));
        self.clean
    }
}

struct Job {
    parent: Arc<File>,
    path: RawPath,
    is_in_base: bool,
}

struct Scanner<'a> {
    root: &'a RawPath,
    base: Frozen<'a>,
    skipped: &'a Skipped,
    exclude: &'a Patterns,
    known: &'a Clean,
    found: Mutex<Scan>,
}

pub fn scan(root: &Root, base: Frozen, exclude: &Patterns, known: &Clean) -> Result<Scan> {
    let (skipped, found) = (&root.skipped, Mutex::default());
    let scanner = Scanner { root: root.path, base, skipped, exclude, known, found };
    let parent = Arc::new(root.top.try_clone()?);
    let pool = Pool::new(Job { parent, path: RawPath::default(), is_in_base: true });
    pool.run(
        |job, buffer| reading(scanner.root, &job.path, scanner.visit(&job, buffer)),
        || Ok(()),
    )?;
    Ok(scanner.found.into_inner())
}

fn shorten(hash: [u8; 32]) -> Short {
    std::array::from_fn(|index| hash[index])
}

fn key(path: &RawPath) -> Short {
    shorten(Digest::of(path).0)
}

/// A directory's entries, by inode number.
type Entries = Vec<(Entry, FileStat)>;

/// `None` if an entry could still change without changing it.
fn fingerprint(dir: &Inode, entries: &Entries, now: Time, bytes: &mut Vec<u8>) -> Option<Short> {
    bytes.clear();
    bytes.extend(postcard::to_vec(dir.xattrs()).ok()?);
    for (entry, stat) in entries {
        bytes.extend(entry.file_name().to_bytes_with_nul());
        bytes.extend(stat.st_mode.to_le_bytes());
        if !read::is_dir(stat) {
            (!read::is_fresh(stat, now)).then_some(())?;
            let marks = [
                stat.st_size,
                stat.st_mtime,
                stat.st_mtime_nsec,
                stat.st_ctime,
                stat.st_ctime_nsec,
            ];
            bytes.extend(marks.map(i64::to_le_bytes).as_flattened());
        }
    }
    Some(shorten(Digest::of(bytes).0))
}

/// Git never changes a loose object, so their names say enough. `None` for any other directory.
fn fingerprint_of_objects(dir: &RawPath, listed: &[Entry], bytes: &mut Vec<u8>) -> Option<Short> {
    let (above, name) = dir.split_last()?;
    (name.len() == 2 && above.as_path().ends_with(".git/objects")).then_some(())?;
    bytes.clear();
    for entry in listed {
        (entry.file_type() == Some(Type::File)).then_some(())?;
        bytes.extend(entry.file_name().to_bytes_with_nul());
        bytes.extend(entry.ino().to_le_bytes());
    }
    Some(shorten(Digest::of(bytes).0))
}

impl Scanner<'_> {
    fn entries(&self, dir: &File, dir_path: &RawPath, listed: Vec<Entry>) -> Result<Entries> {
        let (mut entries, mut path) = (Vec::new(), dir_path.clone());
        for entry in listed {
            let name = entry.file_name().to_bytes();
            path.0.truncate(dir_path.len());
            path.push(name);
            if !self.skipped.has(&path)
                && let Some(stat) = read::stat(dir, name)?
                && !self.exclude.matches(&path, read::is_dir(&stat))
            {
                entries.push((entry, stat));
            }
        }
        Ok(entries)
    }

    fn visit(&self, job: &Job, buffer: &mut Vec<u8>) -> Result<Vec<Job>> {
        check_depth(self.root, &job.path)?;
        let name = job.path.components().next_back().unwrap_or(b".");
        // One that has just gone is left to the next scan, and its parent's entry then differs.
        let Some(dir) = read::open_dir(&job.parent, name)? else { return Ok(Vec::new()) };
        let (now, key, listed) = (Time::now(), key(&job.path), super::entries_in(&dir)?);
        let known = self.known.prints.get(&key).filter(|_| job.is_in_base);
        let by_names = fingerprint_of_objects(&job.path, &listed, buffer);
        if let Some(print) = by_names.filter(|print| known == Some(print)) {
            self.found.lock().clean.prints.insert(key, print);
            return Ok(Vec::new());
        }
        let entries = self.entries(&dir, &job.path, listed)?;
        let own = read::attributes(&dir)?.1;
        let print = by_names.or_else(|| fingerprint(&own, &entries, now, buffer));
        let is_clean = print.is_some() && known == print.as_ref();
        let (mut changed, mut new_dirs) = (Vec::new(), HashSet::default());
        if !is_clean {
            self.compare(job, &own, &entries, &mut changed, &mut new_dirs)?;
        }
        let mut found = self.found.lock();
        match changed.is_empty() {
            true => found.clean.prints.extend(print.map(|print| (key, print))),
            false => found.unsettled.extend(print.map(|print| (key, print))),
        }
        found.changed.append(&mut changed);
        drop(found);
        let (parent, dirs) = (Arc::new(dir), entries.iter().filter(|(_, stat)| read::is_dir(stat)));
        let dirs = dirs.map(|(entry, _)| entry.file_name().to_bytes());
        let job = |name: &[u8]| Job {
            parent: parent.clone(),
            path: job.path.join(name),
            is_in_base: !new_dirs.contains(name),
        };
        Ok(dirs.map(job).collect())
    }

    fn compare(
        &self,
        job: &Job,
        own: &Inode,
        entries: &Entries,
        changed: &mut Vec<RawPath>,
        new_dirs: &mut HashSet<Name>,
    ) -> Result<()> {
        let mut base = self.base;
        let dir = job.is_in_base.then(|| base.resolve(&job.path)).transpose()?.flatten();
        if let Some(dir) = dir.filter(|_| !job.path.is_empty())
            && base.inode(dir)?.xattrs() != own.xattrs()
        {
            changed.push(job.path.clone());
        }
        let listed = dir.map(|dir| base.list(dir)).transpose()?.into_iter().flatten();
        let mut before = HashMap::from_iter(listed.map(|(name, ino, inode)| (name, (ino, inode))));
        let mut gone = Vec::new();
        for (entry, stat) in entries {
            let name = entry.file_name().to_bytes();
            let (path, was) = (job.path.join(name), before.remove(name));
            let was_dir = was.as_ref().is_some_and(|(_, inode)| inode.is_dir());
            match was {
                Some((_, was)) if was_dir && was.mode == stat.st_mode => {}
                Some((_, was)) if read::is_unchanged(stat, &was) => {}
                Some((ino, was)) if was_dir && !read::is_dir(stat) => gone.push((path, ino, was)),
                _ => changed.push(path),
            }
            new_dirs.extend((read::is_dir(stat) && !was_dir).then(|| name.into()));
        }
        gone.extend(before.into_iter().map(|(name, (ino, was))| (job.path.join(&name), ino, was)));
        self.list_gone(gone, changed)
    }

    fn list_gone(
        &self,
        mut gone: Vec<(RawPath, Ino, Inode)>,
        changed: &mut Vec<RawPath>,
    ) -> Result<()> {
        while let Some((path, ino, was)) = gone.pop() {
            if self.skipped.has(&path) || self.exclude.matches(&path, was.is_dir()) {
                continue;
            }
            if was.is_dir() {
                let beneath = self.base.list(ino)?.into_iter();
                gone.extend(beneath.map(|(name, ino, was)| (path.join(&name), ino, was)));
            }
            changed.push(path);
        }
        Ok(())
    }
}
