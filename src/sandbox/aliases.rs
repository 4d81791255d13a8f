//! The other paths to a directory's files, which bind mounts make.

use std::path::{Path, PathBuf};

use crate::mounts::HostMount;

/// Where else the mount table shows `dir`, or a part of it.
pub fn of(dir: &Path, table: &[HostMount]) -> Vec<PathBuf> {
    let Some((home, rest)) = locate(dir, table) else { return Vec::new() };
    let inner = home.subtree.as_path().join(rest);
    let alias = |mount: &HostMount| {
        let path = match inner.strip_prefix(mount.subtree.as_path()) {
            Ok(rest) => mount.path.as_path().join(rest).components().collect(),
            Err(_) if mount.subtree.as_path().starts_with(&inner) => mount.path.as_path().into(),
            Err(_) => return None,
        };
        Some(path).filter(|path: &PathBuf| locate(path, table).is_some_and(|(on, _)| on == mount))
    };
    let same_disk = table.iter().filter(|it| (it.major, it.minor) == (home.major, home.minor));
    same_disk.filter_map(alias).filter(|path| !path.starts_with(dir)).collect()
}

/// The mount that a path is on, and the path within it.
fn locate<'a>(path: &'a Path, table: &'a [HostMount]) -> Option<(&'a HostMount, &'a Path)> {
    let within =
        |mount: &'a HostMount| Some((mount, path.strip_prefix(mount.path.as_path()).ok()?));
    table.iter().filter_map(within).max_by_key(|(mount, _)| mount.path.len())
}
