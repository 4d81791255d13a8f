//! Which errors an operation may give. Where several apply, any of them is right.

use nix::errno::Errno::{self, *};

use super::reference::Reference;
use super::rules::Class;
use super::step::*;
use super::tree::Id;

/// Empty if the operation must succeed.
pub type Errors = Vec<Errno>;

fn errors<const N: usize>(conditions: [(bool, Errno); N]) -> Errors {
    conditions.into_iter().filter(|(holds, _)| *holds).map(|(_, errno)| errno).collect()
}

impl Reference {
    /// `None` for a step that makes no sense now, such as a write to an empty slot.
    pub fn judge(&self, step: &Step) -> Option<Errors> {
        let is_free = |slot| (!self.handles.contains_key(slot)).then_some(());
        let outcome = match step {
            Step::Make(path, kind) => {
                let detour = self.to_place(matches!(kind, Kind::Symlink(_)), path);
                Ok([self.to_create(path, *kind == Kind::Dir), detour].concat())
            }
            Step::Create(slot, path) => is_free(slot).map(|()| Ok(self.to_create(path, false)))?,
            Step::Unnamed(slot, dir) => is_free(slot).map(|()| {
                let class = self.view.class(&join(dir, "#"));
                self.enter(dir).map(|()| errors([(class != Class::Writable, EROFS)]))
            })?,
            Step::Open(slot, path, access) => match is_free(slot).map(|()| self.find(path))? {
                Ok(id) if !self.tree.nodes[id].body.is(libc::S_IFREG) => return None,
                Ok(id) => Ok(errors([(*access != Access::Read && self.is_protected(id), EROFS)])),
                Err(errors) => Err(errors),
            },
            Step::Close(slot) | Step::Sync(slot) | Step::Read(slot, ..) => {
                self.handles.get(slot).map(|_| Ok(vec![]))?
            }
            Step::Write(slot, ..) | Step::Allocate(slot, ..) => {
                Ok(errors([(self.handles.get(slot)?.access == Access::Read, EBADF)]))
            }
            Step::Change(target, change) => match self.target(target)? {
                Ok(id) => Ok(self.to_change(id, change)?),
                Err(errors) => Err(errors),
            },
            Step::Look(target) => self.target(target)?.map(|_| vec![]),
            Step::Link(target, path) => match self.target(target)? {
                Ok(id) => {
                    let is_read_only = errors([(self.view.class(path) == Class::ReadOnly, EROFS)]);
                    let detour = self.to_place(self.tree.nodes[id].body.is(libc::S_IFLNK), path);
                    Ok([self.to_link(id), self.to_create(path, false), is_read_only, detour]
                        .concat())
                }
                Err(errors) => Err(errors),
            },
            Step::Unlink(path) => self.find(path).map(|_| self.to_remove(path, false)),
            Step::Rmdir(path) => self.find(path).map(|_| self.to_remove(path, true)),
            Step::Rename(from, to, how) => match (self.find(from), self.enter(split(to).0)) {
                (Ok(id), Ok(())) => {
                    // The kernel ends a rename between two names of one file by itself.
                    let is_same = self.tree.names.get(to) == Some(&id);
                    let errors = match is_same && *how != Rename::NoReplace {
                        true => vec![],
                        false => self.to_rename(from, to, *how),
                    };
                    (!is_same || !self.is_protected(id)).then_some(Ok(errors))?
                }
                (from, to) => Err(from.err().into_iter().chain(to.err()).flatten().collect()),
            },
            _ => Ok(vec![]),
        };
        Some(outcome.unwrap_or_else(|errors| errors))
    }

    pub fn target(&self, target: &Target) -> Option<Result<Id, Errors>> {
        match target {
            Target::Path(path) => Some(self.find(path)),
            Target::Handle(slot) => {
                let handle = self.handles.get(slot)?;
                // Which of its last names gives a nameless file its class is left open.
                let is_named = self.tree.names_of(handle.id).next().is_some();
                (is_named || !handle.was_protected).then_some(Ok(handle.id))
            }
        }
    }

    fn find(&self, path: &str) -> Result<Id, Errors> {
        if !path.is_empty() {
            self.enter(split(path).0)?;
        }
        let id = self.tree.names.get(path).filter(|_| self.class(path) != Class::Hidden);
        id.copied().ok_or(vec![ENOENT])
    }

