//! `on_task_end`, for runs and under plain mounts.

use std::fs;

use wardfs::api::{Phase, Results, TaskStarted, TaskSummary};

use super::states;
use crate::harness::{Sandbox, names};

fn with_policy(policy: &str) -> Sandbox {
    Sandbox::configured(&format!("lifecycle: {{on_task_end: {policy}}}"), "echo 0 > start")
}

/// A task under the plain mount.
fn task(ward: &Sandbox, script: &str, flags: &[&str]) -> TaskSummary {
    ward.run(&["task", "start", "job"]);
    ward.sh(script);
    ward.json(&[&["task", "end"], flags].concat())
}

#[test]
fn a_second_task_sees_no_leftovers_and_a_failed_one_is_kept() {
    let policies = [("archive", Phase::Archived), ("destroy", Phase::Destroyed)];
    for (policy, phase) in policies {
        let ward = with_policy(policy);
        let script = "test \"$(ls)\" = start; fails ls .snapshots/*/left; echo mine > left";
        let done = task(&ward, script, &[]);
        let failed = task(&ward, script, &["--failed"]);
        assert!(done.results.starts_with(phase.name()) && failed.outcome == Results::Kept);
        for (id, end, code) in [("one", "true", 0), ("two", "exit 7", 7), ("three", "true", 0)] {
            let script = format!("test \"$(ls)\" = start && echo mine > left && {end}");
            ward.try_run(&["run", "--task", id, "--", "sh", "-c", &script]).exits(code);
        }
        assert_eq!(
            (names(&ward.mnt), names(&ward.root)),
            (vec!["start".into()], vec!["start".into()])
        );

        let forks = states(&ward, &["--all"]).split_off(1);
        assert_eq!(forks.len(), 5);
        for (name, found) in forks {
            let has_failed = name == failed.workspace || name.contains("-two-");
            assert_eq!(found, if has_failed { Phase::Active } else { phase }, "{name}");
            assert!(ward.events(&["-w", &name]).iter().any(|event| event.is("write", "left")));
            let diff = ward.try_run(&["-w", &name, "diff", "--name-status"]);
            assert_eq!(diff.stdout == b"A\tleft\n", found != Phase::Destroyed, "{diff}");
        }
        assert_eq!(states(&ward, &[]).len(), 3);
        ward.assert_sound();
    }
}

#[test]
fn a_task_in_a_fork_needs_its_mount_free_and_leaves_nothing_if_it_cannot_start() {
    let ward = with_policy("destroy");
    let refused = ward.try_sh_in(&ward.mnt, "wardfs task start; exit");
    assert!(refused.code == Some(3) && refused.stderr.contains("leave it first"), "{refused}");
    assert_eq!(states(&ward, &["--all"]), [("demo".into(), Phase::Active)]);

    ward.unmount();
    fs::write(ward.root.join("synced"), "").unwrap();
    let started = ward.json::<TaskStarted>(&["task", "start"]);
    ward.try_run(&["task", "start"]).exits(2);
    ward.mount();
    ward.sh("touch left; wardfs -w demo task end");
    assert_eq!(names(&ward.mnt), ["start", "synced"]);
    assert_eq!(states(&ward, &["--all"])[1], (started.workspace, Phase::Destroyed));
}

#[test]
fn apply_writes_the_root_unless_the_task_failed_or_conflicts() {
    let ward = with_policy("apply");
    let root = || fs::read_to_string(ward.root.join("start")).unwrap();
    assert_eq!(task(&ward, "echo 1 > start", &[]).outcome, Results::Applied);
    assert_eq!(task(&ward, "echo 2 > start", &["--failed"]).outcome, Results::Kept);
    assert_eq!(root(), "1\n");
    let conflicting = task(&ward, "echo 3 > start; echo mine > $ROOT/start", &[]);
    assert!(conflicting.outcome == Results::Kept && conflicting.results.contains("conflict"));
    assert_eq!((root(), ward.read("start")), ("mine\n".into(), "3\n".into()));
}

#[test]
fn snapshot_labels_the_results() {
    let ward = with_policy("snapshot");
    assert!(task(&ward, "echo 1 > start", &[]).results.contains("task-job"));
    ward.sh("echo 2 > start");
    assert_eq!(ward.run(&["show", "task-job:start"]), "1\n");
}

#[test]
fn only_force_destroys_a_workspace_with_an_open_task() {
    for policy in ["keep", "destroy"] {
        let ward = with_policy(policy);
        let worked_in = ward.json::<TaskStarted>(&["task", "start"]).workspace;
        for command in ["archive", "destroy"] {
            assert!(ward.try_run(&[command]).stderr.contains("still open"));
        }
        ward.run(&["destroy", "--force"]);
        let end = ward.events(&["-w", &worked_in, "--type", "task_end"]).remove(0);
        assert_eq!((&end.payload["failed"], ward.mounts().len()), (&true.into(), 0));
    }
}

#[test]
fn only_force_destroys_the_last_copy_of_a_root() {
    let ward = with_policy("keep");
    ward.unmount();
    for loss in ["rm root/start", "rmdir root"] {
        ward.sh_in(&ward.dir, &format!("{loss}; fails wardfs -w demo destroy 2> said"));
        ward.sh_in(&ward.dir, "grep 'last copy' said");
    }
    ward.sh_in(&ward.dir, "wardfs -w demo destroy --force; mkdir root");
}
