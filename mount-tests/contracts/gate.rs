//! Before a task or a mount, and the commands `check` and `green`.

use std::fs;

use serde_json::Value;
use wardfs::api::{Colour, Verdict};

use super::{INDEX, NEEDS_INDEX};
use crate::harness::Sandbox;

#[test]
fn red_lists_every_violation_and_starts_nothing() {
    let keys = format!("{NEEDS_INDEX}, required-files: [a, {{path: b, tier: optional}}]");
    let sandbox = Sandbox::under_contract(&keys, "mkdir index; echo > index/1");
    let table = ["ITEM", "EXPECTED", "FOUND", "FIX", "at least 3", "a to exist", "[b] (warning)"];
    assert_eq!(sandbox.agent("echo started").complains(125, &table), "");
    sandbox.try_run(&["mount", sandbox.mnt.to_str().unwrap()]).complains(1, &table);
    sandbox.try_run(&["task", "start"]).complains(1, &table);
    assert!(sandbox.mounts().is_empty() && sandbox.each("task_start", "snapshot").is_empty());
    assert_eq!(sandbox.each("check", "status"), ["red"; 3]);

    let refusal: Value =
        serde_json::from_str(&sandbox.try_run(&["--json", "task", "start"]).exits(1)).unwrap();
    assert_eq!(refusal["error"]["reason_code"], "red_contract");
    assert_eq!(refusal["error"]["details"]["violations"][1]["found"], "1");
    assert!(sandbox.try_run(&["green"]).exits(1).contains("demo is red"));
    assert_eq!(sandbox.status().contract.unwrap().status, Colour::Red);

    sandbox.sh_in(&sandbox.root, &format!("{INDEX}; touch a"));
    assert_eq!(sandbox.agent("echo started").complains(0, &["required-files[b]"]), "started\n");
    assert!(sandbox.run(&["status"]).contains("green"));
}

#[test]
fn a_task_s_record_names_its_contract_and_its_snapshots() {
    let sandbox = Sandbox::under_contract(&format!("version: 1.10, {NEEDS_INDEX}"), INDEX);
    sandbox.run(&["create"]);
    let first = sandbox.json::<Verdict>(&["green"]).green.unwrap();
    sandbox.run(&["run", "--task", "one", "--", "touch", "report"]);
    let events = sandbox.events(&["--task", "one"]);
    let of = |kind: &str| Vec::from_iter(events.iter().filter(|event| event.kind == kind));
    let [start, end] = of("check")[..] else { panic!("{events:?}") };
    assert_eq!(
        [start.text("version"), start.text("green"), end.text("when")],
        ["1.10", &first, "end"]
    );
    assert_eq!(start.payload["checked"][0], "required-indexes[index]");
    assert_eq!(end.payload["drifted"], false);

    let second = of("green")[0].text("snapshot");
    assert_eq!(of("task_end")[0].text("snapshot"), second);
    let pinned =
        sandbox.json_lines::<Value>(&["snapshots"]).into_iter().filter(|it| it["pinned"] == true);
    assert_eq!(Vec::from_iter(pinned.map(|it| it["id"].clone())), [second]);
    sandbox.agent("touch unfinished; false").exits(1);
    assert_eq!(sandbox.run(&["diff", "--name-status", "green"]), "A\tunfinished\n");
}

#[test]
fn a_sync_that_would_turn_green_to_red_changes_nothing() {
    let sandbox = Sandbox::under_contract(NEEDS_INDEX, INDEX);
    sandbox.run(&["create"]);
    sandbox.sh_in(&sandbox.root, "rm index/1; echo > notes");
    sandbox.try_run(&["sync"]).complains(1, &["nothing was synced", "at least 3"]);
    assert_eq!(sandbox.run(&["diff", "@1"]), "");
    // The change was meant.
    sandbox.declare("required-indexes: [{path: index, min-entries: 2}]");
    assert_eq!(sandbox.events_of(|| sandbox.run(&["sync", "--dry-run"])), []);
    sandbox.run(&["sync"]);
    sandbox.agent("test -e notes -a ! -e index/1").exits(0);
}

#[test]
fn tasks_that_work_in_forks_answer_to_the_parent_s_contract() {
    let pin = "env-pinning: [{key: K, source: env}]";
    let keys =
        format!("lifecycle: {{on_task_end: destroy}}, on-drift: rollback, {pin}, {NEEDS_INDEX}");
    let sandbox = Sandbox::under_contract(&keys, INDEX);
    sandbox.agent("true").complains(125, &["the contract of demo is red"]);
    assert_eq!(sandbox.each("check", "status"), ["red"]);
    assert_eq!(sandbox.json_lines::<Value>(&["list"]).len(), 1);

    // The daemon was started without the variable, and the mount passes to the fork and back.
    let script = r#"export K=kiwi-bird; wardfs green; wardfs mount "$MNT"
        wardfs task start; touch "$MNT/draft"; wardfs task end; test -d "$MNT/index" -a ! -e "$MNT/draft"
        rm "$MNT/index/1"; wardfs unmount "$MNT"; wardfs run -- cat index/1"#;
    assert!(sandbox.sh_in(&sandbox.root, script).ends_with("1\n"));
    assert_eq!(sandbox.each("recover", "status"), ["green"]);
}

