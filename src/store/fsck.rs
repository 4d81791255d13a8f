//! Checks what the store holds against its own invariants.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::Store;
use super::content::{self, Content, Digest};
use super::database::from_blob;
use super::inode::{Ino, Inode, TreeId};
use super::tree::{Frozen, MAX_DEPTH};
use super::uses;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;

/// Remembers each subtree's verdict, since workspaces and versions share most of them.
pub struct Checker<'a> {
    store: &'a Store,
    /// Reads and hashes the data too.
    full: bool,
    verdicts: HashMap<(Digest, u32), Option<String>>,
    by_tree: HashMap<TreeId, Vec<Unreadable<'a>>>,
    pub versions: u64,
}

/// A version whose content cannot be read.
#[derive(Clone)]
pub struct Unreadable<'a> {
    pub ino: Ino,
    pub content: Content,
    /// The state that it first appears in.
    pub first: Frozen<'a>,
    pub why: String,
}

impl<'a> Checker<'a> {
    pub fn new(store: &'a Store, full: bool) -> Self {
        Self { store, full, verdicts: HashMap::default(), by_tree: HashMap::default(), versions: 0 }
    }

    pub fn chunks(&self) -> u64 {
        self.verdicts.len() as u64
    }

    /// What SQLite finds wrong with its own file, and in full the counts that `gc` relies on.
    pub fn database(&self) -> Result<Vec<String>> {
        let pragma = if self.full { "PRAGMA integrity_check" } else { "PRAGMA quick_check" };
        let findings = self.store.database().read(|db| {
            Ok(db
                .prepare(pragma)?
                .query_map([], |row| row.get(0))?
                .collect::<Result<Vec<String>, _>>()?)
        })?;
        let mut findings = Vec::from_iter(findings.into_iter().filter(|finding| finding != "ok"));
        if self.full && findings.is_empty() {
            let wrong = self
                .store
                .database()
                .read_together(|db| uses::miscounted(db, self.store.chunks()))?;
            findings
                .extend((wrong > 0).then(|| format!("the uses of {wrong} chunks are miscounted")));
        }
        Ok(findings)
    }

    /// Checks every version of some trees, and of those that they read through to.
    pub fn contents(&mut self, trees: &[Frozen]) -> Result<Vec<Unreadable<'a>>> {
        let mut all = BTreeSet::new();
        for tree in trees {
            all.extend(
                tree.versions.lineage(tree.tree, tree.seq)?.into_iter().map(|(tree, _)| tree),
            );
        }
        let mut unreadable = Vec::new();
        for tree in all {
            if !self.by_tree.contains_key(&tree) {
                let own = self.own_contents(tree)?;
                self.by_tree.insert(tree, own);
            }
            unreadable.extend_from_slice(&self.by_tree[&tree]);
        }
        Ok(unreadable)
    }

    /// Checks the contents that a workspace's facts hold.
    pub fn facts(&mut self, tree: TreeId) -> Result<Vec<String>> {
        const QUERY: &str =
            "SELECT kind, contents FROM facts WHERE tree = ? AND contents IS NOT NULL";
        let mut problems = Vec::new();
        self.store.database().read(|db| {
            let fact = |row: &rusqlite::Row| {
                Ok((row.get::<_, String>(0)?, from_blob::<Vec<Content>>(row, 1)?))
            };
            for fact in db.prepare_cached(QUERY)?.query_map([tree.0], fact)? {
                let (kind, contents) = fact?;
                let why = contents.iter().find_map(|content| self.content(content).transpose());
                problems.extend(
                    why.transpose()?
                        .map(|why| format!("what is kept as `{kind}` is unreadable: {why}")),
                );
            }
            Ok(problems)
        })
    }

    fn own_contents(&mut self, tree: TreeId) -> Result<Vec<Unreadable<'a>>> {
        const QUERY: &str = "SELECT ino, seq, inode FROM inodes WHERE tree = ?";
        let mut unreadable = Vec::new();
        self.store.database().read(|db| {
            let mut query = db.prepare(QUERY)?;
            let mut rows = query.query([tree.0])?;
            while let Some(row) = rows.next()? {
                self.versions += 1;
                let (ino, first) = (Ino(row.get(0)?), self.store.frozen(tree, row.get(1)?));
                let inode: Inode = from_blob(row, 2)?;
                if inode.nlink > 0
                    && let Some(why) = self.content(&inode.content)?
                {
                    unreadable.push(Unreadable { ino, content: inode.content, first, why });
                }
            }
            Ok(unreadable)
        })
    }

    fn content(&mut self, content: &Content) -> Result<Option<String>> {
        self.subtree(content.root, content::depth(content.size))
    }

    fn subtree(&mut self, digest: Digest, level: u32) -> Result<Option<String>> {
        if digest == Digest::HOLE {
            return Ok(None);
        }
        if let Some(verdict) = self.verdicts.get(&(digest, level)) {
            return Ok(verdict.clone());
        }
        let mut verdict = None;
        match self.chunk(&digest, level) {
            Ok(children) => {
                for child in children {
                    verdict = verdict.or(self.subtree(child, level - 1)?);
                }
            }
            Err(error) if error.reason() == Reason::Damaged => {
                verdict = Some(error.cause().to_owned())
            }
            Err(error) => return Err(error),
        }
        self.verdicts.insert((digest, level), verdict.clone());
        Ok(verdict)
    }

    /// Returns a branch's children.
    fn chunk(&self, digest: &Digest, level: u32) -> Result<Vec<Digest>> {
        let chunks = self.store.chunks();
        if !self.full {
            chunks.check_is_present(digest)?;
        } else if Digest::of(&chunks.get(digest)?) != *digest {
            return Err(Error::new(Reason::Damaged, "a stored chunk does not match its hash"));
        }
        if level == 0 { Ok(Vec::new()) } else { content::children(chunks, digest) }
    }

    /// Checks that a tree's link counts agree with its entries, and returns what does not.
    pub fn structure(&self, mut tree: Frozen) -> Result<Vec<(RawPath, String)>> {
        // The path, the stored count and the true one.
        let mut counts = HashMap::<Ino, (RawPath, u32, u32)>::default();
        let mut ancestors = Vec::new();
        tree.walk(|path, ino, inode| {
            ancestors.truncate(path.components().count());
            let is_dir = inode.is_dir();
            if is_dir && (counts.contains_key(&ino) || ancestors.len() > MAX_DEPTH) {
                return Err(Error::new(Reason::Damaged, format!("directory {path} has two names")));
            }
            let count =
                counts.entry(ino).or_insert_with(|| (path.clone(), inode.nlink, is_dir.into()));
            count.2 += 1;
            if is_dir {
                if let Some(parent) = ancestors.last().and_then(|parent| counts.get_mut(parent)) {
                    parent.2 += 1;
                }
                ancestors.push(ino);
            }
            Ok(())
        })?;
        let wrong = counts.into_values().filter(|(_, stored, found)| stored != found);
        Ok(wrong
            .map(|(path, stored, found)| (path, format!("its link count is {stored}, not {found}")))
            .collect())
    }
}
