//! Changes a root whole or not at all.
//!
//! Every new file is first written under a temporary name, so a full disk changes nothing. Then
//! each is exchanged with the old one, which waits under that name until the store has recorded
//! the apply. Until then everything can be put back, from what is on disk and with no free space.

mod read_only;
mod rename;
mod restore;
mod stage;

use std::collections::BTreeSet;
use std::fs::File;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::AtFlags;
use nix::sys::stat::{Mode, UtimensatFlags, mkdirat, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{Gid, Uid, UnlinkatFlags, fchownat, symlinkat, syncfs, unlinkat};

use super::intent::{Intent, Mark};
use super::{Root, read};
use crate::error::{Context, Error, Reason, Result};
use crate::merge::{Edit, WAIT_FOR_GIT, same};
use crate::path::RawPath;
use crate::store::{Inode, Time};

/// Past this many edits, one `syncfs` is quicker than an `fsync` of each.
const MOST_SYNCED_SINGLY: usize = 32;

/// The path that changed between the plan and the writing.
pub struct Overtaken(pub RawPath);

/// A name in an open directory.
struct Slot {
    dir: Rc<File>,
    name: Vec<u8>,
}

impl Slot {
    fn mark(&self) -> Result<Option<Mark>> {
        Ok(read::stat(&self.dir, &self.name)?.map(Mark::from))
    }

    fn remove(&self, flags: UnlinkatFlags) -> nix::Result<()> {
        unlinkat(&*self.dir, &*self.name, flags)
    }

    /// Only root may give a file away, so a refusal is no failure.
    fn give_to(&self, owner: &Inode) {
        let (uid, gid) = (Some(Uid::from_raw(owner.uid)), Some(Gid::from_raw(owner.gid)));
        let _ = fchownat(&*self.dir, &*self.name, uid, gid, AtFlags::AT_SYMLINK_NOFOLLOW);
    }

    fn set_mtime(&self, time: Time) -> nix::Result<()> {
        let time = time.timestamp();
        let time = TimeSpec::new(time.as_second(), time.subsec_nanosecond().into());
        let flags = UtimensatFlags::NoFollowSymlink;
        utimensat(&*self.dir, &*self.name, &TimeSpec::UTIME_OMIT, &time, flags)
    }

    fn make_dir(&self, like: &Inode) -> nix::Result<()> {
        mkdirat(&*self.dir, &*self.name, Mode::S_IRWXU).map(|()| self.give_to(like))
    }
}

fn is_dir(side: &Option<Inode>) -> bool {
    side.as_ref().is_some_and(Inode::is_dir)
}

fn is_leaf(side: &Option<Inode>) -> bool {
    side.is_some() && !is_dir(side)
}

impl Root<'_> {
    /// Makes the edits, durably. Whatever this returns, [`keep`](Self::keep) or
    /// [`restore`](Self::restore) must follow.
    pub fn write(&mut self, intent: &mut Intent) -> Result<Option<Overtaken>> {
        let read_only = self.add_read_only_directories(&mut intent.edits)?;
        intent.save()?;
        read_only.iter().try_for_each(|(dir, mode)| self.open_up(dir, *mode))?;
        let Some(staged) = self.stage(intent)? else {
            return Ok(Some(Overtaken(RawPath::default())));
        };
        intent.staged = staged;
        intent.save()?;
        for lock in intent.edits.iter().filter_map(Edit::lock) {
            self.lock(&lock, &intent.token).context(|| self.writing(&lock))?;
        }
        // The top's edit only gives it its mode back.
        for (index, edit) in intent.edits.iter().enumerate().filter(|(_, it)| !it.path.is_empty()) {
            let temporary = intent.temporary(index, edit);
            if !self.swap(edit, &temporary).context(|| self.writing(&edit.path))? {
                return Ok(Some(Overtaken(edit.path.clone())));
            }
        }
        self.sync_directories(intent).map(|()| None)
    }

    /// Stamps a file with the present time.
    pub fn touch(&mut self, path: &RawPath) -> Result<()> {
        self.slot(path)?.map_or(Ok(()), |slot| Ok(slot.set_mtime(Time::now())?))
    }

    fn writing(&self, path: &RawPath) -> String {
        format!("cannot write {}", self.path.join(path))
    }

    /// `None` if its directory is not there.
    fn slot(&mut self, path: &RawPath) -> Result<Option<Slot>> {
        let Some((dir, name)) = path.split_last() else { return Ok(None) };
        Ok(self.dir(&dir)?.map(|dir| Slot { dir, name: name.to_vec() }))
    }

    /// The lock is a symlink, which appears at once with the token that says whose it is.
    fn lock(&mut self, path: &RawPath, token: &str) -> Result<()> {
        let (Some(lock), began) = (self.slot(path)?, Instant::now()) else { return Ok(()) };
        loop {
            match symlinkat(token, &*lock.dir, &*lock.name) {
                Err(Errno::EEXIST) if began.elapsed() < WAIT_FOR_GIT => {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(Errno::EEXIST) => {
                    return Err(Error::new(Reason::Io, "git holds that lock")
                        .hint("let git finish, or remove the file if git has crashed"));
                }
                locked => return Ok(locked?),
            }
        }
    }

    /// False if the path is no longer what the plan saw.
    fn swap(&mut self, edit: &Edit, temporary: &RawPath) -> Result<bool> {
        let (Some(target), Some(temporary)) = (self.slot(&edit.path)?, self.slot(temporary)?)
        else {
            return Ok(false);
        };
        let before = target.mark()?;
        let now = self.read(&edit.path, edit.old.clone())?;
        if !(is_dir(&now) && is_dir(&edit.old) || same(now.as_ref(), edit.old.as_ref())) {
            return Ok(false);
        }
        let (old, new) = (&edit.old, &edit.new);
        let swap = || {
            if is_leaf(old) && is_leaf(new) {
                return rename::exchange(&temporary, &target);
            } else if is_leaf(old) {
                rename::to_free_name(&target, &temporary)?;
            } else if is_dir(old) && !is_dir(new) {
                target.remove(UnlinkatFlags::RemoveDir)?;
            }
            match new {
                Some(_) if is_leaf(new) => rename::to_free_name(&temporary, &target),
                Some(dir) if !is_dir(old) => target.make_dir(dir),
                _ => Ok(()),
            }
        };
        match swap() {
            Err(Errno::EEXIST | Errno::ENOENT | Errno::ENOTEMPTY | Errno::ENOTDIR) => {
                return Ok(false);
            }
            swapped => swapped?,
        }
        self.forget_if_removed(edit);
        // What was moved aside must be the file that was just read.
        Ok(!is_leaf(old) || temporary.mark()? == before)
    }

    fn forget_if_removed(&mut self, edit: &Edit) {
        if is_dir(&edit.old) != is_dir(&edit.new) {
            self.way.truncate(edit.path.components().count().saturating_sub(1));
        }
    }

    fn sync_directories(&mut self, intent: &Intent) -> Result<()> {
        if intent.edits.len() > MOST_SYNCED_SINGLY {
            return Ok(syncfs(&*self.top)?);
        }
        let dirs = intent.edits.iter().filter_map(|edit| Some(edit.path.split_last()?.0));
        for dir in BTreeSet::from_iter(dirs) {
            self.dir(&dir)?.map(|dir| dir.sync_all()).transpose()?;
        }
        Ok(())
    }
}
