//! Where the files of a tree stand under a view.

use nix::errno::Errno;

use super::fault::{Fault, FsResult};
use crate::config::Class;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Frozen, Ino, Inode, Tree};
use crate::view::{Standing, View};
use crate::workspace::live::{LiveTree, PlacedDirs};

pub const MAX_NAME: usize = 255;
const MOST_PLACED_DIRS: usize = 512;

/// A tree that may remember where its files stand.
pub trait Weighed: Tree {
    fn placed_dirs(&mut self) -> Option<&mut PlacedDirs> {
        None
    }

    fn has_only_writable_names(&mut self, _view: &View, _ino: Ino) -> bool {
        false
    }

    fn note_only_writable_names(&mut self, _view: &View, _ino: Ino) {}
}

impl Weighed for Frozen<'_> {}

impl Weighed for LiveTree {
    fn placed_dirs(&mut self) -> Option<&mut PlacedDirs> {
        Some(&mut self.placed_dirs)
    }

    fn has_only_writable_names(&mut self, view: &View, ino: Ino) -> bool {
        let now = (view.id(), self.era);
        self.loaded(ino).is_some_and(|node| node.only_writable_names_in == now)
    }

    fn note_only_writable_names(&mut self, view: &View, ino: Ino) {
        let now = (view.id(), self.era);
        self.loaded(ino).into_iter().for_each(|node| node.only_writable_names_in = now);
    }
}

#[derive(Clone)]
pub struct Placed {
    pub ino: Ino,
    pub inode: Inode,
    pub path: RawPath,
    /// Of its strictest name.
    pub standing: Standing,
}

impl Placed {
    pub fn of(view: &View, tree: &mut impl Weighed, ino: Ino) -> Result<Self> {
        let inode = tree.inode(ino)?;
        let link = if inode.is_dir() { None } else { tree.first_link(ino)? };
        let (path, own) = match link {
            Some(link) => with_place(view, tree, link.dir, true, |dir, standing| {
                let path = dir.join(&link.name);
                let own = view.enter(standing, &path, false);
                (path, own)
            })?,
            None => with_place(view, tree, ino, inode.is_dir(), |path, own| (path.clone(), own))?,
        };
        Ok(Self { standing: strictest(view, tree, ino, &inode, own)?.0, ino, inode, path })
    }

    /// Places one of this directory's children.
    pub fn child(
        &self,
        view: &View,
        tree: &mut impl Weighed,
        name: &[u8],
        ino: Ino,
        inode: Inode,
    ) -> Result<Self> {
        let path = self.path.join(name);
        let own = view.enter(self.standing, &path, inode.is_dir());
        Ok(Self { standing: strictest(view, tree, ino, &inode, own)?.0, ino, inode, path })
    }

    pub fn find(&self, view: &View, tree: &mut impl Weighed, name: &[u8]) -> Result<Option<Self>> {
        let Some(ino) = tree.child(self.ino, name)? else { return Ok(None) };
        let inode = tree.inode(ino)?;
        self.child(view, tree, name, ino, inode).map(Some)
    }

    pub fn is_hidden(&self) -> bool {
        self.standing.class() == Class::Hidden
    }
}

/// Calls `take` with an inode's path and the standing of that path. Directories are remembered.
fn with_place<T>(
    view: &View,
    tree: &mut impl Weighed,
    ino: Ino,
    is_dir: bool,
    take: impl FnOnce(&RawPath, Standing) -> T,
) -> Result<T> {
    if let Some((path, standing)) =
        tree.placed_dirs().and_then(|known| known.get(&(view.id(), ino)))
    {
        return Ok(take(path, *standing));
    }
    let path = tree.path(ino)?;
    let standing = view.standing(&path, is_dir);
    let taken = take(&path, standing);
    if let Some(known) = tree.placed_dirs().filter(|_| is_dir) {
        if known.len() >= MOST_PLACED_DIRS {
            known.clear();
        }
        known.insert((view.id(), ino), (path, standing));
    }
    Ok(taken)
}

/// The class of what stands at a path, if anything does.
pub fn class_at(view: &View, mut tree: Frozen, path: &RawPath) -> Result<Option<Class>> {
    let Some(ino) = tree.resolve(path)? else { return Ok(None) };
    let inode = tree.inode(ino)?;
    let own = view.standing(path, inode.is_dir());
    Ok(Some(strictest(view, &mut tree, ino, &inode, own)?.0.class()))
}

/// A file is as strict as its strictest name. Returns that name too, unless it is the one whose
/// standing is `own`.
pub fn strictest(
    view: &View,
    tree: &mut impl Weighed,
    ino: Ino,
    inode: &Inode,
    own: Standing,
) -> Result<(Standing, Option<RawPath>)> {
    let mut strictest = (own, None);
    if inode.has_other_names() && !tree.has_only_writable_names(view, ino) {
        for link in tree.links(ino)? {
            let path = tree.path(link.dir)?.join(&link.name);
            let standing = view.standing(&path, false);
            if standing.class() > strictest.0.class() {
                strictest = (standing, Some(path));
            }
        }
        if strictest.0.class() == Class::ReadWrite {
            tree.note_only_writable_names(view, ino);
        }
    }
    Ok(strictest)
}

pub fn deny(view: &View, standing: Standing, errno: Errno, reason: Option<&'static str>) -> Fault {
    Fault::Denied { errno, rule: view.rule(standing).to_owned(), reason }
}

pub fn require_visible(view: &View, standing: Standing) -> FsResult<()> {
    match standing.class() {
        Class::Hidden => Err(deny(view, standing, Errno::ENOENT, None)),
        _ => Ok(()),
    }
}

/// For putting something at a name.
pub fn require_creatable(view: &View, standing: Standing) -> FsResult<()> {
    match standing.class() {
        Class::ReadWrite => Ok(()),
        Class::ReadOnly => Err(deny(view, standing, Errno::EROFS, None)),
        Class::Ask | Class::Hidden => Err(deny(view, standing, Errno::EACCES, None)),
    }
}

/// A symlink in place of a directory would supply the protected paths beneath it.
pub fn require_no_detour(view: &View, path: &RawPath, inode: &Inode) -> FsResult<()> {
    match inode.is_symlink().then(|| view.protected_beneath(path)).flatten() {
        Some(standing) => Err(deny(
            view,
            standing,
            Errno::EACCES,
            Some("a symlink here would redirect a protected path"),
        )),
        None => Ok(()),
    }
}

/// For giving a file that stands `from` a name that stands `to`.
pub fn require_not_loosened(view: &View, from: Standing, to: Standing) -> FsResult<()> {
    match to.class() < from.class() {
        true => Err(deny(view, from, Errno::EACCES, Some("it would loosen a protected path"))),
        false => Ok(()),
    }
}
