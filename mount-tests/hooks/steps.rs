//! What hooks put in the record.

use serde_json::{Value, json};

use super::PRELUDE;
use crate::harness::{Sandbox, wait_until};

#[test]
fn a_session_is_a_task_and_each_call_a_step() {
    let ward = Sandbox::mounted("echo 1 > a");
    ward.harness(
        r#"tell SessionStart; : > early; tell UserPromptSubmit '"prompt": "Go"'
        call c1 'rm a'; call c2 'touch b'; begin c3 refused; : > late; tell Stop; tell SessionEnd"#,
    );
    assert_eq!(
        ward.outline("task_start,task_end,session_start,session_end,prompt,turn_end,tool_result"),
        "task_start session_start prompt tool_result tool_result tool_result:failed turn_end \
         session_end task_end"
    );
    assert!(ward.outline("create,snapshot,prompt").contains("create snapshot prompt"));
    let deletion = ward.events(&["--type", "unlink", "--task", "s1"]).remove(0);
    let trace: Value = ward.json(&["trace", &deletion.seq.to_string()]);
    let chain = trace["chain"].as_array().unwrap().iter().map(|link| &link["type"]);
    assert_eq!(Vec::from_iter(chain), ["prompt", "tool_call"]);
    assert_eq!(ward.sh("wardfs undo > /dev/null; ls"), "b\nearly\n");
    assert_eq!(ward.sh("wardfs rollback call=c1 > /dev/null; ls"), "a\nearly\n");
    assert!(ward.try_run(&["rollback", "call=c9"]).stderr.contains("no tool call has that id"));
    ward.assert_sound();
}

#[test]
fn a_call_can_be_rewound_to_without_its_snapshot() {
    let ward = Sandbox::configured("lifecycle: {snapshot_on_tool_call: false}", "");
    ward.harness("tell SessionStart; call c1 'touch a'; call c2 'touch b'");
    assert_eq!(ward.outline("snapshot"), "snapshot");
    assert_eq!(ward.harness("wardfs rollback call=c2 > /dev/null; ls; tell SessionEnd"), "a\n");
}

#[test]
fn a_task_lasts_until_its_last_session_ends_or_dies() {
    let ward = Sandbox::mounted("");
    ward.harness("tell SessionStart; session=s2 tell SessionStart; tell SessionEnd");
    assert_eq!(ward.outline("task_start,task_end"), "task_start");
    ward.harness("session=s2 tell SessionEnd");
    ward.harness("session=s3 event SessionStart | perl -e 'system qw(wardfs hook claude)'");
    let ends = || ward.events(&["--type", "task_end"]);
    wait_until("the task ends", || ends().len() == 2);
    assert_eq!(
        Vec::from_iter(ends().iter().map(|end| end.payload["failed"] == true)),
        [false, true]
    );
}

#[test]
fn a_hook_that_is_installed_twice_records_once() {
    let ward = Sandbox::mounted("");
    ward.harness(
        r#"tell() { for _ in 1 2; do event "$@" | wardfs hook claude & done; wait; }
        tell SessionStart
        for _ in 1 2; do tell UserPromptSubmit '"prompt": "Again"'; call c1 true; tell Stop; done
        tell SessionEnd"#,
    );
    let turn = "prompt tool_call tool_result turn_end";
    assert_eq!(
        ward.outline("session_start,prompt,tool_call,tool_result,turn_end,session_end"),
        format!("session_start {turn} {turn} session_end")
    );
}

#[test]
fn parallel_calls_get_their_own_processes_and_share_the_rest() {
    let ward = Sandbox::new();
    ward.create("echo > seen");
    // A loaded machine may be slow to recognise a process, so each looks until the record shows it.
    let script = r#"
        export looked='for _ in {1..500}; do : < seen; wardfs log --json -n 1 --type open |
            grep -q "\"shared\"" || break; done'
        begin task '' Agent
        who='"agent_id": "a1", "agent_type": "explorer", '; tell SubagentStart
        begin c1 'eval $looked; : > one'; : > alone; who=
        begin c2 'tool two'; begin c3 'tool three'
        bash -c 'eval "$looked"; : > one'
        WARDFS_CALL_ID=c2 bash -c 'eval "$looked"; : > two'
        : > unknown"#;
    ward.run(&["run", "--", "bash", "-ec", &format!("{PRELUDE}{script}")]);
    let calls = ward.events(&["--type", "tool_call"]);
    let told = ward.events(&["--type", "create"]).into_iter().map(|event| {
        let call = calls.iter().find(|call| call.step == event.step).unwrap().text("call_id");
        json!([event.text("path"), call, event.payload["subagent"], event.payload["shared"]])
    });
    let expected = json!([
        ["alone", "c1", "explorer", null],
        ["one", "c1", "explorer", null],
        ["two", "c2", null, null],
        ["unknown", "c3", null, true],
    ]);
    assert_eq!(Value::from_iter(told), expected);
    assert_eq!(calls[1].metadata["subagent"], json!({"id": "a1", "name": "explorer"}));
}

