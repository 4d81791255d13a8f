//! Ends an apply, either way. Each can be repeated after a crash.

use nix::errno::Errno;
use nix::fcntl::readlinkat;
use nix::unistd::UnlinkatFlags;

use super::stage::set_access;
use super::{Edit, Intent, Mark, Root, Slot, is_dir, is_leaf, rename};
use crate::error::{Context, Result};
use crate::path::RawPath;
use crate::store::Inode;

/// Added to the name of an old file that cannot go back, because its path was used meanwhile.
const SET_ASIDE: &[u8] = b".before-apply";

impl Root<'_> {
    /// For an apply that the store has recorded: drops the old files.
    pub fn keep(&mut self, intent: &Intent) -> Result<()> {
        self.tidy(intent, |edit| &edit.new)
    }

    /// Puts back whatever the apply had changed. Returns the old files that had to be set aside.
    pub fn restore(&mut self, intent: &Intent) -> Result<Vec<RawPath>> {
        let mut aside = Vec::new();
        self.way.clear();
        for (index, (edit, staged)) in intent.edits.iter().zip(&intent.staged).enumerate().rev() {
            let restored = self.restore_one(edit, &intent.temporary(index, edit), *staged);
            aside.extend(restored.context(|| self.writing(&edit.path))?);
        }
        if !intent.staged.is_empty() {
            self.sync_directories(intent)?;
        }
        self.tidy(intent, |edit| &edit.old).map(|()| aside)
    }

    fn restore_one(
        &mut self,
        edit: &Edit,
        path: &RawPath,
        staged: Option<Mark>,
    ) -> Result<Option<RawPath>> {
        let Some(temporary) = self.slot(path)? else { return Ok(None) };
        let is_staged = |mark: Mark| staged.is_some_and(|staged| staged.ino == mark.ino);
        let holds_old = temporary.mark()?.is_some_and(|mark| !is_staged(mark));
        if let Some(target) = self.slot(&edit.path)? {
            let is_placed = staged.is_some() && target.mark()? == staged;
            if is_placed && holds_old {
                return Ok(rename::exchange(&temporary, &target).map(|()| None)?);
            } else if is_placed && !is_leaf(&edit.old) {
                target.remove(UnlinkatFlags::NoRemoveDir)?;
            } else if is_dir(&edit.new) && !is_dir(&edit.old) {
                // It stays if the user has put something in it.
                let _ = target.remove(UnlinkatFlags::RemoveDir);
            }
            self.forget_if_removed(edit);
            match (&edit.old, target.mark()?) {
                (Some(dir), None) if dir.is_dir() && !is_dir(&edit.new) => {
                    target.make_dir(dir)?;
                }
                (_, None) if holds_old => {
                    return Ok(rename::to_free_name(&temporary, &target).map(|()| None)?);
                }
                _ => {}
            }
        }
        let (Some((dir, _)), Some((_, name)), true) =
            (path.split_last(), edit.path.split_last(), holds_old)
        else {
            return Ok(None);
        };
        let aside = Slot { dir: temporary.dir.clone(), name: [name, SET_ASIDE].concat() };
        rename::to_free_name(&temporary, &aside)?;
        Ok(Some(dir.join(&aside.name)))
    }

    /// Directories get their modes last, since one of them may forbid writing.
    fn tidy(&mut self, intent: &Intent, side: impl Fn(&Edit) -> &Option<Inode>) -> Result<()> {
        for (index, edit) in intent.edits.iter().enumerate() {
            let is_ours = |lock: &Slot| {
                readlinkat(&*lock.dir, &*lock.name).is_ok_and(|by| by == *intent.token)
            };
            let lock = edit.lock().map(|lock| self.slot(&lock)).transpose()?.flatten();
            for slot in
                lock.filter(is_ours).into_iter().chain(self.slot(&intent.temporary(index, edit))?)
            {
                if slot.mark()?.is_some() {
                    match slot.remove(UnlinkatFlags::NoRemoveDir) {
                        Err(Errno::ENOENT) => {}
                        removed => removed.context(|| self.writing(&edit.path))?,
                    }
                }
            }
        }
        for edit in intent.edits.iter().rev() {
            if let Some(dir) = side(edit).as_ref().filter(|inode| inode.is_dir()) {
                // Another user's directory keeps its mode, and the next sync says so.
                drop(self.set_directory(&edit.path, dir));
            }
        }
        intent.remove()
    }

    fn set_directory(&mut self, path: &RawPath, like: &Inode) -> Result<()> {
        self.dir(path)?.map_or(Ok(()), |dir| set_access(&dir, like))
    }
}
