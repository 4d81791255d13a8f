//! Collectors that are down or busy, or that refuse an event.

use serde_json::{Value, json};

use super::mock::{Fault, Mock};
use super::rules::{ALL, Protocol};
use super::{add_notes, assert_proves, log, record, ship, tally, workspace};

#[test]
fn nothing_is_lost_while_a_collector_is_down_or_busy() {
    let ward = workspace();
    for protocol in ALL {
        let mock = Mock::start(protocol);
        mock.state().is_down = true;
        let failed = tally(&ship(&ward, &mock.url, &["--retry-for", "0"]), 3);
        assert_eq!(failed["error"]["reason_code"], "remote_failed");
        mock.state().is_down = false;

        mock.fail([Fault::Reply("429 Slow down\r\nRetry-After: 600", "")]);
        let failed = tally(&ship(&ward, &mock.url, &[]), 3);
        assert_eq!(failed["error"]["details"]["retry_after_seconds"], 600);
        mock.fail([Fault::Reply("200 OK", "<html>Log in</html>")]);
        assert!(ship(&ward, &mock.url, &[]).exits(3).contains("the reply is not that of"));
        assert_eq!(mock.requests(), 3);

        mock.fail([Fault::Reply("503 Busy\r\nRetry-After: 0", ""), Fault::LostReply]);
        assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 6);
        assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
        // Only Elasticsearch says that it has them already.
        assert_eq!(
            mock.state().held.stored,
            if protocol == Protocol::Elasticsearch { 6 } else { 12 }
        );
    }
}

#[test]
fn a_success_that_is_not_the_protocols_delivers_nothing() {
    let ward = workspace();
    for protocol in ALL {
        let mock = Mock::start(protocol);
        for body in [
            "Please log in",
            "\u{feff}<html>",
            r#"{"error":"no such route"}"#,
            "[]",
            r#"{"errors":true,"items":[{"create":{"sta"#,
            r#"{"partialSuccess":{"rejectedLogRecords":"all"}}"#,
        ] {
            mock.fail([Fault::Reply("200 OK", body)]);
            assert!(ship(&ward, &mock.url, &[]).exits(3).contains("the reply is not that of"));
        }
        assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 6);
    }
}

#[test]
fn an_event_that_a_firewall_blocks_holds_up_no_other() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    mock.state().firewall = Some("demo");
    assert!(ship(&ward, &mock.url, &[]).exits(3).contains("403 Forbidden"));
    record(&ward, [json!({"type": "prompt", "payload": {"text": "DROP TABLE"}})]);
    add_notes(&ward, 1, 1);
    mock.state().firewall = Some("DROP TABLE");
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 1)["abridged"], 1);
    assert_only_abridged(&mock, log(&ward, "demo"), 7);
}

#[test]
fn a_request_that_is_too_large_is_split() {
    let ward = workspace();
    add_notes(&ward, 100, 2_000);
    for protocol in ALL {
        let mock = Mock::start(protocol);
        mock.state().most_bytes = Some((40_000, "413 Too large"));
        ward.run(&["ship", &mock.url]);
        assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
        assert!(mock.requests() < 20, "it has not learnt the limit");
    }
}

#[track_caller]
fn assert_only_abridged(mock: &Mock, mut expected: Vec<String>, seq: usize) {
    let mut lines = mock.lines("demo");
    let [sent, whole]: [Value; 2] = [&mut lines, &mut expected]
        .map(|lines| serde_json::from_str(&lines.remove(seq - 1)).unwrap());
    assert_eq!(lines, expected);
    assert_eq!(sent["payload"], json!({"abridged": true}));
    for member in ["seq", "event_id", "ts", "type", "prev_hash", "hash"] {
        assert_eq!(sent[member], whole[member]);
    }
}

#[test]
fn a_refused_event_goes_abridged_and_holds_up_no_other() {
    let ward = workspace();
    record(&ward, [json!({"type": "prompt", "payload": {"text": "arsenic"}})]);
    add_notes(&ward, 20, 1);
    for protocol in ALL {
        let mock = Mock::start(protocol);
        mock.state().held.poison = Some("arsenic");
        let outcome = ship(&ward, &mock.url, &[]);
        assert_eq!([&tally(&outcome, 1)["abridged"], &tally(&outcome, 1)["events"]], [1, 27]);
        assert!(outcome.stderr.contains("event 7 of demo only abridged, after 400"), "{outcome}");
        assert_only_abridged(&mock, log(&ward, "demo"), 7);
        assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 0);

        mock.state().held.poison = None;
        ward.run(&["ship", &mock.url, "--again"]);
        assert!(mock.lines("demo").contains(&log(&ward, "demo")[6]));
    }
}

#[test]
fn a_huge_event_goes_abridged_however_it_is_refused() {
    let ward = workspace();
    add_notes(&ward, 1, 1_200_000);
    add_notes(&ward, 1, 1);
    for status in ["413 Too large", "429 Over the burst", "500 Message larger than max", "400 Bad"]
    {
        let mock = Mock::start(Protocol::Loki);
        mock.state().most_bytes = Some((1 << 20, status));
        assert_eq!(tally(&ship(&ward, &mock.url, &["--retry-for", "0"]), 1)["abridged"], 1);
        assert_only_abridged(&mock, log(&ward, "demo"), 7);
    }
}

#[test]
fn a_huge_event_stalls_nothing_when_it_is_sent_again_or_late() {
    let ward = workspace();
    add_notes(&ward, 1, 1_200_000);
    for protocol in [Protocol::Elasticsearch, Protocol::Loki] {
        let mock = Mock::start(protocol);
        mock.state().most_bytes = Some((1 << 20, "502 Bad Gateway"));
        mock.state().held.oldest = Some(jiff::Timestamp::now());
        for _ in 0..2 {
            let outcome = ship(&ward, &mock.url, &["--again", "--retry-for", "0"]);
            assert_eq!(tally(&outcome, 1)["abridged"], 1);
        }
        assert_only_abridged(&mock, log(&ward, "demo"), 7);
    }
}

#[test]
fn one_failure_does_not_abridge_a_huge_event() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    add_notes(&ward, 1, 1_200_000);
    mock.fail([Fault::None, Fault::Reply("404 Restarting", "")]);
    ward.run(&["ship", &mock.url]);
    assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
}

#[test]
fn a_collector_that_refuses_everything_loses_nothing() {
    let ward = workspace();
    for protocol in ALL {
        let mock = Mock::start(protocol);
        mock.state().held.poison = Some("demo");
        assert!(ship(&ward, &mock.url, &[]).exits(3).contains("400"));
        mock.state().held.poison = None;
        ward.run(&["ship", &mock.url]);
        assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    }
}

#[test]
fn a_damaged_record_is_reported_and_holds_up_no_other() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    let path = ward.status().audit_db;
    let alter = |change: &str| {
        ward.run(&["stop"]);
        rusqlite::Connection::open(path.as_path()).unwrap().execute(change, []).unwrap();
    };
    alter("UPDATE events SET origin = 999 WHERE seq = 3");
    let outcome = ship(&ward, &mock.url, &[]);
    assert_eq!([&tally(&outcome, 1)["unreadable"], &tally(&outcome, 1)["events"]], [1, 5]);
    assert!(outcome.stderr.contains("1 event after event 2 of demo"), "{outcome}");

    add_notes(&ward, 2, 1);
    ward.run(&["create", "other"]);
    alter("DELETE FROM events WHERE seq = 8");
    assert!(ship(&ward, &mock.url, &["--all"]).exits(3).contains("cannot ship demo"));
    assert_eq!(mock.lines("other"), log(&ward, "other"));
}
