//! Checkpoints keep an agent's state with its files, and `resume` says how to go on.

use std::fs;

use serde_json::{Value, json};

use super::SAY;
use crate::harness::{Sandbox, noise};

/// Runs steps up to `$1`, with a checkpoint after every tenth, and dies in the middle of step `$2`.
const AGENT: &str = r#"
    for ((step = first; step <= $1; step++)); do
        say tool_call '{"tool":"count"}' "\"step\":$step"
        echo "$step" >> done
        if ((step == $2)); then kill -9 $$; fi
        say tool_result {}
        if ((step % 10 == 0)); then echo "{\"row\":$step}" | wardfs snapshot --state - > /dev/null; fi
    done"#;

fn error_of(ward: &Sandbox, args: &[&str]) -> Value {
    let printed: Value = ward.try_run(&[args, &["--json"]].concat()).exits(3).parse().unwrap();
    printed["error"].clone()
}

fn cut_short(resumed: &Value) -> Value {
    resumed["cut_short"]
        .as_array()
        .unwrap()
        .iter()
        .map(|cut| json!([cut["step"], cut["outcome"]]))
        .collect()
}

#[test]
fn a_task_killed_at_step_142_resumes_from_step_140() {
    let ward = Sandbox::new();
    let resume = r#"first=$(wardfs resume --json | python3 -c 'import json; print(json.loads(input())["next_step"])')"#;
    ward.create("");
    fs::write(ward.root.join("first"), format!("{SAY}\nfirst=128{AGENT}")).unwrap();
    fs::write(ward.root.join("again"), format!("{SAY}\n{resume}{AGENT}")).unwrap();
    let run = |script, last, fatal| {
        ward.try_run(&["run", "--task", "rows", "--", "bash", "-e", script, last, fatal])
    };
    let last_done = || {
        ward.sh_in(&ward.root, "wardfs export $(mktemp -d -p ..)/out > /dev/null; cat ../tmp.*/out/done; rm -r ../tmp.*")
    };
    let steps = |last| String::from_iter((128..=last).map(|step| format!("{step}\n")));
    run("first", "200", "142").exits(137);

    let planned: Value = ward.json(&["resume", "--dry-run"]);
    assert_eq!(last_done(), steps(142));
    let resumed: Value = ward.json(&["resume"]);
    assert_eq!(last_done(), steps(140));
    for answer in [&planned, &resumed] {
        assert_eq!((&answer["state"], &answer["task_id"]), (&json!({"row": 140}), &json!("rows")));
        assert_eq!((&answer["step"], &answer["next_step"]), (&json!(140), &json!(141)));
        assert_eq!(cut_short(answer), json!([[141, "ok"], [142, null]]));
    }
    let parent: Value = ward.json(&["resume", "--dry-run", resumed["parent"].as_str().unwrap()]);
    assert_eq!((&parent["state"]["row"], &parent["parent"]), (&json!(130), &Value::Null));
    let event = ward.events(&["--type", "resume"]).remove(0);
    assert_eq!((&event.payload["from"], &*event.actor.agent), (&resumed["checkpoint"], "operator"));

    // The agent resumes by its own socket, and the abandoned steps no longer count.
    run("again", "200", "151").exits(137);
    let later: Value = ward.json(&["resume"]);
    assert_eq!(last_done(), steps(150));
    assert_eq!(
        (&later["parent"], cut_short(&later)),
        (&resumed["checkpoint"], json!([[151, null]]))
    );
    let by = Vec::from_iter(
        later["recovery_chain"].as_array().unwrap().iter().map(|it| it["by"].clone()),
    );
    assert_eq!(by, ["agent", "operator"]);
    ward.assert_sound();
}

#[test]
fn without_a_state_it_goes_back_to_before_the_step_under_way() {
    let ward = Sandbox::mounted("");
    assert_eq!(error_of(&ward, &["resume"])["taxonomy"], "resume_failure");
    ward.sh(&format!("{SAY}\nsay tool_call {{}}; echo 1 > f; say tool_result {{}}; say tool_call {{}}; echo 2 > f"));
    for unknown in ["s999", "@1", "base"] {
        assert_eq!(error_of(&ward, &["resume", unknown])["taxonomy"], "resume_failure");
    }
    let resumed: Value = ward.json(&["resume"]);
    assert_eq!(
        (&resumed["state"], &resumed["next_step"], &*ward.read("f")),
        (&Value::Null, &json!(2), "1\n")
    );
    ward.sh("echo > later");
    assert_eq!(ward.events(&["--step", "2", "--path", "later"]), [], "the call has ended");
}

