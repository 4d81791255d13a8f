//! What one mount does with a workspace: the operations of a filesystem, under a view.

mod access;
mod asking;
mod attributes;
mod create;
mod fault;
mod frozen;
mod io;
mod limits;
mod locking;
mod lookup;
mod moves;
mod open;
mod operation;
mod remove;
mod scratch;
mod withdraw;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crossbeam::channel::Sender;
use parking_lot::Mutex;

pub use self::access::{class_at, strictest};
pub use self::attributes::{AttributeChanges, XattrMode};
pub use self::create::NewNode;
pub use self::fault::{Fault, FsResult};
pub use self::frozen::SNAPSHOTS;
pub use self::io::{Allocation, WriteRequest};
pub use self::limits::Room;
pub use self::locking::{LockMode, LockRequest};
pub use self::open::Opened;
pub use self::remove::RenameMode;
pub(super) use self::scratch::ScratchFiles;
pub(super) use self::withdraw::outdated_by;
pub use super::locks::END_OF_FILE;

use self::asking::Save;
use self::frozen::Past;
use super::policy::Policy;
use super::state::State;
use super::watch::{SessionId, Stale};
use super::{Held, Workspace, Workspaces};
use crate::audit::Origin;
use crate::error::Result;
use crate::store::{Ino, Inode};

/// What the kernel knows a file by, and shows as its inode number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

impl NodeId {
    pub const TOP: Self = Self(1);
}

impl From<Ino> for NodeId {
    fn from(ino: Ino) -> Self {
        Self(ino.0)
    }
}

#[derive(Clone, Debug)]
pub struct Attr {
    pub id: NodeId,
    pub inode: Inode,
}

/// The process behind a request.
#[derive(Clone, Debug)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    pub origin: Arc<Origin>,
}

/// Whom a mount serves, and how.
#[derive(Default)]
pub struct SessionOptions {
    /// None is the workspace's default agent.
    pub agent: Option<String>,
    /// The state that a read-only mount shows.
    pub at: Option<Held>,
    pub owner: Owner,
}

/// Whom every file seems to belong to, whoever owns it in the store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

pub struct Session {
    workspaces: Arc<Workspaces>,
    pub workspace: Arc<Workspace>,
    id: SessionId,
    pub agent: String,
    pub owner: Owner,
    /// The policy under which the mount began.
    first_policy: Arc<Policy>,
    /// The files from this one on were made since.
    first_new_ino: Ino,
    saves: Mutex<Vec<Save>>,
    /// The state that a read-only mount shows.
    at: Option<Held>,
    past: Mutex<Past>,
    may_write_direct: AtomicBool,
}

impl Session {
    /// `stale` hears of the changes that are made by other ways than this session.
    pub fn new(
        workspaces: Arc<Workspaces>,
        workspace: Arc<Workspace>,
        SessionOptions { agent, at, owner }: SessionOptions,
        stale: Sender<Stale>,
    ) -> Result<Self> {
        let frozen = at.as_ref().map(|held| (held.id, held.seq));
        let mut state = workspace.state.lock();
        let first_policy = state.policy.clone();
        let agent = first_policy.config.agent_named(agent.as_deref())?.name;
        let id = state.watchers.add(stale);
        state.lookups.begin(id, agent.clone(), frozen, first_policy.has_agents());
        let first_new_ino = state.tree.next_ino();
        drop(state);
        let (past, may_write_direct) = (Mutex::new(Past::new(frozen)), false.into());
        Ok(Self {
            workspaces,
            workspace,
            id,
            agent,
            owner,
            first_policy,
            first_new_ino,
            saves: Mutex::default(),
            at,
            past,
            may_write_direct,
        })
    }

    /// A file's attributes as this mount shows them.
    fn present(&self, state: &State, Attr { id, inode }: Attr) -> Attr {
        let (uid, gid) = (self.owner.uid.unwrap_or(inode.uid), self.owner.gid.unwrap_or(inode.gid));
        let nlink =
            if inode.nlink == 0 { state.scratch.holds(Ino(id.0)).into() } else { inode.nlink };
        Attr { id, inode: Inode { uid, gid, nlink, ..inode } }
    }

    /// Releases what the kernel left open, and stops hearing of changes.
    pub fn close(&self) {
        let mut state = self.workspace.state.lock();
        state.watchers.remove(self.id);
        let own = state.handles.iter().filter(|(_, handle)| handle.session == self.id);
        for id in Vec::from_iter(own.map(|(id, _)| id)) {
            self.release_locked(&mut state, id);
        }
        self.end_locks(&mut state);
        state.withdraw_scratch(self.id, |_| true);
        state.handles.remove_frozen(self.id);
        state.drop_all_lookups(self.id);
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}
