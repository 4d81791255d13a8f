//! Workspaces: live trees with their history. Nothing here needs a mount.

mod base;
mod create;
mod directory;
mod edits;
pub mod facts;
mod fork;
mod graft;
mod handles;
mod history;
mod import;
mod live;
mod lookups;
mod registry;
mod restore;
mod rollback;
pub mod session;
mod snapshots;
mod state;
pub mod tasks;
mod trim;
mod upkeep;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::{Condvar, Mutex};

pub use self::handles::HandleId;
pub use self::history::Held;
pub use self::registry::{Workspaces, find};
pub use self::rollback::RollbackOptions;
pub use self::snapshots::describe as describe_snapshot;
pub use self::watch::Stale;

use self::session::SNAPSHOTS;
use self::state::{Commit, State};
use crate::api::Explanation;
use crate::audit::{Identity, Origin, Payload};
use crate::config::WorkspaceConfig;
use crate::error::{Error, Reason, Result};
use crate::path::RawPath;
use crate::store::catalog::{self, Listed};
use crate::store::{Ino, Seq, Store, Tree};
use crate::view::View;

pub struct Workspace {
    pub identity: Identity,
    pub config: WorkspaceConfig,
    store: Arc<Store>,
    view: View,
    state: Mutex<State>,
    /// Held by whatever changes base, from its reading of base on. It is taken before `state`.
    exchanging: Mutex<()>,
    /// A handle for writing was released.
    writer_left: Condvar,
    is_snapshot_planned: AtomicBool,
}

impl Workspace {
    fn load(store: Arc<Store>, listed: Listed) -> Result<Self> {
        let snapshots = store.database().read(|db| catalog::snapshots(db, listed.tree))?;
        let mut state = State::new(store.clone(), &listed, snapshots)?;
        state.steps.load(&state.facts)?;
        let state = Mutex::new(state);

        let Listed { identity, config, .. } = listed;
        let (writer_left, is_snapshot_planned) = Default::default();
        let view = View::new(&config.view)?;
        Ok(Self {
            identity,
            config,
            store,
            view,
            state,
            exchanging: Mutex::default(),
            writer_left,
            is_snapshot_planned,
        })
    }

    pub fn head(&self) -> Seq {
        self.state.lock().head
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

    /// Says which rule decides a path's class.
    pub fn explain(&self, path: &RawPath) -> Result<Explanation> {
        let tree = &mut self.state.lock().tree;
        let found = tree.resolve(path)?;
        if path.is_within(SNAPSHOTS)
            && self.view.snapshots()
            && tree.child(Ino::TOP, SNAPSHOTS)?.is_none()
        {
            let cause = format!(
                "{path} is in {}, which is read-only and filtered like the live tree",
                RawPath(SNAPSHOTS.to_vec())
            );
            return Err(Error::new(Reason::UnknownPath, cause)
                .hint("explain the same path in the live tree"));
        }
        let (standing, via) = match found {
            Some(ino) => {
                let inode = tree.inode(ino)?;
                let own = self.view.standing(path, inode.is_dir());
                session::strictest(&self.view, tree, ino, &inode, own)?
            }
            None => (self.view.standing(path, false), None),
        };
        let (class, rule) = (standing.class(), self.view.rule(standing).to_owned());
        Ok(Explanation { path: path.clone(), class, rule, exists: found.is_some(), via })
    }
}
