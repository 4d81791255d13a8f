//! Whose task an event is in.

use wardfs::api::TaskSummary;

use super::in_project;
use crate::harness::Sandbox;

fn creations(ward: &Sandbox) -> Vec<String> {
    let events = ward.events(&["--type", "create"]).into_iter();
    let told = |event: crate::harness::Event| {
        format!("{} {:?} {:?}", event.text("path"), event.task_id.as_deref(), event.step)
    };
    events.map(told).collect()
}

#[test]
fn runs_that_share_a_mount_keep_their_own_events_and_summaries() {
    let ward = Sandbox::new();
    ward.create("");
    // The second file is made by an orphan in a PID namespace of its own.
    let script = r#"echo up; read; touch $WARDFS_TASK
        (setsid unshare -Upf sh -c 'sleep 0.1; touch $WARDFS_TASK-orphan' &) | cat; echo done; read"#;
    let mut runs = [("one", "workspace"), ("two", "trusted")].map(|(task, mode)| {
        std::fs::write(ward.dir.join("home/script"), script).unwrap();
        let line =
            format!("wardfs run --json --task {task} --sandbox {mode} -- bash ~/script 2>&1");
        let mut run = ward.spawn_in(&ward.root, &line);
        while run.line() != "up" {}
        run
    });
    assert_eq!(ward.mounts().len(), 1);
    for run in &mut runs {
        run.send("");
        assert_eq!(run.line(), "done");
    }
    for mut run in runs {
        run.send("");
        assert_eq!(serde_json::from_str::<TaskSummary>(&run.line()).unwrap().changed, 2);
        run.finish();
    }
    assert_eq!(ward.mounts(), []);
    let expected = [("one", "", 1), ("one", "-orphan", 1), ("two", "", 2), ("two", "-orphan", 2)];
    let told = |(task, more, step)| format!("{task}{more} Some({task:?}) Some({step})");
    assert_eq!(creations(&ward), expected.map(told));
}

#[test]
fn a_task_under_a_plain_mount_holds_what_happens_between_its_bounds() {
    let ward = Sandbox::mounted("echo KEY=1 > .env");
    let said = ward.sh(": > before; wardfs task start quote; fails wardfs task start other
         : > during; fails cat .env; wardfs task end --failed; : > after; fails wardfs task end");
    let summary =
        "Task quote failed: 1 file changed, 1 refusal. Results: kept in the workspace demo.";
    assert_eq!(Vec::from_iter(said.lines().take(2)), ["quote", summary]);
    let expected = ["before None None", r#"during Some("quote") Some(1)"#, "after None None"];
    assert_eq!(creations(&ward), expected);
}

#[test]
fn tool_calls_and_sessions_inside_a_run_are_its_steps() {
    let ward = Sandbox::new();
    ward.create("");
    let script = r#"tell() { echo "{\"type\": \"$1\", \"payload\": {\"tool\": \"x\"}}" | wardfs record; }
        : > a; tell tool_call; : > b; tell tool_result; : > c
        wardfs task start inner; : > d; wardfs task end; : > e; ! wardfs task end"#;
    ward.run(&["run", "--task", "outer", "--", "bash", "-ec", script]);
    let expected = [
        ("a", "outer", 1),
        ("b", "outer", 2),
        ("c", "outer", 1),
        ("d", "inner", 3),
        ("e", "outer", 1),
    ];
    let told = |(path, task, step)| format!("{path} Some({task:?}) Some({step})");
    assert_eq!(creations(&ward), expected.map(told));
}

#[test]
fn forks_run_side_by_side_and_their_commits_merge_undo_and_apply() {
    super::as_both_users(
        "",
        r#"echo deps > .git/info/exclude; mkdir deps; echo lib > deps/lib; wardfs run -- true; pids=()
        for n in {1..10}; do
            wardfs fork f$n
            wardfs -w f$n run -- sh -ec "cp deps/lib deps/$n; echo > own$n
                git branch b$n \$(git commit-tree -p HEAD -m $n HEAD^{tree})" & pids+=($!)
        done
        for n in {1..10}; do wait ${pids[n - 1]}; wardfs merge f$n; done
        wardfs run -- rm -r src; echo user > b; git commit -qam user; git gc -q; wardfs sync
        wardfs undo; wardfs redo; wardfs undo; wardfs apply --ignored; git fsck --no-dangling
        is 21 wc -l < <(ls -d deps/* own*); is 12 git rev-list --all --count; is 'one user' xargs < <(cat src/a b)
        wardfs apply --undo; is '?? .env' git status -s"#,
    );
}

#[test]
fn the_end_of_a_failed_task_is_a_failed_event() {
    in_project(
        r#"wardfs run --task good -- true; exits 7 wardfs run --task bad -- sh -c 'exit 7'
        wardfs log --failed --type task_end > ~/said
        has 'bad status 7 failed' < ~/said; fails grep good ~/said"#,
    );
}
