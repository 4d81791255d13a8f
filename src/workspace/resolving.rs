//! Follows a path that a model has named, as the kernel would, but never out of the view.

use std::sync::Arc;

use super::Workspace;
use super::live::LiveTree;
use super::session::{SNAPSHOTS, strictest};
use super::state::Commit;
use crate::audit::{Origin, Outcome, Payload, kind, mask};
use crate::config::Class;
use crate::error::{Error, Reason, Result};
use crate::path::{MOST_SYMLINKS, RawPath};
use crate::store::{Ino, Tree};
use crate::view::{Standing, View};

const MAX_PATH: usize = libc::PATH_MAX as usize - 1;

enum End {
    Within(RawPath),
    Hidden(RawPath, Standing),
    Outside,
}

impl Workspace {
    /// The path from the top, free of symlinks and `..`. It need not exist. `top` is where the
    /// caller has the mount.
    pub fn follow(
        &self,
        view: &View,
        typed: &RawPath,
        top: &RawPath,
        origin: &Arc<Origin>,
    ) -> Result<RawPath> {
        if typed.len() > MAX_PATH || typed.contains(&0) {
            return Err(no_path(format!("a path has at most {MAX_PATH} bytes, and no NUL")));
        }
        let end = walk(&mut self.state.lock().tree, view, typed, top)?;
        let (payload, cause) = match end {
            End::Within(path) => return Ok(path),
            End::Hidden(path, standing) => {
                let rule = view.rule(standing).to_owned();
                (Payload::at(path).with("errno", "ENOENT").with("rule", rule), "is not in the view")
            }
            End::Outside => {
                let payload =
                    Payload::default().with("target", mask(&typed.encoded()).into_owned());
                let payload = payload.with("errno", "EACCES").with("rule", "outside the workspace");
                (payload, "leads out of the workspace")
            }
        };
        let commit = Commit::new(kind::LOOKUP, payload, origin);
        self.record_for_agent(Commit { outcome: Outcome::Denied, ..commit })?;
        Err(no_path(format!("{typed} {cause}")))
    }
}

fn no_path(cause: String) -> Error {
    Error::new(Reason::UnknownPath, cause).hint("name a path in the workspace, from its top")
}

/// The names of a path, last first. None if it is absolute and not under `top`.
fn names(path: &RawPath, top: &RawPath) -> Option<Vec<Vec<u8>>> {
    let path = path.as_path();
    let relative = if path.is_absolute() { path.strip_prefix(top.as_path()).ok()? } else { path };
    let relative = RawPath::from(relative);
    Some(relative.components().rev().filter(|name| *name != b".").map(Vec::from).collect())
}

fn walk(tree: &mut LiveTree, view: &View, typed: &RawPath, top: &RawPath) -> Result<End> {
    let Some(mut ahead) = names(typed, top) else { return Ok(End::Outside) };
    // From the top down: each path, its standing, and the directory if that is what it is.
    let start = (RawPath::default(), view.top(), Some(Ino::TOP));
    let (mut behind, mut symlinks) = (Vec::new(), 0);
    while let Some(name) = ahead.pop() {
        if name == b".." {
            match behind.pop() {
                Some(_) => continue,
                None => return Ok(End::Outside),
            }
        }
        let (parent, above, dir) = behind.last().unwrap_or(&start);
        let path = parent.join(&name);
        let ino = dir.map(|dir| tree.child(dir, &name)).transpose()?.flatten();
        let found = ino.map(|ino| tree.inode(ino).map(|inode| (ino, inode))).transpose()?;
        let standing = match &found {
            Some((ino, inode)) => {
                strictest(view, tree, *ino, inode, view.enter(*above, &path, inode.is_dir()))?.0
            }
            None => view.enter(*above, &path, !ahead.is_empty()),
        };
        match found {
            _ if standing.class() == Class::Hidden => return Ok(End::Hidden(path, standing)),
            _ if path.len() > MAX_PATH || symlinks > MOST_SYMLINKS => {
                return Err(no_path(format!("{typed} leads through too many symlinks")));
            }
            // Its symlinks are not in this tree, and may lead anywhere.
            None if *path == *SNAPSHOTS && view.snapshots() => return Ok(End::Outside),
            Some((_, inode)) if inode.is_symlink() => {
                let target = RawPath(inode.target().to_vec());
                let Some(more) = names(&target, top) else { return Ok(End::Outside) };
                if target.as_path().is_absolute() {
                    behind.clear();
                }
                ahead.extend(more);
                symlinks += 1;
            }
            found => {
                let dir = found.and_then(|(ino, inode)| inode.is_dir().then_some(ino));
                behind.push((path, standing, dir));
            }
        }
    }
    Ok(End::Within(behind.pop().unwrap_or(start).0))
}
