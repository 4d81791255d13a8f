//! Writes an apply's new files under their temporary names.

use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, fchmod};
use nix::unistd::{mkfifoat, symlinkat, syncfs};
use xattr::FileExt as _;

use super::{Intent, MOST_SYNCED_SINGLY, Mark, Root, Slot, rename};
use crate::error::{Context, Reason, Result};
use crate::root::read;
use crate::store::Inode;

impl Root<'_> {
    /// `None` if a directory has gone since the plan was made.
    pub(super) fn stage(&mut self, intent: &Intent) -> Result<Option<Vec<Option<Mark>>>> {
        let syncs_singly = intent.edits.len() <= MOST_SYNCED_SINGLY;
        let (mut marks, mut first_names) = (Vec::new(), HashMap::default());
        for (index, edit) in intent.edits.iter().enumerate() {
            let Some(new) = edit.new.as_ref().filter(|new| !new.is_dir()) else {
                marks.push(None);
                continue;
            };
            let temporary = intent.temporary(index, edit);
            let Some(slot) = self.slot(&temporary)? else { return Ok(None) };
            let first = edit.link.map(|key| first_names.entry(key).or_insert(temporary.clone()));
            let first = first.filter(|first| **first != temporary);
            match first.map(|first| self.slot(first)).transpose()?.flatten() {
                Some(first) => rename::link(&first, &slot).map_err(Into::into),
                None => self.create(&slot, new, edit.old.as_ref().unwrap_or(new), syncs_singly),
            }
            .context(|| self.writing(&edit.path))
            .map_err(|error| match error.reason() {
                Reason::Io => error.hint(
                    "make its directory writable, or copy the work out with `wardfs export DIR`",
                ),
                _ => error,
            })?;
            marks.push(slot.mark()?);
        }
        if !syncs_singly {
            syncfs(&*self.top)?;
        }
        Ok(Some(marks))
    }

    fn create(&self, slot: &Slot, new: &Inode, owner: &Inode, syncs: bool) -> Result<()> {
        let (dir, name) = (&*slot.dir, &*slot.name);
        if new.is_symlink() {
            symlinkat(new.target(), dir, name)?;
            slot.give_to(owner);
            return Ok(slot.set_mtime(new.mtime)?);
        }
        let mut flags = OFlag::O_RDWR | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        match new.is_file() {
            true => flags |= OFlag::O_CREAT | OFlag::O_EXCL,
            false => mkfifoat(dir, name, Mode::S_IRUSR | Mode::S_IWUSR)?,
        }
        let file = File::from(openat(dir, name, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        if new.is_file() {
            let write = |offset, bytes: &[u8]| Ok(file.write_all_at(bytes, offset)?);
            new.content.for_each_run(self.store.chunks(), 0..new.size(), write)?;
            file.set_len(new.size())?;
        }
        slot.give_to(owner);
        set_access(&file, new)?;
        slot.set_mtime(new.mtime)?;
        if syncs && new.is_file() { Ok(file.sync_all()?) } else { Ok(()) }
    }
}

/// Gives an open file an inode's mode, and its user attributes if the filesystem has any.
pub(super) fn set_access(file: &File, like: &Inode) -> Result<()> {
    let had = read::attributes(file)?.1;
    for gone in had.xattrs().keys().filter(|name| !like.xattrs().contains_key(name)) {
        file.remove_xattr(gone.as_path())?;
    }
    for (name, value) in like.xattrs().iter().filter(|(name, _)| name.starts_with(b"user.")) {
        match file.set_xattr(name.as_path(), value) {
            Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => break,
            set => set?,
        }
    }
    Ok(fchmod(file, Mode::from_bits_truncate(like.mode))?)
}
