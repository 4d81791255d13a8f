//! Reflogs, which follow their refs and never conflict. The stash is one of them.

use foldhash::HashSet;
use jiff::Timestamp;

use super::config::Format;
use super::dir::lines;
use super::objects::Oid;
use super::refs::{HEAD, Refs, STASH, Target};
use super::repository::{Replica, Repository};
use crate::error::Result;
use crate::merge::Direction;
use crate::path::RawPath;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    old: Option<Oid>,
    new: Oid,
    /// Who, when and why.
    rest: Vec<u8>,
}

impl Entry {
    fn parse(line: &[u8], format: Format) -> Option<Self> {
        let mut words = line.splitn(3, |&byte| byte == b' ');
        let old = Oid::parse(words.next()?, format);
        Some(Self { old, new: Oid::parse(words.next()?, format)?, rest: words.next()?.to_vec() })
    }

    fn line(&self) -> Vec<u8> {
        let old = self.old.as_ref().map_or("00".repeat(self.new.0.len()), Oid::to_string);
        [format!("{old} {} ", self.new).as_bytes(), &self.rest, b"\n"].concat()
    }
}

fn log_of(name: &[u8]) -> RawPath {
    RawPath::from("logs").join(name)
}

impl Repository<'_, '_> {
    fn log(&mut self, copy: Replica, name: &[u8]) -> Result<Vec<Entry>> {
        let text = self.dir(copy).read(&log_of(name))?.unwrap_or_default();
        Ok(lines(&text).filter_map(|line| Entry::parse(line, self.format)).collect())
    }

    /// Adds to our logs how each ref got from `ours` to `merged`.
    pub fn write_logs(&mut self, ours: &Refs, theirs: &Refs, merged: &Refs) -> Result<()> {
        let mut names = Vec::from_iter(ours.updates_to(merged).into_keys());
        if ours.resolve(HEAD) != merged.resolve(HEAD) && ours.get(HEAD) == merged.get(HEAD) {
            names.push(RawPath(HEAD.to_vec()));
        }
        for name in names {
            match merged.resolve(&name) {
                _ if self.plan.files.contains_key(&log_of(&name)) => {}
                None if *name == *HEAD => {}
                None => self.remove(&log_of(&name))?,
                Some(new) => {
                    let is_theirs = theirs.get(&name) == merged.get(&name);
                    self.extend_log(&name, ours.resolve(&name), new, is_theirs)?;
                }
            }
        }
        Ok(())
    }

    fn extend_log(
        &mut self,
        name: &[u8],
        old: Option<&Oid>,
        new: &Oid,
        is_theirs: bool,
    ) -> Result<()> {
        let [base, ours, theirs] = self.each(|repository, copy| repository.log(copy, name))?;
        if ours.is_empty() && theirs.is_empty() {
            return Ok(());
        }
        // Only the way from our value on, so that what one side has let expire does not come back.
        let known = HashSet::from_iter(base.iter().chain(&ours));
        let is_known = |entry: &Entry| {
            known.contains(entry) || Some(&entry.new) == old && entry.old.as_ref() != old
        };
        let start = theirs.iter().rposition(is_known).map_or(0, |last| last + 1);
        let mut added = Vec::new();
        if is_theirs && theirs.last().is_some_and(|last| last.new == *new) {
            for entry in theirs.iter().skip(start) {
                let mut is_whole = self.want_if_there(&entry.new)?;
                is_whole &= entry.old.as_ref().map_or(Ok(true), |id| self.want_if_there(id))?;
                added.extend(is_whole.then(|| entry.clone()));
            }
        }
        if added.last().is_none_or(|last| last.new != *new) {
            let command = match self.direction {
                Direction::Sync => "sync",
                Direction::Apply => "apply",
                Direction::Unapply => "apply --undo",
                Direction::Merge => "merge",
                Direction::Undo => "undo",
            };
            let now = Timestamp::now().as_second();
            let rest = format!("wardfs <wardfs> {now} +0000\twardfs {command}").into_bytes();
            added.push(Entry { old: old.cloned(), new: new.clone(), rest });
        }
        let mut text = self.dir(Replica::Ours).read(&log_of(name))?.unwrap_or_default();
        text.extend(added.iter().flat_map(Entry::line));
        self.put(&log_of(name), &text)
    }

    /// Merges the lists of stashes. Returns false if they are not kept as such, as in a reftable.
    pub fn merge_stash(&mut self, refs: [&Refs; 3], merged: &mut Refs) -> Result<bool> {
        let logs = self.each(|repository, copy| repository.log(copy, STASH))?;
        let is_listed = |(log, refs): (&Vec<Entry>, &Refs)| {
            log.last().map(|entry| &entry.new) == refs.resolve(STASH)
        };
        if !logs.iter().zip(refs).all(is_listed) {
            return Ok(false);
        }
        let [in_base, in_ours, in_theirs] =
            logs.each_ref().map(|log| HashSet::from_iter(log.iter().map(|entry| &entry.new)));
        let [_, ours, theirs] = &logs;
        let kept = ours.iter().filter(|e| in_theirs.contains(&e.new) || !in_base.contains(&e.new));
        let added =
            theirs.iter().filter(|e| !in_ours.contains(&e.new) && !in_base.contains(&e.new));
        let stashes = Vec::from_iter(kept.chain(added));
        if stashes.iter().copied().eq(ours) {
            return Ok(true);
        }
        let (mut text, mut top) = (Vec::new(), None);
        for entry in stashes {
            self.want(&entry.new, Some("commit"));
            text.extend(Entry { old: top.replace(entry.new.clone()), ..entry.clone() }.line());
        }
        merged.set(STASH, top.map(Target::Object).as_ref());
        if text.is_empty() {
            self.remove(&log_of(STASH))
        } else {
            self.put(&log_of(STASH), &text)
        }?;
        Ok(true)
    }
}
