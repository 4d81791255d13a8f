//! Which paths git ignores in one state of a workspace, by the rules in that state.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{Stored, git};
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Chunks, Frozen, Inode, Tree};

/// A larger file of rules is not read, so its paths are shown.
const MAX_RULES_BYTES: u64 = 1 << 20;

/// The rules in force in a directory.
#[derive(Clone)]
enum Rules {
    OutsideRepository,
    /// The directory itself is ignored, and so is all in it.
    All,
    /// Outermost first, each with the directory that it is relative to.
    Files(Vec<Rc<(RawPath, Gitignore)>>),
}

impl Rules {
    fn ignore(&self, path: &RawPath, is_dir: bool) -> bool {
        let Self::Files(files) = self else { return matches!(self, Self::All) };
        let verdicts = files.iter().rev().filter_map(|file| {
            Some(file.1.matched(path.as_path().strip_prefix(file.0.as_path()).ok()?, is_dir))
        });
        verdicts.into_iter().find(|verdict| !verdict.is_none()).is_some_and(|v| v.is_ignore())
    }
}

pub struct Ignored<'a> {
    tree: Frozen<'a>,
    chunks: &'a Chunks,
    by_directory: HashMap<RawPath, Rules>,
    /// The tops of the checkouts that were entered.
    checkouts: Vec<RawPath>,
}

impl<'a> Ignored<'a> {
    pub fn new(tree: Frozen<'a>, chunks: &'a Chunks) -> Self {
        Self { tree, chunks, by_directory: HashMap::default(), checkouts: Vec::new() }
    }

    pub fn has(&mut self, path: &RawPath, is_dir: bool) -> Result<bool> {
        let (mut dir, mut rules) = (RawPath::default(), Rules::OutsideRepository);
        for name in path.components() {
            if !self.by_directory.contains_key(&dir) {
                let inner = self.enter(rules, &dir)?;
                self.by_directory.insert(dir.clone(), inner);
            }
            rules = self.by_directory[&dir].clone();
            dir.push(name);
        }
        Ok(rules.ignore(path, is_dir))
    }

    /// Of some changes from this state to a later one, those that git ignores and nobody named.
    ///
    /// A file that was there before must be ignored in both states and untracked, so that adding a
    /// line to `.gitignore` cannot hide a change to it. Nor is a file ignored once git has added it.
    pub fn shared_with<'p>(
        mut self,
        mut later: Self,
        changes: impl Iterator<Item = (&'p RawPath, [Option<&'p Inode>; 2])>,
        named: &[RawPath],
        root: Option<&RawPath>,
    ) -> Result<BTreeSet<RawPath>> {
        let mut named_ignored = BTreeSet::new();
        for path in named {
            named_ignored
                .extend((self.has(path, true)? || later.has(path, true)?).then(|| path.as_path()));
        }
        let (mut ignored, mut maybe_tracked) = (BTreeSet::new(), BTreeSet::new());
        for (path, [old, new]) in changes {
            if old.map_or(Ok(true), |old| self.has(path, old.is_dir()))?
                && new.map_or(Ok(true), |new| later.has(path, new.is_dir()))?
                && !path.as_path().ancestors().any(|above| named_ignored.contains(above))
            {
                ignored.insert(path.clone());
                maybe_tracked.extend(old.map(|_| self.topmost(path)));
            }
        }
        let has_any = !ignored.is_empty();
        for top in later.checkouts.iter().filter(|_| has_any) {
            let [mut before, mut after] = [self.tree, later.tree].map(Stored::new);
            for path in git::tracked_anew([&mut before, &mut after], self.chunks, top)? {
                ignored.remove(&path);
            }
        }
        let tracked = root.map(|root| crate::git::tracked(root, &Vec::from_iter(maybe_tracked)));
        Ok(&ignored - &tracked.unwrap_or_default())
    }

    /// The highest ignored directory above a path that was asked about, else the path.
    fn topmost(&self, path: &RawPath) -> RawPath {
        let above = path.as_path().ancestors().map(RawPath::from);
        let ignored = above.filter(|dir| matches!(self.by_directory.get(dir), Some(Rules::All)));
        ignored.last().unwrap_or_else(|| path.clone())
    }

    fn enter(&mut self, outer: Rules, dir: &RawPath) -> Result<Rules> {
        if outer.ignore(dir, true) {
            return Ok(Rules::All);
        }
        let is_repository = { self.tree }.resolve(&dir.join(b".git"))?.is_some();
        self.checkouts.extend(is_repository.then(|| dir.clone()));
        let (mut files, names): (_, &[&[u8]]) = match outer {
            _ if is_repository => (Vec::new(), &[b".git/info/exclude", b".gitignore"]),
            Rules::Files(files) => (files, &[b".gitignore"]),
            outside => return Ok(outside),
        };
        for name in names {
            files.extend(self.read(&dir.join(name))?.map(|rules| Rc::new((dir.clone(), rules))));
        }
        Ok(Rules::Files(files))
    }

    fn read(&self, path: &RawPath) -> Result<Option<Gitignore>> {
        let mut tree = self.tree;
        let inode = tree.resolve(path)?.map(|ino| tree.inode(ino)).transpose()?;
        let Some(inode) = inode.filter(|i| i.is_file() && i.size() <= MAX_RULES_BYTES) else {
            return Ok(None);
        };
        let text = inode.content.read_all(self.chunks)?;
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{FEFF}').lines() {
            // Git passes over a pattern that it cannot read, too.
            drop(builder.add_line(None, line));
        }
        Ok(builder.build().ok())
    }
}
