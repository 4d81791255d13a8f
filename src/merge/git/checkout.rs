//! `HEAD`, and the merge, rebase or other operation that may be under way on it.

use std::collections::BTreeMap;

use super::branches::Busy;
use super::layout::{OPERATION, is_inert_operation};
use super::refs::{HEAD, Refs, Target};
use super::repository::{Replica, Repository};
use crate::api::Side;
use crate::error::Result;
use crate::merge::same;
use crate::path::RawPath;
use crate::store::Inode;

/// The files of an operation under way.
#[derive(Default)]
pub struct Operation(BTreeMap<RawPath, Inode>);

impl PartialEq for Operation {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.0.iter().all(|(name, file)| other.has(name, file))
    }
}

impl Operation {
    fn has(&self, name: &RawPath, file: &Inode) -> bool {
        self.0.get(name).is_some_and(|own| own.same_data(file))
    }

    fn command(&self) -> Option<&'static str> {
        let has = |prefix: &str| self.0.keys().any(|name| name.starts_with(prefix.as_bytes()));
        let commands = [
            ("rebase-", "rebase"),
            ("MERGE_HEAD", "merge"),
            ("REVERT_HEAD", "revert"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("sequencer", "cherry-pick"),
            ("BISECT_", "bisect"),
        ];
        commands.into_iter().find(|(prefix, _)| has(prefix)).map(|(_, command)| command)
    }
}

impl Repository<'_, '_> {
    pub fn operation(&mut self, copy: Replica) -> Result<Operation> {
        let mut files = BTreeMap::new();
        for name in OPERATION {
            files.append(&mut self.dir(copy).walk(name.as_bytes())?);
        }
        Ok(Operation(files))
    }

    /// Sets `HEAD` in `merged`, and plans the operation's files. Returns whether their staged
    /// changes belong to the result.
    pub fn merge_checkout(
        &mut self,
        refs: [&Refs; 3],
        operations: &[Operation; 3],
        merged: &mut Refs,
    ) -> Result<bool> {
        let (head, heads) = (RawPath(HEAD.to_vec()), refs.map(|refs| refs.get(HEAD)));
        let [base, ours, theirs] = heads;
        let side = match self.clash(refs, operations) {
            Some(reason) => {
                let side = self.decide(HEAD, |_| reason);
                let (winner, loser) = match side {
                    None => return Ok(false),
                    Some(Side::Ours) => (ours, theirs),
                    Some(Side::Theirs) => (theirs, ours),
                };
                self.keep(
                    &head,
                    loser.filter(|_| loser != winner && loser != base),
                    winner,
                    merged,
                )?;
                merged.set(HEAD, winner.or(loser));
                side
            }
            None => {
                self.merge_head(&head, refs, merged)?;
                None
            }
        };
        if side == Some(Side::Theirs) || side.is_none() && operations[0] != operations[2] {
            self.take_operation(&operations[1], &operations[2])?;
        } else {
            let names = operations[0].0.keys().chain(operations[2].0.keys());
            let names = names.filter(|_| operations[0] != operations[2]);
            Vec::from_iter(names).into_iter().try_for_each(|name| self.agree(name))?;
        }
        Ok(side != Some(Side::Ours))
    }

    /// Why the two checkouts cannot be combined, if they cannot.
    fn clash(&self, refs: [&Refs; 3], [base, ours, theirs]: &[Operation; 3]) -> Option<String> {
        if ours == theirs {
            return None;
        }
        let [we, they] = [Replica::Ours, Replica::Theirs].map(|copy| self.name_of(copy));
        let place = refs.map(|refs| (refs.get(HEAD), refs.resolve(HEAD)));
        let has_moved = |side: usize| place[side] != place[0] && place[1] != place[2];
        let under_way = |operation: &Operation, side: &str| {
            let command = operation.command()?;
            Some(format!("a `git {command}` is under way in {side}: finish or abort it there"))
        };
        match (ours != base, theirs != base) {
            (true, true) => under_way(ours, we).or(under_way(theirs, they)),
            (true, false) if has_moved(2) => under_way(ours, we),
            (false, true) if has_moved(1) && theirs.command().is_some() => under_way(theirs, they),
            (false, true) => {
                let name = self.guarded(ours, theirs).next()?;
                let path = self.git_dir.join(name.components().next()?);
                Some(format!(
                    "{}, or name {path}, whose commands git runs",
                    under_way(theirs, they)?
                ))
            }
            _ => None,
        }
    }

