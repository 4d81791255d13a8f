//! What the model is told.

use crate::harness::Sandbox;

#[test]
fn a_refused_write_is_explained_once_and_a_hidden_file_never() {
    let view = "view: {read_only: [locked], ask: [price], hidden: [secret]}";
    let ward = Sandbox::configured(view, "touch locked price secret");
    ward.harness(
        r#"quiet call c1 'cat secret'
        call c2 'echo > locked; echo > locked' | has ':\n- locked (rule `read_only: locked`)"'
        quiet call c3 true
        call c4 'echo > price' | has 'price needs approval. Ask the user to run `wardfs approve '
        begin c5 x; fails rm -f locked; session=other quiet call c6 true; end c5 | has locked"#,
    );
}

#[test]
fn a_refusal_does_not_name_the_hidden_file_behind_it() {
    let ward = Sandbox::configured("view: {hidden: [dir/secret]}", "mkdir dir; touch dir/secret");
    let told = ward.harness("call c1 'rm -r dir'; call c2 'mv dir other'");
    assert!(told.contains("- dir is protected") && told.contains("- dir -> other is protected"));
    assert!(!told.contains("secret") && !told.contains("hidden"), "{told}");
    let logged = ward.run(&["run", "--", "wardfs", "log", "--denied", "--json"]);
    assert!(logged.contains("rmdir") && !logged.contains("hidden"), "{logged}");
}

#[test]
fn a_rollback_is_told_to_a_running_session_and_to_a_resumed_one() {
    let ward = Sandbox::configured("view: {hidden: [secret]}", "touch secret");
    ward.harness(
        r#"tell SessionStart; call c1 'touch a'; wardfs undo > /dev/null
        quiet tell Stop; tell UserPromptSubmit | has 'rely on them:\n- a"'; quiet call c2 'touch b'
        wardfs rollback call=c2 > /dev/null; call c3 'touch c' | has "workspace's files were rolled back"
        tell SessionEnd; wardfs undo > /dev/null"#,
    );
    ward.remount();
    ward.harness(
        r#"resume() { tell SessionStart '"source": "resume"'; tell SessionEnd; }
        resume | has '\n- c"'; quiet resume; session=other quiet resume"#,
    );
}

#[test]
fn a_red_contract_blocks_calls_in_each_dialect_until_it_is_mended() {
    let ward = Sandbox::configured("drift-grace: 1h, required-files: [needed]", ": > needed");
    ward.harness(
        r#"call c1 'rm needed' | has 'tool calls are blocked'
        begin c2 x | has '"permissionDecision":"deny"'
        who='"agent_id": "a1", ' tell SubagentStart | has 'contract is red'
        event BeforeTool | wardfs hook gemini | has '{"decision":"deny","reason":"wardfs: '
        event preToolUse | wardfs hook cursor | has '"permission":"deny"'
        : > needed; quiet call c3 true"#,
    );
    assert_eq!(ward.events(&["--type", "tool_result", "--denied"]).len(), 3);
}

#[test]
fn a_recovery_is_told_and_blocks_nothing() {
    let keys = "on-drift: rollback, drift-grace: 1h, required-files: [needed]";
    let ward = Sandbox::configured(keys, ": > needed");
    ward.harness(
        r#"wardfs green > /dev/null; call c1 'rm needed' | has 'rely on them:\n- needed"'
        quiet call c2 true; test -e needed"#,
    );
}
