//! Anyone can check the chain, and `verify` names the first bad event.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Sandbox, VARIED};

/// A record of many kinds of event, whose daemon has stopped, and the `seq` of `mkdir middle`.
fn recorded() -> (Sandbox, u64) {
    let ward = Sandbox::mounted("touch .env");
    ward.sh(&format!(
        r#"{VARIED}
        mkdir middle next; fails cat .env; touch 文件 $'\e[1m\n\x7f"\\' $'\xff' 😀 $'\u2028'
        wardfs snapshot 标签; wardfs rollback base"#
    ));
    let middle = ward.events(&["--path", "middle"])[0].seq;
    ward.unmount();
    ward.run(&["stop"]);
    (ward, middle)
}

#[track_caller]
fn assert_broken_at(ward: &Sandbox, flags: &[&str], seq: u64) {
    let verdict = ward.try_run(&[&["verify", "--json"], flags].concat()).exits(1);
    let verdict: Value = serde_json::from_str(&verdict).unwrap();
    assert_eq!((&verdict["ok"], &verdict["first_bad_seq"]), (&json!(false), &json!(seq)));
    let plain = ward.try_run(&[&["verify"], flags].concat()).exits(1);
    assert!(plain.contains(&format!("event {seq}")), "{plain}");
}

#[test]
fn the_manuals_python_script_recomputes_every_hash() {
    let (ward, middle) = recorded();
    let (_, script) = include_str!("../../docs/record.md").split_once("```python\n").unwrap();
    let (script, _) = script.split_once("```").unwrap();
    fs::write(ward.dir.join("check.py"), format!("{script}print(seq, prev)")).unwrap();

    let head = ward.events(&[]).pop().unwrap();
    let recomputed = ward.sh_in(&ward.root, "wardfs log --json | python3 ../check.py");
    assert_eq!(recomputed, format!("{} {}\n", head.seq, head.hash));

    let edited = r#"wardfs log --json | sed 's/"middle"/"muddle"/' | python3 ../check.py"#;
    let complaint = ward.try_sh_in(&ward.root, edited).stderr;
    assert!(complaint.contains(&format!("event {middle} was altered")), "{complaint}");
}

#[test]
fn log_and_verify_need_no_daemon() {
    let (ward, _) = recorded();
    let events = ward.events(&[]);
    assert_eq!(events.last().unwrap().kind, "unmount");
    let verdict: Value = ward.json(&["verify"]);
    assert_eq!((&verdict["ok"], &verdict["events"]), (&json!(true), &json!(events.len())));
    assert_eq!(verdict["first_bad_seq"], Value::Null);
    assert!(!ward.has_daemon());
}

/// In `sql`, `:seq` is the event that must be found bad.
fn assert_database_edit_shows(sql: &str) {
    let (ward, seq) = recorded();
    let database = ward.status().audit_db;
    ward.run(&["stop"]);
    let database = rusqlite::Connection::open(database.as_path()).unwrap();
    database.execute_batch(&sql.replace(":seq", &seq.to_string())).unwrap();
    drop(database);
    assert_broken_at(&ward, &[], seq);
}

#[test]
fn an_edit_in_the_database_is_named() {
    assert_database_edit_shows("UPDATE events SET name = 'muddle' WHERE seq = :seq");
}

#[test]
fn a_removal_from_the_database_is_named() {
    assert_database_edit_shows("DELETE FROM events WHERE seq = :seq");
}

#[test]
fn a_swap_in_the_database_is_named() {
    assert_database_edit_shows(
        "UPDATE events SET seq = 0 WHERE seq = :seq;
        UPDATE events SET seq = :seq WHERE seq = :seq + 1;
        UPDATE events SET seq = :seq + 1 WHERE seq = 0",
    );
}

#[test]
fn a_tail_cut_from_the_database_is_named() {
    assert_database_edit_shows("DELETE FROM events WHERE seq >= :seq");
}

#[test]
fn an_edit_a_removal_or_a_swap_in_an_export_is_named() {
    let (ward, seq) = recorded();
    ward.sh_in(&ward.root, "wardfs log --json > whole; wardfs verify --file whole");
    for edit in ["s/\"middle\"/\"muddle\"/", "d", "{h;d}; /\"path\":\"next\"/G"] {
        ward.sh_in(&ward.root, &format!("sed '{seq}{edit}' whole > edited"));
        assert_broken_at(&ward, &["--file", "edited"], seq);
    }
}
