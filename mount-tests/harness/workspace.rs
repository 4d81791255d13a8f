//! The commands that most tests use on their one workspace, `demo`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::de::DeserializeOwned;
use wardfs::api::{SnapshotInfo, WorkspaceStatus};

use super::{Event, Sandbox, wait_until};

impl Sandbox {
    /// A mounted workspace, imported from a root that the script `seed` has filled.
    #[track_caller]
    pub fn mounted(seed: &str) -> Self {
        let sandbox = Self::new();
        sandbox.create(seed);
        sandbox.mount();
        sandbox
    }

    /// Like [`mounted`](Self::mounted), with settings such as `view: {hidden: [./private]}`.
    #[track_caller]
    pub fn configured(settings: &str, seed: &str) -> Self {
        let sandbox = Self::new();
        sandbox.sh_in(&sandbox.root, seed);
        let file = sandbox.dir.join("settings.yaml");
        fs::write(&file, format!("workspace: {{name: demo, root: ./root, {settings}}}")).unwrap();
        sandbox.run(&["create", "-c", file.to_str().unwrap()]);
        sandbox.mount();
        sandbox
    }

    /// Fills the root with the script `seed`, and imports it.
    #[track_caller]
    pub fn create(&self, seed: &str) {
        self.sh_in(&self.root, seed);
        self.run(&["create", "demo", "--from", "."]);
    }

    #[track_caller]
    pub fn mount(&self) {
        self.run(&[Path::new("mount"), &self.mnt]);
    }

    /// Mounts the workspace once more, at a new directory beside `mnt`.
    #[track_caller]
    pub fn mount_at(&self, name: &str, flags: &[&str]) -> PathBuf {
        let dir = self.mkdir(name);
        self.run(&[&["mount", dir.to_str().unwrap()], flags].concat());
        dir
    }

    #[track_caller]
    pub fn unmount(&self) {
        self.run(&[Path::new("unmount"), &self.mnt]);
    }

    /// Unmounts, stops the daemon and mounts again, so that what follows is read from the disk.
    #[track_caller]
    pub fn remount(&self) {
        self.unmount();
        self.run(&["stop"]);
        self.mount();
    }

    /// Sends the daemon `SIGKILL` and waits until it is gone. Its mounts stay behind, dead.
    #[track_caller]
    pub fn kill_daemon(&self) {
        self.kill(self.status().daemon_pid);
    }

    /// The same for a daemon whose pid is known: asking for it would first seal open files.
    #[track_caller]
    pub fn kill(&self, daemon_pid: u32) {
        kill(Pid::from_raw(daemon_pid as i32), Signal::SIGKILL).unwrap();
        let threads = format!("/proc/{daemon_pid}/task");
        let has_files = |thread: fs::DirEntry| thread.path().join("fd/0").is_symlink();
        wait_until("the daemon is gone", || {
            !fs::read_dir(&threads).into_iter().flatten().flatten().any(has_files)
        });
    }

    #[track_caller]
    pub fn status(&self) -> WorkspaceStatus {
        self.json(&["status"])
    }

    /// Takes a snapshot and returns its id.
    #[track_caller]
    pub fn snapshot(&self, label: &str) -> String {
        self.json::<SnapshotInfo>(&["snapshot", label]).id
    }

    /// The events that `wardfs log` prints with these filters.
    #[track_caller]
    pub fn events(&self, filters: &[&str]) -> Vec<Event> {
        self.json_lines(&[&["log"], filters].concat())
    }

    /// The events that `action` adds.
    #[track_caller]
    pub fn events_of<T>(&self, action: impl FnOnce() -> T) -> Vec<Event> {
        let before = self.status().summary.head_seq;
        action();
        self.events(&["--since", &format!("@{before}")])
    }

    /// Asserts that the chain verifies and that the store is undamaged.
    #[track_caller]
    pub fn assert_sound(&self) {
        self.run(&["verify"]);
        self.run(&["fsck", "--full"]);
    }

    /// The one object that a command prints with `--json`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self, args: &[impl AsRef<OsStr>]) -> T {
        let mut objects = self.json_lines(args);
        assert_eq!(objects.len(), 1, "expected one object");
        objects.remove(0)
    }

    #[track_caller]
    pub fn json_lines<T: DeserializeOwned>(&self, args: &[impl AsRef<OsStr>]) -> Vec<T> {
        let mut words = vec![OsStr::new("--json")];
        words.extend(args.iter().map(AsRef::as_ref));
        let parse = |line| serde_json::from_str(line).unwrap_or_else(|e| panic!("{e}: {line}"));
        self.run(&words).lines().map(parse).collect()
    }
}
