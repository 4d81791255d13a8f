//! Which paths git ignores in one state of a workspace, by the rules in that state.

use std::rc::Rc;

use foldhash::HashMap;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::error::Result;
use crate::path::RawPath;
use crate::store::Tree;
use crate::workspace::Held;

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
    state: &'a Held,
    by_directory: HashMap<RawPath, Rules>,
}

impl<'a> Ignored<'a> {
    pub fn new(state: &'a Held) -> Self {
        Self { state, by_directory: HashMap::default() }
    }

    pub fn has(&mut self, path: &RawPath, is_dir: bool) -> Result<bool> {
        let (mut dir, mut rules) = (RawPath::default(), Rules::OutsideRepository);
        for name in path.components() {
            if !self.by_directory.contains_key(&dir) {
                self.by_directory.insert(dir.clone(), self.enter(rules, &dir)?);
            }
            rules = self.by_directory[&dir].clone();
            dir.push(name);
        }
        Ok(rules.ignore(path, is_dir))
    }

    fn enter(&self, outer: Rules, dir: &RawPath) -> Result<Rules> {
        if outer.ignore(dir, true) {
            return Ok(Rules::All);
        }
        let is_repository = self.state.tree().resolve(&dir.join(b".git"))?.is_some();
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
        let mut tree = self.state.tree();
        let inode = tree.resolve(path)?.map(|ino| tree.inode(ino)).transpose()?;
        let Some(inode) = inode.filter(|i| i.is_file() && i.size() <= MAX_RULES_BYTES) else {
            return Ok(None);
        };
        let text = inode.content.read_all(self.state.chunks())?;
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&text).trim_start_matches('\u{FEFF}').lines() {
            // Git passes over a pattern that it cannot read, too.
            drop(builder.add_line(None, line));
        }
        Ok(builder.build().ok())
    }
}
