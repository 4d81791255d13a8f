//! `cache-policy`.

use wardfs::api::Verdict;

use crate::harness::Sandbox;

const FILL: &str = "mkdir -p var/cache/c; echo 1 > var/cache/c/1; echo 2 > var/cache/c/2";

#[test]
fn too_few_files_are_a_warning_until_there_have_been_enough() {
    let sandbox = Sandbox::under_contract("cache-policy: [{name: c, min-free-blocks: 2}]", "");
    sandbox.agent(FILL).complains(0, &["min-free-blocks"]);
    sandbox.run(&["stop"]);
    sandbox.run(&["rollback", "base"]);
    sandbox.agent("true").complains(125, &["min-free-blocks"]);
    assert_eq!(sandbox.json::<Verdict>(&["check", "--recover"]).restored, ["var/cache/c".into()]);
}

#[test]
fn a_session_cache_is_emptied_before_each_task_and_never_applied() {
    let sandbox = Sandbox::under_contract("cache-policy: [{name: c, persistence: session}]", FILL);
    let script = "ls var/cache/c; mkdir -p var/cache/c/deep; echo > var/cache/c/deep/x; echo >> var/cache/other";
    for _ in 0..2 {
        assert_eq!(sandbox.agent(script).exits(0), "");
    }
    sandbox.run(&["apply"]);
    assert_eq!(
        sandbox.sh_in(&sandbox.root, "ls var/cache/c; wc -l < var/cache/other"),
        "1\n2\n2\n"
    );
    sandbox.assert_sound();
}

#[test]
fn a_cache_and_nothing_else_carries_over_between_task_forks() {
    let keys = "lifecycle: {on_task_end: destroy}, cache-policy: [{name: c, min-free-blocks: 2}]";
    let sandbox = Sandbox::under_contract(keys, "");
    sandbox.agent(&format!("{FILL}; touch report")).exits(0);
    sandbox.agent("rm var/cache/c/1").complains(125, &["min-free-blocks"]);
    assert_eq!(sandbox.agent("test ! -e report; cat var/cache/c/*").exits(0), "1\n2\n");
    sandbox.run(&["gc"]);
    sandbox.run(&["-w", "demo", "fsck", "--full"]);
}

#[test]
fn a_cache_is_capped() {
    let sandbox = Sandbox::under_contract("cache-policy: [{name: c, max-size: 1 KiB}]", FILL);
    let script = "head -c 5000 /dev/zero > big; cp big var/cache/c/";
    sandbox.agent(script).complains(1, &["Disk quota exceeded"]);
}
