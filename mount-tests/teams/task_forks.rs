//! Rules and approvals, where each task works in a fork of its own.

use std::fs;

use nix::errno::Errno;
use wardfs::api::{Approval, TaskSummary};

use super::{pair, set_view, try_set_view};
use crate::harness::{Sandbox, assert_errno, read_from};

const FORKING: &str = "lifecycle: {on_task_end: destroy}";

fn asking() -> Sandbox {
    Sandbox::configured(&format!("{FORKING}, view: {{ask: [./conf]}}"), "echo 0 > conf")
}

fn listed(ward: &Sandbox) -> Vec<String> {
    let all = ward.json_lines::<Approval>(&["approvals", "--all"]);
    all.into_iter().map(|approval| approval.id).collect()
}

/// Returns the approvals that it left pending.
#[track_caller]
fn task(ward: &Sandbox, script: &str) -> Vec<String> {
    ward.run(&["task", "start"]);
    ward.sh(script);
    ward.json::<TaskSummary>(&["task", "end"]).approvals
}

#[test]
fn view_set_reaches_an_open_task() {
    let (ward, _) = pair(&format!("{FORKING}, agents: {{a: {{}}, b: {{}}}}"), "echo s > secret");
    ward.run(&["task", "start", "--agent", "a"]);
    let file = fs::File::open(ward.path("secret")).unwrap();
    assert_eq!(read_from(&file), "s\n");
    try_set_view(&ward, "agents: {b: {}}").exits(2);
    set_view(&ward, "agents: {a: {view: {hidden: [./secret]}}, b: {}}");
    assert_errno(fs::read(ward.path("secret")), Errno::ENOENT);
    assert_errno(std::os::unix::fs::FileExt::read_at(&file, &mut [0], 0), Errno::ENOENT);
}

#[test]
fn a_changed_file_that_one_task_finds_reaches_the_others() {
    let (ward, _) = pair(&format!("{FORKING}, agents: {{a: {{}}, b: {{}}}}"), "echo s > secret");
    ward.run(&["task", "start", "--agent", "a"]);
    let hiding = format!("{FORKING}, view: {{hidden: [./secret]}}, agents: {{a: {{}}, b: {{}}}}");
    super::write_settings(&ward, &hiding);
    ward.run(&["task", "start", "--agent", "b"]);
    assert_errno(fs::read(ward.path("secret")), Errno::ENOENT);
}

#[test]
fn an_approval_outlasts_its_task_and_lets_one_later_edit_through() {
    let ward = asking();
    let filed = task(&ward, "fails touch conf");
    assert_eq!((filed.len(), &task(&ward, "fails touch conf")), (1, &filed));
    assert_eq!(listed(&ward), filed);
    ward.run(&["approve", &filed[0]]);
    task(&ward, "true");
    assert!(task(&ward, "echo 1 > conf").is_empty() && listed(&ward).is_empty());
    task(&ward, "fails rm conf");
    ward.assert_sound();
}

#[test]
fn always_holds_for_every_task_until_it_is_withdrawn() {
    let ward = asking();
    ward.run(&["task", "start"]);
    ward.sh("fails touch conf");
    let id = listed(&ward).remove(0);
    ward.run(&["approve", &id, "--always"]);
    ward.sh("echo 1 > conf");
    ward.run(&["task", "end"]);
    ward.remount();
    ward.run(&["run", "--", "sh", "-c", "echo 2 > conf && echo 3 > conf"]);
    ward.run(&["task", "start"]);
    ward.sh("echo 4 > conf");
    ward.run(&["deny", &id]);
    ward.sh("fails rm conf");
    ward.run(&["task", "end"]);
    assert!(!listed(&ward).contains(&id));
}

#[test]
fn status_lists_a_mount_while_it_shows_a_tasks_fork() {
    let ward = asking();
    ward.run(&["task", "start"]);
    let mounts = ward.status().summary.mounts;
    assert!(matches!(&mounts[..], [mount] if mount.path.as_path() == ward.mnt), "{mounts:?}");
    assert!(ward.run(&["status"]).contains(&format!("shows the fork {}", mounts[0].workspace)));
}
