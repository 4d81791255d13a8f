//! `ship --follow` and `serve --ship`.

use std::fs;

use super::mock::{Fault, Mock};
use super::rules::Protocol;
use super::{add_notes, assert_proves, log, workspace};
use crate::harness::{Sandbox, wait_until};
use crate::service::Service;

#[track_caller]
fn wait_for(ward: &Sandbox, mock: &Mock, name: &str) {
    let expected = log(ward, name);
    wait_until(&format!("{name} is shipped"), || mock.lines(name) == expected);
}

#[test]
fn follow_outlasts_an_outage_and_ends_with_its_workspace() {
    let (ward, mock) = (Sandbox::mounted(""), Mock::start(Protocol::Loki));
    let script = format!("wardfs ship {} --follow --retry-for 0 2> ../said", mock.url);
    let mut follower = ward.spawn_in(&ward.root, &script);
    assert!(follower.line().starts_with("Shipped"));
    mock.state().is_down = true;
    ward.sh("echo 1 > during");
    wait_until("it has tried twice", || mock.requests() >= 3);
    mock.state().is_down = false;
    wait_for(&ward, &mock, "demo");
    ward.run(&["destroy", "--force"]);
    follower.finish();
    assert_proves(&ward, &mock.lines("demo"), &mock.checkpoints());
    ward.sh_in(&ward.dir, "grep 'no answer' said; grep 'has caught up' said");
}

#[test]
fn a_workspace_that_is_destroyed_and_brought_back_is_not_taken_for_purged() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    let script = format!("exec wardfs ship {} --all --follow 2> ../said", mock.url);
    let mut follower = ward.spawn_in(&ward.root, &script);
    assert!(follower.line().starts_with("Shipped"));
    let pid = follower.pid();
    ward.sh_in(
        &ward.root,
        &format!(
            "kill -STOP {pid}; wardfs bundle ../all; wardfs destroy --force
            wardfs unbundle ../all; kill -CONT {pid}"
        ),
    );
    wait_for(&ward, &mock, "demo");
    assert_eq!(fs::read_to_string(ward.dir.join("said")).unwrap(), "");

    let purge =
        format!("kill -STOP {pid}; wardfs -w demo destroy --force --purge; kill -CONT {pid}");
    ward.sh_in(&ward.dir, &purge);
    let said = || fs::read_to_string(ward.dir.join("said")).unwrap();
    wait_until("it tells of the loss", || said().contains("demo was purged before"));
}

#[test]
fn serve_ships_every_workspace_to_its_last_event() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Otlp));
    let service = Service::start(&ward, &format!("--ship {}", mock.url));
    ward.sh_in(
        &ward.root,
        "wardfs fork shelved; wardfs -w shelved archive
        wardfs create gone; wardfs -w gone destroy
        wardfs create purged; wardfs -w purged destroy --purge",
    );
    assert!(mock.lines("purged").last().unwrap().contains(r#""type":"destroy""#));
    ["demo", "shelved", "gone"].into_iter().for_each(|name| wait_for(&ward, &mock, name));
    ward.mount();
    ward.sh("echo 1 > last");
    service.terminate(&ward);
    assert_eq!(mock.lines("demo"), log(&ward, "demo"));
    assert!(mock.lines("demo").last().unwrap().contains(r#""type":"unmount""#));

    let requests = mock.requests();
    Service::start(&ward, &format!("--ship {}", mock.url)).terminate(&ward);
    assert_eq!(mock.requests(), requests);
}

#[test]
fn a_collector_that_hangs_holds_no_lock_and_no_transaction() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Elasticsearch));
    // So that the reader is in the middle of the record.
    add_notes(&ward, 450, 30_000);
    mock.fail([Fault::Silence]);
    let service = Service::start(&ward, &format!("--ship {}", mock.url));
    wait_until("the collector hangs", || mock.requests() == 1);
    ward.mount();
    ward.sh("for n in {1..50}; do echo $n > $n; done; wardfs snapshot; wardfs gc");
    ward.unmount();
    for path in [ward.status().audit_db.as_path(), &ward.store.join("store.db")] {
        let db = rusqlite::Connection::open(path).unwrap();
        let is_busy = || db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
        wait_until("no reader keeps the log", || is_busy() == Ok(false));
    }
    assert_eq!(mock.requests(), 1);
    service.terminate(&ward);
    ward.sh_in(&ward.dir, "grep 'nothing gets through' stderr");
    let service = Service::start(&ward, &format!("--ship {}", mock.url));
    wait_for(&ward, &mock, "demo");
    service.terminate(&ward);
}

#[test]
fn a_record_is_not_purged_until_it_is_shipped() {
    let (ward, mock) = (workspace(), Mock::start(Protocol::Loki));
    mock.fail([Fault::Reply("403 Forbidden", ""); 1000]);
    fs::write(ward.dir.join("headers"), "X-Scope-OrgID: team").unwrap();
    let flags = format!("--ship {} --ship-headers headers --metrics 127.0.0.1:0", mock.url);
    let service = Service::start(&ward, &flags);
    let refused = ward.try_run(&["destroy", "--purge"]);
    refused.exits(3);
    assert!(refused.stderr.contains("not all its events have reached"), "{refused}");
    let said = fs::read_to_string(ward.dir.join("stderr")).unwrap();
    assert!(said.contains("403 Forbidden"), "{said}");
    let url = said.split_whitespace().find(|word| word.ends_with("/metrics")).unwrap();
    let metrics = || super::real::get(url);
    assert!(metrics().contains("\nwardfs_ship_behind 1\n"));

    mock.state().faults.clear();
    wait_for(&ward, &mock, "demo");
    wait_until("the metrics say so", || metrics().contains("\nwardfs_ship_behind 0\n"));
    assert!(metrics().contains("\nwardfs_shipped_events_total 7\n"));
    ward.run(&["-w", "demo", "destroy", "--purge"]);
    assert_eq!(mock.state().requests[0]["x-scope-orgid"], "team");
    service.terminate(&ward);
}
