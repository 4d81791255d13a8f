//! The index follows `HEAD` and keeps what was staged.

use super::{check, repository};

const BOTH_STAGE: &str = r#"commit agent a; echo 1 > "$MNT/agents"; agent add agents; agent rm -q b
    echo 2 > users; user add users; touch later; user add -N later
    wardfs apply; expected=$'A  agents\nD  b\n A later\nA  users'
    is "$(user status -s)" "$expected"; wardfs sync; is "$(agent status -s)" "$expected""#;

#[test]
fn what_either_side_has_staged_stays_staged() {
    check(&repository(""), BOTH_STAGE);
}

#[test]
fn every_kind_of_index_is_read() {
    for kind in [
        "git update-index --index-version 4",
        "git config core.splitIndex true; git update-index --split-index",
    ] {
        check(&repository(kind), BOTH_STAGE);
    }
    let sparse = "mkdir in out; commit user in/f; commit user out/f; git sparse-checkout set --sparse-index in";
    check(&repository(sparse), &format!("{BOTH_STAGE}; is \"$(user ls-files -t out)\" 'S out/f'"));
}

#[test]
fn a_staged_edit_does_not_take_back_the_commit_that_arrives() {
    check(
        &repository(""),
        r#"commit agent a; sed -i 1s/.*/staged/ a; user add a; wardfs apply
        is "$(user status -s) $(user diff --cached --numstat)" $'M  a 1\t1\ta'"#,
    );
}

#[test]
fn the_roots_index_wins_where_both_have_staged_one_line() {
    check(
        &repository(""),
        r#"echo agents > "$MNT/a"; agent add a; echo users > a; user add a; echo agents > a
        wardfs sync; wardfs apply; is "$(user show :a) $(agent show :a)" 'users users'"#,
    );
}

#[test]
fn a_first_commit_fills_an_empty_index() {
    let ward = crate::harness::Sandbox::mounted("git init -q");
    check(&ward, r#"commit agent a; wardfs apply; agree HEAD; is "$(user status -s)" ''"#);
}

#[test]
fn an_ignored_file_that_the_agent_commits_is_shown_and_applied() {
    check(
        &repository("echo dist > .git/info/exclude"),
        r#"mkdir "$MNT/dist"; echo built | tee "$MNT"/dist/{added,other}
        agent add -f dist/added; agent commit -qm built
        is "$(wardfs diff --name-status | cut -f2)" dist/added
        wardfs apply; is "$(user status -s)$(ls dist)" added"#,
    );
}
