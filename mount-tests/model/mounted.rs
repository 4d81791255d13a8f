//! Drives the real binary through a real mount.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use nix::errno::Errno;
use serde_json::json;
use wardfs::api::RolledBack;

use super::driver::Driver;
use super::rules::Rules;
use super::step::{Step, Target};
use super::syscalls::Syscalls;
use super::tree::Seen;
use crate::harness::{Event, Sandbox, names};

pub struct Mounted {
    // First, so that the files are closed before the unmount.
    calls: Syscalls,
    sandbox: Sandbox,
    daemon_pid: u32,
}

fn errno(error: io::Error) -> Errno {
    Errno::try_from(error).unwrap()
}

impl Driver for Mounted {
    const HAS_KERNEL: bool = true;

    fn start(view: &Rules, fill: impl FnOnce(PathBuf)) -> Self {
        let sandbox = Sandbox::new();
        fs::set_permissions(&sandbox.root, Permissions::from_mode(0o700)).unwrap();
        fill(sandbox.root.clone());
        let file = sandbox.dir.join("settings.yaml");
        let settings = json!({"workspace": {"name": "demo", "root": "./root", "view": view}});
        fs::write(&file, settings.to_string()).unwrap();
        sandbox.run(&["create", "-c", file.to_str().unwrap()]);
        sandbox.mount();
        let daemon_pid = sandbox.status().daemon_pid;
        Self { calls: Syscalls::new(sandbox.mnt.clone()), sandbox, daemon_pid }
    }

    fn perform(&mut self, step: &Step) -> Result<Vec<u8>, Errno> {
        self.calls.perform(step).map_err(errno)
    }

    fn number(&mut self, target: &Target) -> u64 {
        self.calls.metadata(target).unwrap().ino()
    }

    fn look(&mut self, target: &Target) -> Result<Seen, Errno> {
        self.calls.look(target).map_err(errno)
    }

    fn list(&mut self, dir: &str) -> Vec<String> {
        names(self.sandbox.path(dir))
    }

    fn snapshot(&mut self) -> String {
        self.sandbox.snapshot("model")
    }

    fn head(&mut self) -> u64 {
        self.sandbox.status().summary.head_seq
    }

    fn rollback(&mut self, to: &str, paths: &[String], touch: bool) -> Result<String, String> {
        let mut words = vec!["--json", "rollback", to];
        words.extend(paths.iter().map(String::as_str).chain(touch.then_some("--touch")));
        let outcome = self.sandbox.try_run(&words);
        let report = serde_json::from_slice::<RolledBack>(&outcome.stdout);
        report.ok().and_then(|report| report.undo).ok_or_else(|| outcome.to_string())
    }

    fn checkpoint(&mut self) {
        self.sandbox.run(&["gc", "--dry-run"]);
    }

    fn gc(&mut self) {
        self.sandbox.run(&["gc"]);
    }

    fn restart(&mut self, crashes: bool) {
        if crashes {
            self.sandbox.kill(self.daemon_pid);
            self.calls.files.clear();
            self.sandbox.mount();
        } else {
            self.sandbox.remount();
        }
        self.daemon_pid = self.sandbox.status().daemon_pid;
    }

    fn finish(&mut self) -> Vec<Event> {
        self.sandbox.assert_sound();
        self.sandbox.events(&[])
    }
}
