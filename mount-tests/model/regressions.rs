//! Cases that once failed. Each runs on a session and through a mount.

use serde_json::{Value, json};

use super::direct::Direct;
use super::mounted::Mounted;
use super::replay;

#[track_caller]
fn holds(case: Value) {
    let case = serde_json::from_value(case).unwrap();
    if let Some(why) = replay::<Direct>(&case).or_else(|| replay::<Mounted>(&case)) {
        panic!("{why}");
    }
}

#[test]
fn a_rollback_keeps_the_links_of_an_open_file_whose_directory_moved() {
    holds(json!({
        "root": [{"Make": ["a", "Dir"]}, {"Make": ["a/a", "File"]}, {"Link": ["a/a", "b"]}],
        "steps": [
            {"Open": [0, "b", "ReadWrite"]},
            {"Rename": ["a", "c", "Replace"]},
            {"Rollback": {"back": 0, "paths": [], "touch": false}},
        ],
    }));
}

#[test]
fn restoring_a_link_with_its_unchanged_hidden_name_keeps_it_hidden() {
    holds(json!({
        "view": {"hidden": ["*.hid"]},
        "root": [{"Make": ["a", "Dir"]}, {"Make": ["x.hid", "File"]}, {"Link": ["x.hid", "a/a"]}],
        "steps": [
            {"Rename": ["a", "c", "Replace"]},
            {"Rollback": {"back": 0, "paths": ["a", "x.hid"], "touch": false}},
        ],
    }));
}

#[test]
fn a_rollback_that_removes_a_hidden_name_does_not_reveal_its_other_link() {
    holds(json!({
        "view": {"hidden": ["*.hid"]},
        "root": [{"Make": ["a", "Dir"]}, {"Make": ["a/x.hid", "File"]}, {"Link": ["a/x.hid", "b"]}],
        "steps": [
            {"Rename": ["a", "c", "Replace"]},
            {"Rollback": {"back": 0, "paths": ["c"], "touch": false}},
        ],
    }));
}

#[test]
fn touch_stamps_a_file_that_is_moved_back() {
    holds(json!({
        "root": [{"Make": ["a", "File"]}],
        "steps": [
            {"Rename": ["a", "b", "Replace"]},
            {"Rollback": {"back": 0, "paths": [], "touch": true}},
        ],
    }));
}

#[test]
fn a_rename_between_two_names_of_one_symlink_changes_nothing() {
    holds(json!({
        "view": {"hidden": ["/a/b"]},
        "root": [{"Make": ["b", {"Symlink": "nowhere"}]}, {"Link": ["b", "a"]}],
        "steps": [{"Rename": ["b", "a", "Exchange"]}],
    }));
}
