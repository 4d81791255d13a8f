//! Callers' events join the chain, and file events hang under the open tool call.

use std::fs;

use serde_json::{Value, json};

use super::{SAY, printed};
use crate::harness::Sandbox;

#[test]
fn any_json_is_stored_printed_and_verified() {
    let ward = Sandbox::mounted("");
    let large = "文 ".repeat(50_000);
    let payloads = [
        json!({"path": "/a/", "to": "100%", "bytes": -1, "content": "x", "": [null, 0.1, {"😀": 1e30}]}),
        json!("just\u{1b}[2J text\u{9b}"),
        json!([1, "two"]),
        json!({"text": large}),
    ];
    let line = |payload| json!({"type": "note", "payload": payload, "metadata": {"cost": 0.25}});
    let lines = payloads.each_ref().map(|payload| format!("{}\r\n\r\n", line(payload))).concat();
    let big = r#"{"type":"note","payload":{"id":123456789012345678901234567890}}"#;
    fs::write(ward.dir.join("lines"), format!("\u{feff}{lines}{big}")).unwrap();

    let echoed = ward.sh("wardfs record < ../lines");
    assert!(!echoed.contains(['\u{1b}', '\u{9b}']));
    assert_eq!(echoed, ward.run(&["log", "--json", "--type", "note"]));
    let events = ward.events(&["--type", "note"]);
    assert_eq!(Vec::from_iter(events[..4].iter().map(|event| event.payload.clone())), payloads);
    assert_eq!(events[0].metadata, json!({"cost": 0.25}));
    assert_eq!(events[4].text("id"), "123456789012345678901234567890");
    ward.sh("wardfs log --json | wardfs verify --file -");
    ward.assert_sound();
    ward.sh(r#"echo >> "$(echo "$WARDFS_HOME"/records/*.payloads/*)"; fails wardfs verify"#);
}

#[test]
fn a_bad_line_is_named_and_keeps_its_batch_out() {
    let ward = Sandbox::mounted("");
    let good = r#"{"type":"tool_call"}"#.as_bytes();
    for bad in [
        &br#"{"type":"write"}"#[..],
        br#"{"type":"task_end"}"#,
        br#"{"type":"correction"}"#,
        br#"{"type":"plan","parent_event_id":999}"#,
        br#"{"type":"plan","parent_event_id":-2}"#,
        br#"{"type":"plan","actor":"a b/c"}"#,
        b"{\"type\":\"\xFF\"}",
        &vec![b' '; 17 << 20],
    ] {
        fs::write(ward.dir.join("lines"), [good, b"\n\n", bad, b"\n", good].concat()).unwrap();
        let added = ward.events_of(|| {
            let error = ward.try_sh_in(&ward.mnt, "wardfs record --json < ../lines").exits(2);
            let error: Value = error.parse().unwrap();
            assert_eq!(error["error"]["details"]["line"], 3, "{error}");
        });
        assert_eq!(added, []);
    }
}

#[test]
fn a_file_of_several_batches_is_checked_before_the_first() {
    let ward = Sandbox::mounted("");
    let lines = format!("{{\"type\":\"note\"}}{}{{\"type\":\"note\"}}\n", "\n".repeat(100_001));
    fs::write(ward.dir.join("good"), &lines).unwrap();
    fs::write(ward.dir.join("bad"), lines + "oops").unwrap();
    let complaint = ward.try_sh_in(&ward.mnt, "wardfs record < ../bad").stderr;
    assert!(complaint.contains("line 100003: "), "{complaint}");
    ward.try_sh_in(&ward.mnt, "wardfs record --whole < ../good").exits(2);
    assert_eq!(ward.events(&["--type", "note"]), []);
    assert_eq!(ward.sh("wardfs record < ../good").lines().count(), 2);
}

#[test]
fn a_pipe_that_stays_open_is_recorded_as_it_goes() {
    let ward = Sandbox::mounted("");
    let mut pipe = ward.spawn("wardfs record");
    for kind in ["prompt", "plan"] {
        pipe.send(&json!({"type": kind}).to_string());
        assert_eq!(pipe.line().parse::<Value>().unwrap()["type"], kind);
    }
    pipe.finish();
}

#[test]
fn a_batch_survives_a_kill_whole_and_a_torn_one_not_at_all() {
    for is_torn in [false, true] {
        let ward = Sandbox::mounted("");
        ward.unmount();
        ward.run(&["stop"]);
        // The store as it is now, with the journal as it will be, is what a crash leaves.
        ward.sh_in(&ward.dir, "cp -a store before");
        let pid = ward.status().daemon_pid;
        let batch = r#"printf '{"type":"note","step":%d}\n' {1..50} | wardfs record --whole -q"#;
        ward.sh_in(&ward.root, batch);
        ward.kill(pid);
        ward.sh_in(
            &ward.dir,
            "rm -r before/journal; mv store/journal before; rm -r store; mv before store",
        );
        if is_torn {
            ward.sh_in(&ward.store, "truncate --size -20 $(ls journal/* | tail -1)");
        }
        assert_eq!(ward.events(&["--type", "note"]).len(), if is_torn { 0 } else { 50 });
        ward.assert_sound();
    }
}

#[test]
fn file_events_hang_under_the_newest_open_call() {
    let ward = Sandbox::mounted("");
    ward.sh(&format!(
        r#"{SAY}
        say tool_call '{{"tool":"a","call_id":"1"}}'; echo > one
        say tool_call '{{"tool":"b","call_id":"2"}}'; echo > two
        say tool_result '{{"call_id":"1"}}'; echo > three
        say tool_result '{{"error":"boom"}}'; echo > four"#
    ));
    let calls = printed(&ward, &["--type", "tool_call"]);
    let parents = |kind| {
        let events = printed(&ward, &["--type", kind]);
        Vec::from_iter(events.iter().map(|e| (e["step"].as_u64(), e["parent_event_id"].clone())))
    };
    let [a, b] = [1, 2].map(|step| (Some(step), calls[step as usize - 1]["event_id"].clone()));
    assert_eq!(parents("write"), [a.clone(), b.clone(), b.clone(), (None, Value::Null)]);
    assert_eq!(parents("tool_result"), [a, b]);
    assert_eq!(ward.events(&["--failed"])[0].text("error"), "boom");
    assert_eq!(ward.events(&["--type", "snapshot"]).len(), 4);
}

#[test]
fn tool_calls_take_no_snapshot_when_told_not_to() {
    let ward = Sandbox::configured("lifecycle: {snapshot_on_tool_call: false}", "");
    ward.sh(&format!("{SAY}\nsay tool_call {{}}; echo > one; say tool_result {{}}"));
    assert_eq!(ward.events(&["--type", "snapshot"]), []);
    assert_eq!(ward.events(&["--step", "1", "--type", "write"]).len(), 1);
}

#[test]
fn a_correction_is_shown_beside_what_it_corrects() {
    let ward = Sandbox::mounted("");
    ward.sh(r#"printf '%s\n' '{"type":"plan","payload":"price 100"}' '{"type":"note"}' \
        '{"type":"correction","parent_event_id":-2,"payload":"price 110"}' | wardfs record --whole"#);
    let log = ward.run(&["log", "--type", "plan"]);
    let lines = Vec::from_iter(log.lines());
    assert!(
        lines.len() == 2 && lines[0].ends_with("price 100") && lines[1].ends_with("price 110"),
        "{log}"
    );
}
