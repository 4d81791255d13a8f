//! Writes a merge's edits to the root, and puts the root back unless the event is recorded.

use std::fs;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stamps::stamp;
use super::unapply::Applied;
use super::{MergeOptions, report, with_changes};
use crate::api::Merged;
use crate::audit::{self, Origin, Payload, kind};
use crate::error::{Context, Error, Reason, Result};
use crate::merge::{Direction, Outcome, Terms};
use crate::path::RawPath;
use crate::root::{Intent, Overtaken, Root};
use crate::store::catalog;
use crate::workspace::facts::Fact;
use crate::workspace::graft::Scion;
use crate::workspace::state::{Commit, State};
use crate::workspace::{Workspace, Workspaces};

/// How often an apply is planned anew because the root changed under it.
const MOST_TRIES: usize = 8;

pub trait ToRoot {
    const DIRECTION: Direction;

    fn plan(&mut self, root: &mut Root, terms: Terms) -> Result<Outcome>;

    /// Stores what the event will refer to.
    fn conclude(&mut self, workspace: &Workspace, outcome: &Outcome) -> Result<Conclusion>;

    /// The paths at which base and the workspace differ afterwards, if that is known.
    fn still_pending(&self, _: &State, _: &Outcome) -> Result<Option<Vec<RawPath>>> {
        Ok(None)
    }
}

pub struct Conclusion {
    pub payload: Payload,
    pub base: Vec<Scion>,
    pub applied: Option<Applied>,
    /// The key of the apply that this takes back.
    pub taken_back: Option<String>,
}

/// The token of the last intent whose event was recorded.
#[derive(Serialize, Deserialize)]
struct Written(String);

impl Fact for Written {
    const KIND: &'static str = "written";
}

impl Workspace {
    /// The caller holds `exchanging`.
    pub(super) fn write_root<S: ToRoot>(
        &self,
        source: &mut S,
        named: &[RawPath],
        options: MergeOptions,
        origin: &Arc<Origin>,
    ) -> Result<(Merged, Outcome)> {
        let (path, scratch, (_, base)) = (self.root()?, self.scratch(), self.present_base()?);
        let terms = Terms {
            chunks: self.chunks(),
            direction: S::DIRECTION,
            prefer: options.prefer,
            named,
            workspace: &self.identity.name,
            root: Some(&path),
            scratch: &scratch,
        };
        let _steady = self.store.pause_collection();
        let (mut busy, mut notes) = (RawPath::default(), Vec::new());
        for _ in 0..MOST_TRIES {
            let mut root = Root::open(&self.store, &path, base)?;
            let mut outcome = source.plan(&mut root, terms)?;
            outcome.notes.extend_from_slice(&notes);
            let merged = report(&outcome, options, S::DIRECTION);
            let is_idle = S::DIRECTION == Direction::Apply
                && outcome.agreed.is_empty()
                && outcome.edits.is_empty();
            if merged.dry_run || !merged.conflicts.is_empty() || is_idle {
                return Ok((merged, outcome));
            }
            let mut conclusion = source.conclude(self, &outcome)?;
            conclusion.payload = with_changes(conclusion.payload, &merged, options.prefer);
            // Nothing leaves the store, or is replaced, before it is safe there.
            self.store.save_contents()?;
            self.store.sync()?;
            stamp(&mut outcome.edits);
            let mut intent =
                Intent::new(self.store.home().intent(&self.identity.id), outcome.edits.clone());
            let written = root.write(&mut intent).and_then(|overtaken| match overtaken {
                None => self
                    .record_writing(source, &outcome, conclusion, &intent, origin)
                    .map(|()| None),
                overtaken => Ok(overtaken),
            });
            match written {
                Ok(None) => {
                    self.store.sync()?;
                    return root.keep(&intent).map(|()| (merged, outcome));
                }
                Ok(Some(Overtaken(at))) => {
                    let aside = root.restore(&intent)?.into_iter();
                    notes.extend(
                        aside.map(|old| {
                            format!("Kept {old}: you saved over the new file meanwhile.")
                        }),
                    );
                    busy = at;
                }
                Err(error) => {
                    root.restore(&intent).context(|| format!("{}, and then", error.cause()))?;
                    return Err(error).context(|| "nothing was applied");
                }
            }
        }
        let cause = format!("nothing was applied, because {} keeps changing", path.join(&busy));
        Err(Error::new(Reason::RootBusy, cause).hint("stop what writes to it, and try again"))
    }

    fn record_writing(
        &self,
        source: &impl ToRoot,
        outcome: &Outcome,
        conclusion: Conclusion,
        intent: &Intent,
        origin: &Arc<Origin>,
    ) -> Result<()> {
        let Conclusion { payload, base, applied, taken_back } = conclusion;
        let mut state = self.state.lock();
        self.store.drain()?;
        let mut commit = Commit::new(kind::APPLY, payload, origin);
        let facts = &mut commit.effects.facts;
        facts.push(Written(intent.token.clone()).put("")?);
        facts.extend(taken_back.map(Applied::remove));
        facts.extend(
            applied.map(|applied| applied.add_to(&state)).transpose()?.into_iter().flatten(),
        );
        let pending = source.still_pending(&state, outcome)?;
        state.commit_with_base(commit, base, pending).map(drop)
    }

    /// Ends an apply that was interrupted: one that has its event stands, and any other is taken back.
    pub(super) fn finish_writing(&self) -> Result<()> {
        let Some(intent) = Intent::load(self.store.home().intent(&self.identity.id))? else {
            return Ok(());
        };
        let (path, (_, base)) = (self.root()?, self.present_base()?);
        let mut root = Root::open(&self.store, &path, base)?;
        let written = self.state.lock().facts.get::<Written>("")?;
        if written.is_some_and(|written| written.0 == intent.token) {
            self.store.sync()?;
            return root.keep(&intent);
        }
        let aside = root.restore(&intent).context(|| "cannot take back an interrupted apply")?;
        let payload =
            Payload::default().with("reason", "it was interrupted, and has been taken back");
        let payload =
            payload.with_some("set_aside", Some(&aside[..]).filter(|aside| !aside.is_empty()));
        let origin = Arc::default();
        let commit = Commit {
            outcome: audit::Outcome::Failed,
            ..Commit::new(kind::APPLY, payload, &origin)
        };
        self.state.lock().commit(commit).map(drop)
    }
}

impl Workspaces {
    /// One that cannot be ended now, since its root is away, stops that workspace's next sync.
    pub(in crate::workspace) fn finish_applies(&self) {
        drop(fs::remove_dir_all(self.store.home().scratch()));
        for file in fs::read_dir(self.store.home().intents()).into_iter().flatten().flatten() {
            let id = file.file_name().display().to_string();
            let finish = || {
                let listed = self.store.database().read(|db| catalog::by_name_or_id(db, &id))?;
                match listed.first() {
                    Some(listed) => self.get(listed.tree)?.finish_writing(),
                    None => Ok(fs::remove_file(file.path())?),
                }
            };
            finish().unwrap_or_else(|error| tracing::warn!("workspace {id}: {error}"));
        }
    }
}
