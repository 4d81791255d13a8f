//! `ship` and `serve --ship`, to directories and to strict mocks of the collectors on loopback.

mod collectors;
mod directory;
mod failures;
mod following;
mod mock;
mod protocols;
mod real;
mod rules;

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Outcome, Sandbox};

/// An unmounted workspace with a few events.
fn workspace() -> Sandbox {
    let ward = Sandbox::new();
    ward.create("");
    add_notes(&ward, 5, 1);
    ward
}

/// Events whose texts would break a careless encoder or mapping.
fn awkward_workspace() -> Sandbox {
    let ward = Sandbox::configured("view: {hidden: [./private]}", "echo x > private");
    ward.sh(r#"wardfs task start 2027-01-04; echo 1 > 2027-01-04; wardfs task end
        wardfs task start plain; echo 2 > $'a"b\\\n\xff%\e[2J'; mv a* b; truncate -s 9 b; rm b
        fails cat private; wardfs task end"#);
    record(
        &ward,
        [
            json!({"type": "prompt", "payload": {"text": "\"}\n{\"delete\":{}}\n\u{202e}文\0"}}),
            json!({"type": "tool_call", "payload": {"tool": "sh", "call_id": "c1", "args": {"a.b": 1}}}),
            json!({"type": "tool_call", "payload": {"tool": "sh", "args": [{"a": {"b": "x"}}]}}),
            json!({"type": "custom", "payload": {"path": {"not": "text"}, "size": "big"}}),
            json!({"type": "custom", "payload": 7, "metadata": {"@timestamp": "never"}}),
        ],
    );
    ward.unmount();
    ward
}

fn record(ward: &Sandbox, events: impl IntoIterator<Item = Value>) {
    let lines = String::from_iter(events.into_iter().map(|event| format!("{event}\n")));
    fs::write(ward.dir.join("given"), lines).unwrap();
    ward.sh_in(&ward.dir, "wardfs -w demo record < given > /dev/null");
}

fn add_notes(ward: &Sandbox, count: usize, bytes: usize) {
    record(ward, vec![json!({"type": "note", "payload": {"text": "x".repeat(bytes)}}); count]);
}

fn log(ward: &Sandbox, name: &str) -> Vec<String> {
    ward.run(&["-w", name, "log", "--json"]).lines().map(str::to_owned).collect()
}

fn ship(ward: &Sandbox, url: &str, flags: &[&str]) -> Outcome {
    ward.try_run(&[&["--json", "ship", url], flags].concat())
}

#[track_caller]
fn tally(outcome: &Outcome, code: i32) -> Value {
    serde_json::from_str(&outcome.exits(code)).unwrap()
}

/// Does what an auditor would with the lines and checkpoints that a collector holds.
#[track_caller]
fn assert_proves(ward: &Sandbox, lines: &[String], checkpoints: &[String]) {
    let expected = log(ward, "demo");
    assert!(lines == expected, "{} lines for {} events", lines.len(), expected.len());
    fs::write(ward.dir.join("collected.jsonl"), lines.join("\n")).unwrap();
    let verify = |checkpoint: &String| {
        fs::write(ward.dir.join("head"), checkpoint).unwrap();
        let words = ["verify", "--file", "../collected.jsonl", "--checkpoint", "../head"];
        ward.json::<Value>(&words)["unsigned_tail"].as_u64()
    };
    assert_eq!(checkpoints.iter().map(verify).min(), Some(Some(0)));
}
