//! The secret files that a sync hides.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;

use crate::audit::Origin;
use crate::config::ViewConfig;
use crate::error::Result;
use crate::git;
use crate::merge::Edit;
use crate::path::RawPath;
use crate::root::links;
use crate::store::{Chunks, Content, Inode};
use crate::view::{Class, View, secrets};
use crate::workspace::Workspace;

#[derive(Default)]
pub struct Secrets {
    pub untracked: Vec<RawPath>,
    pub tracked: BTreeSet<RawPath>,
}

impl Secrets {
    /// Those that an import would find among the root's new `versions`, and the `known` ones that
    /// the edits give a new name.
    pub fn arriving(
        root: &RawPath,
        versions: &[(&RawPath, &Inode)],
        edits: &[Edit],
        known: &HashSet<Content>,
        chunks: &Chunks,
    ) -> Result<Self> {
        let is_known = |new: &Inode| new.content.size > 0 && known.contains(&new.content);
        let copies = edits
            .iter()
            .filter(|edit| edit.old.is_none() && edit.new.as_ref().is_some_and(is_known));
        let mut found = BTreeSet::from_iter(copies.map(|edit| edit.path.clone()));
        for &(path, new) in versions.iter().filter(|(path, _)| secrets::may_be_secret(path)) {
            if new.is_symlink() {
                found.extend(links::secrets_behind(root, path, new.target()));
            } else if new.is_file() && secrets::is_secret(path, &new.content.start(chunks)?) {
                found.insert(path.clone());
            }
        }
        Ok(Self::sorted_by_git(root, Vec::from_iter(found)))
    }

    fn sorted_by_git(root: &RawPath, mut paths: Vec<RawPath>) -> Self {
        let tracked = git::tracked(root, &paths);
        paths.retain(|path| !tracked.contains(path));
        Self { untracked: paths, tracked }
    }
}

impl Workspace {
    /// Hides and returns the secret files that git no longer tracks, and remembers those that have
    /// `arrived` tracked. `git rm --cached` changes no file, so no scan would find them.
    pub(super) fn hide_untracked_secrets(
        &self,
        root: &RawPath,
        arrived: BTreeSet<RawPath>,
        dry_run: bool,
        origin: &Arc<Origin>,
    ) -> Result<Vec<RawPath>> {
        let config = self.config();
        // One that is away with another branch is still tracked when it returns.
        let is_shown = |path: &&RawPath| {
            !config.view.secrets.contains(path)
                && root.join(path).as_path().symlink_metadata().is_ok_and(|file| !file.is_dir())
        };
        let shown = config.tracked_secrets.iter().filter(is_shown).cloned().collect();
        let untracked = Secrets::sorted_by_git(root, shown).untracked;
        let has_news = !untracked.is_empty() || !arrived.is_subset(&config.tracked_secrets);
        if has_news && !dry_run {
            self.reconfigure(origin, |config| {
                config.tracked_secrets.extend(arrived);
                config.view.secrets.extend_from_slice(&untracked);
                config.view.secrets.sort_unstable();
            })?;
        }
        Ok(untracked)
    }
}

/// The secret files that no exception shows. In a dry run, no view in force has them yet.
pub fn hidden_among(mut secrets: Vec<RawPath>, rules: &ViewConfig) -> Result<Vec<RawPath>> {
    if !secrets.is_empty() {
        let view = View::new(&ViewConfig { secrets: secrets.clone(), ..rules.clone() })?;
        secrets.retain(|path| view.standing(path, false).class() == Class::Hidden);
    }
    Ok(secrets)
}
