//! Renames that replace nothing unseen. NFS and some shared folders refuse the flags for that
//! with `EINVAL`; there, the check just before the rename is all that guards it.

use nix::errno::Errno;
use nix::fcntl::{AtFlags, RenameFlags, renameat2};
use nix::unistd::linkat;

use super::Slot;

fn rename(from: &Slot, to: &Slot, flags: RenameFlags) -> nix::Result<()> {
    renameat2(&*from.dir, &*from.name, &*to.dir, &*to.name, flags)
}

pub fn link(from: &Slot, to: &Slot) -> nix::Result<()> {
    linkat(&*from.dir, &*from.name, &*to.dir, &*to.name, AtFlags::empty())
}

pub fn to_free_name(from: &Slot, to: &Slot) -> nix::Result<()> {
    match rename(from, to, RenameFlags::RENAME_NOREPLACE) {
        Err(Errno::EINVAL) => rename(from, to, RenameFlags::empty()),
        renamed => renamed,
    }
}

pub fn exchange(temporary: &Slot, target: &Slot) -> nix::Result<()> {
    match rename(temporary, target, RenameFlags::RENAME_EXCHANGE) {
        Err(Errno::EINVAL) => {
            let name = [&temporary.name[..], b"-old"].concat();
            let aside = Slot { dir: temporary.dir.clone(), name };
            link(target, &aside)?;
            rename(temporary, target, RenameFlags::empty())?;
            rename(&aside, temporary, RenameFlags::empty())
        }
        exchanged => exchanged,
    }
}
