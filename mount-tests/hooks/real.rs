//! The makers' own programs, against a scripted model, where the only network is loopback.

use std::path::Path;

use crate::harness::Sandbox;

fn play(harness: &str, scenario: &str) {
    let harnesses = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/harnesses");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/mount-tests/hooks/real.bash");
    Sandbox::new().isolated(&format!(
        "HARNESSES='{}' unshare --net bash '{script}' {harness} {scenario}",
        harnesses.display()
    ));
}

#[test]
fn claude_under_run() {
    play("claude", "confined");
}

#[test]
fn claude_under_a_mount() {
    play("claude", "mounted");
}

#[test]
fn claude_with_a_subagent() {
    play("claude", "delegated");
}

#[test]
fn claude_in_a_fork_for_a_worktree() {
    play("claude", "worktree");
}

macro_rules! on_request {
    ($($harness:ident),*) => {$(
        #[test]
        #[ignore = "needs scripts/install-harnesses"]
        fn $harness() {
            play(stringify!($harness), "confined");
            play(stringify!($harness), "mounted");
        }
    )*};
}

on_request!(codex, gemini, opencode, dsh);
