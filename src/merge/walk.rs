//! Goes through the changed paths, and merges their shape: what is a directory, a file or gone.

use std::collections::BTreeSet;

use super::git::{self, Unconfined};
use super::ignored::Ignored;
use super::leaf::pick;
use super::{Direction, Merge, Outcome, Terms, same};
use crate::api::Side;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, Inode};
use crate::view::Patterns;

pub struct Rules<'a> {
    pub exclude: &'a Patterns,
    /// Given where a clash among the files that git ignores is no conflict.
    pub ignored: Option<Ignored<'a>>,
    /// Whether a `.git` is treated as a repository, and not as files.
    pub knows_git: bool,
    /// The files that declare the workspace, which an apply holds back.
    pub own_files: &'a [RawPath],
}

impl<'a> Rules<'a> {
    /// For a merge that writes the live tree, which is `now`.
    pub fn into_workspace(exclude: &'a Patterns, now: Frozen<'a>, terms: Terms<'a>) -> Self {
        let ignored = terms.prefer.is_none().then(|| Ignored::new(now, terms.chunks));
        Self { exclude, ignored, knows_git: true, own_files: &[] }
    }
}

struct Walk<'a, 'b> {
    merge: Merge<'a>,
    rules: Rules<'b>,
    unconfined: Unconfined,
    changed: &'b [RawPath],
    /// Those of `changed` that git tracks in the root, once that has been asked.
    tracked: Option<BTreeSet<RawPath>>,
}

/// A path, with the changed paths at and beneath it, in order.
#[derive(Clone, Copy)]
struct Node<'a> {
    path: &'a RawPath,
    changed: &'a [RawPath],
    /// Git ignores a directory above it.
    is_in_ignored: bool,
}

fn is_dir(side: &Option<Inode>) -> bool {
    side.as_ref().is_some_and(Inode::is_dir)
}

impl Merge<'_> {
    /// `changed` has every path at which theirs may differ from base.
    pub fn run(self, mut changed: Vec<RawPath>, rules: Rules) -> Result<Outcome> {
        changed.sort_unstable_by(|a, b| a.components().cmp(b.components()));
        changed.dedup();
        let unconfined = Unconfined::new(rules.own_files);
        let mut walk = Walk { merge: self, rules, unconfined, changed: &changed, tracked: None };
        let top = RawPath::default();
        walk.children(Node { path: &top, changed: &changed, is_in_ignored: false })?;
        walk.merge.keep_links_together()?;
        Ok(walk.merge.outcome)
    }
}

