//! Several agents in one workspace: their views, approvals, limits and locks.

mod agents;
mod approvals;
mod containers;
mod limits;
mod live_views;
mod locks;
mod task_forks;

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::{Outcome, Sandbox};

/// Writes the configuration of `demo`, and returns its file.
fn write_settings(ward: &Sandbox, settings: &str) -> String {
    let file = ward.dir.join("settings.yaml");
    fs::write(&file, format!("workspace: {{name: demo, root: ./root, {settings}}}")).unwrap();
    file.to_str().unwrap().to_owned()
}

fn try_set_view(ward: &Sandbox, settings: &str) -> Outcome {
    ward.try_run(&["view", "set", "-c", &write_settings(ward, settings)])
}

#[track_caller]
fn set_view(ward: &Sandbox, settings: &str) {
    try_set_view(ward, settings).exits(0);
}

/// A workspace with the agents `a`, mounted at `mnt`, and `b`, mounted at the path returned.
#[track_caller]
fn pair(settings: &str, seed: &str) -> (Sandbox, PathBuf) {
    let ward = Sandbox::new();
    ward.sh_in(&ward.root, seed);
    ward.run(&["create", "-c", &write_settings(&ward, settings)]);
    ward.run(&[Path::new("mount"), &ward.mnt, Path::new("--agent=a")]);
    let other = ward.mount_at("b", &["--agent", "b"]);
    (ward, other)
}
