//! What in a root would lead from the mount back to real files, past the view and the record.

use std::path::{Component, Path, PathBuf};

use super::Import;
use crate::api::normalize;
use crate::path::RawPath;
use crate::view::secrets;

impl Import<'_> {
    /// The target to store for the symlink at `path`. An absolute one inside the root is made
    /// relative, so that it leads to the workspace's file and not the root's.
    pub(super) fn symlink_target(&self, path: &RawPath, target: RawPath) -> RawPath {
        let inside = self.in_root(path, target.as_path());
        let is_file = |inside: &PathBuf| {
            self.root.as_path().join(inside).symlink_metadata().is_ok_and(|m| !m.is_dir())
        };
        if secrets::may_be_secret(path)
            && secrets::is_secret(path, &[])
            && inside.as_ref().is_none_or(is_file)
        {
            let found = &mut self.result.lock().secrets;
            found.extend(inside.iter().map(RawPath::from).chain([path.clone()]));
        }
        let Some(inside) = inside.filter(|_| target.as_path().is_absolute()) else { return target };
        self.result.lock().made_relative.push(path.clone());
        let up = path.components().skip(1).map(|_| Component::ParentDir);
        let relative = PathBuf::from_iter(up.chain(inside.components()));
        if relative.as_os_str().is_empty() { ".".into() } else { RawPath::from(&relative) }
    }

    /// Warns of a `.git` file whose repository is not the workspace's own copy.
    pub(super) fn check_git_file(&self, path: &RawPath, text: &[u8]) {
        let Some(gitdir) = text.strip_prefix(b"gitdir: ") else { return };
        let gitdir = RawPath(gitdir.trim_ascii_end().to_vec());
        if gitdir.as_path().is_absolute() {
            self.result.lock().warnings.push(format!(
                "{path} leads to {gitdir}: git in the mount changes that repository, \
                 with no record and no rollback; import a clone instead, or `exclude` it"
            ));
        }
    }

    /// Where a link at `path` leads, if that is in the root. No symlink is followed.
    fn in_root(&self, path: &RawPath, target: &Path) -> Option<PathBuf> {
        let root = self.root.as_path();
        let resolved = normalize(&root.join(path.as_path().parent()?).join(target))?;
        Some(resolved.strip_prefix(root).ok()?.to_owned())
    }
}
