//! The mounts that `serve` brings back, which the store's `mounts.json` lists.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde_json::json;

use crate::api::{Mount, Target};
use crate::durable;
use crate::error::{Context, Error, Reason, Result};
use crate::home::Home;
use crate::path::RawPath;
use crate::reference::snapshot_id;
use crate::workspace::{Held, Workspace};

/// The call that will make the same mount after a restart.
pub fn lasting(mut call: Mount, workspace: &Workspace, frozen: Option<&Held>) -> Result<Mount> {
    // It may hold secrets.
    call.env = Default::default();
    call.target = Target { workspace: Some(workspace.identity.id.clone()), cwd: None };
    if let Some(state) = frozen.filter(|_| call.at.as_deref().is_some_and(|at| at != "base")) {
        if !workspace.snapshots().iter().any(|snapshot| snapshot.seq == state.seq) {
            let cause = "a state between snapshots does not last, so its mount cannot persist";
            return Err(Error::new(Reason::BadUsage, cause).hint("give --at a snapshot or `base`"));
        }
        call.at = Some(snapshot_id(state.seq));
    }
    Ok(call)
}

pub struct Persistent {
    file: PathBuf,
    /// By mount point. Each names its workspace by id, and its snapshot by id.
    calls: Mutex<BTreeMap<RawPath, Mount>>,
    /// The states that frozen ones will show, while they are not mounted too.
    held: Mutex<BTreeMap<RawPath, Held>>,
}

impl Persistent {
    pub fn read(home: &Home) -> Result<Self> {
        let file = home.persistent_mounts();
        let calls: Vec<Mount> = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            text => serde_json::from_slice(&text?).map_err(|error| {
                let cause = format!("{} is unreadable: {error}", RawPath::from(&file));
                Error::new(Reason::Damaged, cause).hint("delete it, and mount with --persist again")
            })?,
        };
        let calls = Mutex::new(calls.into_iter().map(|call| (call.dir.clone(), call)).collect());
        Ok(Self { file, calls, held: Mutex::default() })
    }

    /// Outer directories first.
    pub fn all(&self) -> Vec<Mount> {
        self.calls.lock().values().cloned().collect()
    }

    pub fn of(&self, workspace_id: &str) -> Vec<Mount> {
        let mut all = self.all();
        all.retain(|call| call.target.workspace.as_deref() == Some(workspace_id));
        all
    }

    pub fn hold(&self, dir: RawPath, state: Held) {
        self.held.lock().insert(dir, state);
    }

    /// Says what belongs at `dir` from now on. True if something did before.
    pub fn set(&self, dir: &RawPath, call: Option<Mount>) -> Result<bool> {
        let mut calls = self.calls.lock();
        let was_listed = calls.contains_key(dir);
        if calls.get(dir).map(|known| json!(known)) != call.as_ref().map(|call| json!(call)) {
            let mut changed = calls.clone();
            changed.remove(dir);
            changed.extend(call.map(|call| (dir.clone(), call)));
            self.write(&changed)
                .context(|| format!("cannot write {}", RawPath::from(&self.file)))?;
            *calls = changed;
            self.held.lock().remove(dir);
        }
        Ok(was_listed)
    }

    fn write(&self, calls: &BTreeMap<RawPath, Mount>) -> io::Result<()> {
        let draft = self.file.with_added_extension("new");
        let json = serde_json::to_vec(&Vec::from_iter(calls.values()))?;
        durable::replace(&self.file, &draft, &json)?;
        durable::sync_name(&self.file)
    }
}
