//! Symlinks in a root that would lead from the mount back to real files, past the view and the
//! record.

use std::path::{Component, Path, PathBuf};

use crate::path::{RawPath, normalize};
use crate::view::secrets;

/// The relative form of an absolute target inside the root, which leads to the workspace's file.
pub fn relative_target(root: &RawPath, path: &RawPath, target: &[u8]) -> Option<RawPath> {
    let inside = in_root(root, path, target).filter(|_| target.starts_with(b"/"))?;
    let up = path.components().skip(1).map(|_| Component::ParentDir);
    let relative = PathBuf::from_iter(up.chain(inside.components()));
    Some(if relative.as_os_str().is_empty() { ".".into() } else { RawPath::from(&relative) })
}

/// A symlink with a secret's name, and the file in the root that it leads to.
pub fn secrets_behind(root: &RawPath, path: &RawPath, target: &[u8]) -> Vec<RawPath> {
    let inside = in_root(root, path, target);
    let is_file = |inside: &PathBuf| {
        root.as_path().join(inside).symlink_metadata().is_ok_and(|m| !m.is_dir())
    };
    if secrets::may_be_secret(path)
        && secrets::is_secret(path, &[])
        && inside.as_ref().is_none_or(is_file)
    {
        return inside.iter().map(RawPath::from).chain([path.clone()]).collect();
    }
    Vec::new()
}

/// Where a link at `path` leads, if that is in the root. No symlink is followed.
fn in_root(root: &RawPath, path: &RawPath, target: &[u8]) -> Option<PathBuf> {
    let (root, target) = (root.as_path(), RawPath(target.to_vec()));
    let resolved = normalize(&root.join(path.as_path().parent()?).join(target.as_path()))?;
    resolved.strip_prefix(root).ok().map(Path::to_owned)
}
