//! Makes a workspace. It is listed only once its import is whole and durable.

use std::collections::BTreeSet;
use std::sync::Arc;

use nix::unistd::{getegid, geteuid};

use super::import::{self, Imported};
use super::policy::Policy;
use super::retention::Remedy;
use super::state::Commit;
use super::views::warn_of_tracked;
use super::{Workspace, Workspaces};
use crate::api::{Created, ImportProgress};
use crate::audit::{Origin, Payload, kind};
use crate::config::{Class, WorkspaceConfig, check_name};
use crate::error::{Reason, Result};
use crate::git;
use crate::path::RawPath;
use crate::store::catalog::{self, Listed};
use crate::store::{Ino, Inode, Time};

impl Workspaces {
    /// An error from `progress` calls the import off.
    pub fn create(
        &self,
        config: &WorkspaceConfig,
        origin: &Arc<Origin>,
        progress: &mut dyn FnMut(ImportProgress) -> Result<()>,
    ) -> Result<Created> {
        check_name("workspace", &config.name)?;
        Policy::new(config.clone())?;
        let may_make_room = self.store.may_have_garbage();
        match self.try_create(config, origin, progress) {
            Err(error) if error.reason() == Reason::NoSpace && may_make_room => {
                self.reclaim(Remedy::Collect);
                self.try_create(config, origin, progress)
            }
            created => created,
        }
    }

    fn try_create(
        &self,
        config: &WorkspaceConfig,
        origin: &Arc<Origin>,
        progress: &mut dyn FnMut(ImportProgress) -> Result<()>,
    ) -> Result<Created> {
        let created = {
            let _steady = self.store.pause_collection();
            let listed = self.store.database().write_lazily(|db| catalog::begin(db, config))?;
            self.fill(listed.clone(), origin, progress).inspect_err(|_| {
                // Should this fail too, the next daemon does it.
                drop(self.store.discard(&listed));
                self.store.note_garbage();
            })
        };
        if created.is_err() {
            drop(self.store.collect(&[], false));
            self.store.note_garbage();
        }
        created
    }

    fn fill(
        &self,
        mut listed: Listed,
        origin: &Arc<Origin>,
        progress: &mut dyn FnMut(ImportProgress) -> Result<()>,
    ) -> Result<Created> {
        self.store.make_room_for(&listed)?;
        let root = listed.config.root.clone();
        let mut imported = match &root {
            Some(root) => import::run(&self.store, &listed, root, progress)?,
            None => {
                let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
                let top = Inode::new(libc::S_IFDIR | 0o755, uid, gid, Time::now());
                self.store.import(listed.tree, vec![(Ino::TOP, top)], Vec::new(), 0)?;
                Imported { next_ino: Ino::TOP.0 + 1, ..Imported::default() }
            }
        };
        if let Some(root) = &root {
            (listed.config.view.secrets, listed.config.tracked_secrets) =
                weigh_secrets(root, &mut imported);
        }
        let policy = Policy::new(listed.config.clone())?;
        let view = &policy.shared;
        if policy.has_agents() {
            imported.warnings.extend(policy.warn_of_hiding(&[view]));
        }
        imported.warnings.extend(policy.warn_of_excess(imported.bytes, imported.files));
        let mut secrets = listed.config.view.secrets.clone();
        secrets.retain(|path| view.standing(path, false).class() == Class::Hidden);

        let (tree, config, identity) =
            (listed.tree, listed.config.clone(), listed.identity.clone());
        let Imported { files, bytes, warnings, next_ino, .. } = imported;
        listed.tip.next_ino = Ino(next_ino);
        self.store.database().write_lazily(|db| catalog::save_tip(db, tree, &listed.tip))?;
        let payload = Payload { bytes: Some(bytes), ..Payload::default() };
        let payload = payload.with("files", files).with_some("root", root.as_ref());
        let import = Commit::new(kind::IMPORT, payload, origin);
        Workspace::load(self.store.clone(), listed)?.record_import(import)?;
        self.store.checkpoint()?;
        self.store.database().write(|db| catalog::finish(db, tree, &config))?;
        Ok(Created { name: identity.name, id: identity.id, root, files, bytes, secrets, warnings })
    }
}

/// Returns the secret files that git does not track and those that it does, and warns of hidden
/// files that it tracks.
fn weigh_secrets(root: &RawPath, imported: &mut Imported) -> (Vec<RawPath>, BTreeSet<RawPath>) {
    let tracked = git::tracked(root, &imported.hidden);
    imported.warnings.extend(warn_of_tracked(&tracked));
    let tracked = git::tracked(root, &imported.secrets);
    let mut secrets = std::mem::take(&mut imported.secrets);
    secrets.retain(|path| !tracked.contains(path));
    secrets.sort_unstable();
    secrets.dedup();
    (secrets, tracked)
}