#[test]
fn a_subagent_is_put_down_to_the_call_that_started_it_or_else_to_the_prompt() {
    let ward = Sandbox::mounted("");
    ward.harness(
        r#"start() { who='"agent_id": "'$1'", ' tell SubagentStart; }
        tell UserPromptSubmit; begin background '' Agent
        tell PostToolUse '"tool_use_id": "background", "tool_response": {"agentId": "a1"}'
        begin waiting '' Agent; begin shell make; start a1; start a2
        begin one '' Agent; begin two '' Agent; start a3"#,
    );
    let causes = ward.events(&["--type", "subagent_start"]).into_iter().map(|start| {
        let trace: Value = ward.json(&["trace", &start.seq.to_string()]);
        let cause = trace["chain"].as_array().unwrap().last().unwrap().clone();
        json!([cause["type"], cause["payload"]["call_id"]])
    });
    let expected = json!([["tool_call", "background"], ["tool_call", "waiting"], ["prompt", null]]);
    assert_eq!(Value::from_iter(causes), expected);
}

#[test]
fn calls_end_with_an_interrupted_subagent_and_with_a_dead_harness() {
    let ward = Sandbox::mounted("");
    ward.harness(
        r#"tell SessionStart; begin task '' Agent; who='"agent_id": "a1", ' begin cut 'sleep 9'
        session=s2 event PreToolUse | perl -e 'system qw(wardfs hook claude)'
        tell UserPromptSubmit; begin edit '' Edit; : > file; end edit; tell SessionEnd"#,
    );
    assert_eq!(ward.events(&["--type", "create"])[0].payload["shared"], Value::Null);
    assert!(ward.outline("tool_result,create").ends_with("failed create tool_result"));
}

#[test]
fn gemini_and_codex_calls_are_steps_in_their_own_dialects() {
    let ward = Sandbox::mounted("");
    ward.harness(
        r#"gemini() { event $1 '"tool_name": "replace", "tool_input": {"a": 1}'"${2-}" | wardfs hook gemini; }
        gemini BeforeTool; : > one; gemini AfterTool ', "tool_response": {"error": {"message": "no"}}'
        codex() { event $1 '"tool_name": "'$2'", "tool_use_id": "'$2'"' | wardfs hook codex; }
        codex PreToolUse apply_patch; codex PreToolUse Bash; : > two; codex PostToolUse Bash"#,
    );
    let steps = |kind| Vec::from_iter(ward.events(&["--type", kind]).iter().map(|it| it.step));
    let calls = steps("tool_call");
    assert_eq!((steps("tool_result"), steps("create")), (calls.clone(), vec![calls[0], calls[2]]));
    assert_eq!(ward.outline("tool_result"), "tool_result:failed tool_result:failed tool_result");
}

#[test]
fn cursor_is_heard_through_its_own_hooks_and_those_of_claude_code() {
    let ward = Sandbox::configured("view: {read_only: [locked]}", ": > locked");
    let said = ward.harness(
        r#"tell() {
            for hook in cursor claude; do
                (cd /; wardfs hook $hook) <<< '{"conversation_id": "c", "generation_id": "g", "model": "m",
                    "cursor_version": "3", "workspace_roots": ["'$MNT'"], "hook_event_name": "'$1'", '$2'}'
            done
        }
        tell beforeSubmitPrompt '"prompt": "Go"'
        tell preToolUse '"tool_name": "Shell", "tool_use_id": "1"'; fails rm -f locked 2> /dev/null
        tell postToolUseFailure '"tool_name": "Shell", "tool_use_id": "1", "error_message": "no"'"#,
    );
    assert!(said.starts_with(r#"{"additional_context":"wardfs refused"#), "{said}");
    assert_eq!(
        ward.outline("prompt,model_call,tool_call,tool_result"),
        "model_call prompt tool_call tool_result:failed"
    );
}
