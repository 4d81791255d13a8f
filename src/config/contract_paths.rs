//! Tells a contract's paths in the workspace from external ones.

use std::path::{Component, Path, PathBuf};

use crate::path::RawPath;

/// Relative for a path in the workspace, and absolute for any other.
pub fn anchored(written: &Path, root: Option<&Path>, other_root: Option<&Path>) -> Option<RawPath> {
    let path = match written.strip_prefix("~") {
        Ok(rest) => std::env::home_dir()?.join(rest),
        Err(_) => written.to_owned(),
    };
    let path = without_dots(&path).or_else(|| without_dots(&root?.join(&path)))?;
    let is_root = |dir: &&Path| {
        let roots = [root, other_root];
        dir.is_absolute() && (roots.contains(&Some(dir)) || is_link_to(dir, &roots))
    };
    let top = path.ancestors().find(is_root);
    Some(top.and_then(|top| path.strip_prefix(top).ok()).unwrap_or(&path).into())
}

/// Only a directory named like the root is looked at, since any other may be a mount that hangs.
fn is_link_to(dir: &Path, roots: &[Option<&Path>]) -> bool {
    let is_same = |root: &&Path| {
        dir.file_name() == root.file_name() && dir.canonicalize().is_ok_and(|dir| dir == *root)
    };
    roots.iter().flatten().any(is_same)
}

/// None if `..` leads above a relative path's start.
pub fn without_dots(path: &Path) -> Option<PathBuf> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => (plain.pop() || path.is_absolute()).then_some(())?,
            other => plain.push(other),
        }
    }
    Some(plain)
}
