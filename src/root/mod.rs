//! The user's plain directory: reading it, finding what changed in it, and writing to it.

mod intent;
pub mod links;
mod pool;
pub mod read;
mod scan;
mod write;

use std::collections::BTreeSet;
use std::fs::File;
use std::rc::Rc;

use foldhash::HashMap;
use nix::dir::{Dir, Entry};

pub use self::intent::Intent;
pub use self::pool::Pool;
pub use self::scan::{Clean, scan};
pub use self::write::Overtaken;

use crate::error::{Context, Error, Reason, Result};
use crate::git::OutsideRepository;
use crate::merge::{Source, Stored};
use crate::mounts;
use crate::path::RawPath;
use crate::store::{Frozen, Inode, MAX_DEPTH, Name, Store, TreeId};

/// What the names of an apply's temporary files begin with.
const TEMPORARY: &str = ".wardfs-apply-";

pub struct Root<'a> {
    store: &'a Store,
    tree: TreeId,
    pub path: &'a RawPath,
    top: Rc<File>,
    /// The open directories on the way to the last one that was used.
    way: Vec<(Name, Rc<File>)>,
    pub skipped: Skipped,
    /// Spares reading a file whose times say that it is as base has it.
    base: Stored<'a>,
    seen: HashMap<RawPath, Option<Inode>>,
    buffer: Vec<u8>,
}

/// What in a root is never read, by path, each with the reason.
#[derive(Clone)]
pub struct Skipped(pub HashMap<RawPath, String>);

impl Skipped {
    /// Even a `stat` of the store's own mounts could hang.
    pub fn find(store: &Store, root: &RawPath) -> Result<Self> {
        let (mounts, source) = (mounts::list()?, mounts::source(store.home())?);
        let home = RawPath::from(&store.home().dir().canonicalize()?);
        let own = mounts.iter().filter(|mount| mount.source == source).map(|mount| &mount.path);
        if let Some(holder) = own.chain([&home]).find(|holder| root.is_within(holder)) {
            let cause =
                format!("{root} is inside {holder}, which is this store or one of its mounts");
            return Err(
                Error::new(Reason::BadUsage, cause).hint("`wardfs export` makes a plain copy")
            );
        }
        let paths = mounts.iter().map(|mount| &mount.path).chain([&home]);
        let paths = paths.filter_map(|path| path.as_path().strip_prefix(root.as_path()).ok());
        let with_reason = |path: RawPath| {
            let reason = format!("{path} was not imported: it is another mount, or the store");
            (path, reason)
        };
        let paths = paths.map(RawPath::from).filter(|path| !path.is_empty());
        let mut skipped = HashMap::from_iter(paths.map(with_reason));
        if let Some(outside) = OutsideRepository::of(root.as_path()) {
            let (what, instead) = outside.describe();
            let reason = format!("{what}, so .git was not imported; for git, {instead}");
            skipped.insert(".git".into(), reason);
        }
        Ok(Self(skipped))
    }

    pub fn has(&self, path: &RawPath) -> bool {
        let is_temporary = |name: &[u8]| name.starts_with(TEMPORARY.as_bytes());
        self.0.contains_key(path) || path.components().next_back().is_some_and(is_temporary)
    }

    pub fn covers(&self, path: &RawPath) -> bool {
        path.as_path().ancestors().any(|above| self.has(&above.into()))
    }
}

pub fn open_top(root: &RawPath) -> Result<File> {
    File::open(root.as_path()).map_err(|error| {
        Error::new(Reason::Io, format!("cannot read the root {root}: {error}"))
            .hint("put it back, or copy the work out with `wardfs export DIR`")
    })
}

/// Names only the top of a path that is too deep, since the whole would fill a screen.
pub fn check_depth(root: &RawPath, dir: &RawPath) -> Result<()> {
    if dir.components().count() <= MAX_DEPTH {
        return Ok(());
    }
    let mut top = root.clone();
    dir.components().take(4).for_each(|name| top.push(name));
    let cause = format!("cannot import {top}: directories nest more than {MAX_DEPTH} deep");
    Err(Error::new(Reason::BadUsage, cause).hint("list it under `exclude`"))
}

/// Names the path in an error from reading it.
pub fn reading<T>(root: &RawPath, path: &RawPath, read: Result<T>) -> Result<T> {
    read.context(|| format!("cannot read {}", root.join(path))).map_err(|error| {
        match error.reason() {
            Reason::Io => error.hint("make it readable, or list it under `exclude`"),
            _ => error,
        }
    })
}

