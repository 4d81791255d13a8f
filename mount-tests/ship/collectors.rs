//! What holds for every kind of collector.

use std::fs;

use super::mock::{Fault, Mock};
use super::rules::{ALL, Protocol};
use super::{add_notes, assert_proves, awkward_workspace, log, ship, tally, workspace};
use crate::harness::wait_until;

#[test]
fn each_collector_gets_every_event_once_with_checkpoints_that_prove_them() {
    let ward = awkward_workspace();
    for protocol in ALL {
        let mock = Mock::start(protocol);
        assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], log(&ward, "demo").len());
        let requests = mock.requests();
        assert!(ward.run(&["ship", &mock.url]).starts_with("Nothing new"));
        assert_eq!(mock.requests(), requests);
        add_notes(&ward, 2, 1);
        assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 2);
        assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
        assert_eq!(mock.state().held.stored, log(&ward, "demo").len());
        assert_eq!(mock.checkpoints().len(), 2);
    }
}

#[test]
fn a_killed_ship_goes_on_from_its_cursor_with_nothing_missing() {
    let (ward, events) = (workspace(), 206);
    add_notes(&ward, 200, 30_000);
    for protocol in ALL {
        let mock = Mock::start(protocol);
        // Past the first batch.
        mock.fail([Fault::None; 6].into_iter().chain([Fault::Silence]));
        let shipper = ward.spawn_in(&ward.root, &format!("exec wardfs ship {}", mock.url));
        wait_until("the collector hangs", || mock.requests() == 7);
        drop(shipper);
        let before = mock.lines("demo").len() as u64;
        let sent = tally(&ship(&ward, &mock.url, &[]), 0)["events"].as_u64().unwrap();
        assert!(before < events && sent < events && before + sent >= events, "{before} {sent}");
        assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    }
}

#[test]
fn racing_shippers_take_turns() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    mock.fail([Fault::Reply("503 Busy", "")]);
    let script =
        format!("for _ in 1 2 3 4; do echo {}; done | xargs -n1 -P4 wardfs ship", mock.url);
    ward.sh_in(&ward.root, &script);
    assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    assert_eq!(mock.state().held.stored, 6);
}

#[test]
fn credentials_reach_only_the_collector_and_each_tenant_has_a_cursor() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Loki));
    let ship_as = |tenant: &str, token: &str| {
        let text = format!(
            "\u{feff}# Loki\r\nAuthorization: Bearer {token}\r\n\r\nX-Scope-OrgID:{tenant}\r\n"
        );
        fs::write(ward.dir.join("headers"), text).unwrap();
        ship(&ward, &mock.url, &["--headers", "../headers"])
    };
    mock.fail([Fault::Reply("401 Unauthorized", "hunter2 has expired")]);
    let refused = ship_as("a", "hunter2");
    assert!(refused.exits(3).contains("*** has expired; check the credentials"), "{refused}");
    let malformed = ship_as("a", "\nhunter2");
    assert!(malformed.exits(2).contains("line 3") && !malformed.to_string().contains("hunter2"));

    let elsewhere = Mock::start(Protocol::Loki);
    let moved = format!("307 Moved\r\nLocation: {}", elsewhere.url).leak();
    mock.fail([Fault::Reply(moved, "")]);
    assert!(ship_as("a", "hunter2").exits(3).contains("redirects are not followed"));
    assert_eq!(elsewhere.requests(), 0);

    assert_eq!(tally(&ship_as("a", "hunter2"), 0)["events"], 6);
    assert_eq!(tally(&ship_as("a", "hunter3"), 0)["events"], 0);
    assert_eq!(tally(&ship_as("b", "hunter3"), 0)["events"], 6);
    let last = mock.state().requests.pop().unwrap();
    assert_eq!([&last["authorization"], &last["x-scope-orgid"]], ["Bearer hunter3", "b"]);
    ward.sh_in(&ward.store, "fails grep -rq hunter .");
}

#[test]
fn a_store_from_an_older_copy_is_noticed_and_shipped_anew() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Elasticsearch));
    ward.sh_in(&ward.dir, "wardfs stop; cp -a store older");
    add_notes(&ward, 2, 1);
    ward.run(&["ship", &mock.url]);
    ward.sh_in(&ward.dir, "wardfs stop; mv store/shipping older; rm -r store; mv older store");
    add_notes(&ward, 3, 2);
    let outcome = ship(&ward, &mock.url, &[]);
    assert!(
        tally(&outcome, 1)["rewritten"] == 1 && outcome.stderr.contains("event 8"),
        "{outcome}"
    );
    assert_eq!(mock.lines("demo").len(), 6 + 2 + 3);
}

#[test]
fn cursors_that_are_newer_or_damaged_are_refused() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    ward.run(&["ship", &mock.url]);
    let mut files = fs::read_dir(ward.store.join("shipping")).unwrap().map(|it| it.unwrap().path());
    let path = files.find(|path| path.extension().unwrap() == "db").unwrap();
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 3)["error"]["reason_code"], "store_format");
    fs::write(&path, [7; 4096]).unwrap();
    assert!(ship(&ward, &mock.url, &[]).exits(3).contains("delete that file"));
    fs::remove_file(&path).unwrap();
    assert_eq!(tally(&ship(&ward, &mock.url, &[]), 0)["events"], 6);
}
