//! One test's directories, and the clean-up that leaves no mount or daemon behind.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;
use std::time::Duration;

use nix::sched::{CloneFlags, unshare};
use wardfs::mounts::{self, HostMount};

use super::watchdog::{Watchdog, daemon_of};

/// A store, a root and a mount point in a temporary directory.
///
/// Make it before opening any file: from then on the test's thread has descriptors of its own.
pub struct Sandbox {
    /// Holds the others, and whatever else a test needs. Every user may search it.
    pub dir: PathBuf,
    pub root: PathBuf,
    pub mnt: PathBuf,
    pub store: PathBuf,
    pub(super) watchdog: Watchdog,
}

impl Sandbox {
    /// An empty root and mount point, and no workspace yet.
    pub fn new() -> Self {
        Self::with_store("store")
    }

    /// Like [`new`](Self::new), with the store at `store`, which may be relative to `dir`.
    pub fn with_store(store: impl AsRef<Path>) -> Self {
        // Otherwise each child of a parallel test would hold this test's files until it executes.
        unshare(CloneFlags::CLONE_FILES).unwrap();

        let dir = tempfile::Builder::new().prefix("wardfs-test-").tempdir().unwrap();
        let dir = dir.keep().canonicalize().unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        let store = dir.join(store);
        let watchdog = Watchdog::start(&store);
        let sandbox = Self { root: dir.join("root"), mnt: dir.join("mnt"), store, dir, watchdog };
        for name in ["root", "mnt", "home"] {
            sandbox.mkdir(name);
        }
        sandbox
    }

    /// Makes a directory beside the root and the mount point.
    pub fn mkdir(&self, name: impl AsRef<Path>) -> PathBuf {
        let dir = self.dir.join(name);
        fs::create_dir(&dir).unwrap();
        fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
        dir
    }

    /// A path in the mount.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.mnt.join(path)
    }

    /// Gives the test this long from now before it counts as hung.
    pub fn allow(&self, time: Duration) {
        self.watchdog.allow(time);
    }

    /// The wardfs mounts in this sandbox, dead ones included, as the kernel lists them.
    pub fn mounts(&self) -> Vec<HostMount> {
        let mut all = mounts::list().unwrap();
        all.retain(|mount| mount.is_wardfs() && mount.path.as_path().starts_with(&self.dir));
        all
    }

    /// Whether a daemon holds the store. Unlike a command, this starts none.
    pub fn has_daemon(&self) -> bool {
        daemon_of(&self.store).is_some()
    }

    /// Unmounts and stops as a user would, and says what that did not achieve.
    fn wind_down(&self) -> Vec<String> {
        let mut outcomes = Vec::new();
        for mount in self.mounts() {
            outcomes.push(self.try_run(&[Path::new("unmount"), mount.path.as_path()]));
        }
        if self.has_daemon() {
            outcomes.push(self.try_run(&["stop"]));
        }
        let failed = outcomes.iter().filter(|outcome| outcome.code != Some(0));
        let mut faults: Vec<String> = failed.map(ToString::to_string).collect();
        faults.extend(self.mounts().iter().map(|mount| format!("{} stayed mounted", mount.path)));
        if !self.watchdog.daemon_ends() {
            faults.push("the daemon kept running".into());
        }
        faults
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let mut faults = self.wind_down();
        if self.watchdog.has_fired() {
            faults.push("the test hung".into());
        }
        self.watchdog.kill_all();
        for mount in self.mounts() {
            faults.extend(mounts::clear(&mount).err().map(|error| error.to_string()));
        }
        let log = fs::read_to_string(self.store.join("daemon.log")).unwrap_or_default();
        if log.contains("panicked") {
            faults.push("the daemon panicked".into());
        }
        let remove = r#"rm -rf --one-file-system "$0" 2> /dev/null && exit
            find "$0" -xdev -type d -empty -exec chattr -f -i {} +
            chmod -Rf u+rwx "$0"; rm -rf --one-file-system "$0""#;
        let removed = Command::new("sh").args(["-c", remove]).arg(&self.dir).status();
        if !removed.is_ok_and(|status| status.success()) {
            faults.push(format!("{} could not be removed", self.dir.display()));
        }
        if thread::panicking() {
            eprintln!("{}\ndaemon.log:\n{log}", faults.join("\n"));
        } else {
            assert!(faults.is_empty(), "{}\ndaemon.log:\n{log}", faults.join("\n"));
        }
    }
}
