//! A planner, an executor and a reviewer at work together.

use std::fs::{self, File};
use std::path::PathBuf;

use nix::errno::Errno;
use serde_json::Value;

use super::{pair, write_settings};
use crate::harness::{Sandbox, assert_errno, names, read_from, wait_until};

const TEAM: &str = r#"
workspace:
  name: release
  root: ./root
  view:
    hidden: ["**/*.key"]
  agents:
    planner:
      view: { read_write: [./plan] }
    executor:
      view: { read_write: [./src, ./out], hidden: [./plan/drafts] }
    reviewer:
      view: { default: read_only, hidden: [./plan/drafts] }
"#;

fn team() -> (Sandbox, [PathBuf; 3]) {
    let ward = Sandbox::new();
    let seed = "mkdir -p plan/drafts src; echo idea > plan/drafts/one; echo k > src/a.key
        echo old > src/main.rs";
    ward.sh_in(&ward.root, seed);
    fs::write(ward.dir.join("team.yaml"), TEAM).unwrap();
    ward.run(&["create", "-c", "../team.yaml"]);
    let mounts = ["planner", "executor", "reviewer"].map(|a| ward.mount_at(a, &["--agent", a]));
    (ward, mounts)
}

#[test]
fn each_sees_its_slice_and_the_others_changes_and_is_named_in_its_events() {
    let (ward, [planner, executor, reviewer]) = team();
    assert_eq!(names(planner.join("plan")), ["drafts"]);
    for mount in [&executor, &reviewer] {
        assert!(names(mount.join("plan")).is_empty() && !mount.join("plan/steps").exists());
        assert_errno(fs::read(mount.join("plan/drafts/one")), Errno::ENOENT);
        assert_errno(fs::read(mount.join(".snapshots/base/plan/drafts/one")), Errno::ENOENT);
        assert_errno(fs::write(mount.join("plan/steps"), ""), Errno::EROFS);
    }
    for mount in [&planner, &reviewer] {
        assert_eq!(names(mount.join("src")), ["main.rs"]);
        assert_errno(fs::write(mount.join("src/main.rs"), ""), Errno::EROFS);
    }
    assert_errno(fs::write(executor.join("src/b.key"), ""), Errno::EACCES);

    let reading = File::open(reviewer.join("src/main.rs")).unwrap();
    assert_eq!(read_from(&reading), "old\n");
    ward.sh_in(&planner, "echo build > plan/steps");
    wait_until("the executor sees the plan", || executor.join("plan/steps").exists());
    ward.sh_in(&executor, "mkdir out; cp plan/steps out/log; echo newer > src/main.rs");
    wait_until("the reviewer sees the work", || {
        read_from(&reading) == "newer\n" && reviewer.join("out/log").exists()
    });

    let writes = ward.events(&["--type", "write"]);
    let writes = Vec::from_iter(writes.iter().map(|e| (&*e.actor.agent, e.text("path"))));
    let expected =
        [("planner", "plan/steps"), ("executor", "out/log"), ("executor", "src/main.rs")];
    assert_eq!(writes, expected);
    let refusal = ward.events(&["--denied", "--agent", "reviewer"]).remove(0);
    assert_eq!(refusal.text("rule"), "hidden: ./plan/drafts (agent reviewer)");
    ward.assert_sound();
}

#[test]
fn a_name_that_is_not_declared_exits_2_and_lists_those_that_are() {
    let (ward, _) = team();
    for command in [
        &["mount", "../mnt", "--agent", "reveiwer"][..],
        &["mount", "../mnt"],
        &["explain", "src", "--agent", "reveiwer"],
        &["view", "--agent", "reveiwer"],
    ] {
        let error = ward.try_run(&[command, &["--json"]].concat()).exits(2);
        assert!(error.contains("unknown_agent") && error.contains("reviewer"), "{error}");
    }
}

#[test]
fn view_and_explain_give_each_agents_rules() {
    let (ward, [planner, ..]) = team();
    let view: Value = ward.json(&["view"]);
    assert!(view["rules"].as_array().unwrap().contains(&"hidden: **/*.key".into()));
    assert_eq!(view["agents"]["planner"]["view"]["default"], "read_only");
    assert_eq!(view["agents"]["planner"]["rules"][0], "read_write: ./plan (agent planner)");
    assert!(!ward.run(&["view", "--agent", "reviewer"]).contains("planner"));
    for (agent, class) in [("planner", "read_write"), ("executor", "hidden")] {
        assert_eq!(
            ward.json::<Value>(&["explain", "plan/drafts", "--agent", agent])["class"],
            class
        );
    }
    assert!(ward.sh_in(&planner, "wardfs explain src").starts_with("read_only"));
}

