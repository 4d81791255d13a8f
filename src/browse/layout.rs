//! What lies where in the auditor's tree. Only `base`, `current` and `snapshots` load a workspace.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use nix::errno::Errno;
use serde_json::json;

use super::Archive;
use crate::audit::Identity;
use crate::error::{Reason, Result};
use crate::path::RawPath;
use crate::reference::{Reference, snapshot_id};
use crate::store::catalog::{self, Listed, Phase, Snapshot};
use crate::store::{Ino, Inode, Seq, Time, Tree, TreeId};
use crate::workspace::session::FsResult;
use crate::workspace::{Held, Workspace};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Node {
    Top,
    In(TreeId, Part),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Workspace,
    Info,
    Log,
    Snapshots(By),
    /// Labels and dates are symlinks, so that a search reads each snapshot once.
    Link(By, Seq),
    File(State, Ino),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum By {
    Id,
    Label,
    Date,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    Base,
    Current,
    Snapshot(Seq),
}

const PARTS: [(&str, Part); 7] = [
    ("base", Part::File(State::Base, Ino::TOP)),
    ("by-date", Part::Snapshots(By::Date)),
    ("by-label", Part::Snapshots(By::Label)),
    ("current", Part::File(State::Current, Ino::TOP)),
    ("info.json", Part::Info),
    ("log.jsonl", Part::Log),
    ("snapshots", Part::Snapshots(By::Id)),
];

impl Node {
    pub fn is_frozen(self) -> bool {
        matches!(self, Self::In(_, Part::File(State::Snapshot(_), ino)) if ino != Ino::TOP)
    }
}

impl Part {
    /// Of those that wardfs makes up.
    fn mode(self) -> u32 {
        match self {
            Self::Info | Self::Log => libc::S_IFREG | 0o444,
            Self::Link(..) => libc::S_IFLNK | 0o777,
            _ => libc::S_IFDIR | 0o555,
        }
    }

    fn all_of(listed: &Listed) -> impl Iterator<Item = (&'static str, Self)> {
        let has_files = listed.phase.has_files();
        PARTS
            .into_iter()
            .filter(move |(_, part)| has_files || matches!(part, Self::Info | Self::Log))
    }
}

impl By {
    fn entry(self, snapshot: &Snapshot) -> Option<(String, Part)> {
        let (id, link) = (snapshot_id(snapshot.seq), Part::Link(self, snapshot.seq));
        Some(match self {
            Self::Id => (id, Part::File(State::Snapshot(snapshot.seq), Ino::TOP)),
            Self::Label => (snapshot.label.clone()?, link),
            Self::Date => (format!("{:.0}_{id}", time(snapshot.micros)), link),
        })
    }

    fn find(self, workspace: &Workspace, name: &str) -> Option<Part> {
        let reference = if self == Self::Date { name.rsplit_once('_')?.1 } else { name };
        let (known, part) = self.entry(&workspace.snapshot_named(&reference.parse().ok()?)?)?;
        (known == name).then_some(part)
    }
}

fn time(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or_default()
}

pub fn info(listed: &Listed) -> Vec<u8> {
    let (Identity { name, id }, created) = (&listed.identity, time(listed.created_micros));
    let (state, root) = (listed.phase, &listed.config.root);
    let info = json!({"name": name, "id": id, "state": state, "created": created, "root": root});
    let mut line = Vec::new();
    drop(crate::escape::write_json(&mut line, &info));
    line.push(b'\n');
    line
}

/// A destroyed workspace whose name was taken again has its id after the name.
fn directory_name(Identity { name, id }: &Identity, has_the_name: bool) -> String {
    if has_the_name { name.clone() } else { format!("{name}@{id}") }
}

fn find_workspace(db: &rusqlite::Connection, entry: &str) -> Result<Option<TreeId>> {
    let answering = |name: &str| match catalog::by_name_or_id(db, name)?.pop() {
        None => catalog::destroyed(db, name),
        found => Ok(found),
    };
    let Some(listed) = answering(entry.split_once('@').map_or(entry, |(_, id)| id))? else {
        return Ok(None);
    };
    let has_the_name = answering(&listed.identity.name)?.is_some_and(|it| it.tree == listed.tree);
    Ok((directory_name(&listed.identity, has_the_name) == entry).then_some(listed.tree))
}

impl Archive {
    pub(super) fn listed(&self, tree: TreeId) -> FsResult<Listed> {
        let listed = self.workspaces.store.database().read(|db| catalog::by_tree(db, tree))?;
        Ok(listed.filter(|listed| listed.phase != Phase::Purged).ok_or(Errno::ESTALE)?)
    }

    pub(super) fn workspace(&self, tree: TreeId) -> FsResult<Arc<Workspace>> {
        Ok(self.workspaces.get_if_it_has_files(tree)?.ok_or(Errno::ESTALE)?)
    }

    fn state(&self, tree: TreeId, state: State) -> FsResult<Held> {
        let workspace = self.workspace(tree)?;
        let reference = match state {
            State::Base => "base".into(),
            // Asking for the present would seal open files, and so add to the record.
            State::Current => format!("@{}", workspace.head()),
            State::Snapshot(seq) => snapshot_id(seq),
        };
        workspace.at(Some(&reference)).map_err(|error| match error.reason() {
            Reason::UnknownRef | Reason::UnknownWorkspace => Errno::ESTALE.into(),
            _ => error.into(),
        })
    }

    fn shows(&self, state: &Held, ino: Ino) -> Result<bool> {
        Ok(!(self.is_shared && state.hides_from_anyone(ino)?))
    }

    pub(super) fn child(&self, dir: Node, name: &[u8]) -> FsResult<Option<Node>> {
        let text = str::from_utf8(name).unwrap_or_default();
        let Node::In(tree, dir) = dir else {
            let tree = self.workspaces.store.database().read(|db| find_workspace(db, text))?;
            return Ok(tree.map(|tree| Node::In(tree, Part::Workspace)));
        };
        let part = match dir {
            Part::Workspace => Part::all_of(&self.listed(tree)?)
                .find_map(|(known, part)| (known == text).then_some(part)),
            Part::Snapshots(by) => by.find(&*self.workspace(tree)?, text),
            Part::File(state, dir) => {
                let held = self.state(tree, state)?;
                match held.tree().child(dir, name)? {
                    Some(ino) if self.shows(&held, ino)? => Some(Part::File(state, ino)),
                    _ => None,
                }
            }
            _ => return Err(Errno::ENOTDIR.into()),
        };
        Ok(part.map(|part| Node::In(tree, part)))
    }

    /// Each with its name and its file type.
    pub(super) fn children(&self, dir: Node) -> FsResult<Vec<(Vec<u8>, Node, u32)>> {
        let made_up = |tree, (name, part): (String, Part)| {
            (name.into_bytes(), Node::In(tree, part), part.mode() & libc::S_IFMT)
        };
        let Node::In(tree, dir) = dir else {
            let database = self.workspaces.store.database();
            let mut all = database.read(|db| catalog::up_to(db, Phase::Destroyed))?;
            all.sort_by_key(|listed| (listed.phase.has_files(), listed.tree));
            let named = HashMap::<_, _>::from_iter(all.iter().map(|l| (&l.identity.name, l.tree)));
            let entry = |Listed { identity, tree, .. }: &Listed| {
                let name = directory_name(identity, named.get(&identity.name) == Some(tree));
                made_up(*tree, (name, Part::Workspace))
            };
            return Ok(all.iter().map(entry).collect());
        };
        Ok(match dir {
            Part::Workspace => Part::all_of(&self.listed(tree)?)
                .map(|(name, part)| made_up(tree, (name.into(), part)))
                .collect(),
            Part::Snapshots(by) => {
                let snapshots = self.workspace(tree)?.snapshots();
                let newest = BTreeMap::from_iter(snapshots.iter().filter_map(|it| by.entry(it)));
                newest.into_iter().map(|entry| made_up(tree, entry)).collect()
            }
            Part::File(state, dir) => {
                let (held, mut shown) = (self.state(tree, state)?, Vec::new());
                for (name, ino, inode) in held.tree().list(dir)? {
                    if self.shows(&held, ino)? {
                        let node = Node::In(tree, Part::File(state, ino));
                        shown.push((name.to_vec(), node, inode.file_type()));
                    }
                }
                shown
            }
            _ => return Err(Errno::ENOTDIR.into()),
        })
    }

    pub(super) fn inode(&self, node: Node) -> FsResult<Inode> {
        let Node::In(tree, part) = node else { return Ok(self.top.clone()) };
        if let Part::File(state, ino) = part {
            let held = self.state(tree, state)?;
            let inode = held.tree().find(ino)?.ok_or(Errno::ESTALE)?;
            return if self.shows(&held, ino)? { Ok(inode) } else { Err(Errno::ESTALE.into()) };
        }
        let listed = self.listed(tree)?;
        let (mut micros, mut inode) = (listed.tip.micros, self.top.clone());
        match part {
            Part::Info => inode.content.size = info(&listed).len() as u64,
            // A record that cannot be read says so when it is opened.
            Part::Log => {
                let size = self.log(&listed).ok().and_then(|mut log| log.size().ok());
                inode.content.size = size.unwrap_or(0);
            }
            Part::Link(_, seq) => {
                let snapshot = self.workspace(tree)?.snapshot_named(&Reference::Snapshot(seq));
                micros = snapshot.ok_or(Errno::ESTALE)?.micros;
                let target = RawPath::from(&format!("../snapshots/{}", snapshot_id(seq)));
                inode.edit_extra(|extra| extra.target = target);
            }
            _ => {}
        }
        let mtime = Time::new(micros / 1_000_000, micros % 1_000_000 * 1000);
        let (mode, allocated) = (part.mode(), inode.content.size);
        Ok(Inode { mode, allocated, atime: mtime, mtime, ctime: mtime, ..inode })
    }
}
