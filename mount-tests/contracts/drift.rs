//! While a task or a mount lasts.

use wardfs::api::Verdict;

use super::{HELPERS, INDEX, NEEDS_INDEX};
use crate::harness::{Sandbox, wait_until};

const SOON: &str = "drift-grace: 50ms";
/// Only a step's end or a task's can then lead to a check.
const NEVER: &str = "drift-grace: 1h";

#[test]
fn a_run_is_stopped_and_the_event_names_the_process() {
    let keys = format!(
        "{SOON}, {NEEDS_INDEX}, notify: 'echo \"$WARDFS_TASK $WARDFS_DRIFT\" > told', lifecycle: {{on_task_end: apply}}"
    );
    let sandbox = Sandbox::under_contract(&keys, INDEX);
    let script = "touch index/early; rm index/[123]; touch index/late; exec sleep infinity";
    sandbox
        .try_run(&["run", "--task", "t", "--", "sh", "-c", script])
        .complains(125, &["caused by `rm index/1"]);
    let [drift] = &sandbox.events(&["--type", "drift", "--task", "t"])[..] else { panic!() };
    assert_eq!(drift.actor.command.as_deref(), Some("rm index/1 index/2 index/3"));
    assert_eq!(
        [drift.text("path"), drift.text("found"), drift.text("action")],
        ["index", "0", "stop"]
    );
    let cause = sandbox.events(&["--type", "unlink"]).remove(0);
    assert_eq!(
        (&drift.payload["cause_seq"], drift.actor.pid),
        (&cause.seq.into(), cause.actor.pid)
    );
    assert!(
        sandbox.run(&["diff", "--", "told"]).contains("+t required-indexes[index].min-entries")
    );
    assert!(sandbox.root.join("index/1").exists() && sandbox.each("green", "snapshot").is_empty());
}

#[test]
fn a_step_s_end_stops_a_run() {
    let sandbox = Sandbox::under_contract(&format!("{NEVER}, {NEEDS_INDEX}"), INDEX);
    sandbox.agent("call rm index/1; exec sleep infinity").complains(125, &["min-entries"]);
}

#[test]
fn a_session_and_a_tool_call_that_never_end_hide_nothing() {
    let sandbox = Sandbox::under_contract(&format!("{NEVER}, {NEEDS_INDEX}"), INDEX);
    sandbox
        .agent("wardfs task start inner; call eval 'rm index/1; exit'")
        .complains(125, &["min-entries"]);
}

#[test]
fn recovery_brings_back_the_index_and_keeps_the_report() {
    let sandbox =
        Sandbox::under_contract(&format!("on-drift: rollback, {NEVER}, {NEEDS_INDEX}"), INDEX);
    sandbox.agent("echo 4 > index/4").exits(0);
    let script =
        "call touch before; call sh -c 'rm -r index; echo findings > report'; cat index/4 report";
    let outcome = sandbox.agent(script);
    assert_eq!(outcome.complains(0, &["Restored index.", "damaged state: 2, 4."]), "4\nfindings\n");
    assert_eq!(sandbox.each("recover", "status"), ["green"]);
    assert_eq!(sandbox.run(&["diff", "--name-status", "green"]), "A\tbefore\nA\treport\n");
    sandbox.assert_sound();
}

#[test]
fn a_first_task_recovers_from_where_it_began() {
    let sandbox =
        Sandbox::under_contract(&format!("on-drift: rollback, {SOON}, {NEEDS_INDEX}"), INDEX);
    assert_eq!(
        sandbox.agent("rm -r index; until_true test -e index/3; cat index/3").exits(0),
        "3\n"
    );
}

#[test]
fn what_cannot_be_restored_stops_the_run() {
    let keys =
        "on-drift: rollback, sandbox: {writable: [../home/nas]}, required-indexes: [../home/nas]";
    let sandbox = Sandbox::under_contract(keys, "mkdir ~/nas; echo > ~/nas/a");
    sandbox.agent("rm ~/nas/a").complains(125, &["min-entries"]);
    assert!(sandbox.each("rollback", "undo").is_empty());
}

