//! Each protocol's own fields and partial failures.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::mock::{Fault, Mock};
use super::rules::Protocol;
use super::{add_notes, assert_proves, awkward_workspace, record, ship, tally, workspace};

#[test]
fn loki_takes_old_events_under_the_present_time() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Loki));
    mock.state().held.oldest = Some(Timestamp::now());
    let outcome = ship(&ward, &mock.url, &[]);
    assert_eq!(tally(&outcome, 0)["late"], 6);
    assert!(outcome.stderr.contains("6 events from 1 to 6 of demo"), "{outcome}");
    assert_eq!(mock.requests(), 2);

    add_notes(&ward, 1, 1);
    let behind = "entry with timestamp 2027-01-02 15:58:50 +0000 UTC ignored, reason: \
        'entry too far behind, oldest acceptable timestamp is: 2027-01-02T17:00:00Z',\n";
    mock.fail([Fault::Reply("400 Bad Request", behind)]);
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["late"], 1);

    add_notes(&ward, 1, 1);
    mock.fail([Fault::Reply("260 Blocked", "ingestion blocked"), Fault::Reply("500 Oops", "")]);
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["late"], 0);
    assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    let (labels, id) = (mock.state().held.wrappers.clone(), ward.status().summary.id);
    let of = |kind: &str| {
        labels.iter().filter(|it| **it == json!({"job": "wardfs", "kind": kind})).count()
    };
    assert_eq!(of("late"), 7);
    let own = json!({"job": "wardfs", "kind": "event", "workspace": "demo", "workspace_id": id});
    assert!(labels.contains(&own) && of("late") + of("checkpoint") + 1 == labels.len());
}

#[test]
fn elasticsearch_gets_again_only_the_items_that_it_was_too_busy_for() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Elasticsearch));
    mock.state().held.item_statuses = vec![403];
    assert!(ship(&ward, &mock.url, &[]).exits(3).contains("403 exception_403: as asked"));

    let mock = Mock::start(Protocol::Elasticsearch);
    mock.state().held.item_statuses = vec![503, 201, 429, 201];
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 6);
    assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    let size =
        |index: usize| mock.state().requests[index]["content-length"].parse::<u64>().unwrap();
    assert!(mock.requests() == 2 && size(1) * 2 < size(0));
}

#[test]
fn documents_have_the_fields_of_ecs() {
    let (ward, mock) = (awkward_workspace(), Mock::start(Protocol::Elasticsearch));
    ward.run(&["ship", &mock.url]);
    let documents = mock.state().held.wrappers.clone();
    let all =
        |action: &'static str| documents.iter().filter(move |it| it["event"]["action"] == action);
    let (document, event) =
        (all("write").next_back().unwrap(), &ward.events(&["--type", "write"])[1]);
    for (field, value) in [
        ("/event/category", json!(["file"])),
        ("/event/type", json!(["change"])),
        ("/event/outcome", json!("success")),
        ("/event/sequence", json!(event.seq)),
        ("/event/hash", json!(event.hash)),
        ("/file/path", json!("a\"b\\\n%FF%25\u{1b}[2J")),
        ("/file/hash/sha256", json!(event.text("content")[7..])),
        ("/process/pid", json!(event.actor.pid)),
        ("/process/executable", json!(event.actor.exe)),
        ("/gen_ai/agent/id", json!(event.actor.agent)),
        ("/wardfs/task_id", json!("plain")),
    ] {
        assert_eq!(document.pointer(field), Some(&value), "{field}");
    }
    let first = |action| all(action).next().unwrap();
    assert_eq!(first("write")["wardfs"]["task_id"], "2027-01-04");
    assert_eq!(first("truncate")["file"]["size"], 9);
    assert_eq!(first("tool_call")["gen_ai"]["tool"], json!({"name": "sh", "call": {"id": "c1"}}));
    assert_eq!(
        [&first("lookup")["event"]["outcome"], &first("lookup")["wardfs"]["outcome"]],
        ["failure", "denied"]
    );
    assert_eq!(first("custom")["file"], Value::Null);
}

#[test]
fn a_text_like_a_date_stays_as_it_is_and_makes_no_field_a_date() {
    let (ward, day) = (workspace(), "2027-01-04");
    for (field, event) in [
        ("/wardfs/task_id", json!({"type": "note", "task_id": day, "payload": {}})),
        ("/file/path", json!({"type": "note", "payload": {"path": day}})),
        ("/wardfs/to", json!({"type": "note", "payload": {"path": "a", "to": day}})),
        ("/gen_ai/tool/name", json!({"type": "tool_call", "payload": {"tool": day}})),
        (
            "/gen_ai/tool/call/id",
            json!({"type": "tool_call", "payload": {"tool": "a", "call_id": day}}),
        ),
    ] {
        let mock = Mock::start(Protocol::Elasticsearch);
        ward.run(&["ship", &mock.url]);
        // As after a rollover.
        mock.state().held = Default::default();
        record(&ward, [event]);
        mock.fail([Fault::Reply(
            "200 OK",
            r#"{"errors":true,"items":[{"create":{"status":429}}]}"#,
        )]);
        ward.run(&["ship", &mock.url]);
        let documents = mock.state().held.wrappers.clone();
        assert!(documents.iter().any(|it| it.pointer(field) == Some(&json!(day))), "{field}");
    }
}

#[test]
fn an_otlp_partial_success_is_reported_and_never_retried() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    let partial = r#"{"partialSuccess":{"rejectedLogRecords":"2","errorMessage":"too old"}}"#;
    mock.fail([Fault::Reply("200 OK", partial)]);
    let outcome = ship(&ward, &mock.url, &[]);
    assert_eq!(tally(&outcome, 1)["rejected"], 2);
    assert!(outcome.stderr.contains("2 records among 6 events from 1 to 6 of demo: too old"));
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 0);

    add_notes(&ward, 1, 1);
    mock.fail([
        Fault::Reply("500 Oops", ""),
        Fault::Reply("200 OK", r#"{"partialSuccess":{"errorMessage":"mind"}}"#),
    ]);
    ship(&ward, &mock.url, &[]).exits(3);
    let outcome = ship(&ward, &mock.url, &[]);
    assert!(
        tally(&outcome, 0)["events"] == 1 && outcome.stderr.contains("remarks: mind"),
        "{outcome}"
    );
    assert_eq!(mock.requests(), 3);
}