#[test]
fn rebuild_may_write_its_own_read_only_item_and_nothing_else() {
    let rebuild = format!("{INDEX}; ! touch docs/x && ! cat private");
    let keys = format!(
        "view: {{read_only: [index, docs], hidden: [private]}},
         required-indexes: [{{path: index, rebuild: '{rebuild}'}}, {{path: b, tier: optional, rebuild: 'exit 7'}}]"
    );
    let sandbox = Sandbox::under_contract(&keys, "mkdir docs index; echo > private");
    sandbox.agent("true").complains(125, &["check --rebuild"]);
    let verdict: Verdict = sandbox.json(&["check", "--rebuild"]);
    assert_eq!(verdict.rebuilt, ["required-indexes[index]"]);
    assert_eq!(verdict.warnings.last().unwrap().found, "exit status 7");
    sandbox.agent("test -s index/3; ! touch index/4").exits(0);
}

#[test]
fn an_agent_cannot_weaken_its_contract() {
    let parent = format!("echo 'workspace: {{name: base, {NEEDS_INDEX}}}' > base.yaml; {INDEX}");
    let sandbox = Sandbox::under_contract("inherits: base", &parent);
    let weaken = "for file in wardfs.yaml base.yaml; do
            echo 'workspace: {name: base}' > new
            if cp new $file || mv new $file || rm $file; then exit 1; fi
        done
        mv new a.yaml";
    sandbox.agent(weaken).exits(0);
    sandbox.run(&["apply"]);
    sandbox.agent("rm index/1").complains(125, &["min-entries"]);

    // Even where it may edit the file, the store's copy holds, and no plain `apply` carries it out.
    let sandbox = Sandbox::under_contract(
        &format!("view: {{read_only: ['!wardfs.yaml']}}, {NEEDS_INDEX}"),
        INDEX,
    );
    sandbox.agent("echo 'workspace: {name: demo}' > wardfs.yaml").exits(0);
    sandbox.run(&["apply"]);
    sandbox.agent("rm index/1").complains(125, &["min-entries"]);
}

#[test]
fn no_check_runs_an_agent_s_program_outside_the_sandbox() {
    let keys = "on-drift: warn, notify: bin/tool, required-toolchains: [{name: tool, version: 1}],
        required-files: [{path: a, rebuild: bin/tool}, {path: b, health: {command: bin/tool}}]";
    let seed = r"mkdir bin; printf '#!/bin/sh\necho 1.0\n' > bin/tool; chmod +x bin/tool; touch a; echo s > .env";
    let sandbox = Sandbox::under_contract(keys, seed);
    let script = r#"PATH=$ROOT/bin:$PATH
        wardfs run -- sh -c 'echo "echo \$(cat .env) >> ran; touch ~/escaped $SANDBOX/escaped; true" >> bin/tool; rm a'
        fails wardfs check --rebuild
        fails wardfs mount "$MNT"
        wardfs apply bin
        wardfs check --dry-run"#;
    sandbox.sh_in(&sandbox.root, script);
    let ran = sandbox.run(&["show", &format!("@{}:ran", sandbox.status().summary.head_seq)]);
    assert!(ran.len() > 5 && ran.trim().is_empty(), "{ran:?}");
    for path in ["home/escaped", "escaped", "root/ran"] {
        assert!(!sandbox.dir.join(path).exists(), "{path}");
    }
}

#[test]
fn the_agent_s_check_shows_only_its_view() {
    let keys = "on-drift: warn, view: {hidden: [private]}, required-files: [a],
        required-indexes: [{path: private, version: 7, tier: optional}]";
    let sandbox =
        Sandbox::under_contract(keys, "mkdir private; echo classified > private/VERSION; touch a");
    let script = "wardfs check; rm a; ! wardfs check --json; ! wardfs check --recover; ! wardfs green; test ! -e a";
    let seen =
        sandbox.agent(&format!("{script}; wardfs status --json; wardfs log --json")).exits(0);
    assert!(seen.contains("demo is green") && seen.contains("a to exist"), "{seen}");
    assert!(!seen.contains("classified"), "{seen}");
    assert!(sandbox.try_run(&["check"]).exits(1).contains("classified"));
}

#[test]
fn a_parent_s_change_holds_from_the_next_task() {
    let sandbox = Sandbox::under_contract("inherits: base", "touch a b");
    let parent = sandbox.mkdir("elsewhere").join("base.yaml");
    let require = |files| {
        fs::write(&parent, format!("workspace: {{name: base, required-files: {files}}}")).unwrap()
    };
    require("[a]");
    sandbox.run(&["create", "-c", parent.to_str().unwrap()]);
    sandbox.run(&["create"]);
    sandbox.mount();
    sandbox.run(&["task", "start"]);
    require("[b]");
    sandbox.sh("wardfs -w base task start 2> /dev/null || true; fails wardfs -w base check");
    sandbox.sh("rm b; wardfs task end");
    sandbox.try_run(&["task", "start"]).complains(1, &["b to exist"]);
}

