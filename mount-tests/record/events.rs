//! Each kind of operation has its event, and `log` finds it.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::harness::{Event, Sandbox};

fn content_id(text: &str) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(text)))
}

#[track_caller]
fn assert_has(events: &[Event], kind: &str, payload: &Value) {
    let has_members = |event: &Event| {
        payload.as_object().unwrap().iter().all(|(key, value)| event.payload[key] == *value)
    };
    let matching = events.iter().filter(|e| e.kind == kind && e.outcome == "ok" && has_members(e));
    assert_eq!(matching.count(), 1, "expected one {kind} with {payload} in {events:#?}");
}

#[test]
fn each_file_operation_has_its_event() {
    let ward = Sandbox::mounted("echo one > a; cp /bin/bash shell");
    let (one, both) = (content_id("one\n"), content_id("one\ntwo\n"));
    for (script, kind, payload) in [
        ("cat a", "open", json!({"path": "a", "access": "read", "content": one})),
        ("./shell -c :", "open", json!({"path": "shell", "exec": true})),
        ("ls", "list", json!({"path": "."})),
        ("echo two >> a", "write", json!({"path": "a", "bytes": 4, "content": both})),
        (": > b", "create", json!({"path": "b", "mode": "0644"})),
        ("mkfifo pipe", "create", json!({"path": "pipe", "kind": "fifo"})),
        ("truncate -s 2 a", "truncate", json!({"path": "a", "size": 2})),
        (": > a", "truncate", json!({"path": "a", "size": 0})),
        ("chmod 600 a", "setattr", json!({"path": "a", "mode": "0600"})),
        ("touch -d @60 a", "setattr", json!({"path": "a", "mtime": "1970-01-01T00:01:00Z"})),
        ("setfattr -n user.k -v v a", "setattr", json!({"path": "a", "xattr": "user.k"})),
        ("setfattr -x user.k a", "setattr", json!({"xattr": "user.k", "removed": true})),
        ("mkdir dir", "mkdir", json!({"path": "dir", "mode": "0755"})),
        ("ln a dir/c", "link", json!({"path": "a", "to": "dir/c"})),
        ("mv dir/c b", "rename", json!({"path": "dir/c", "to": "b", "replaced": true})),
        ("ln -s a link", "symlink", json!({"path": "link", "target": "a"})),
        ("rm b", "unlink", json!({"path": "b"})),
        ("rmdir dir", "rmdir", json!({"path": "dir"})),
    ] {
        assert_has(&ward.events_of(|| ward.sh(script)), kind, &payload);
    }
}

#[test]
fn each_workspace_operation_has_its_event() {
    let ward = Sandbox::mounted("echo one > a");
    let id = ward.snapshot("before");
    ward.run(&["pin", "before"]);
    ward.sh("rm a");
    let undo = ward.run(&["rollback", "before"]);
    ward.unmount();

    let events = ward.events(&[]);
    assert_has(&events, "import", &json!({"root": ward.root, "files": 1, "bytes": 4}));
    assert_has(&events, "mount", &json!({"dir": ward.mnt}));
    assert_has(&events, "snapshot", &json!({"id": id, "label": "before", "cause": "manual"}));
    assert_has(&events, "pin", &json!({"id": id, "pinned": true}));
    assert_has(&events, "rollback", &json!({"ref": "before", "undo": undo.trim(), "changes": 1}));
    assert_has(&events, "unmount", &json!({"dir": ward.mnt}));
}

#[test]
fn an_event_has_every_member_and_starts_the_chain_from_zeros() {
    let ward = Sandbox::mounted("");
    let first = &ward.json_lines::<Value>(&["log"])[0];
    let members = Vec::from_iter(first.as_object().unwrap().keys().map(String::as_str));
    let expected = "actor event_id hash metadata outcome parent_event_id payload prev_hash seq step \
        task_id ts type workspace";
    assert_eq!(members.join(" "), expected);
    assert_eq!((&first["seq"], &first["workspace"]), (&json!(1), &json!("demo")));
    assert_eq!(first["prev_hash"], "0".repeat(64));
}

#[test]
fn warm_caches_hide_no_open_or_listing() {
    let ward = Sandbox::mounted("mkdir dir; echo one > dir/a");
    let events =
        ward.events_of(|| ward.sh("for _ in 1 2 3; do ls dir; cat dir/a; stat dir/a; done"));
    let kinds = Vec::from_iter(events.iter().map(|event| &*event.kind));
    assert_eq!(kinds, ["list", "open"].repeat(3));
}

#[test]
fn the_writes_through_a_handle_are_one_event() {
    let ward = Sandbox::mounted("");
    let mut file = fs::File::create(ward.path("a")).unwrap();
    (0..100).for_each(|_| file.write_all(&[b'x'; 1000]).unwrap());
    drop(file);
    let writes = ward.events(&["--type", "write"]);
    assert_eq!(writes.len(), 1);
    assert_eq!(writes[0].payload["bytes"], 100_000);
    assert!(writes[0].text("content").starts_with("chunks:"));
}

#[test]
fn the_log_shows_a_write_at_once() {
    let ward = Sandbox::mounted("");
    for round in 0..20 {
        let last = ward.sh(&format!("echo {round} > a; wardfs log --json -n 1"));
        let last: Event = serde_json::from_str(&last).unwrap();
        assert_has(&[last], "write", &json!({"content": content_id(&format!("{round}\n"))}));
    }
}

#[test]
fn filters_pick_events() {
    let ward = Sandbox::configured("view: {read_only: [./fixed]}", "mkdir fixed; touch fixed/a");
    ward.mount_at("other", &["--agent", "second"]);
    ward.sh("mkdir -p x/y; fails rmdir x; wardfs snapshot half; mkdir ../other/z; mv z x
        fails rm -f fixed/a");
    let found = |filters: &str| {
        let events = ward.events(&Vec::from_iter(filters.split(' ')));
        Vec::from_iter(events.iter().map(|e| format!("{} {}", e.kind, e.text("path"))))
    };
    assert_eq!(found("--denied"), ["unlink fixed/a"]);
    assert_eq!(found("--failed"), ["rmdir x"]);
    assert_eq!(found("--path x/z"), ["mkdir z", "rename z"]);
    assert_eq!(found("--type mkdir --agent second"), ["mkdir z"]);
    assert_eq!(found("--type mkdir --until half"), ["mkdir x", "mkdir x/y"]);
    assert_eq!(found("--type mkdir,rmdir --since half"), ["mkdir z"]);
}

#[test]
fn the_plain_log_has_one_line_an_event() {
    let ward = Sandbox::mounted("touch .env");
    ward.sh("mkdir dir; fails cat .env");
    let plain = ward.run(&["log"]);
    assert_eq!(plain.lines().count(), ward.events(&[]).len());
    let last = plain.lines().last().unwrap();
    assert!(["cat[", "lookup", ".env", "ENOENT"].iter().all(|part| last.contains(part)), "{last}");
}

#[test]
fn the_log_can_be_followed() {
    let ward = Sandbox::mounted("");
    ward.sh("mkdir earlier");
    let mut follower = ward.spawn("cd \"$ROOT\"; exec wardfs log --follow --type mkdir");
    assert!(follower.line().contains("earlier"));
    ward.sh("mkdir later");
    assert!(follower.line().contains("later"));
}
