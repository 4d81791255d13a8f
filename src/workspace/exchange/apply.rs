//! `apply`: brings the workspace's changes to the root.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::stamps::Outputs;
use super::unapply::Applied;
use super::writing::{Conclusion, ToRoot};
use super::{MergeOptions, differs};
use crate::api::Merged;
use crate::audit::{Origin, Payload};
use crate::error::{Error, Reason, Result};
use crate::merge::{Direction, Edit, Ignored, Merge, Outcome, Rules, Source, Stored, Terms, same};
use crate::path::RawPath;
use crate::root::{self, Clean, Root};
use crate::store::{Frozen, Inode, changes};
use crate::view::Patterns;
use crate::workspace::graft::Scion;
use crate::workspace::state::State;
use crate::workspace::{Held, Workspace};

#[derive(Clone, Debug, Default)]
pub struct ApplyOptions {
    /// None means all.
    pub paths: Vec<RawPath>,
    pub declined: Vec<RawPath>,
    /// Includes the paths that git ignores.
    pub ignored: bool,
    /// The state to apply, if not the present one.
    pub at: Option<String>,
    pub merge: MergeOptions,
}

struct FromWorkspace<'a> {
    base: Frozen<'a>,
    now: Frozen<'a>,
    changed: Vec<RawPath>,
    /// Every path that differs, if all were looked at.
    all: Option<Vec<RawPath>>,
    exclude: &'a Patterns,
    own_files: Vec<RawPath>,
}

impl Workspace {
    pub fn apply(self: &Arc<Self>, options: &ApplyOptions, origin: &Arc<Origin>) -> Result<Merged> {
        let (path, exclude) = (self.root()?, Patterns::excluding(&self.config().exclude)?);
        let _alone = self.exchanging.lock();
        self.finish_writing()?;
        let (base, now) = (self.at(Some("base"))?, self.at(options.at.as_deref())?);
        check_is_after_base(&base, &now)?;
        let pending = self.pending(&base, &now, options)?;
        let mut source = FromWorkspace {
            base: base.tree(),
            now: now.tree(),
            changed: pending.chosen.into_iter().map(|change| change.path).collect(),
            all: options.paths.is_empty().then_some(pending.all),
            exclude: &exclude,
            own_files: self.config().own_files(),
        };
        let edition = self.state.lock().base.edition;
        let mut clean = self.clean_directories(edition)?;
        let (mut merged, outcome) =
            self.write_root(&mut source, &options.paths, options.merge, origin)?;
        if !merged.dry_run && merged.conflicts.is_empty() && !outcome.agreed.is_empty() {
            outcome.agreed.iter().for_each(|(path, _)| clean.doubt(path));
            let _steady = self.store.pause_collection();
            source.stamp_users_sources(self, &path, &outcome, &clean).unwrap_or_else(|error| {
                tracing::warn!("the edited files of {path} keep their times: {error}");
            });
            self.remember_clean(clean, &Clean::default());
        }
        let excluded = options.paths.iter().filter(|path| exclude.covers(path, true));
        merged
            .notes
            .extend(excluded.map(|path| format!("Left out {path}: it is under `exclude`.")));
        Ok(Merged { ignored: pending.ignored, at: Some(now.seq), ..merged })
    }
}

/// An older state lacks what a later sync brought, and applying it would take that away.
fn check_is_after_base(base: &Held, now: &Held) -> Result<()> {
    if now.seq >= base.seq {
        return Ok(());
    }
    let cause = format!("a sync or an apply has come since @{}", now.seq);
    Err(Error::new(Reason::UnknownRef, cause).hint("review the changes again"))
}

