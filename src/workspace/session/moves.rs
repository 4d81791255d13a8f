//! Whether a file may get another name: under the caller's view, and under every other agent's.

use nix::errno::Errno;

use super::access::{Placed, deny, require_no_detour, require_not_loosened, require_visible};
use super::fault::FsResult;
use super::operation::{Operation, Slot};
use super::scratch::is_temporary;
use crate::path::RawPath;
use crate::store::{Ino, Inode, MAX_DEPTH, Tree};
use crate::view::{Class, Standing, View};
use crate::workspace::live::LiveTree;

/// A path, and how it stands in one view.
type Place = (RawPath, Standing);

/// One file's part in a move.
struct Move<'a> {
    ino: Ino,
    inode: &'a Inode,
    from: Place,
    to: Place,
}

impl Operation<'_> {
    pub fn require_movable(&mut self, moved: &Placed, from: &Slot, to: &Slot) -> FsResult<()> {
        let (view, is_dir) = (self.view, moved.inode.is_dir());
        let (before, after) = (from.standing(view, is_dir), to.standing(view, is_dir));
        require_visible(view, moved.standing)?;
        self.require_renamable(moved, before, to)?;
        if is_dir && from.path != to.path {
            if to.path.is_within(&from.path) {
                return Err(Errno::EINVAL.into());
            }
            // Nothing beneath may change its class unasked.
            let (places, mut asked) =
                ([(from.path.clone(), before), (to.path.clone(), after)], None);
            walk_move(view, &mut self.state.tree, moved.ino, places, |file| {
                let (before, after) = (file.from.1, file.to.1);
                match (before.class(), after.class()) {
                    (Class::Ask, Class::ReadWrite) => asked = Some(before),
                    (Class::ReadWrite, Class::Ask) => asked = Some(after),
                    (old, new) if new > old => super::access::require_creatable(view, after)?,
                    _ => require_not_loosened(view, before, after)?,
                }
                require_no_detour(view, &file.to.0, file.inode)
            })?;
            asked.inspect(|&rule| self.ask(rule, &[&from.path, &to.path]));
        }
        self.require_others_keep(moved, &to.path)
    }

    pub fn require_linkable(&mut self, file: &Placed, to: &Slot) -> FsResult<()> {
        self.require_renamable(file, file.standing, to)?;
        self.require_others_keep(file, &to.path)
    }

    /// For a file whose present name stands `before`.
    fn require_renamable(&mut self, file: &Placed, before: Standing, to: &Slot) -> FsResult<()> {
        let (view, is_dir) = (self.view, file.inode.is_dir());
        let after = to.standing(view, is_dir);
        to.require_not_hidden(view, is_dir)?;
        match (before.class(), after.class()) {
            (Class::Ask, Class::ReadWrite) if file.inode.nlink == 0 => {}
            (Class::Ask, Class::ReadWrite) => self.ask(before, &[&file.path, &to.path]),
            _ => require_not_loosened(view, before, after)?,
        }
        self.require_writable(file)?;
        self.require_creatable(&to.path, after)?;
        require_no_detour(view, &to.path, &file.inode)
    }

    /// No other agent may come to see or change what its view kept from it.
    fn require_others_keep(&mut self, file: &Placed, to: &RawPath) -> FsResult<()> {
        let (policy, first_new) = (self.policy, self.session.first_new_ino);
        for view in policy.other_views(self.view) {
            let judge = |Move { ino, inode, from, to }: Move| {
                require_no_detour(view, &to.0, inode)?;
                if to.1.class() >= from.1.class() {
                    return Ok(());
                }
                // Saving a file moves a new one into place.
                let is_passing = !from.1.is_listed()
                    || from.0.components().next_back().is_some_and(is_temporary);
                let is_asked_about = from.1.class() == Class::Ask
                    && policy.shared.standing(&from.0, inode.is_dir()).class() == Class::Ask;
                if inode.nlink == 0 || (ino >= first_new && is_passing) || is_asked_about {
                    return Ok(());
                }
                let reason = Some("it would loosen a path that is protected from another agent");
                Err(deny(view, from.1, Errno::EACCES, reason))
            };
            let is_dir = file.inode.is_dir();
            let places = [&file.path, to].map(|path| (path.clone(), view.standing(path, is_dir)));
            let [from, to] = places.clone();
            judge(Move { ino: file.ino, inode: &file.inode, from, to })?;
            if is_dir {
                walk_move(view, &mut self.state.tree, file.ino, places, judge)?;
            }
        }
        Ok(())
    }

    /// A name that hides a file from another agent must outlast the names that would show it.
    pub fn require_stays_hidden(&mut self, file: &Placed) -> FsResult<()> {
        if !file.inode.has_other_names() {
            return Ok(());
        }
        for view in self.policy.other_views(self.view) {
            let standing = view.standing(&file.path, false);
            let mut is_revealed = standing.class() == Class::Hidden;
            for link in if is_revealed { self.state.tree.links(file.ino)? } else { continue } {
                let path = self.state.tree.path(link.dir)?.join(&link.name);
                is_revealed &=
                    path == file.path || view.standing(&path, false).class() != Class::Hidden;
            }
            if is_revealed {
                let reason = Some("its other names would show it to another agent");
                return Err(deny(view, standing, Errno::EACCES, reason));
            }
        }
        Ok(())
    }
}

/// Judges whatever beneath a moving directory could change its class, and refuses a move that
/// would leave something too deep.
fn walk_move(
    view: &View,
    tree: &mut LiveTree,
    dir: Ino,
    [from, to]: [Place; 2],
    mut judge: impl FnMut(Move) -> FsResult<()>,
) -> FsResult<()> {
    let depth = to.0.components().count();
    let classes_hold = view.moves_freely(&from.0, &to.0);
    if classes_hold && depth <= from.0.components().count() {
        return Ok(());
    }
    let mut pending = vec![(dir, depth, from, to)];
    while let Some((dir, depth, from, to)) = pending.pop() {
        if depth > MAX_DEPTH {
            return Err(Errno::ENAMETOOLONG.into());
        }
        let mut cookie = 0;
        let matters = !classes_hold || tree.node(dir)?.inode.nlink > 2;
        while matters && let Some((next, name, ino)) = tree.entry_after(dir, cookie)? {
            cookie = next;
            let inode = &tree.node(ino)?.inode;
            let is_dir = inode.is_dir();
            if classes_hold && !is_dir {
                continue;
            }
            let [from, to] = [&from, &to].map(|(path, standing)| {
                let path = path.join(&name);
                let standing = view.enter(*standing, &path, is_dir);
                (path, standing)
            });
            pending.extend(is_dir.then(|| (ino, depth + 1, from.clone(), to.clone())));
            judge(Move { ino, inode, from, to })?;
        }
    }
    Ok(())
}
