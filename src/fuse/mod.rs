//! Serves a session to the kernel. This module only translates.

mod adapter;
mod browsing;
mod courier;
mod follow;
mod gaps;
mod later;
mod locks;
mod notifier;
mod reply;

use std::path::Path;
use std::sync::{Arc, OnceLock};

use crossbeam::channel::Receiver;
use fuser::{Config, MountOption, SessionACL};

pub use self::browsing::Browsing;

use self::adapter::Adapter;
use crate::error::{Error, Reason, Result};
use crate::workspace::Stale;
use crate::workspace::session::Session;

const MOUNTS_WITH_LARGE_WRITES: u64 = 16;

pub struct Options<'a> {
    pub dir: &'a Path,
    pub source: String,
    pub allow_other: bool,
    /// How many mounts the daemon has already.
    pub others: u64,
}

impl Options<'_> {
    fn config(self) -> Config {
        let mut config = Config::default();
        config.mount_options = vec![
            MountOption::FSName(self.source),
            MountOption::Subtype("wardfs".into()),
            MountOption::DefaultPermissions,
            MountOption::NoDev,
            MountOption::NoSuid,
            MountOption::NoAtime,
        ];
        config.acl = if self.allow_other { SessionACL::All } else { SessionACL::Owner };
        config
    }
}

/// A mount whose requests wait until it is served. Dropping it unmounts.
pub struct Mounted(fuser::Session<Adapter>);

pub fn mount(session: Arc<Session>, options: Options) -> Result<Mounted> {
    // A mount keeps as much memory as its largest request took.
    let max_write = if options.others < MOUNTS_WITH_LARGE_WRITES { 1 << 20 } else { 256 << 10 };
    // Never `ro`, even for a frozen tree: the kernel would refuse changes with no event.
    let (dir, config) = (options.dir, options.config());
    let notifier = Arc::new(OnceLock::new());
    let adapter = Adapter::new(session, max_write, notifier.clone());
    let mounted = fuser::Session::new(adapter, dir, &config);
    let mounted = mounted.inspect(|mounted| drop(notifier.set(mounted.notifier())));
    mounted.map(Mounted).map_err(refused)
}

fn refused(error: std::io::Error) -> Error {
    let cause = format!("the mount was refused: {}", error.to_string().trim());
    Error::new(Reason::NoFuse, cause).hint("`wardfs doctor` names the fix")
}

impl Mounted {
    /// Returns once the mount is gone. `end` must make `stale` disconnect.
    pub fn serve(self, stale: Receiver<Stale>, end: impl FnOnce()) -> Result<()> {
        let notifier = notifier::start(&self.0, stale);
        let served = if notifier.is_ok() { self.0.run() } else { Ok(()) };
        end();
        notifier?.join();
        Ok(served?)
    }
}
