//! The three-way merge of refs.

use std::collections::BTreeMap;

use super::advice;
use super::layout::is_replacement;
use super::objects::Oid;
use super::refs::{HEAD, Refs, STASH, Target, packed_without, short_name};
use super::repository::{Replica, Repository};
use crate::api::Side;
use crate::error::Result;
use crate::merge::Direction;
use crate::path::{Printable, RawPath};
use crate::store::{Content, Inode};

/// Refs that may not move unasked, each with what our side is doing with it.
pub type Busy = BTreeMap<RawPath, String>;

impl Repository<'_, '_> {
    /// Moves the refs in `merged`, apart from `HEAD`. Returns those that are held back.
    pub fn merge_refs(
        &mut self,
        sides: [&Refs; 3],
        busy: &Busy,
        merged: &mut Refs,
    ) -> Result<Vec<RawPath>> {
        let [base, ours, theirs] = sides;
        let mut updates = base.updates_to(theirs);
        if self.merge_stash(sides, merged)? {
            updates.remove(&RawPath(STASH.to_vec()));
        }
        updates.retain(|name, new| **name != *HEAD && ours.get(name) != new.as_ref());
        let (mut held_back, mut added) = (Vec::new(), Vec::new());
        for (name, new) in updates {
            let targets = sides.map(|refs| refs.get(&name));
            if theirs.broken.contains(&name) {
                let (name, side) = (self.git_dir.join(&name), self.name_of(Replica::Theirs));
                self.merge.outcome.notes.push(format!("{name} in {side} is no ref: left out."));
                continue;
            }
            if self.is_guarded() && is_replacement(&name) {
                let file = self.file_of(&name)?;
                if !self.is_named(&file) {
                    self.hold_back(&file);
                    held_back.push(name);
                    continue;
                }
            }
            let is_head = |refs: &Refs| refs.get(HEAD) == Some(&Target::Ref(name.clone()));
            let loses_head = new.is_none() && is_head(merged) && !is_head(theirs);
            let why =
                busy.get(&name).map(String::as_str).or(loses_head.then_some("has it checked out"));
            if self.winner(&name, targets, why, merged)? == Some(Side::Theirs) {
                merged.set(&name, new.as_ref());
                added.extend(new.filter(|_| ours.get(&name).is_none()).map(|new| (name, new)));
            }
        }
        for (name, new) in added {
            self.make_room(&name, &new, merged)?;
        }
        Ok(held_back)
    }

    /// Whose version of a ref that they have changed stands; none in a conflict.
    pub fn winner(
        &mut self,
        name: &RawPath,
        targets: [Option<&Target>; 3],
        busy: Option<&str>,
        merged: &mut Refs,
    ) -> Result<Option<Side>> {
        let [base, ours, theirs] = targets;
        if busy.is_none() && base == ours {
            return Ok(Some(Side::Theirs));
        }
        if let [base, Some(ours), Some(theirs)] = targets.map(|t| t.and_then(Target::id))
            && !name.is_within(b"refs/tags")
        {
            // Both have gone forwards along one line, as after one has fetched from the other.
            for (behind, ahead, side) in [(theirs, ours, Side::Ours), (ours, theirs, Side::Theirs)]
            {
                if (busy.is_none() || side == Side::Ours)
                    && self.is_ancestor(behind, ahead)?
                    && base.map_or(Ok(true), |base| self.is_ancestor(base, behind))?
                {
                    return Ok(Some(side));
                }
            }
        }
        // These only mirror another repository.
        if name.is_within(b"refs/remotes") || name.is_within(b"refs/prefetch") {
            return Ok(Some(self.favoured()));
        }
        let side = self.decide(name, |repository| advice::moved(repository, name, targets, busy));
        match side {
            Some(Side::Ours) => self.keep(name, theirs, ours, merged)?,
            Some(Side::Theirs) => self.keep(name, ours, theirs, merged)?,
            None => {}
        }
        Ok(side)
    }

    fn make_room(&mut self, name: &RawPath, new: &Target, merged: &mut Refs) -> Result<()> {
        while let Some(other) = merged.in_the_way_of(name) {
            let side = self.decide(name, |repository| {
                let [we, they] = repository.direction.sides();
                format!("{they} adds it, and {we} has {other}: git cannot have both")
            });
            let loser = if side == Some(Side::Theirs) { &other } else { name };
            let target = merged.targets.remove(loser);
            if side.is_some() {
                self.keep(loser, target.as_ref().or(Some(new)), None, merged)?;
            }
            if loser == name {
                break;
            }
        }
        Ok(())
    }

    /// Gives the commits that lose their ref another one, unless the winner has them.
    pub fn keep(
        &mut self,
        name: &RawPath,
        loser: Option<&Target>,
        winner: Option<&Target>,
        merged: &mut Refs,
    ) -> Result<()> {
        let Some(id) = loser.and_then(Target::id) else { return Ok(()) };
        if let Some(winner) = winner.and_then(Target::id)
            && matches!(self.direction, Direction::Undo | Direction::Unapply)
            && self.is_ancestor(id, winner)?
        {
            return Ok(());
        }
        let kept = kept_name(name, id);
        merged.set(&kept, loser);
        let (name, kept) = (Printable(short_name(name)), Printable(short_name(&kept)));
        let note = format!("In {}, the other version of {name} is kept as {kept}.", self.git_dir);
        self.merge.outcome.notes.push(note);
        Ok(())
    }

    /// Makes their refs the base, apart from those that must come up again.
    pub fn agree_on_refs(&mut self, names: &[&RawPath], held_back: &[RawPath]) -> Result<()> {
        for name in names.iter().filter(|name| !held_back.contains(name)) {
            let packed = ***name == *b"packed-refs" && !held_back.is_empty();
            match self.dir(Replica::Theirs).file(name)?.filter(|_| packed) {
                Some(file) => {
                    let text = file.content.read_all(self.chunks)?;
                    let rest = packed_without(&text, |name| held_back.contains(name));
                    let file = Inode { content: Content::put(self.chunks, &rest)?, ..file };
                    self.merge.outcome.agreed.push((self.git_dir.join(name), Some(file)));
                }
                None => self.agree(name)?,
            }
        }
        Ok(())
    }
}

/// The ref for a version that has lost a conflict. It is in no directory, and safe in a shell.
pub fn kept_name(name: &RawPath, id: &Oid) -> RawPath {
    let is_branch = name.is_within(b"refs/heads") || **name == *HEAD;
    let letter = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '-' };
    let short = name.strip_prefix(b"refs/tags/").unwrap_or(short_name(name));
    let stem = String::from_iter(short.iter().take(100).map(letter));
    let kind = if is_branch { "heads" } else { "tags" };
    RawPath::from(&format!("refs/{kind}/wardfs-{stem}-{}", id.short()))
}
