//! How workspaces, and their history, come to an end.

mod archives;
mod destroying;
mod policies;
mod racing;

use wardfs::api::{Phase, Summary};

use crate::harness::Sandbox;

fn states(ward: &Sandbox, flags: &[&str]) -> Vec<(String, Phase)> {
    let listed = ward.json_lines::<Summary>(&[&["list"], flags].concat());
    listed.into_iter().map(|workspace| (workspace.name, workspace.state)).collect()
}
