//! What `log` selects, from the record and from an export alike.

use super::SAY;
use crate::harness::Sandbox;

/// Each event as its type and path.
fn selected(ward: &Sandbox, filters: &str) -> String {
    let filters = Vec::from_iter(filters.split(' '));
    let events = ward.events(&filters);
    ward.sh("wardfs log --json > ../export");
    assert_eq!(ward.events(&[&filters[..], &["--file", "../export"]].concat()), events);
    let words = events.iter().map(|event| format!("{} {}", event.kind, event.text("path")));
    Vec::from_iter(words.map(|words| words.trim().to_owned())).join(", ")
}

fn worked() -> Sandbox {
    let ward = Sandbox::mounted("touch .env");
    ward.sh(&format!(
        r#"{SAY}
        say tool_call '{{"tool":"edit"}}' '"task_id":"t","step":7'; echo a > a; fails cat .env
        say tool_result {{}}
        say tool_call '{{"tool":"sh"}}' '"task_id":"u"'; echo b > '=b'
        say tool_result '{{"error":{{"code":"Timeout"}}}}'"#
    ));
    ward
}

#[test]
fn tasks_steps_tools_and_errors_are_filters() {
    let ward = worked();
    let edit = "tool_call, create a, write a, lookup .env, snapshot, tool_result";
    for filters in ["--task t", "--step 7", "--tool edit"] {
        assert_eq!(selected(&ward, filters), edit, "{filters}");
    }
    assert_eq!(selected(&ward, "--step 8 --type write"), "write =b");
    assert_eq!(selected(&ward, "--error"), "lookup .env, tool_result");
    assert_eq!(selected(&ward, "--error ENOENT"), "lookup .env");
    assert_eq!(selected(&ward, "--error timeout --tool sh"), "tool_result");
    assert_eq!(selected(&ward, "--error timeout --tool edit"), "");
}

#[test]
fn a_log_folds_and_is_csv_without_formulas() {
    let ward = worked();
    let folded = ward.run(&["log", "--fold", "--task", "t"]);
    assert!(folded.contains("1 create, 1 write: a\n") && folded.contains("denied"), "{folded}");
    let paths = ward.sh(r#"wardfs log --csv --type write | python3 -c \
        'import csv, sys; print([row["path"] for row in csv.DictReader(sys.stdin)])'"#);
    assert_eq!(paths, "['a', \"'=b\"]\n");
}

#[test]
fn a_path_is_followed_through_renames_but_not_past_them() {
    let ward = Sandbox::mounted("");
    ward.sh(
        "mkdir old; echo 0 > old/a; rm old/a; echo 1 > old/a; echo 2 > old/other; mv old/a old/b
        echo 3 > old/a; mv old new; echo 4 > tmp; mv tmp new/b; echo 5 > tmp; mv new/b c; echo 6 >> c",
    );
    let writes = "write old/a, write tmp, write c";
    assert_eq!(selected(&ward, "--type write --path new/b"), writes);
    assert_eq!(selected(&ward, "--type write --path c"), writes);
    assert_eq!(selected(&ward, "--type write --path c -n 2"), "write tmp, write c");
}

#[test]
fn a_paths_history_has_the_rollbacks_that_reached_it() {
    let ward = Sandbox::mounted("mkdir d; touch d/f g");
    ward.sh("for only in '' d g; do echo 1 > d/f; echo 1 > g; wardfs rollback @1 $only; done");
    assert_eq!(ward.events(&["--path", "d/f", "--type", "rollback"]).len(), 2);
    assert_eq!(ward.events(&["--path", "d/f", "--type", "write"]).len(), 3);
}