    fn guarded<'o>(
        &self,
        ours: &'o Operation,
        theirs: &'o Operation,
    ) -> impl Iterator<Item = &'o RawPath> {
        let new = theirs.0.iter().filter(|(name, file)| self.is_guarded() && !ours.has(name, file));
        let is_inert = |name, file: &Inode| is_inert_operation(name) && file.is_file();
        new.filter(move |(name, file)| !is_inert(name, file) && !self.is_named(name)).map(|f| f.0)
    }

    fn merge_head(&mut self, head: &RawPath, refs: [&Refs; 3], merged: &mut Refs) -> Result<()> {
        let heads = refs.map(|refs| refs.get(HEAD));
        let [base, ours, theirs] = heads;
        let leads_nowhere = matches!(theirs, Some(Target::Ref(branch))
            if refs[1].get(branch).is_none() && refs[0].get(branch).is_some()
                && refs[0].get(branch) == refs[2].get(branch));
        let is_strange =
            matches!(theirs, Some(Target::Ref(name)) if !name.is_within(b"refs/heads"));
        if theirs.is_none() || theirs == base || theirs == ours || leads_nowhere || is_strange {
            return Ok(());
        }
        let side = if ours.is_none() || ours == base {
            Some(Side::Theirs)
        } else if let [Some(Target::Ref(_)), Some(Target::Ref(_))] = [ours, theirs] {
            Some(self.favoured())
        } else {
            self.winner(head, heads, None, merged)?
        };
        if side == Some(Side::Theirs) {
            merged.set(HEAD, theirs);
        }
        Ok(())
    }

    /// Half an operation is of no use, so if any of its files is held back, all are.
    fn take_operation(&mut self, ours: &Operation, theirs: &Operation) -> Result<()> {
        let is_held = self.guarded(ours, theirs).next().is_some();
        let base = self.operation(Replica::Base)?;
        for name in ours.0.keys().filter(|name| is_held || !theirs.0.contains_key(name)) {
            self.plan.files.insert(name.clone(), None);
        }
        for name in base.0.keys().filter(|name| is_held || !theirs.0.contains_key(name)) {
            self.merge.outcome.agreed.push((self.git_dir.join(name), None));
        }
        for (name, file) in &theirs.0 {
            if is_held {
                (name.components().count() == 1).then(|| self.hold_back(name));
                continue;
            }
            if !file.is_dir() && !same(ours.0.get(name), Some(file)) {
                self.take(name, Some(file.clone()))?;
            }
            self.agree(name)?;
        }
        Ok(())
    }

    /// The branches that a checkout of ours counts on.
    pub fn busy_branches(
        &mut self,
        [base, ours, _]: &[Operation; 3],
        merged: &Refs,
    ) -> Result<Busy> {
        let mut busy = Busy::new();
        let (format, is_root) = (self.format, self.is_root(Replica::Ours));
        let mut dir = self.dir(Replica::Ours);
        if let Some((Target::Ref(branch), command)) = merged.get(HEAD).zip(ours.command())
            && ours != base
        {
            busy.insert(branch.clone(), format!("has a `git {command}` under way on it"));
        }
        for name in ["rebase-merge/head-name", "rebase-apply/head-name"] {
            if let Some(branch) = dir.read(name.as_bytes())?.filter(|_| ours != base) {
                busy.insert(RawPath(branch.trim_ascii().to_vec()), "is rebasing it".into());
            }
        }
        for worktree in if is_root { dir.children(b"worktrees")? } else { Vec::new() } {
            let head =
                dir.read(&worktree.join(HEAD))?.and_then(|text| Target::parse(&text, format));
            if let Some(Target::Ref(branch)) = head {
                busy.insert(branch, "has it checked out in another worktree".into());
            }
        }
        Ok(busy)
    }
}
