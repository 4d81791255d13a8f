//! One recorded operation: it ends as exactly one event, whether it succeeds, fails or is refused.

use nix::errno::Errno;

use super::access::{MAX_NAME, Placed, require_creatable, require_visible};
use super::asking::Asked;
use super::fault::{Fault, FsResult};
use super::frozen::{FrozenNode, Node, is_snapshots_name, place_frozen};
use super::{Attr, Caller, NodeId, Session};
use crate::audit::Payload;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::facts::FactChange;
use crate::store::{Demand, Edit, Effects, Ino, Inode, Link, Time};
use crate::view::{Standing, View};
use crate::workspace::policy::Policy;
use crate::workspace::retention::Remedy;
use crate::workspace::state::{Commit, State};

pub struct Operation<'a> {
    pub session: &'a Session,
    pub policy: &'a Policy,
    pub view: &'a View,
    pub state: &'a mut State,
    pub caller: &'a Caller,
    pub kind: &'static str,
    pub payload: Payload,
    pub effects: Effects,
    pub edit: Option<Edit>,
    /// It writes through a handle, or makes one for writing.
    pub is_writing: bool,
    pub now: Time,
    pub asked: Option<Asked>,
    /// The approval that its refusal files.
    pub filed: Option<FactChange>,
    /// The scratch names that end with its commit.
    pub scratch_gone: Vec<Link>,
}

/// A name in a live directory, and what it leads to.
pub struct Slot {
    pub dir: Placed,
    pub link: Link,
    pub path: RawPath,
    pub existing: Option<Placed>,
}

impl Slot {
    /// Whether the name is one that only this mount has.
    pub fn is_scratch(&self) -> bool {
        self.existing.as_ref().is_some_and(|file| file.inode.nlink == 0)
    }

    /// How a directory or another file would stand under this name.
    pub fn standing(&self, view: &View, is_dir: bool) -> Standing {
        view.enter(self.dir.standing, &self.path, is_dir)
    }

    pub fn require_not_hidden(&self, view: &View, is_dir: bool) -> FsResult<()> {
        let existing = self.existing.as_ref().map(|existing| existing.standing);
        let standings = existing.into_iter().chain([self.standing(view, is_dir)]);
        let mut hidden =
            standings.filter(|standing| standing.class() == crate::config::Class::Hidden);
        hidden.try_for_each(|standing| require_creatable(view, standing))
    }
}

impl Session {
    /// Runs an operation under the workspace's lock, and records its fault if it meets one.
    /// On a full disk it makes room and tries again.
    pub(super) fn operate<T>(
        &self,
        caller: &Caller,
        kind: &'static str,
        mut body: impl FnMut(&mut Operation) -> FsResult<T>,
    ) -> FsResult<T> {
        if self.workspace.store.space().needs_relief() {
            self.workspaces.reclaim(Remedy::Collect);
        }
        let mut remedies = Remedy::all_for(self.workspace.tree).into_iter();
        loop {
            let mut state = self.workspace.state.lock();
            let (payload, effects) = Default::default();
            let policy = state.policy.clone();
            let (view, now) = (policy.view_of(&self.agent), Time::now());
            let mut operation = Operation {
                session: self,
                policy: &policy,
                view,
                state: &mut state,
                caller,
                kind,
                payload,
                effects,
                edit: None,
                is_writing: kind == crate::audit::kind::WRITE,
                now,
                asked: None,
                filed: None,
                scratch_gone: Vec::new(),
            };
            let result = body(&mut operation);
            let Operation { kind, payload, is_writing, filed, .. } = operation;
            match &result {
                Ok(_) => {
                    // Not between emptying a file and filling it: its release comes soon enough.
                    if !is_writing {
                        self.workspace.snapshot_if_due(&mut state, &caller.origin);
                    }
                    self.workspaces.trim_if_due(&state);
                }
                Err(Fault::MustWait) => {}
                Err(fault)
                    if fault.is_lack_of_space()
                        && let Some(remedy) = remedies.next() =>
                {
                    state.drop_deleted_files();
                    drop(state);
                    self.workspaces.reclaim(remedy);
                    continue;
                }
                Err(fault) => {
                    let (outcome, payload) = fault.describe(payload);
                    let mut commit = Commit::new(kind, payload, &caller.origin);
                    commit.effects.facts.extend(filed);
                    state.commit(Commit { outcome, demand: Demand::Modest, ..commit })?;
                }
            }
            return result;
        }
    }
}