impl Walk<'_, '_> {
    fn children(&mut self, node: Node) -> Result<()> {
        let start = node.path.len() + usize::from(!node.path.is_empty());
        let name = |path: &'_ RawPath| -> usize {
            path.iter()
                .skip(start)
                .position(|&byte| byte == b'/')
                .map_or(path.len(), |at| start + at)
        };
        let beneath = node.changed.trim_prefix(std::slice::from_ref(node.path));
        for changed in beneath.chunk_by(|a, b| a[..name(a)] == b[..name(b)]) {
            let path = RawPath(changed[0][..name(&changed[0])].to_vec());
            self.visit(Node { path: &path, changed, ..node })?;
        }
        Ok(())
    }

    fn visit(&mut self, mut node: Node) -> Result<()> {
        let (path, merge) = (node.path, &mut self.merge);
        if self.rules.exclude.matches(path, false) && self.rules.exclude.matches(path, true) {
            return Ok(());
        }
        let (base, theirs) = (merge.base.get(path)?, merge.theirs.get(path)?);
        if self.rules.exclude.matches(path, is_dir(&base) || is_dir(&theirs)) {
            return Ok(());
        } else if node.changed.len() == 1
            && node.changed[0] == *path
            && same(base.as_ref(), theirs.as_ref())
        {
            return merge.agree(path);
        }
        let ours = merge.ours.get(path)?;
        let sides = [&base, &ours, &theirs];
        let has_dir = sides.into_iter().any(is_dir);
        if self.rules.knows_git && has_dir && path.components().next_back() == Some(b".git") {
            return self.repository(node, sides.into_iter().flatten().all(Inode::is_dir));
        } else if !is_dir(&theirs)
            && node.changed[0] == *path
            && !same(ours.as_ref(), theirs.as_ref())
            && self.is_held_back(path)?
        {
            self.merge.outcome.held_back.push(path.clone());
            return Ok(());
        }
        if !node.is_in_ignored
            && let Some(ignored) = &mut self.rules.ignored
            && ignored.has(path, has_dir)?
        {
            if self.leaves_ignored(node, has_dir)? {
                return Ok(());
            }
            node.is_in_ignored = true;
        }
        match (&ours, &theirs) {
            _ if !has_dir => self.merge.leaf(path),
            (Some(ours), _) if !ours.is_dir() => self.under_our_leaf(node, &base, &theirs),
            (_, Some(theirs)) if !theirs.is_dir() => self.under_their_leaf(node, &base, &ours),
            _ => self.directory(node, sides),
        }
    }

    fn is_held_back(&mut self, path: &RawPath) -> Result<bool> {
        if self.merge.terms.direction != Direction::Apply
            || !self.unconfined.has(&mut self.merge, path)?
        {
            return Ok(false);
        }
        // Naming a directory far above it is not naming it.
        for named in self.merge.terms.named.iter().filter(|named| path.is_within(named)) {
            if self.unconfined.has(&mut self.merge, named)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// No command turns a repository into a file, which would delete its objects.
    fn repository(&mut self, node: Node, is_dir_throughout: bool) -> Result<()> {
        if is_dir_throughout {
            return git::merge(&mut self.merge, node.path, node.changed);
        }
        let note = format!(
            "Left {} alone: it is a repository on one side and a file on another.",
            node.path
        );
        self.merge.outcome.notes.push(note);
        Ok(())
    }

    /// Build outputs that both sides have changed stay as we have them, a whole directory at a
    /// time: a mixture of two builds would be neither.
    fn leaves_ignored(&mut self, node: Node, is_dir: bool) -> Result<bool> {
        let merge = &mut self.merge;
        for path in node.changed {
            let (base, ours) = (merge.base.get(path)?, merge.ours.get(path)?);
            if same(base.as_ref(), ours.as_ref()) {
                continue;
            }
            let theirs = merge.theirs.get(path)?;
            let is_alike = |side: &Option<Inode>| {
                same(side.as_ref(), theirs.as_ref())
                    || (self::is_dir(side) && self::is_dir(&theirs))
            };
            if is_alike(&base) || is_alike(&ours) {
                continue;
            }
            let is_text = !is_dir && merge.is_text(&ours)? && merge.is_text(&theirs)?;
            let tracked = |root| {
                let ask = || crate::git::tracked(root, self.changed);
                self.tracked.get_or_insert_with(ask).contains(path)
            };
            if is_text || merge.terms.root.is_some_and(tracked) {
                return Ok(false);
            }
            merge.outcome.left.push(node.path.clone());
            return Ok(true);
        }
        Ok(false)
    }

    /// Ours and theirs are each a directory or nothing.
    fn directory(&mut self, node: Node, [base, ours, theirs]: [&Option<Inode>; 3]) -> Result<()> {
        let (path, edits) = (node.path, self.merge.outcome.edits.len());
        self.children(node)?;
        if node.changed[0] != *path {
            return Ok(());
        }
        let merge = &mut self.merge;
        match (base, ours, theirs) {
            (Some(base), Some(ours), Some(theirs)) if base.is_dir() => {
                let mode = pick([base, ours, theirs].map(|side| side.mode)).unwrap_or(ours.mode);
                let extra =
                    pick([base, ours, theirs].map(|side| &side.extra)).unwrap_or(&ours.extra);
                let merged = Inode { mode, extra: extra.clone(), ..ours.clone() };
                if merged != *ours {
                    merge.write(path, Some(merged))?;
                }
            }
            (_, Some(_), None) if is_dir(base) && merge.is_emptied(path)? => {
                merge.write(path, None)?
            }
            (_, None, Some(_)) if !is_dir(base) && merge.outcome.edits.len() == edits => {
                // One that holds only what was left out is left out too.
                if !merge.theirs.names(path)?.is_empty() {
                    return Ok(());
                }
                merge.write(path, theirs.clone())?;
            }
            _ => {}
        }
        merge.agree(path)
    }

    /// We have a file or a symlink where base or theirs has a directory.
    fn under_our_leaf(
        &mut self,
        node: Node,
        base: &Option<Inode>,
        theirs: &Option<Inode>,
    ) -> Result<()> {
        let ours = self.merge.ours.get(node.path)?;
        if same(base.as_ref(), ours.as_ref()) {
            self.merge.write(node.path, theirs.clone())?;
            self.children(node)?;
            return self.merge.agree(node.path);
        }
        let mut brings_anything = false;
        for path in node.changed {
            let (base, theirs) = (self.merge.base.get(path)?, self.merge.theirs.get(path)?);
            brings_anything |= theirs.is_some() && !same(base.as_ref(), theirs.as_ref());
        }
        match brings_anything && !same(ours.as_ref(), theirs.as_ref()) {
            true => self.clash(node),
            false => self.agree_all(node),
        }
    }

    /// They have a file or a symlink where base or ours has a directory.
    fn under_their_leaf(
        &mut self,
        node: Node,
        base: &Option<Inode>,
        ours: &Option<Inode>,
    ) -> Result<()> {
        let theirs = self.merge.theirs.get(node.path)?;
        if node.changed[0] != *node.path {
            return self.children(node);
        } else if same(base.as_ref(), theirs.as_ref()) {
            return self.agree_all(node);
        } else if !is_dir(base) {
            return self.clash(node);
        }
        self.children(node)?;
        if ours.is_none() || self.merge.is_emptied(node.path)? {
            self.merge.write(node.path, theirs)?;
            return self.merge.agree(node.path);
        }
        self.merge.outcome.withdraw(node.path);
        self.clash(node)
    }

    /// The two sides cannot both have their way with this path and what is beneath it.
    fn clash(&mut self, node: Node) -> Result<()> {
        let (path, merge) = (node.path, &mut self.merge);
        let (base, ours, theirs) =
            (merge.base.get(path)?, merge.ours.get(path)?, merge.theirs.get(path)?);
        let mut reason = merge.describe_clash(&base, &ours, &theirs);
        match merge.terms.prefer {
            Some(Side::Ours) => return self.agree_all(node),
            Some(Side::Theirs) => match self.replace(path)? {
                None => return self.agree_all(node),
                Some(kept) => {
                    reason += &format!("; first move {kept} away, which is never removed")
                }
            },
            None => {}
        }
        self.merge.conflict(path, reason);
        Ok(())
    }

    /// Puts their subtree in place of ours, unless ours holds something that must stay.
    fn replace(&mut self, top: &RawPath) -> Result<Option<RawPath>> {
        let (mut doomed, mut next) = (vec![top.clone()], 0);
        while let Some(path) = doomed.get(next).cloned() {
            if self.rules.exclude.matches(&path, true) || path.as_path().ends_with(".git") {
                return Ok(Some(path));
            }
            doomed.extend(self.merge.ours.names(&path)?.iter().map(|name| path.join(name)));
            next += 1;
        }
        doomed.iter().skip(1).rev().try_for_each(|path| self.merge.write(path, None))?;
        let mut coming = vec![top.clone()];
        while let Some(path) = coming.pop() {
            let theirs = self.merge.theirs.get(&path)?;
            if path != *top && self.rules.exclude.matches(&path, is_dir(&theirs)) {
                continue;
            } else if path != *top && !is_dir(&theirs) && self.is_held_back(&path)? {
                self.merge.outcome.held_back.push(path);
                continue;
            }
            self.merge.write(&path, theirs)?;
            coming.extend(self.merge.theirs.names(&path)?.iter().map(|name| path.join(name)));
        }
        Ok(None)
    }

    fn agree_all(&mut self, node: Node) -> Result<()> {
        node.changed.iter().try_for_each(|path| self.merge.agree(path))
    }
}