#[test]
fn any_state_outlasts_a_kill_and_a_collection_with_the_pending_approvals() {
    let ward = Sandbox::configured("view: {ask: [./prod]}", "touch prod");
    let state = noise(1, 200_000);
    fs::write(ward.dir.join("state"), &state).unwrap();
    let pid = ward.status().daemon_pid;
    ward.sh("fails rm prod; wardfs snapshot saved --state ../state");
    ward.kill(pid);
    ward.run(&["gc"]);
    let resumed: Value = ward.json(&["resume", "saved", "--state-to", "../back"]);
    assert!(fs::read(ward.dir.join("back")).unwrap() == state);
    assert_eq!(resumed["approvals"][0]["path"], "prod");
    ward.try_run(&["snapshot", "--state", "/dev/zero"]).exits(2);
}

#[test]
fn a_damaged_state_is_a_degraded_recovery() {
    let ward = Sandbox::mounted("");
    ward.sh("echo 1 > f; echo precious | wardfs snapshot --state -; echo 2 > f");
    ward.unmount();
    ward.sh_in(&ward.store, "wardfs stop; sed -i s/precious/precioux/ packs/*");
    assert_eq!(error_of(&ward, &["resume"])["taxonomy"], "degraded_recovery");
    ward.mount();
    assert_eq!(ward.read("f"), "1\n");
}

#[test]
fn an_agent_socket_speaks_and_resumes_only_for_its_agent() {
    let ward = Sandbox::configured("agent: a, agents: {a: {}, b: {}}", "");
    ward.sh("wardfs task start theirs; echo mine | wardfs snapshot saved --state -");
    let script = format!(
        r#"{SAY}
        refused() {{ status=0; "$@" || status=$?; echo "$status"; }}
        refused say prompt {{}} '"actor":"a"'; refused say prompt {{}} '"task_id":"theirs"'
        refused wardfs resume saved; refused wardfs checkpoint
        refused cat "$SANDBOX/store/keys/signing.key"
        refused say prompt {{}} '"actor":{{"agent":"b","uid":12345}}'"#
    );
    assert_eq!(
        ward.run(&["run", "--agent", "b", "--task", "own", "--", "bash", "-c", &script]),
        "2\n2\n3\n3\n1\n0\n"
    );
    assert!(ward.store.join("keys/signing.key").exists());
    let prompts = ward.events(&["--type", "prompt", "--task", "own", "--agent", "b"]);
    assert!(prompts.len() == 1 && prompts[0].actor.uid != 12345, "{prompts:?}");
}

#[test]
fn a_step_that_is_rolled_back_by_half_is_cut_short_and_comes_next() {
    let ward = Sandbox::mounted("");
    ward.sh(&format!(
        "{SAY}
        say tool_call {{}}; echo 1 > f; wardfs snapshot half; echo 2 > f; wardfs snapshot whole
        say tool_result {{}}; say tool_call {{}}; wardfs snapshot killed"
    ));
    for (from, next, cut) in [
        ("half", 1, json!([[1, "ok"], [2, null]])),
        ("whole", 2, json!([[2, null]])),
        ("killed", 2, json!([[2, null]])),
    ] {
        let resumed: Value = ward.json(&["resume", from, "--dry-run"]);
        assert_eq!((&resumed["next_step"], cut_short(&resumed)), (&json!(next), cut), "{from}");
    }
}

#[test]
fn a_checkpoint_is_of_its_own_task_and_its_state_is_neither_rounded_nor_stale() {
    let ward = Sandbox::mounted("");
    ward.sh(&format!(
        "{SAY}
        wardfs task start earlier; say tool_call {{}}; say tool_result {{}}; wardfs task end
        wardfs task start own; wardfs snapshot plain
        echo '[18446744073709551615,18446744073709551617]' | wardfs snapshot --state -"
    ));
    let resumed: Value = ward.json(&["resume", "--state-to", "../state"]);
    assert_eq!(resumed["task_id"], "own");
    assert_eq!(resumed["state"], json!([u64::MAX, "18446744073709551617"]));
    ward.run(&["resume", "plain", "--state-to", "../state"]);
    assert_eq!(fs::read(ward.dir.join("state")).unwrap(), b"");
}
