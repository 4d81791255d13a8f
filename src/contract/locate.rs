//! Follows a path name by name, in and out of the workspace, as the agent's kernel would.

use std::path::{Component, Path, PathBuf};

use super::files::{Entry, Files};
use crate::config::contract::FileKind;
use crate::error::{Error, Reason, Result};
use crate::path::{MOST_SYMLINKS, RawPath};

pub struct Locator<'a> {
    /// The workspace's root and files. Without them, every path is the host's.
    pub workspace: Option<(Option<&'a RawPath>, &'a mut dyn Files)>,
    pub host: &'a mut dyn Files,
    /// Whether to follow a symlink on the way, and one at the end.
    pub follows: [bool; 2],
}

/// Its paths are relative in the workspace, and absolute outside it.
pub struct Located {
    /// Where the way ended.
    pub path: RawPath,
    pub entry: Option<Entry>,
    /// The symlinks that were followed.
    pub via: Vec<RawPath>,
    /// Whether it ended early, at a symlink that was not followed.
    pub is_cut_short: bool,
}

impl Locator<'_> {
    pub fn locate(&mut self, path: &RawPath) -> Result<Located> {
        let root = self.workspace.as_ref().and_then(|(root, _)| root.map(RawPath::as_path));
        let (mut at, mut rest, mut via) = (PathBuf::new(), path.as_path().to_owned(), Vec::new());
        loop {
            let mut components = rest.components();
            match components.next() {
                Some(Component::RootDir) => at = "/".into(),
                Some(Component::ParentDir) if at == Path::new("") => {
                    at = root.and_then(Path::parent).unwrap_or(Path::new("/")).into();
                }
                Some(Component::ParentDir) => drop(at.pop()),
                Some(Component::Normal(name)) => at.push(name),
                _ => {}
            }
            rest = components.as_path().to_owned();
            if Some(&*at) == root {
                at.clear();
            }
            let is_last = rest.components().next().is_none();
            let mut entry = match &mut self.workspace {
                Some((_, files)) if at.is_relative() => files.entry(&(&at).into())?,
                _ => self.host.entry(&(&at).into())?,
            };
            match entry.as_ref().map(|entry| (entry.kind(), &entry.target)) {
                Some((FileKind::Symlink, target)) if self.follows[usize::from(is_last)] => {
                    via.push((&at).into());
                    if via.len() > MOST_SYMLINKS {
                        return Err(Error::new(Reason::Io, "a loop of symlinks"));
                    }
                    at.pop();
                    rest = target.as_path().join(rest);
                    continue;
                }
                Some((FileKind::Directory, _)) if !is_last => continue,
                Some((FileKind::Symlink, _)) => {}
                _ if is_last => {}
                _ => {
                    at.push(rest);
                    entry = None;
                }
            }
            let is_cut_short = !is_last && entry.is_some();
            return Ok(Located { path: (&at).into(), entry, via, is_cut_short });
        }
    }
}