fn entries_in(dir: &File) -> Result<Vec<Entry>> {
    // The iterator rewinds the shared offset when it is dropped.
    let mut entries =
        Dir::from_fd(dir.try_clone()?.into())?.iter().collect::<Result<Vec<_>, _>>()?;
    entries.retain(|entry| !matches!(entry.file_name().to_bytes(), b"." | b".."));
    // Neighbouring numbers are neighbours on disk, and in the kernel's memory.
    entries.sort_by_key(Entry::ino);
    Ok(entries)
}

impl<'a> Root<'a> {
    pub fn open(store: &'a Store, path: &'a RawPath, base: Frozen<'a>) -> Result<Self> {
        let (skipped, top) = (Skipped::find(store, path)?, Rc::new(open_top(path)?));
        let (way, seen, buffer) = Default::default();
        Ok(Self {
            store,
            tree: base.tree,
            path,
            top,
            way,
            skipped,
            base: Stored::new(base),
            seen,
            buffer,
        })
    }

    /// `None` unless the path leads through directories alone.
    fn dir(&mut self, path: &RawPath) -> Result<Option<Rc<File>>> {
        let (mut at, mut so_far) = (self.top.clone(), RawPath::default());
        for (depth, name) in path.components().enumerate() {
            so_far.push(name);
            if self.way.get(depth).is_none_or(|(known, _)| **known != *name) {
                self.way.truncate(depth);
                self.check_is_read(&so_far)?;
                let Some(dir) = read::open_dir(&at, name)? else { return Ok(None) };
                self.way.push((name.into(), Rc::new(dir)));
            }
            at = self.way[depth].1.clone();
        }
        Ok(Some(at))
    }

    fn check_is_read(&self, path: &RawPath) -> Result<()> {
        self.skipped
            .0
            .get(path)
            .map_or(Ok(()), |why| Err(Error::new(Reason::BadUsage, why.clone())))
    }

    /// What a path holds at this moment. A file that is still `known` is not read.
    fn read(&mut self, path: &RawPath, known: Option<Inode>) -> Result<Option<Inode>> {
        let Some((dir, name)) = path.split_last() else {
            return Ok(Some(read::attributes(&self.top)?.1));
        };
        self.check_is_read(path)?;
        let Some(dir) = self.dir(&dir)? else { return Ok(None) };
        let Some(stat) = read::stat(&dir, name)? else { return Ok(None) };
        let nlink = stat.st_nlink.try_into().unwrap_or(u32::MAX);
        if let Some(known) = known.as_ref().filter(|known| read::is_unchanged(&stat, known)) {
            return Ok(Some(Inode { nlink, ..known.clone() }));
        } else if read::is_dir(&stat) {
            return read::open_dir(&dir, name)?
                .map(|dir| Ok(read::attributes(&dir)?.1))
                .transpose();
        }
        let Some(read::Found { stat, mut inode, file }) = read::open(&dir, name, false)? else {
            return Ok(None);
        };
        if let Some(file) = file {
            (inode.content, inode.allocated) =
                read::content((self.store, self.tree), &file, &stat, &mut self.buffer, |_| Ok(()))?;
            self.store.note_garbage();
        } else if known.is_none_or(|known| known.target() != inode.target())
            && let Some(target) = links::relative_target(self.path, path, inode.target())
        {
            inode.edit_extra(|extra| extra.target = target);
        }
        Ok(Some(Inode { nlink, ..inode }))
    }
}

impl Source for Root<'_> {
    fn get(&mut self, path: &RawPath) -> Result<Option<Inode>> {
        if let Some(seen) = self.seen.get(path) {
            return Ok(seen.clone());
        }
        let known = self.base.get(path)?;
        let inode = reading(self.path, path, self.read(path, known))?;
        self.seen.insert(path.clone(), inode.clone());
        Ok(inode)
    }

    fn names(&mut self, dir: &RawPath) -> Result<Vec<Name>> {
        let entries = self.dir(dir).and_then(|dir| dir.map(|dir| entries_in(&dir)).transpose());
        let entries = reading(self.path, dir, entries)?.into_iter().flatten();
        let names = entries.map(|entry| Name::from(entry.file_name().to_bytes()));
        let names =
            BTreeSet::from_iter(names.filter(|name| !name.starts_with(TEMPORARY.as_bytes())));
        Ok(Vec::from_iter(names))
    }

    fn identity(&mut self, path: &RawPath) -> Result<Option<u64>> {
        let Some((dir, name)) = path.split_last() else { return Ok(None) };
        let stat = self.dir(&dir)?.map(|dir| read::stat(&dir, name)).transpose()?.flatten();
        Ok(stat.map(|stat| stat.st_ino ^ stat.st_dev.rotate_right(24)))
    }
}
