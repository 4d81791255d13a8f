//! A store's workspaces: finding one, and having at most one copy of each in memory.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::{Workspace, lifecycle};
use crate::api::Target;
use crate::audit;
use crate::error::{Error, Reason, Result};
use crate::home::Home;
use crate::path::{Printable, RawPath};
use crate::store::catalog::{self, Listed, Phase};
use crate::store::{Seq, Store, TreeId};
use crate::text::sort_by_likeness;

const MOST_CANDIDATES_SHOWN: usize = 20;
const DIED: &str = "the daemon died";

pub struct Workspaces {
    pub store: Arc<Store>,
    loaded: Mutex<HashMap<TreeId, Arc<Workspace>>>,
    /// When history may next be trimmed; none while that is under way.
    pub(super) next_trim: Mutex<Option<Instant>>,
}

impl Workspaces {
    /// Opens the store and recovers it. The caller holds its lock.
    pub fn open(home: &Home) -> Result<Arc<Self>> {
        let workspaces = Self {
            store: Arc::new(Store::open(home)?),
            loaded: Mutex::default(),
            next_trim: Some(Instant::now()).into(),
        };
        for (tree, ino, file) in workspaces.store.unsealed()? {
            if let Some(workspace) = workspaces.get_or_load(tree, |_| Ok(()))? {
                workspace.state.lock().seal_recovered(ino, file)?;
            }
        }
        // Only now, so that their last writes fall within them.
        workspaces.loaded.lock().values().try_for_each(|loaded| loaded.abandon_tasks(DIED))?;
        workspaces.finish_applies();
        // Last, since it collects, and only an unfinished apply itself knows what it needs.
        workspaces.destroy_lost()?;
        Ok(Arc::new(workspaces))
    }

    /// Fails for a destroyed one.
    pub fn get(&self, tree: TreeId) -> Result<Arc<Workspace>> {
        self.get_if_it_has_files(tree)?.ok_or_else(|| {
            match self.store.database().read(|db| catalog::by_tree(db, tree)) {
                Ok(Some(listed)) => lifecycle::destroyed(&listed.identity),
                Ok(None) => Error::new(Reason::UnknownWorkspace, "the workspace was destroyed"),
                Err(error) => error,
            }
        })
    }

    pub fn get_if_it_has_files(&self, tree: TreeId) -> Result<Option<Arc<Workspace>>> {
        self.get_or_load(tree, |workspace| workspace.abandon_tasks(DIED))
    }

    fn get_or_load(
        &self,
        tree: TreeId,
        prepare: impl FnOnce(&Workspace) -> Result<()>,
    ) -> Result<Option<Arc<Workspace>>> {
        let mut loaded = self.loaded.lock();
        if let Some(workspace) = loaded.get(&tree).cloned() {
            drop(loaded);
            return Ok(Some(workspace).filter(|workspace| workspace.phase().has_files()));
        }
        let listed = self.store.database().read(|db| catalog::by_tree(db, tree))?;
        let Some(listed) = listed.filter(|listed| listed.phase.has_files()) else {
            return Ok(None);
        };
        self.check_record(&listed)?;
        let workspace = Arc::new(Workspace::load(self.store.clone(), listed)?);
        prepare(&workspace).unwrap_or_else(|error| tracing::warn!("a task stays open: {error}"));
        loaded.insert(tree, workspace.clone());
        Ok(Some(workspace))
    }

    /// Lists a new workspace whose events may not be in the database yet.
    pub(super) fn admit(
        &self,
        tree: TreeId,
        workspace: &Arc<Workspace>,
        list: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        self.loaded.lock().insert(tree, workspace.clone());
        self.store.database().write(list).inspect_err(|_| drop(self.loaded.lock().remove(&tree)))
    }

    /// Refuses a record of a newer format, to which no event could be saved. Opening one takes a
    /// little space, so this also makes room for a command that is about to read it.
    pub fn check_record(&self, listed: &Listed) -> Result<()> {
        let path = self.store.home().audit_db(&listed.identity.id);
        match self.store.space().insist(|| audit::Reader::open(&path)) {
            Err(error) if error.reason() == Reason::StoreFormat => Err(error),
            _ => Ok(()),
        }
    }

    /// Those that have files.
    pub fn list(&self) -> Result<Vec<Listed>> {
        self.store.database().read(|db| catalog::up_to(db, Phase::Archived))
    }

    /// The last event's seq and time, without loading the workspace.
    pub fn head(&self, listed: &Listed) -> (Seq, i64) {
        let loaded = self.loaded.lock().get(&listed.tree).cloned();
        loaded.map_or((listed.tip.head.seq, listed.tip.micros), |workspace| {
            let state = workspace.state.lock();
            (state.head, state.micros)
        })
    }

