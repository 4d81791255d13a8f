//! `wardfs mcp`, driven by the official client for Python. `scenarios.py` has the checks.

use std::path::Path;

use crate::harness::Sandbox;

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mount-tests/mcp");

/// Runs a script in the root, where `$PLAY SCENARIO` is the client. `boss` has written to
/// `private`, which `intern` may not see.
#[track_caller]
fn with_client(script: &str) -> Sandbox {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("tools/venv");
    let venv = venv.canonicalize().expect("scripts/test installs the MCP client");
    let (ward, venv) = (Sandbox::new(), venv.display());
    ward.sh_in(
        &ward.root,
        &format!(
            r#"mkdir src docs private; echo one > src/a; echo two > b; echo fixed > docs/rules
            echo KEY=hunter2 > .env; echo hunter2 > private/layoffs; ln private/layoffs alias
            echo 'workspace: {{name: demo, view: {{read_only: [docs]}},
              agents: {{boss: {{}}, intern: {{view: {{hidden: [private]}}}}}},
              required-files: [{{path: b, tier: optional}}, private/layoffs],
              sandbox: {{readable: ["{venv}", "{SCRIPTS}"]}}}}' > wardfs.yaml
            wardfs create; wardfs snapshot first
            wardfs run --agent boss -- sh -c 'echo hunter2 >> private/layoffs; echo hunter2 > private/merger'
            PLAY="{venv}/bin/python -B {SCRIPTS}/scenarios.py"
            {script}"#
        ),
    );
    ward
}

#[test]
fn every_tool_works_inside_a_run() {
    let ward = with_client("wardfs run --agent intern -- $PLAY in_a_run");
    let snapshots = ward.events(&["--type", "snapshot", "--agent", "intern", "--task", "tour"]);
    assert!(!snapshots.is_empty());
}

#[test]
fn every_tool_works_in_a_mount_and_from_outside() {
    with_client("wardfs mount $MNT --agent intern; cd $MNT; $PLAY in_a_mount").assert_sound();
}

#[test]
fn long_answers_come_in_pages() {
    with_client("wardfs mount $MNT --agent intern; cd $MNT; $PLAY paging");
}

#[test]
fn it_outlasts_bad_input_and_the_daemon() {
    with_client("$PLAY enduring");
}

#[test]
fn it_says_why_it_cannot_serve() {
    with_client("$PLAY elsewhere");
}