impl Operation<'_> {
    /// Notes a path in the event: the first as `path`, a second as `to`.
    pub fn concerns(&mut self, path: &RawPath) {
        let member =
            if self.payload.path.is_none() { &mut self.payload.path } else { &mut self.payload.to };
        *member = Some(path.clone());
    }

    pub fn note(&mut self, key: &'static str, value: impl Into<crate::audit::Field>) {
        self.payload.more.push((key.into(), value.into()));
    }

    /// Refuses a change to anything but the live tree.
    fn live(&mut self, id: NodeId, name: Option<&[u8]>) -> FsResult<Ino> {
        let path = match self.session.node(id)? {
            Node::Live(ino) => return Ok(ino),
            Node::Snapshots => RawPath(super::frozen::SNAPSHOTS.to_vec()),
            Node::Frozen(node) => {
                if !self.payload.more.iter().any(|(key, _)| key == "at") {
                    self.note("at", node.seq);
                }
                place_frozen(self.view, self.state, node)?.path
            }
        };
        self.concerns(&name.map_or(path.clone(), |name| path.join(name)));
        Err(frozen_fault())
    }

    /// The live file that the operation is about.
    pub fn target(&mut self, id: NodeId) -> FsResult<Placed> {
        let ino = self.live(id, None)?;
        let placed = Placed::of(self.view, &mut self.state.tree, ino)?;
        self.concerns(&placed.path);
        if placed.inode.nlink == 0 {
            self.note(self.state.scratch.mark_of(ino), true);
        }
        Ok(placed)
    }

    /// The file of an earlier state that the operation reads.
    pub fn frozen_target(&mut self, node: FrozenNode) -> FsResult<Placed> {
        let placed = place_frozen(self.view, self.state, node)?;
        self.concerns(&placed.path);
        self.note("at", node.seq);
        if node.is_in_snapshots() && !self.view.snapshots() {
            let rule = "snapshots: false".into();
            return Err(Fault::Denied { errno: Errno::ENOENT, rule, reason: None });
        }
        require_visible(self.view, placed.standing).map(|()| placed)
    }

    /// The live name that the operation is about.
    pub fn slot(&mut self, dir: NodeId, name: &[u8]) -> FsResult<Slot> {
        let dir = self.live(dir, Some(name))?;
        let dir = Placed::of(self.view, &mut self.state.tree, dir)?;
        let path = dir.path.join(name);
        self.concerns(&path);
        match &dir.inode {
            inode if !inode.is_dir() => return Err(Errno::ENOTDIR.into()),
            inode if inode.nlink == 0 => return Err(Errno::ENOENT.into()),
            _ if name.len() > MAX_NAME => return Err(Errno::ENAMETOOLONG.into()),
            _ => {}
        }
        let existing = self.session.find_live(self.view, self.state, &dir, name)?;
        if existing.is_none() && is_snapshots_name(self.view, dir.ino, name) {
            return Err(frozen_fault());
        }
        Ok(Slot { link: Link::new(dir.ino, name), dir, path, existing })
    }

    /// Stages a change to an inode, and stamps its ctime.
    pub fn change(&mut self, ino: Ino, change: impl FnOnce(&mut Inode)) -> Result<()> {
        let now = self.now;
        let change = |inode: &mut Inode| {
            inode.ctime = now;
            change(inode);
        };
        match self.effects.inodes.iter_mut().find(|version| version.ino == ino) {
            Some(staged) => change(&mut staged.inode),
            None => self.effects.inodes.push(self.state.version(ino, change)?),
        }
        Ok(())
    }

    /// Stages a name's new target, with the times and link count of its directory.
    pub fn set_entry(&mut self, slot: &Slot, target: Option<(Ino, &Inode)>) -> Result<()> {
        if slot.is_scratch() {
            self.scratch_gone.push(slot.link.clone());
            if target.is_none() {
                return Ok(());
            }
        }
        let gains = u32::from(target.is_some_and(|(_, inode)| inode.is_dir()));
        let loses = u32::from(slot.existing.as_ref().is_some_and(|old| old.inode.is_dir()));
        self.effects.entries.push((slot.link.clone(), target.map(|(ino, _)| ino)));
        let now = self.now;
        self.change(slot.dir.ino, |dir| {
            (dir.mtime, dir.nlink) = (now, (dir.nlink + gains).saturating_sub(loses));
        })
    }

    /// Records the event, and with it makes what was staged true.
    pub fn commit(&mut self, demand: Demand) -> FsResult<()> {
        let save = self.asked.take().map(|asked| self.obtain_approval(asked)).transpose()?;
        let (effects, edit) = (std::mem::take(&mut self.effects), self.edit.take());
        let commit = Commit::new(self.kind, self.payload.clone(), &self.caller.origin);
        self.state.commit(Commit {
            effects,
            edit,
            demand,
            session: Some(self.session.id),
            ..commit
        })?;
        if save.is_some() {
            // Only an approved change can give a file a stricter name.
            self.state.tree.forget_standings();
        }
        save.flatten().into_iter().for_each(|save| self.continue_save(save));
        self.session.forget_scratch(self.state, &std::mem::take(&mut self.scratch_gone));
        Ok(())
    }

    /// Goes on to a second event about the same path.
    pub fn follow_with(&mut self, kind: &'static str) {
        self.kind = kind;
        self.payload = Payload { path: self.payload.path.take(), ..Payload::default() };
    }

    pub fn attr(&mut self, ino: Ino) -> FsResult<Attr> {
        let inode = self.state.tree.node(ino)?.inode.clone();
        Ok(self.session.present(self.state, Attr { id: ino.into(), inode }))
    }

    /// For a reply that gives the kernel one more reference to the node.
    pub fn hand_out(&mut self, ino: Ino) -> FsResult<Attr> {
        self.state.add_lookup(self.session.id, ino);
        self.attr(ino)
    }
}

pub fn frozen_fault() -> Fault {
    Fault::Denied { errno: Errno::EROFS, rule: "snapshots are read-only".into(), reason: None }
}
