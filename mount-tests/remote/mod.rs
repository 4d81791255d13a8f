//! Bundles and remotes, between two stores that stand for two machines.

mod bundles;
mod following;
mod lines;
mod proxy;
mod s3;
mod seaweed;
mod secrets;

use std::fs;
use std::path::Path;

use serde_json::Value;
use wardfs::api::SnapshotInfo;

use crate::harness::{Outcome, Sandbox, Tree};

/// A store, and the directory that it shares with the others as `$SHARED`.
struct Machine<'a> {
    sandbox: &'a Sandbox,
    setup: String,
}

impl<'a> Machine<'a> {
    fn new(sandbox: &'a Sandbox, shared: &Path, variables: &str) -> Self {
        let setup =
            format!("export WARDFS_WORKSPACE=demo SHARED={} {variables}; ", shared.display());
        Self { sandbox, setup }
    }

    fn pair([a, b]: &'a [Sandbox; 2]) -> [Self; 2] {
        let shared = a.mkdir("shared");
        [a, b].map(|sandbox| Self::new(sandbox, &shared, ""))
    }

    fn attempt(&self, script: &str) -> Outcome {
        self.sandbox.try_sh_in(&self.sandbox.root, &format!("{}{script}", self.setup))
    }

    /// Runs a script in the root.
    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.attempt(script).exits(0)
    }

    #[track_caller]
    fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.sh(&format!("wardfs --json {command}"))).unwrap()
    }

    /// Asserts how a command fails.
    #[track_caller]
    fn fails(&self, command: &str, code: i32, message: &str) {
        let outcome = self.attempt(&format!("exec wardfs {command}"));
        outcome.exits(code);
        assert!(outcome.stderr.contains(message), "expected `{message}`: {outcome}");
    }

    /// Runs a script in a mount that lasts only as long.
    #[track_caller]
    fn work(&self, script: &str) -> String {
        self.sh(&format!("wardfs mount $MNT >&2; (cd $MNT\n{script}\n); wardfs unmount $MNT >&2"))
    }

    #[track_caller]
    fn tree(&self, reference: &str) -> Tree {
        let dir = tempfile::tempdir_in(&self.sandbox.dir).unwrap().keep();
        let at = if reference.is_empty() { String::new() } else { format!("--at {reference}") };
        self.sh(&format!("wardfs export {}/tree {at}", dir.display()));
        Tree::of(dir.join("tree"))
    }

    #[track_caller]
    fn snapshots(&self) -> Vec<(String, Option<String>)> {
        let listed = self.sh("wardfs snapshots --json");
        let parse = |line| serde_json::from_str::<SnapshotInfo>(line).unwrap();
        listed.lines().map(parse).map(|snapshot| (snapshot.id, snapshot.label)).collect()
    }

    #[track_caller]
    fn assert_sound(&self) {
        self.sh("wardfs verify; env -u WARDFS_WORKSPACE wardfs fsck --full");
    }

    /// Asserts the same record, tree and snapshots, and that this store is sound.
    #[track_caller]
    fn assert_same_as(&self, other: &Self) {
        assert_eq!(self.sh("wardfs log --json"), other.sh("wardfs log --json"));
        assert_eq!(self.snapshots(), other.snapshots());
        let ids = self.snapshots().into_iter().map(|(id, _)| id);
        for reference in ids.chain(["@1", ""].map(String::from)) {
            self.tree(&reference).assert_eq(&other.tree(&reference));
        }
        self.assert_sound();
    }

    #[track_caller]
    fn assert_is_empty(&self) {
        assert_eq!(self.sh("wardfs list --all --json"), "");
    }
}

fn sandboxes() -> [Sandbox; 2] {
    [Sandbox::new(), Sandbox::new()]
}

/// The names and bytes of every file under a directory, as text.
fn everything_in(dir: &Path) -> String {
    let of_entry = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let inside = match path.is_dir() {
            true => everything_in(&path),
            false => String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned(),
        };
        format!("{}\n{inside}", path.file_name().unwrap().display())
    };
    fs::read_dir(dir).unwrap().map(of_entry).collect()
}
