//! Decides what a manifest means to this store: a new workspace, news of a known one, nothing, or
//! a line that has diverged.

use std::sync::Arc;

use super::chunks::Intake;
use super::events::{self, Staged};
use super::{Arrivals, topmost};
use crate::api::{Arrived, Received};
use crate::audit::{self, Origin, Payload, Reader, kind};
use crate::config::WorkspaceConfig;
use crate::error::{Error, Reason, Result};
use crate::store::catalog::{self, Listed, Phase};
use crate::transfer::{Manifest, Supply};
use crate::workspace::Workspaces;

/// One import under way.
pub struct Import<'a> {
    pub manifest: &'a Manifest,
    /// The workspace of the same id.
    pub known: Option<&'a Listed>,
    pub staging: &'a Listed,
    pub events: Staged,
    pub intake: Intake<'a>,
}

impl Workspaces {
    /// Changes no workspace until all that it needs has arrived and is verified.
    pub fn take_in(
        &self,
        manifest: &Manifest,
        own: Option<WorkspaceConfig>,
        asks_for_all: bool,
        supply: &mut dyn Supply,
        origin: &Arc<Origin>,
    ) -> Result<Received> {
        let (store, identity) = (&*self.store, &manifest.identity);
        let _steady = store.pause_collection();
        store.checkpoint()?;
        let known = store.database().read(|db| catalog::by_id(db, &identity.id))?;
        let recorded = known.as_ref().filter(|known| known.phase != Phase::Purged);
        let live = recorded.filter(|known| known.phase.has_files());
        let path = store.home().audit_db(&identity.id);
        let record = recorded.map(|_| Reader::open(&path)).transpose()?;
        self.check_is_welcome(manifest, recorded, own.as_ref())?;

        let is_old = record.as_ref().map_or(Ok(false), |record| record.holds(manifest.head))?;
        if is_old && (live.is_some() || manifest.files.is_none()) {
            return self.describe(manifest, Arrived::UpToDate);
        }
        let staging = store.begin_staging(live)?;
        let import = || {
            let staged = store.home().audit_db(&staging.identity.id);
            let events = events::stage(manifest, record.as_ref(), &staged, supply)?;
            let has_diverged =
                !is_old && recorded.is_some_and(|it| events.common < it.tip.head.seq);
            let keys = events.keys.clone();
            let intake = Intake { store, staging: staging.tree, supply, asks_for_all };
            let import =
                Import { manifest, known: known.as_ref(), staging: &staging, events, intake };
            let received = match (live, &manifest.files) {
                (Some(live), Some(files)) if has_diverged => {
                    self.take_line(import, live, files, origin)?
                }
                _ if has_diverged || (live.is_some() && manifest.files.is_none()) => {
                    return Err(clash(manifest, live.is_some()));
                }
                _ => {
                    self.advance(import, own)?;
                    let outcome = if live.is_some() { Arrived::Updated } else { Arrived::Created };
                    self.describe(manifest, outcome)?
                }
            };
            Ok(Received { keys: Vec::from_iter(keys), ..received })
        };
        let received = import();
        // Should this fail, the next daemon does it.
        drop(self.end_staging(&staging));
        store.note_garbage();
        let received = received?;
        if is_old && recorded.is_some_and(|destroyed| destroyed.tip.head != manifest.head) {
            // The record goes on from the `destroy` that this store has.
            let payload = Payload::default().with("from_seq", manifest.head.seq);
            self.get(staging.tree)?.record(kind::REVIVE, payload, origin)?;
        }
        Ok(received)
    }

    fn end_staging(&self, staging: &Listed) -> Result<()> {
        match self.store.database().read(|db| catalog::by_id(db, &staging.identity.id))? {
            Some(_) => self.store.discard(staging),
            None => self.store.remove_record(&staging.identity.id),
        }
    }

    fn check_is_welcome(
        &self,
        manifest: &Manifest,
        recorded: Option<&Listed>,
        own: Option<&WorkspaceConfig>,
    ) -> Result<()> {
        let name = &manifest.identity.name;
        let live = recorded.filter(|known| known.phase.has_files());
        let namesakes = self.store.database().read(|db| catalog::by_name_or_id(db, name))?;
        let is_taken = live.is_none() && manifest.files.is_some() && !namesakes.is_empty();
        if is_taken || recorded.is_some_and(|known| known.identity != manifest.identity) {
            let cause = format!("this store has another workspace named {name}");
            return Err(Error::new(Reason::WorkspaceExists, cause).hint(
                "its record fixes a workspace's name, so destroy that one or set WARDFS_HOME to another store",
            ));
        }
        if live.zip(own).is_some_and(|(live, own)| live.config.root != own.root) {
            let cause = format!("{name} is here already, and its root cannot change");
            return Err(Error::new(Reason::BadUsage, cause).hint("leave out --root and --config"));
        }
        Ok(())
    }

    pub(super) fn describe(&self, manifest: &Manifest, outcome: Arrived) -> Result<Received> {
        let here = self.store.database().read(|db| catalog::by_id(db, &manifest.identity.id))?;
        let (files, config) = (manifest.files.as_ref(), here.as_ref().map(|here| &here.config));
        let root = config.and_then(|config| config.root.clone());
        let lacks_settings =
            outcome == Arrived::Created && config.is_some_and(|it| it.source.is_none());
        let mut left_out = files.map_or_else(Vec::new, |files| files.left_out.clone());
        left_out.retain(|key| lacks_settings && (key != "root" || root.is_none()));
        let arrivals =
            here.as_ref().map(|here| Arrivals::of(&self.store, here.tree)).transpose()?;
        let mut withheld = files.map_or_else(Vec::new, |files| files.withheld.clone());
        withheld.extend(arrivals.into_iter().flat_map(|arrivals| arrivals.absent));
        Ok(Received {
            name: manifest.identity.name.clone(),
            id: manifest.identity.id.clone(),
            outcome,
            head_seq: manifest.head.seq,
            snapshots: files.map_or(0, |files| files.snapshots.len() as u64),
            state: here.map_or(Phase::Purged, |here| here.phase),
            fork: None,
            events: None,
            root,
            withheld: topmost(withheld),
            left_out,
            keys: Vec::new(),
        })
    }
}

fn clash(manifest: &Manifest, is_live: bool) -> Error {
    let audit::Identity { name, id } = &manifest.identity;
    let (cause, hint) = match is_live {
        true => (
            format!("it is only a record, with events that {name} here does not have"),
            "set WARDFS_HOME to another store to read it".to_owned(),
        ),
        false => (
            format!("this store keeps a record of {name} that ends differently"),
            format!("give that up with `wardfs -w {id} destroy --purge`, or use another store"),
        ),
    };
    Error::new(Reason::WorkspaceExists, cause).hint(hint)
}