impl ToRoot for FromWorkspace<'_> {
    const DIRECTION: Direction = Direction::Apply;

    fn plan(&mut self, root: &mut Root, terms: Terms) -> Result<Outcome> {
        let (base, theirs) = (&mut Stored::new(self.base), &mut Stored::new(self.now));
        let (exclude, own_files) = (self.exclude, &self.own_files[..]);
        let rules = Rules { exclude, ignored: None, knows_git: true, own_files };
        let (skipped, changed): (Vec<_>, _) =
            self.changed.iter().cloned().partition(|path| root.skipped.covers(path));
        let mut outcome = Merge::new(base, root, theirs, terms).run(changed, rules)?;
        outcome.notes.extend(skipped.first().map(|first| {
            format!("Left out {first}: in the root that is another mount, the store, a link to a repository or a name that apply reserves.")
        }));
        // A program that runs as its owner is more than a file's contents.
        for edit in &mut outcome.edits {
            let had = edit.old.as_ref().map_or(0, |old| old.mode);
            let gained = (libc::S_ISUID | libc::S_ISGID) & !had;
            edit.new.iter_mut().filter(|new| new.is_file()).for_each(|new| new.mode &= !gained);
        }
        Ok(outcome)
    }

    fn conclude(&mut self, workspace: &Workspace, outcome: &Outcome) -> Result<Conclusion> {
        let (mut base, mut now) = (Stored::new(self.base), Stored::new(self.now));
        let (mut scions, mut bases) = (Vec::new(), Vec::new());
        for (path, version) in &outcome.agreed {
            scions
                .push(Scion { ino: now.resolve(path)?, ..(path.clone(), version.clone()).into() });
            let edit = Edit::new(path.clone(), base.get(path)?, version.clone());
            let was_linked = edit.old.as_ref().is_some_and(Inode::has_other_names);
            let link = if was_linked { base.identity(path)? } else { None };
            bases.push(Edit { link, ..edit });
        }
        let applied = (!outcome.edits.is_empty())
            .then(|| Applied::store(&workspace.store, &outcome.edits, &bases));
        let payload = Payload::default().with("at", self.now.seq);
        Ok(Conclusion { payload, base: scions, applied: applied.transpose()?, taken_back: None })
    }

    fn still_pending(&self, state: &State, outcome: &Outcome) -> Result<Option<Vec<RawPath>>> {
        let Some(all) = &self.all else { return Ok(None) };
        let (mut now, mut settled, mut left) =
            (Stored::new(self.now), BTreeSet::new(), BTreeSet::new());
        for (path, version) in &outcome.agreed {
            match same(now.get(path)?.as_ref(), version.as_ref()) {
                true => settled.insert(path),
                false => left.insert(path.clone()),
            };
        }
        let since = changes(self.now, Frozen { seq: state.head, ..self.now }, &[])?;
        left.extend(since.into_iter().filter(differs).map(|change| change.path));
        left.extend(all.iter().filter(|path| !settled.contains(path)).cloned());
        let is_topmost = |path: &&RawPath| {
            !path.as_path().ancestors().skip(1).any(|above| left.contains(&above.into()))
        };
        Ok(Some(left.iter().filter(is_topmost).cloned().collect()))
    }
}

impl FromWorkspace<'_> {
    /// Build outputs from the workspace know nothing of the user's own edits, so those must stay
    /// the newer.
    fn stamp_users_sources(
        &self,
        workspace: &Workspace,
        path: &RawPath,
        outcome: &Outcome,
        clean: &Clean,
    ) -> Result<()> {
        let chunks = workspace.store.chunks();
        let mut outputs = Outputs { ignored: Ignored::new(self.now, chunks), chunks };
        if !outputs.are_among(&outcome.edits)? {
            return Ok(());
        }
        let (_, tree) = workspace.present_base()?;
        let (mut root, mut base) = (Root::open(&workspace.store, path, tree)?, Stored::new(tree));
        for path in root::scan(&root, tree, self.exclude, clean)?.changed {
            if !outputs.ignored.has(&path, false)?
                && let Some(inode) = root.get(&path)?
                && !same(Some(&inode), base.get(&path)?.as_ref())
                && outputs.is_source(&path, &inode)?
            {
                root.touch(&path)?;
            }
        }
        Ok(())
    }
}
