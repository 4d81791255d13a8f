//! `sync`, `apply`, `undo`, `fork` and `merge`.

mod applying;
mod builds;
mod forks;
mod interrupted;
mod random;
mod syncing;
mod undoing;

use wardfs::api::Merged;

use crate::harness::{Sandbox, Tree};

impl Sandbox {
    /// Runs a script in the root.
    #[track_caller]
    fn user(&self, script: &str) -> String {
        self.sh_in(&self.root, script)
    }

    /// Runs a script in the mount, as one step.
    #[track_caller]
    fn step(&self, script: &str) -> String {
        self.sh(&format!("wardfs task start &> /dev/null\n{script}\nwardfs task end &> /dev/null"))
    }

    /// The changes that a command makes, as `diff --name-status` would list them.
    #[track_caller]
    fn merged(&self, args: &[&str]) -> Vec<String> {
        let line = |change: wardfs::api::PathChange| {
            format!("{} {}", &format!("{:?}", change.status)[..1], change.path)
        };
        self.json::<Merged>(args).changes.into_iter().map(line).collect()
    }

    /// The paths at which a command stops, having changed neither side.
    #[track_caller]
    fn conflicts(&self, args: &[&str]) -> Vec<String> {
        let before = [&self.root, &self.mnt].map(Tree::of);
        let said = self.try_run(&[&["--json"], args].concat()).exits(1);
        Tree::of(&self.root).assert_eq(&before[0]);
        Tree::of(&self.mnt).assert_eq(&before[1]);
        let conflicts = serde_json::from_str::<Merged>(&said).unwrap().conflicts;
        conflicts.into_iter().map(|conflict| conflict.path.to_string()).collect()
    }

    #[track_caller]
    fn assert_sides_are_equal(&self) {
        Tree::of(&self.root).without_times().assert_eq(&Tree::of(&self.mnt).without_times());
        assert_eq!(self.run(&["diff"]), "");
    }
}
