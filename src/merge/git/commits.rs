//! What `diff` says of a repository in place of its files.

use super::config::{Format, is_inert};
use super::dir::lines;
use super::layout::{Part, is_inert_operation, is_replacement};
use super::refs::{HEAD, Refs, Target};
use super::repository::{Replica, Repository};
use super::scratch::WORK;
use super::transfer::id_lines;
use crate::api::{CommitInfo, RefChange, RepositoryDiff};
use crate::error::Result;
use crate::merge::same;
use crate::path::RawPath;

const MOST_COMMITS: usize = 50;

impl Repository<'_, '_> {
    /// What has happened from base to theirs; none if that is no more than git's housekeeping.
    pub fn describe(&mut self) -> Result<Option<RepositoryDiff>> {
        let mut diff = RepositoryDiff { path: self.git_dir.clone(), ..RepositoryDiff::default() };
        let was_there = self.dir(Replica::Base).is_repository()?;
        diff.removed = was_there && !self.dir(Replica::Theirs).is_repository()?;
        if diff.removed {
            return Ok(Some(diff));
        }
        self.format = Format::of(&mut self.dir(Replica::Theirs))?;
        for name in self.changed {
            if self.is_unconfined(name)? {
                diff.unconfined.push(self.git_dir.join(name));
            }
        }
        if self.changed.iter().any(|name| Part::of(name) == Part::Refs)
            && let Err(error) = self.describe_refs(&mut diff)
        {
            diff.problem = Some(error.cause().to_owned());
        }
        let is_empty = diff.refs.is_empty() && diff.unconfined.is_empty() && diff.problem.is_none();
        Ok((!is_empty).then_some(diff))
    }

    fn is_unconfined(&mut self, name: &RawPath) -> Result<bool> {
        let is_guarded = match Part::of(name) {
            Part::Guarded | Part::Worktree => true,
            Part::Operation => !is_inert_operation(name),
            _ => false,
        };
        if !is_guarded {
            return Ok(false);
        }
        let [base, _, theirs] = self.versions(name)?.map(|side| side.filter(|i| !i.is_dir()));
        let is_seed = **name == *b"config"
            && base.is_none()
            && self.dir(Replica::Theirs).read(name)?.is_some_and(|t| is_inert(&t));
        let has_ended = theirs.is_none() && Part::of(name) == Part::Operation;
        Ok(!is_seed && !has_ended && !same(base.as_ref(), theirs.as_ref()))
    }

    fn describe_refs(&mut self, diff: &mut RepositoryDiff) -> Result<()> {
        let (before, after) = (self.refs(Replica::Base)?, self.refs(Replica::Theirs)?);
        let text = |target: Option<&Target>| {
            target.map(|target| match target {
                Target::Object(id) => id.to_string(),
                Target::Ref(name) => name.encoded().into_owned(),
            })
        };
        let mut tips = Vec::new();
        for (name, new) in before.updates_to(&after) {
            if is_replacement(&name) {
                diff.unconfined.push(self.git_dir.join(&self.file_of(&name)?));
                diff.unconfined.dedup();
            }
            let is_work = name.is_within(b"refs/heads") || *name == *HEAD;
            tips.extend(new.as_ref().and_then(Target::id).filter(|_| is_work).cloned());
            diff.refs.push(RefChange {
                old: text(before.get(&name)),
                new: text(new.as_ref()),
                name,
            });
        }
        if !tips.is_empty() {
            diff.commits = self.commits(&id_lines(&tips), &before)?;
            diff.more_commits = diff.commits.len() > MOST_COMMITS;
            diff.commits.truncate(MOST_COMMITS);
        }
        Ok(())
    }

    fn commits(&mut self, tips: &[u8], known: &Refs) -> Result<Vec<CommitInfo>> {
        let mut range = tips.to_vec();
        range.extend(known.ids().flat_map(|id| format!("^{id}\n").into_bytes()));
        let (most, shallow) = (format!("-{}", MOST_COMMITS + 1), self.shallow(Replica::Theirs)?);
        let args = ["log", "--ignore-missing", "--format=%H %<(200,trunc)%s", &most, "--stdin"];
        let log = self.ask(|_, scratch| {
            std::fs::write(scratch.path(WORK).join("shallow"), id_lines(&shallow))?;
            // Unlike the old refs, the new ones must be there.
            scratch.git(WORK, &["rev-list", "--no-walk", "--quiet", "--stdin"], tips)?;
            scratch.git(WORK, &args, &range)
        })?;
        let commit = |line| {
            let line = String::from_utf8_lossy(line);
            let (id, subject) = line.split_once(' ')?;
            Some(CommitInfo { id: id.into(), subject: subject.trim_end().into() })
        };
        Ok(lines(&log).filter_map(commit).collect())
    }
}
