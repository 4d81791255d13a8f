//! The index follows `HEAD`, and keeps what either side has staged. It never conflicts.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;

use parking_lot::Mutex;

use super::index::{self, Entry, Index};
use super::objects::Oid;
use super::repository::{Replica, Repository};
use super::scratch::{COPIES, WORK, copy_out};
use crate::api::Side;
use crate::error::{Reason, Result};
use crate::merge::leaf::pick;
use crate::patch;
use crate::path::RawPath;
use crate::store::Digest;

const INDEX: &[u8] = b"index";
const WHOLE: &str = "whole";
/// With more files staged on both sides, the rest keep one side's version.
const MOST_COMBINED: usize = 200;
const MAX_COMBINED_BYTES: u64 = 16 << 20;

const MOST_ALIKE: usize = 64;

/// Pairs of indexes that stage the same. Each side keeps its own times, so every sync and apply
/// meets the same two again, and reading them costs what the repository holds.
static ALIKE: Mutex<VecDeque<[Option<Digest>; 2]>> = Mutex::new(VecDeque::new());

/// A path has one entry, or up to three while it is unmerged.
type Staged = BTreeMap<RawPath, Vec<Entry>>;

/// The commit of `HEAD` in base, ours and theirs, and after the merge.
#[derive(Clone, Default)]
pub struct Heads {
    pub sides: [Option<Oid>; 3],
    pub merged: Option<Oid>,
}

impl Repository<'_, '_> {
    /// Whether they have done more to the index than to refresh it.
    pub fn has_staged(&mut self) -> Result<bool> {
        let [base, theirs] =
            [Replica::Base, Replica::Theirs].map(|copy| self.dir(copy).file(INDEX));
        let mut pair = [base?, theirs?].map(|file| file.map(|file| file.content.root));
        pair.sort_unstable();
        if !self.is_new && ALIKE.lock().contains(&pair) {
            return Ok(false);
        }
        let Some(theirs) = self.index(Replica::Theirs)? else { return Ok(false) };
        let has_staged = self.is_new || self.index(Replica::Base)? != Some(theirs);
        if !has_staged {
            let mut alike = ALIKE.lock();
            alike.push_front(pair);
            alike.truncate(MOST_ALIKE);
        }
        Ok(has_staged)
    }

    /// None if there is none, or if it is unreadable and not the root's.
    pub fn index(&mut self, copy: Replica) -> Result<Option<Index>> {
        let Some(bytes) = self.dir(copy).read(INDEX)? else { return Ok(None) };
        match Index::parse(&bytes, self.format) {
            None if self.is_root(copy) => Err(self.damaged(copy, "its index is unreadable")),
            index => Ok(index),
        }
    }

    fn staged(&mut self, copy: Replica) -> Result<Option<Staged>> {
        let Some(mut index) = self.index(copy)? else { return Ok(None) };
        if !index.required.is_empty() {
            index = self.whole_index(copy).map_err(|error| match error.reason() {
                Reason::BadRepository => self.damaged(copy, error.cause()),
                _ => error,
            })?;
        }
        let by_path = index.entries.chunk_by(|a, b| a.path == b.path);
        Ok(Some(
            by_path.filter_map(|same| Some((same.first()?.path.clone(), same.to_vec()))).collect(),
        ))
    }

    /// Has git join a split index, and expand a sparse one.
    fn whole_index(&mut self, copy: Replica) -> Result<Index> {
        let mut names = self.dir(copy).children(b"")?;
        names.retain(|name| **name == *INDEX || name.starts_with(b"sharedindex."));
        let bytes = self.ask(|repository, scratch| {
            let git_dir = scratch.init(WHOLE, &[WORK])?;
            for name in &names {
                if let Some(file) = repository.dir(copy).file(name)? {
                    copy_out(repository.chunks, file.content, &git_dir.join(name.as_path()))?;
                }
            }
            scratch.git(
                WHOLE,
                &["update-index", "--no-split-index", "--force-write-index"],
                b"",
            )?;
            Ok(fs::read(git_dir.join("index"))?)
        })?;
        let index = Index::parse(&bytes, self.format).filter(|index| index.required.is_empty());
        index.ok_or_else(|| self.damaged(copy, "its index is unreadable"))
    }

    /// Without `takes_theirs`, our index only follows `HEAD`.
    pub fn merge_index(&mut self, heads: Heads, takes_theirs: bool) -> Result<()> {
        let Heads { sides: mut at, merged } = heads;
        let [base, written, theirs] = self.each(Self::staged)?;
        let (base, mut ours) = (base.unwrap_or_default(), written.clone().unwrap_or_default());
        if written.is_none() && !self.is_new {
            (ours, at[1]) = (base.clone(), at[0].clone());
        }
        let theirs = theirs.filter(|_| takes_theirs).unwrap_or_else(|| {
            at[2] = at[0].clone();
            base.clone()
        });
        let mut sides = [base, ours, theirs];
        // Where one side alone has moved HEAD, its commits are in its index like any other change.
        if pick(at.each_ref()) != Some(&merged) {
            for (staged, from) in sides.iter_mut().zip(&at) {
                self.follow(staged, from.as_ref(), merged.as_ref())?;
            }
        }
        let (result, written) = (self.combine(sides)?, written.unwrap_or_default());
        if result == written {
            return Ok(());
        }
        let since =
            self.dir(Replica::Ours).file(INDEX)?.map_or(0, |f| f.mtime.timestamp().as_second());
        let mut entries = Vec::new();
        for (path, staged) in result {
            match written.get(&path).filter(|old| **old == staged) {
                Some(old) => entries.extend_from_slice(old),
                None => entries.extend(self.admit(&staged)?),
            }
        }
        entries.iter_mut().for_each(|entry| entry.doubt_since(since));
        self.put(INDEX, &index::write(&entries, self.format))
    }

