//! Mount points as the caller sees them. Unlike the daemon, a client may look at one.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access};

use crate::error::{Error, Reason, Result};
use crate::mounts::HostMount;
use crate::path::RawPath;

/// `dir` as the mount table spells it: absolute and free of symlinks.
pub fn resolve(dir: &Path) -> Result<RawPath> {
    let resolved = canonicalize(dir).map_err(|error| {
        let cause = format!("cannot use {} as a mount point: {error}", RawPath::from(dir));
        Error::new(Reason::BadMountPoint, cause).hint("give a directory that exists")
    })?;
    Ok(RawPath::from(&resolved))
}

/// A dead mount cannot be examined, so it is resolved through its parent.
fn canonicalize(path: &Path) -> io::Result<PathBuf> {
    let error = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotConnected => error,
        other => return other,
    };
    let path = std::path::absolute(path)?;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(error)?;
    let parent = parent.canonicalize()?;
    match fs::read_link(parent.join(name)) {
        Ok(target) => canonicalize(&parent.join(target)),
        Err(_) => Ok(parent.join(name)),
    }
}

/// Whether this is a wardfs mount whose daemon has gone. The kernel never caches `statfs`.
pub fn is_dead(mount: &HostMount) -> bool {
    mount.is_wardfs()
        && matches!(statvfs(mount.path.as_path()), Err(Errno::ENOTCONN | Errno::ECONNABORTED))
}

/// The kernel gives a new mount's top the mode 0 until it has asked, and it discards an answer
/// that crosses a change through another mount. The tries end, since the real mode may forbid too.
pub fn let_kernel_learn_mode(top: &Path) {
    const TRIES: usize = 1000;
    for _ in 0..TRIES {
        if access(top, AccessFlags::X_OK) != Err(Errno::EACCES) {
            return;
        }
    }
}