#[test]
fn recovery_is_tried_before_a_start_and_on_request_after_a_restart() {
    let sandbox = Sandbox::under_contract(NEEDS_INDEX, INDEX);
    sandbox.agent("true").exits(0);
    sandbox.agent("rm index/*; echo kept > report").exits(125);
    sandbox.run(&["stop"]);
    sandbox.agent("true").exits(125);
    let verdict: Verdict = sandbox.json(&["check", "--recover"]);
    assert_eq!((verdict.restored, verdict.damaged_steps), (vec!["index".into()], vec![2]));

    sandbox.agent("rm index/*").exits(125);
    sandbox.declare(&format!("on-drift: rollback, {NEEDS_INDEX}"));
    assert_eq!(sandbox.agent("cat index/1 report").complains(0, &["Restored index"]), "1\nkept\n");
}

#[test]
fn warn_only_records_and_leaves_green_alone() {
    let sandbox =
        Sandbox::under_contract(&format!("on-drift: warn, {NEVER}, {NEEDS_INDEX}"), INDEX);
    let script = format!("call rm index/1; call rm index/2; {INDEX}; echo carried on");
    assert_eq!(sandbox.agent(&script).complains(0, &["Drift: "]), "carried on\n");
    assert_eq!(sandbox.each("drift", "action"), ["warn"]);
    assert!(sandbox.each("green", "snapshot").is_empty());
}

#[test]
fn a_plain_mount_is_watched_and_its_task_fails() {
    let sandbox = Sandbox::under_contract(&format!("{SOON}, {NEEDS_INDEX}"), INDEX);
    sandbox.run(&["create"]);
    sandbox.mount();
    sandbox.sh("rm index/1");
    wait_until("the drift is recorded", || sandbox.each("drift", "found") == ["2"]);
    sandbox.sh(&format!("{INDEX}; wardfs task start; rm index/2"));
    sandbox.try_run(&["task", "end"]).complains(1, &["caused by `rm index/2"]);
    assert_eq!(sandbox.events(&["--type", "task_end"])[0].payload["failed"], true);
}

#[test]
fn the_next_tool_call_is_blocked_until_it_is_mended() {
    let sandbox = Sandbox::under_contract(&format!("{NEVER}, {NEEDS_INDEX}"), INDEX);
    sandbox.sh_in(
        &sandbox.root,
        r#"wardfs create; wardfs green; wardfs mount "$MNT"; wardfs task start"#,
    );
    sandbox.sh(
        "wardfs check --quick; rm index/1; fails wardfs check --quick; fails wardfs check --quick",
    );
    assert_eq!(sandbox.each("drift", "found"), ["2"]);
    sandbox.sh("wardfs check --recover; wardfs check --quick; fails wardfs task end");
}

#[test]
fn rebuilding_an_index_raises_no_alarm() {
    // The pause is many times the grace, but within one tool call.
    let sandbox = Sandbox::under_contract(&format!("drift-grace: 10ms, {NEEDS_INDEX}"), INDEX);
    sandbox.agent(&format!("call sh -c 'rm -r index; sleep 0.3; {INDEX}'")).exits(0);
    // No tool call is reported, but the pause is shorter than the grace.
    sandbox.declare(&format!("{NEVER}, {NEEDS_INDEX}"));
    sandbox.agent(&format!("rm -r index; sleep 0.3; {INDEX}")).exits(0);
    assert!(sandbox.each("drift", "key").is_empty());
    assert_eq!(sandbox.each("green", "snapshot").len(), 2);
}

