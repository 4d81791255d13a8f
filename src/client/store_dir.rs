//! Whether a directory is a store, or may become one.

use std::fs::{self, DirBuilder, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::api::wire::SOCKET_NAME;
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::mounts;
use crate::path::RawPath;

const PRIVATE: u32 = 0o700;

/// False if the directory is missing or empty, and an error if it holds something else.
pub fn store_exists(home: &Home) -> Result<bool> {
    let entries = match fs::read_dir(home.dir()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        Err(error) if error.kind() == ErrorKind::NotADirectory => {
            return Err(refusal(home, "it is not a directory"));
        }
        other => other.context(|| format!("cannot read {}", RawPath::from(home.dir())))?,
    };
    let harmless =
        [home.lock(), home.log(), home.dir().join(SOCKET_NAME), home.dir().join("lost+found")];
    let has_other_files = entries.flatten().any(|entry| !harmless.contains(&entry.path()));
    // Asked last, because a daemon may be making the store at this moment.
    let exists = home.database().exists();
    if has_other_files && !exists {
        return Err(refusal(home, "it holds other files"));
    }
    Ok(exists)
}

/// Refuses a store inside a wardfs mount, where a daemon could end up waiting for itself.
pub fn check_location(home: &Home) -> Result<()> {
    let inside = |mount| Err(refusal(home, &format!("it is inside the wardfs mount {mount}")));
    enclosing_mount(home.dir())?.map_or(Ok(()), inside)
}

/// The wardfs mount that holds an absolute path, or would if the path existed.
pub fn enclosing_mount(path: &Path) -> Result<Option<RawPath>> {
    let resolved = nearest_existing(path);
    let mounts = mounts::list()?.into_iter().filter(mounts::HostMount::is_wardfs);
    Ok(mounts.map(|mount| mount.path).find(|mount| resolved.starts_with(mount.as_path())))
}

/// Makes the directory ready for a daemon, or refuses it and changes nothing.
pub fn prepare(home: &Home) -> Result<()> {
    check_location(home)?;
    if store_exists(home)? {
        return Ok(());
    }
    DirBuilder::new()
        .recursive(true)
        .mode(PRIVATE)
        .create(home.dir())
        .and_then(|()| fs::set_permissions(home.dir(), Permissions::from_mode(PRIVATE)))
        .context(|| format!("cannot make the store {}", RawPath::from(home.dir())))
}

/// The absolute `path` or its nearest ancestor that exists, free of symlinks.
pub fn nearest_existing(path: &Path) -> PathBuf {
    path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_else(|| "/".into())
}

fn refusal(home: &Home, why: &str) -> Error {
    let cause = format!("{} cannot be a store: {why}", RawPath::from(home.dir()));
    Error::new(Reason::BadUsage, cause).hint("set WARDFS_HOME to a new or empty directory")
}
