//! `check --dry-run`, and `init`, which uses it.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::Value;

use super::{INDEX, NEEDS_INDEX};
use crate::harness::{Sandbox, Tree};

impl Sandbox {
    #[track_caller]
    fn dry_run(&self, code: i32, more: &[&str]) -> Value {
        serde_json::from_str(
            &self.try_run(&[&["check", "--dry-run", "--json"], more].concat()).exits(code),
        )
        .unwrap()
    }
}

#[test]
fn it_reports_on_several_files_and_changes_nothing() {
    let keys = format!(
        "{NEEDS_INDEX}, required-files: [{{path: a, tier: optional, health: {{command: touch a}}}}]"
    );
    let other = "echo 'workspace: {name: other, root: ., required-files: [\"<&>\"]}' > other.yaml";
    let sandbox = Sandbox::under_contract(&keys, &format!("{INDEX}; {other}"));
    let before = Tree::of(&sandbox.root).without_times();
    assert_eq!(sandbox.dry_run(0, &[])["status"], "green");
    let report = sandbox.dry_run(1, &["wardfs.yaml", "other.yaml", "--junit", "../report.xml"]);
    assert_eq!(
        [&report["status"], &report["violations"][0]["key"]],
        ["red", "required-files[<&>]"]
    );
    assert!(report["warnings"][0]["found"].as_str().unwrap().contains("Read-only file system"));
    Tree::of(&sandbox.root).without_times().assert_eq(&before);
    assert!(!sandbox.store.exists());

    let read = "import xml.etree.ElementTree as xml
for case in xml.parse('report.xml').iter('testcase'): print(case.get('name'), *(part.tag for part in case))";
    let cases = sandbox.sh_in(&sandbox.dir, &format!("python3 -c \"{read}\""));
    assert_eq!(
        cases,
        "required-files[a] system-out\nrequired-indexes[index]\nrequired-files[<&>] failure\n"
    );
}

#[test]
fn a_probe_that_hangs_is_ended_with_all_that_it_started() {
    let probe = |command| {
        format!("{{path: '{command}', health: {{command: '{command}', timeout: 200ms}}}}")
    };
    let probes =
        ["flock ../home/lock sleep infinity & sleep infinity", "yes"].map(probe).join(", ");
    let sandbox = Sandbox::under_contract(&format!("required-files: [{probes}]"), "touch ~/lock");
    let report = sandbox.dry_run(1, &[]);
    assert_eq!([0, 1].map(|at| &report["violations"][at]["found"]), ["no answer in 200ms"; 2]);
    sandbox.agent("true").complains(125, &["no answer in 200ms", "raise `timeout`"]);
    sandbox.sh_in(&sandbox.root, "flock ~/lock true");
}

#[test]
fn a_url_must_answer_without_an_error() {
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    sandbox.declare(&format!(
        "required-indexes: [{{path: remote, health: {{url: 'http://{address}/', timeout: 1m}}}}]"
    ));
    for (status, code) in [("200 OK", 0), ("503 Busy", 1)] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut client = listener.accept().unwrap().0;
                assert!(client.read(&mut [0; 4096]).unwrap() > 0);
                write!(client, "HTTP/1.0 {status}\r\nContent-Length: 0\r\n\r\n").unwrap();
            });
            assert_eq!(sandbox.dry_run(code, &[]).to_string().contains("error: 503"), code == 1);
        });
    }
}

#[test]
fn the_host_is_checked() {
    let fitting =
        "host: {os: [plan9, Linux], virtualenv: false, sandbox: workspace, min-tmp-space: 1KB}";
    let sandbox = Sandbox::under_contract(fitting, "mkdir .venv; touch .venv/pyvenv.cfg");
    sandbox.dry_run(0, &[]);
    sandbox.declare("host: [{os: plan9, arch: vax, virtualenv: true, sandbox: strict, min-tmp-space: 900TB}, {name: a, container: true}, {name: b, container: false}]");
    let report = sandbox.dry_run(1, &[]);
    let keys =
        report["violations"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap());
    let settings = Vec::from_iter(keys.map(|key| key.rsplit('.').next().unwrap()));
    assert_eq!(settings, ["os", "arch", "virtualenv", "sandbox", "min-tmp-space", "container"]);
    sandbox.declare("host: {virtualenv: true}");
    sandbox.sh_in(
        &sandbox.root,
        "VIRTUAL_ENV=$PWD/.venv wardfs run true; VIRTUAL_ENV=$PWD/gone fails wardfs check",
    );
}

#[test]
fn a_mistake_in_the_file_exits_with_2() {
    for (keys, words) in [
        ("inherits: demo", "cycle"),
        ("required-toolchains: [{name: git, version: '>> 2'}]", "not a version or a range"),
        ("cache-policy: [{name: c, max-size: 2 GiBs each}]", "2 GiBs each"),
    ] {
        let sandbox = Sandbox::under_contract(keys, "");
        sandbox.try_run(&["check", "--dry-run"]).complains(2, &["line 1", words]);
        sandbox.agent("true").complains(2, &["line 1", words]);
    }
}

#[test]
fn init_proposes_a_contract_that_is_green() {
    let sandbox = Sandbox::new();
    let seed = r#"git init -q; echo K=v > .env; echo K=v > tracked.env; git add tracked.env
        printf '[project]\r\nrequires-python = ">=3.6"\r\n' > pyproject.toml
        echo '{"engines": {"node": ">=999 <1000"}}' > package.json"#;
    sandbox.sh_in(&sandbox.root, seed);
    sandbox.run(&["init"]);
    let text = fs::read_to_string(sandbox.root.join("wardfs.yaml")).unwrap();
    assert!(text.contains("  - \"./.env\"") && text.contains("# - \"./tracked.env\""), "{text}");
    assert!(
        text.contains("version: \">=3.6\"") && text.matches("tier: optional").count() == 1,
        "{text}"
    );
    let report = sandbox.dry_run(0, &[]);
    assert_eq!(report["workspaces"][0]["checked"].as_array().unwrap().len(), 3);
    assert_eq!(report["warnings"][0]["item"], "required-toolchains[node]");
}

/// The sandbox has a `/tmp` of its own.
#[test]
fn init_requires_no_tool_that_a_run_would_lack() {
    let sandbox = Sandbox::new();
    let script = r#"tools=$(mktemp -dp /tmp); trap 'rm -r "$tools"' EXIT; PATH=$tools:$PATH
        printf '#!/bin/sh\necho v999.1.0\n' > "$tools/node"; chmod +x "$tools/node"; echo 999 > .nvmrc
        wardfs init; wardfs run true"#;
    sandbox.sh_in(&sandbox.root, script);
}