#[test]
fn one_agent_s_step_does_not_judge_another_s_unfinished_one() {
    let keys = format!("agents: {{a: {{}}, b: {{}}}}, {NEVER}, {NEEDS_INDEX}");
    let sandbox = Sandbox::under_contract(&keys, INDEX);
    sandbox.run(&["create"]);
    let both = format!(
        r#"script() {{ cat <<'HELPERS'{HELPERS}HELPERS
            echo "$1"; }}
        wardfs run --agent b -- bash -ec "$(script 'touch began; until_true test -e emptied; call true')" && touch ~/go &
        rebuild='rm -r index; touch emptied; until test -e ~/go; do sleep 0.02; done; {INDEX}'
        export rebuild
        wardfs run --agent a -- bash -ec "$(script 'until_true test -e began; call bash -c "$rebuild"')"
        wait $!"#
    );
    sandbox.sh_in(&sandbox.root, &both);
    assert!(sandbox.each("drift", "key").is_empty());
}

#[test]
fn an_allowed_symlink_and_an_optional_item_raise_no_alarm() {
    let keys = "required-indexes: [{path: current, allow-symlink: true}], required-files: [{path: a, tier: optional}]";
    let sandbox = Sandbox::under_contract(
        &format!("{NEVER}, {keys}"),
        &format!("{INDEX}; ln -s index current; touch a"),
    );
    sandbox
        .agent("call rm a; call cp -r index next; call ln -sfn next current; call rm -r index")
        .exits(0);
    assert!(sandbox.each("drift", "key").is_empty());
    assert_eq!(sandbox.events(&["--type", "check"])[1].payload["warnings"][0], "required-files[a]");
    // The target is what is watched.
    sandbox.agent("call rm next/*; exec sleep infinity").complains(125, &["caused by `rm next/"]);
}

#[test]
fn recovery_leaves_alone_where_a_symlink_was_pointed() {
    let keys = "required-indexes: [{path: current, min-entries: 3, allow-symlink: true}]";
    let seed = format!("{INDEX}; ln -s index current");
    let sandbox = Sandbox::under_contract(&format!("on-drift: rollback, {NEVER}, {keys}"), &seed);
    let script = "mkdir out; echo findings > out/report; echo 4 > index/4
        call ln -sfn out current; cat out/report current/4
        call sh -c 'ln -sfn out current; rm -r index'; cat out/report current/3";
    assert_eq!(sandbox.agent(script).exits(0), "findings\n4\nfindings\n3\n");
}

#[test]
fn recovery_that_cannot_help_or_would_cost_other_work_changes_nothing() {
    for items in [
        "required-indexes: [{path: out, min-entries: 2}]",
        "required-indexes: [{path: ., min-entries: 9}]",
        "required-files: [{path: out, health: {command: 'false'}}]",
        "required-files: [{path: index, writable: true}]",
    ] {
        let sandbox = Sandbox::under_contract(NEEDS_INDEX, INDEX);
        sandbox.agent("true").exits(0);
        sandbox.agent("mkdir out; echo | tee out/a index/4; chmod a-w index; false").exits(1);
        sandbox.declare(&format!("on-drift: rollback, {items}"));
        sandbox.agent("true").exits(125);
        sandbox.try_run(&["check", "--recover"]).complains(1, &["Nothing was restored"]);
        assert!(sandbox.each("rollback", "undo").is_empty(), "{items}");
    }
}

#[test]
fn a_deleted_tool_or_database_comes_back_whole() {
    let keys = "required-toolchains: [tool], required-indexes: [{path: db, count: 'sqlite:t'}]";
    let seed = "mkdir bin; cp /bin/true bin/tool; sqlite3 db 'create table t(x); insert into t values (1)'";
    let sandbox = Sandbox::under_contract(&format!("on-drift: rollback, {keys}"), seed);
    let script = "PATH=$ROOT/bin:$PATH; wardfs run -- sh -c 'rm bin/tool db; echo stale > db-wal'
        wardfs run -- sh -c 'tool && test -s db -a ! -e db-wal'";
    sandbox.sh_in(&sandbox.root, script);
    assert!(sandbox.each("drift", "command").iter().all(|it| it == "rm bin/tool db"));
}