#[test]
fn a_reviewer_can_be_given_a_frozen_snapshot() {
    let (ward, [_, executor, _]) = team();
    ward.snapshot("candidate");
    let frozen = ward.mount_at("frozen", &["--agent", "reviewer", "--at", "candidate"]);
    ward.sh_in(&executor, "echo later > src/main.rs");
    assert_eq!(
        ward.sh_in(&frozen, "find . -type f; flock src/main.rs cat src/main.rs"),
        "./src/main.rs\nold\n"
    );
    assert_errno(fs::write(frozen.join("src/main.rs"), ""), Errno::EROFS);
}

#[test]
fn nobody_can_move_or_link_a_file_out_of_anothers_protection() {
    let (ward, b) = pair(
        "agents: {a: {}, b: {view: {read_write: [./src, ./notes], hidden: [./plan/drafts]}}}",
        "mkdir -p plan/drafts docs src; touch plan/drafts/x docs/y; echo one > notes
        echo twin > plan/drafts/twin; ln plan/drafts/twin src/twin",
    );
    ward.sh("touch plan/drafts/new");
    for (from, to) in [("plan/drafts/x", "plan/x"), ("plan/drafts/new", "new"), ("docs/y", "src/y")]
    {
        assert_errno(ward.rename(from, to), Errno::EACCES);
        assert_errno(fs::hard_link(ward.path(from), ward.path(to)), Errno::EACCES);
    }
    assert_errno(ward.rename("plan", "old-plan"), Errno::EACCES);
    assert_errno(ward.exchange("notes", "plan/drafts/x"), Errno::EACCES);
    assert_errno(fs::remove_file(ward.path("plan/drafts/twin")), Errno::EACCES);
    assert_eq!(ward.events(&["--denied"])[0].text("rule"), "hidden: ./plan/drafts (agent b)");

    ward.sh("mv plan/drafts/x plan/drafts/z; mv docs manual; sed -i s/one/two/ notes");
    ward.snapshot("told");
    assert_eq!(ward.sh_in(&b, "find . -type f | sort; cat notes"), "./manual/y\n./notes\ntwo\n");
}

#[test]
fn a_file_that_another_agent_hides_is_gone_for_open_handles_and_other_names() {
    let (ward, b) = pair(
        "agents: {a: {}, b: {view: {hidden: [./private]}}}",
        "mkdir dir; echo one > dir/a; ln dir/a twin",
    );
    let open = File::open(b.join("twin")).unwrap();
    assert_eq!(read_from(&open), "one\n");
    ward.sh("mv dir private; echo secret > private/a; wardfs snapshot");
    assert_errno(std::os::unix::fs::FileExt::read_at(&open, &mut [0; 8], 0), Errno::ENOENT);
    assert_errno(File::open(b.join("twin")), Errno::ENOENT);
}

#[test]
fn appends_from_two_views_lose_nothing() {
    let (ward, _) = pair("agents: {a: {}, b: {view: {read_write: [./log]}}}", "touch log");
    ward.sh(r#"append() { for n in {1..150}; do echo "$2 $n" >> "$1/log"; done; }
        append ../b b & other=$!
        append . a; wait $other"#);
    let log = ward.read("log");
    for writer in ["a", "b"] {
        let lines = log.lines().filter(|line| line.starts_with(writer));
        assert!(lines.eq((1..=150).map(|n| format!("{writer} {n}"))), "{log}");
    }
}

#[test]
fn what_will_not_work_as_it_reads_is_warned_of() {
    let ward = Sandbox::new();
    ward.sh_in(&ward.root, "mkdir src; seq 99 > a; touch b; git init -q; git add a b");
    let agents = "agents: {x: {view: {hidden: [./a], read_write: [./b]}}}";
    let settings = format!("view: {{read_write: [./src]}}, limits: {{max_size: 9}}, {agents}");
    let said =
        |command| ward.sh_in(&ward.root, &format!("wardfs {command} -c ../settings.yaml 2>&1"));
    write_settings(&ward, &settings);
    let created = said("create");
    for warning in ["git tracks the hidden a:", "`./b` stays read_only", "above `max_size`"] {
        assert!(created.contains(warning), "{created}");
    }
    write_settings(&ward, "view: {hidden: [./a, ./b]}, lifecycle: {keep_last: 1}");
    let set = said("view set");
    assert!(set.contains("git tracks the hidden b:") && set.contains("lifecycle differs"), "{set}");
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let ward = Sandbox::new();
    for (settings, complaint) in [
        ("view: {read_only: [./d]}, agents: {a: {view: {read_write: [./d/x]}}}", "has no effect"),
        ("view: {ask: [./d], read_write: [./d/x]}", "has no effect"),
        ("agent: c, agents: {a: {}}", "one of the names under `agents`"),
        ("agents: [a, b]", "planner: {}"),
        ("agents: {a: {limit: {}}}", "`limits`"),
        ("limits: {max_size: lots}", "is not a size"),
        ("limits: {rate_limit: 0}", "changes a second"),
        ("limits: {time_limit: 0s}", "above zero"),
    ] {
        let file = write_settings(&ward, settings);
        let error = ward.try_run(&["--json", "create", "-c", &file]).exits(2);
        assert!(error.contains(complaint), "{settings}: {error}");
    }
}