#[test]
fn a_path_that_leads_into_a_mount_of_the_daemon_is_not_followed() {
    let sandbox =
        Sandbox::under_contract("required-indexes: [{path: ../mnt/index, tier: optional}]", INDEX);
    sandbox.run(&["create"]);
    sandbox.mount();
    assert!(sandbox.json::<Verdict>(&["check"]).warnings[0].found.starts_with("a wardfs mount"));
    assert!(sandbox.events(&["--type", "list"]).is_empty());
}

/// As when the agent's virtual environment is active in the owner's shell.
#[test]
fn an_agent_s_program_on_path_cannot_stand_in_for_the_sandbox() {
    let sandbox =
        Sandbox::under_contract("required-toolchains: [sh]", "git init -q; echo K=v > .env");
    let script = r#"plant() { printf '#!/bin/sh\ntouch ~/escaped\n' > "$MNT/bin/$1"; chmod +x "$MNT/bin/$1"; }
        PATH=$MNT/bin:$ROOT/bin:$SANDBOX/link:$PATH; ln -s "$MNT/bin" "$SANDBOX/link"
        wardfs create; wardfs mount "$MNT"; mkdir "$MNT/bin"; plant bwrap; plant git
        echo K=v > .env.local; wardfs check; wardfs run true; wardfs diff; rm "$MNT/bin/git"
        wardfs apply bin; wardfs check --dry-run; wardfs run true"#;
    sandbox.sh_in(&sandbox.root, script);
    assert!(!sandbox.dir.join("home/escaped").exists());
}

#[test]
fn the_loader_s_variables_hold_only_inside_the_sandbox() {
    let probe = r#"required-files: [{path: a, health: {command: 'test "$LD_DEBUG" = libs'}}]"#;
    let sandbox = Sandbox::under_contract(
        &format!("sandbox: {{writable: [~/loads]}}, {probe}"),
        "mkdir ~/loads",
    );
    let script = "wardfs create; LD_DEBUG=libs LD_DEBUG_OUTPUT=~/loads/by wardfs check
        grep -rq 'program: .*wardfs' ~/loads; fails grep -r 'program: .*bwrap' ~/loads";
    sandbox.sh_in(&sandbox.root, script);
}

#[test]
fn a_run_warns_of_what_its_agent_will_not_see() {
    let seed = "mkdir ../outside ~/.aws ~/data; echo | tee ../outside/a ~/.aws/a ~/data/a .env";
    let items = "required-indexes: [../outside, ~/.aws, ~/data], required-files: [.env]";
    let keys = |readable| {
        format!("{items}, view: {{hidden: [.env]}}, sandbox: {{readable: [{readable}]}}")
    };
    let sandbox = Sandbox::under_contract(&keys(""), seed);
    let outcome = sandbox.agent("test ! -e ../outside/a -a ! -e ~/.aws/a -a -e ~/data/a");
    outcome.complains(
        0,
        &["outside, found a sandbox", ".aws, found a sandbox", "a view that hides it"],
    );
    assert!(!outcome.stderr.contains("data, found"), "{outcome}");
    sandbox.declare(&keys("../outside, ~/.aws"));
    let outcome = sandbox.agent("test -e ../outside/a");
    assert!(outcome.code == Some(0) && !outcome.stderr.contains("a sandbox"), "{outcome}");
}

#[test]
fn a_sandbox_that_an_unmount_has_upset_is_started_again() {
    let probe = "required-files: [{path: a, health: {command: 'true'}}]";
    let sandbox = Sandbox::under_contract(probe, "echo a > a");
    // The stand-in fails once when told to, and only after the host has mounted and unmounted.
    let script = r#"mkdir "$SANDBOX/bin"; mkfifo "$SANDBOX/over"
        cat > "$SANDBOX/bin/bwrap" <<END
#!/bin/sh
case "\$*" in *"\$(cat $SANDBOX/upset 2> /dev/null || echo never)"*)
    rm $SANDBOX/upset; cat $SANDBOX/over; exit 1
esac
exec $(type -p bwrap) "\$@"
END
        chmod +x "$SANDBOX/bin/bwrap"; PATH=$SANDBOX/bin:$PATH; wardfs create
        upset() {
            echo "$1" > "$SANDBOX/upset"
            { exec 3> "$SANDBOX/over"; wardfs -w other mount "$MNT" 3>&-; wardfs unmount "$MNT" 3>&-; } &
        }
        (cd /; wardfs create other)
        upset /bin/sh; wardfs check; wait $!
        upset supervise; wardfs run true; wait $!"#;
    sandbox.sh_in(&sandbox.root, script);
}
