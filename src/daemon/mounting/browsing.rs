//! The auditor's mount, which belongs to no workspace.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::Served;
use super::making::mount_over;
use crate::api::{Browse, Browsed, Mount, MountInfo};
use crate::audit::Origin;
use crate::browse::Archive;
use crate::daemon::Daemon;
use crate::error::Result;
use crate::path::RawPath;
use crate::store::{Inode, Time, catalog};
use crate::{fuse, mounts};

impl Daemon {
    pub(in crate::daemon) fn browse(
        self: &Arc<Self>,
        Browse { dir, allow_other }: Browse,
        origin: Arc<Origin>,
    ) -> Result<Browsed> {
        let (store, _no_other_mount) = (&self.workspaces.store, self.mounts.begin_mounting()?);
        let mut root = None;
        for ancestor in dir.as_path().ancestors().map(RawPath::from) {
            if !store.database().read(|db| catalog::by_root(db, &ancestor))?.is_empty() {
                root = Some(ancestor);
            }
        }
        self.mounts.check_mount_point(&dir, root.as_ref(), store.home())?;
        mounts::check_fuse()?;

        let beneath = fs::metadata(dir.as_path())?;
        let top = Inode::new(beneath.mode() & !0o222, beneath.uid(), beneath.gid(), Time::now());
        // One link says that the number of subdirectories is unknown.
        let archive = Archive::new(self.workspaces.clone(), Inode { nlink: 1, ..top }, allow_other);
        let source = self.mounts.source.clone();
        let options = fuse::Options { dir: dir.as_path(), source, allow_other, others: 0 };
        let mounted = mount_over(&dir, false, || fuse::Browsing::mount(archive, options))?;
        let info = MountInfo { path: dir.clone(), allow_other, ..MountInfo::default() };
        let (served, ending) = Served::new(info, Mount::default(), None, origin);
        let (daemon, own) = (self.clone(), served.clone());
        self.mounts.start(&served, move || {
            mounted.serve().unwrap_or_else(|error| tracing::warn!("{}: {error}", own.info.path));
            daemon.mounts.forget(&own);
            drop(ending);
        })?;
        tracing::info!("mounted every workspace at {dir}");
        Ok(Browsed { path: dir, allow_other })
    }
}
