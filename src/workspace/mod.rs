//! Workspaces: live trees with their history. Nothing here needs a mount.

mod approvals;
mod base;
mod checkpoints;
pub(crate) mod confined;
pub(crate) mod contract;
mod create;
mod directory;
mod edits;
mod exchange;
pub(crate) mod facts;
#[cfg(test)]
mod fixtures;
mod fork;
mod graft;
mod handles;
mod history;
mod import;
mod lifecycle;
mod live;
mod locks;
mod lookups;
pub(crate) mod news;
mod past;
mod policy;
mod recording;
mod registry;
mod resolving;
mod restore;
mod retention;
mod rollback;
pub mod session;
mod snapshots;
mod state;
pub(crate) mod tasks;
mod transfer;
mod upkeep;
mod usage;
mod views;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Condvar, Mutex, RwLock};

pub(crate) use self::checkpoints::{MAX_STATE_BYTES, Resumer};
pub(crate) use self::exchange::{ApplyOptions, MergeOptions, Undoing};
pub use self::handles::HandleId;
pub(crate) use self::history::Held;
pub(crate) use self::lifecycle::Grounds;
pub(crate) use self::recording::{Placed, Recorder, on_line};
pub use self::registry::Workspaces;
pub(crate) use self::registry::find;
pub use self::rollback::RollbackOptions;
pub use self::snapshots::describe as describe_snapshot;
pub(crate) use self::transfer::{Outlet, Sending};
pub(crate) use self::watch::Stale;

use self::policy::Policy;
use self::state::{Commit, State};
use crate::audit::{Identity, Origin, Payload};
use crate::error::Result;
use crate::store::catalog::{self, Listed};
use crate::store::{Chunks, ContentsSpace, Seq, Store, TreeId};

pub struct Workspace {
    pub identity: Identity,
    tree: TreeId,
    store: Arc<Store>,
    /// The same as the state's, for those who do not take its lock.
    policy: RwLock<Arc<Policy>>,
    state: Mutex<State>,
    /// Held by whatever changes base, from its reading of base on. It is taken before `state`.
    exchanging: Mutex<()>,
    /// A handle for writing was released.
    writer_left: Condvar,
    is_snapshot_planned: AtomicBool,
    /// Done once the secrets that its contract pins have been looked up.
    pub secrets_masked: std::sync::Once,
    /// Until when each agent's changes so far have used up its `rate_limit`.
    paces: Mutex<foldhash::HashMap<String, std::time::Instant>>,
}

impl Workspace {
    fn load(store: Arc<Store>, listed: Listed) -> Result<Self> {
        store.note_medium(&listed);
        let snapshots = store.database().read(|db| catalog::snapshots(db, listed.tree))?;
        let policy = Arc::new(Policy::new(listed.config.clone())?);
        let mut state = State::new(store.clone(), &listed, snapshots, policy.clone())?;
        state.steps.load(&state.facts)?;
        state.load_counts()?;
        let (identity, policy, state) = (listed.identity, policy.into(), Mutex::new(state));
        let (exchanging, writer_left, is_snapshot_planned, paces) = Default::default();
        Ok(Self {
            identity,
            tree: listed.tree,
            store,
            policy,
            state,
            exchanging,
            writer_left,
            is_snapshot_planned,
            secrets_masked: std::sync::Once::new(),
            paces,
        })
    }

    pub fn head(&self) -> Seq {
        self.state.lock().head
    }

    /// Where its new contents go.
    pub fn chunks(&self) -> &Chunks {
        self.store.chunks_for(self.tree)
    }

    /// For temporary copies of its contents.
    pub fn scratch(&self) -> std::path::PathBuf {
        self.store.scratch_for(self.tree)
    }

    /// See [`Store::contents_space`].
    pub fn contents_space(&self, most: usize) -> Result<Option<ContentsSpace>> {
        let keep = self.state.lock().keep();
        self.store.contents_space(&keep, most)
    }

    /// Records an event that changes nothing in the tree.
    pub fn record(
        &self,
        kind: &'static str,
        payload: Payload,
        origin: &Arc<Origin>,
    ) -> Result<Seq> {
        self.state.lock().commit(Commit::new(kind, payload, origin))
    }

    /// Gives the writes that the daemon has seen their events, and leaves page caches alone.
    pub fn seal(&self) -> Result<Seq> {
        let mut state = self.state.lock();
        state.seal_all().map(|()| state.head)
    }

    /// Gives every write that has returned its event, those to mapped pages too.
    pub fn settle(&self) -> Result<Seq> {
        self.settled(|state| Ok(state.head))
    }

    /// Settles, and acts before anything else can happen. Not for a request's own thread.
    fn settled<T>(&self, act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state.lock();
        let mapped = std::collections::BTreeSet::from_iter(state.handles.mappable());
        if !mapped.is_empty() || state.watchers.were_several {
            for (session, ino) in mapped {
                state.watchers.tell(session, Stale::Pages(ino, None));
            }
            let flushed = state.watchers.barrier();
            parking_lot::MutexGuard::unlocked(&mut state, || flushed.wait());
        }
        state.seal_all()?;
        act(&mut state)
    }
}