    fn admit(&mut self, staged: &[Entry]) -> Result<Vec<Entry>> {
        let is_in_order = staged.is_sorted_by(|a, b| 0 < a.stage() && a.stage() < b.stage());
        for entry in staged {
            if !entry.is_valid() || !is_in_order {
                let how = format!("its index has a wrong entry for {}", entry.path);
                return Err(self.damaged(Replica::Theirs, how));
            } else if entry.is_submodule() {
            } else if self.is_partial()? && !self.plan.wanted.contains_key(&entry.id) {
                self.want_if_there(&entry.id)?;
            } else {
                self.want(&entry.id, Some("blob"));
            }
        }
        Ok(staged.iter().map(|entry| entry.unseen(entry.id.clone())).collect())
    }

    /// Takes an index from one commit to another, apart from the paths that have something staged.
    fn follow(&mut self, staged: &mut Staged, from: Option<&Oid>, to: Option<&Oid>) -> Result<()> {
        if from == to {
            return Ok(());
        }
        let mut trees = Vec::new();
        for commit in [from, to] {
            trees.push(
                commit.map_or_else(|| self.store(b"", "tree"), |id| Ok(id.clone()))?.to_string(),
            );
        }
        let args = ["diff-tree", "-r", "-z", "--no-renames", &trees[0], &trees[1]];
        let output = self.git(&args, b"")?;
        let fields = Vec::from_iter(output.split(|&byte| byte == 0));
        for [change, path] in fields.as_chunks().0 {
            let path = RawPath(path.to_vec());
            let words = Vec::from_iter(change.split(|byte| b": ".contains(byte)).skip(1));
            let [old, new] = [0, 1].map(|side| {
                let mode = u32::from_str_radix(str::from_utf8(words.get(side)?).ok()?, 8).ok()?;
                Some(Entry::new(path.clone(), mode, Oid::parse(words.get(side + 2)?, self.format)?))
            });
            let held = staged.get(&path).map_or(&[][..], Vec::as_slice);
            match (held, old, new) {
                ([], None, Some(new)) => drop(staged.insert(path, vec![new])),
                ([held], Some(old), new) if (held.mode(), &held.id) == (old.mode(), &old.id) => {
                    let held = held.clone();
                    staged.remove(&path);
                    staged.extend(new.map(|new| (path, vec![held.moved_to(new)])));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn combine(&mut self, [base, mut ours, theirs]: [Staged; 3]) -> Result<Staged> {
        let paths = base.keys().chain(theirs.keys());
        let changed = BTreeSet::from_iter(paths.filter(|path| base.get(path) != theirs.get(path)));
        let mut combined = 0;
        for &path in &changed {
            let versions = [base.get(path), ours.get(path), theirs.get(path)];
            let mut new = pick(versions).map(Option::<&Vec<Entry>>::cloned);
            if new.is_none() && combined < MOST_COMBINED {
                combined += 1;
                new = self.combine_lines(versions)?.map(|entry| Some(vec![entry]));
            }
            let favoured = if self.favoured() == Side::Ours { versions[1] } else { versions[2] };
            match new.unwrap_or_else(|| favoured.cloned()) {
                Some(new) => ours.insert(path.clone(), new),
                None => ours.remove(path),
            };
        }
        // One side may have staged a file where the other has staged a directory.
        for path in changed {
            let is_merged =
                |path: &RawPath| ours.get(path).is_some_and(|e| e.iter().any(|e| e.stage() == 0));
            let beneath = ours.range(path.join(b"")..).map(|(other, _)| other.clone());
            let above = path.as_path().ancestors().skip(1).map(RawPath::from);
            let mut others = beneath.take_while(|other| other.is_within(path)).chain(above);
            if is_merged(path) && others.any(|other| is_merged(&other)) {
                ours.remove(path);
            }
        }
        Ok(ours)
    }

    /// Both sides' staged changes to one file, unless they overlap.
    fn combine_lines(&mut self, versions: [Option<&Vec<Entry>>; 3]) -> Result<Option<Entry>> {
        let [Some([base]), Some([ours]), Some([theirs])] = versions.map(|v| v.map(Vec::as_slice))
        else {
            return Ok(None);
        };
        let mut texts = Vec::new();
        for entry in [base, ours, theirs] {
            let id = entry.id.to_string();
            let size = match self.git(&["cat-file", "-s", &id], b"") {
                Err(error) if error.reason() == Reason::BadRepository => return Ok(None),
                size => String::from_utf8_lossy(&size?).trim().parse().unwrap_or(u64::MAX),
            };
            if entry.mode() & libc::S_IFMT != libc::S_IFREG || size > MAX_COMBINED_BYTES {
                return Ok(None);
            }
            texts.push(self.git(&["cat-file", "blob", &id], b"")?);
        }
        let Some(text) = patch::combine(&texts[0], &texts[1], &texts[2]) else { return Ok(None) };
        let id = self.store(&text, "blob")?;
        self.want(&id, Some("blob"));
        Ok(Some(if base.mode() == ours.mode() { theirs } else { ours }.unseen(id)))
    }

    fn store(&mut self, bytes: &[u8], kind: &str) -> Result<Oid> {
        let args = ["hash-object", "-w", "--stdin", "-t", kind];
        let id = Oid::parse(self.scratch()?.git(COPIES, &args, bytes)?.trim_ascii(), self.format);
        id.ok_or_else(|| self.damaged(Replica::Theirs, "git named no object"))
    }
}