    fn enter(&self, dir: &str) -> Result<(), Errors> {
        match &self.tree.nodes[self.find(dir)?].body {
            body if body.is(libc::S_IFDIR) => Ok(()),
            body if body.is(libc::S_IFLNK) => Err(vec![ENOENT, ENOTDIR]),
            _ => Err(vec![ENOTDIR]),
        }
    }

    pub fn class(&self, path: &str) -> Class {
        self.tree.class(&self.view, path)
    }

    pub fn is_protected(&self, id: Id) -> bool {
        self.tree.names_of(id).any(|name| self.view.class(name) != Class::Writable)
    }

    fn to_create(&self, path: &str, is_dir: bool) -> Errors {
        if let Err(errors) = self.enter(split(path).0) {
            return errors;
        }
        match self.class(path) {
            Class::Hidden => vec![EACCES],
            _ if self.tree.at(path).is_some() => vec![EEXIST],
            Class::ReadOnly if !(is_dir && self.view.leads_to_writable(path)) => vec![EROFS],
            _ => vec![],
        }
    }

    /// No symlink may stand on the way to a protected path.
    fn to_place(&self, is_symlink: bool, path: &str) -> Errors {
        errors([(is_symlink && self.view.leads_to_protected(path), EACCES)])
    }

    fn to_link(&self, id: Id) -> Errors {
        let (node, is_protected) = (&self.tree.nodes[id], self.is_protected(id));
        let is_gone = self.tree.names_of(id).next().is_none() && !node.is_linkable;
        let is_dir = node.body.is(libc::S_IFDIR);
        errors([(is_protected, EACCES), (is_protected, EROFS), (is_gone, ENOENT), (is_dir, EPERM)])
    }

    fn to_change(&self, id: Id, change: &Change) -> Option<Errors> {
        let body = &self.tree.nodes[id].body;
        let is_ordinary = body.is(libc::S_IFREG) || body.is(libc::S_IFDIR);
        let own = match change {
            Change::Times(..) => vec![],
            Change::Owner(..) => self.may_give_away.then(Vec::new)?,
            _ if !is_ordinary => return None,
            Change::Size(_) => errors([(body.is(libc::S_IFDIR), EISDIR)]),
            Change::Mode(_) => vec![],
            Change::SetXattr(name, _, how) => match body.xattrs.contains_key(name) {
                true => errors([(*how == Xattr::Create, EEXIST)]),
                false => errors([(*how == Xattr::Replace, ENODATA)]),
            },
            Change::RemoveXattr(name) => errors([(!body.xattrs.contains_key(name), ENODATA)]),
        };
        Some([own, errors([(self.is_protected(id), EROFS)])].concat())
    }

    fn to_remove(&self, path: &str, expects_dir: bool) -> Errors {
        let is_dir = self.tree.is_dir(path);
        errors([
            (self.class(path) != Class::Writable, EROFS),
            (expects_dir && !is_dir, ENOTDIR),
            (!expects_dir && is_dir, EISDIR),
            (expects_dir && self.tree.within(path).count() > 1, ENOTEMPTY),
        ])
    }

    fn to_rename(&self, from: &str, to: &str, how: Rename) -> Errors {
        let (names, is_hidden) = (&self.tree.names, self.class(to) == Class::Hidden);
        let exists = names.contains_key(to) && !is_hidden;
        let at_target = match how {
            Rename::NoReplace if exists => vec![EEXIST],
            Rename::Exchange if !exists => vec![ENOENT],
            _ if !exists || names[from] == names[to] => vec![],
            Rename::Exchange => self.to_move(to, from),
            _ => {
                let holds_source = errors([(is_within(from, to), ENOTEMPTY)]);
                [self.to_remove(to, self.tree.is_dir(from)), holds_source].concat()
            }
        };
        [errors([(is_hidden, EACCES)]), self.to_move(from, to), at_target].concat()
    }

    /// Only what is writable moves, and nothing beneath it may change its class.
    fn to_move(&self, from: &str, to: &str) -> Errors {
        let mut found = errors([
            (self.class(from) != Class::Writable, EROFS),
            (from != to && is_within(to, from), EINVAL),
        ]);
        for path in self.tree.within(from) {
            let before = self.view.class(path);
            let moved = format!("{to}{}", &path[from.len()..]);
            let after = self.view.class(&moved);
            let is_symlink = self.tree.nodes[self.tree.names[path]].body.is(libc::S_IFLNK);
            found.extend(self.to_place(is_symlink, &moved));
            found.extend(errors([
                (after < before || (after > before && after == Class::Hidden), EACCES),
                (after > before && after == Class::ReadOnly, EROFS),
            ]));
        }
        found
    }
}