    /// Frees the memory of the workspaces that nothing uses, once all of their events are saved.
    pub fn unload_unused(&self) {
        self.loaded.lock().retain(|&tree, workspace| {
            let is_saved = || {
                let listed = self.store.database().read(|db| catalog::by_tree(db, tree));
                let mut state = workspace.state.lock();
                let has_all_events = matches!(listed, Ok(Some(l)) if l.tip.head.seq == state.head);
                if has_all_events {
                    state.facts.forget_saved();
                }
                has_all_events && !state.edits.has_unsealed() && !state.steps.has_open_task()
            };
            let stays = !is_saved() || Arc::strong_count(workspace) > 1;
            if !stays {
                self.save_budget(workspace);
            }
            stays
        });
    }

    /// Acts while no workspace can be loaded, and says whether `tree` is out of memory by then.
    pub(super) fn without_loading<T>(
        &self,
        tree: Option<TreeId>,
        act: impl FnOnce(bool) -> T,
    ) -> T {
        let mut loaded = self.loaded.lock();
        let is_used = |workspace: &Arc<Workspace>| {
            Arc::strong_count(workspace) > 1 || workspace.state.lock().edits.has_unsealed()
        };
        let is_used = tree.and_then(|tree| loaded.get(&tree)).is_some_and(is_used);
        tree.filter(|_| !is_used)
            .and_then(|tree| loaded.remove(&tree))
            .inspect(|it| self.save_budget(it));
        act(!is_used)
    }

    /// For a workspace whose destruction is saved.
    pub(super) fn unload(&self, tree: TreeId) {
        self.loaded.lock().remove(&tree);
    }

    /// Has the mounts write their dirty mapped pages out.
    pub fn settle_all(&self) {
        let loaded = Vec::from_iter(self.loaded.lock().values().cloned());
        // Closing seals again, and reports what fails.
        loaded.iter().for_each(|workspace| drop(workspace.settle()));
    }

    /// Saves everything. No mount may be left.
    pub fn close(&self) -> Result<()> {
        let loaded = std::mem::take(&mut *self.loaded.lock());
        loaded.values().try_for_each(|workspace| workspace.state.lock().seal_all())?;
        loaded.values().try_for_each(|workspace| workspace.abandon_tasks("the daemon stopped"))?;
        loaded.values().for_each(|workspace| self.save_budget(workspace));
        self.store.close()
    }
}

/// Picks the workspace that a caller means, which may be a destroyed one.
/// `mounted_at` gives the id of the one mounted at a path.
pub fn find(
    db: &Connection,
    target: &Target,
    mounted_at: impl Fn(&RawPath) -> Option<String>,
) -> Result<Listed> {
    let mut found = Vec::new();
    if let Some(name) = &target.workspace {
        found = catalog::by_name_or_id(db, name)?;
        if found.is_empty() {
            found.extend(catalog::destroyed(db, name)?);
        }
    } else if let Some(cwd) = &target.cwd {
        for dir in cwd.as_path().ancestors().map(RawPath::from) {
            found = match mounted_at(&dir) {
                Some(id) => catalog::by_name_or_id(db, &id)?,
                None => catalog::by_root(db, &dir)?,
            };
            if !found.is_empty() {
                break;
            }
        }
    }
    let (reason, cause, candidates) = match (<[Listed; 1]>::try_from(found), &target.workspace) {
        (Ok([listed]), _) => return Ok(listed),
        (Err(several), _) if !several.is_empty() => (
            Reason::AmbiguousWorkspace,
            "several workspaces have this root".to_owned(),
            several.into_iter().map(|listed| listed.identity.name).collect(),
        ),
        (_, Some(name)) => {
            let cause = format!("there is no workspace named `{}`", Printable(name.as_bytes()));
            (Reason::UnknownWorkspace, cause, catalog::names(db)?)
        }
        (_, None) => {
            let cause = "the current directory is in no workspace's mount or root".to_owned();
            (Reason::UnknownWorkspace, cause, catalog::names(db)?)
        }
    };
    Err(with_candidates(Error::new(reason, cause), candidates, target.workspace.as_deref()))
}

fn with_candidates(error: Error, mut names: Vec<String>, asked: Option<&str>) -> Error {
    sort_by_likeness(&mut names, asked);
    let rest = if names.len() > MOST_CANDIDATES_SHOWN { ", and more in `wardfs list`" } else { "" };
    names.truncate(MOST_CANDIDATES_SHOWN);
    let hint = match names.is_empty() {
        true => "make one with `wardfs create NAME --from DIR`".to_owned(),
        false => format!("pick one with -w: {}{rest}", names.join(", ")),
    };
    error.hint(hint).detail("candidates", names)
}
