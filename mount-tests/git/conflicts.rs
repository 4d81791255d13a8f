//! Both sides have moved one ref, or one is in the middle of something.

use super::{check, repository};

const BOTH_COMMIT: &str = r#"commit agent a; commit user b
    agents=$(agent rev-parse HEAD); users=$(user rev-parse HEAD)
    has() { [ -n "$($1 branch --contains "$2")" ]; }"#;

#[test]
fn both_moving_a_branch_is_a_conflict_whose_commands_work() {
    for command in ["apply", "sync"] {
        let script = format!(
            r#"{BOTH_COMMIT}; before=$(find . -type f -exec cksum {{}} + | sort)
            says 1 .git/refs/heads/main wardfs {command}
            is "$(find . -type f -exec cksum {{}} + | sort)" "$before"
            advice=$(grep -o '`\(wardfs -w\|git -C\) [^`]*`' <<< "$said" | tr -d '`'); is "$(wc -l <<< "$advice")" 2
            (cd /; eval "$advice")
            is "$(user rev-parse HEAD^1 HEAD^2 | xargs)" "$users $agents"
            wardfs apply; wardfs sync; agree HEAD; is "$(user status -s; agent status -s)" ''"#
        );
        check(&repository(""), &script);
    }
}

#[test]
fn either_choice_settles_it_and_loses_no_commit() {
    for (command, winner, status) in [
        ("apply --ours", "users", " M a"),
        ("apply --theirs", "agents", " M b"),
        ("sync --ours", "agents", " M b"),
        ("sync --theirs", "users", " M a"),
    ] {
        let script = format!(
            r#"{BOTH_COMMIT}; wardfs {command}; wardfs sync; wardfs apply
            for side in user agent; do
                is "$($side rev-parse main)" ${winner}; has $side $agents; has $side $users
                is "$($side status -s)" '{status}'
            done"#
        );
        check(&repository(""), &script);
    }
}

#[test]
fn one_line_of_commits_is_no_conflict_but_a_reset_is() {
    check(
        &repository("commit user b"),
        r#"commit agent a; user pull -q "$MNT" main; commit agent c; wardfs apply; agree HEAD
        commit agent d; user reset -q HEAD~; says 1 refs/heads/main wardfs apply
        wardfs apply --ours"#,
    );
}

#[test]
fn tags_deletions_and_names_in_the_way_conflict() {
    check(
        &repository("git branch side"),
        r#"agent branch -qD side; agent tag v1; agent branch x/y
        commit user b; user branch -f side; user tag v1; user branch x
        says 1 refs/heads/side wardfs apply; [[ $said == *refs/tags/v1* && $said == *refs/heads/x/y* ]]
        wardfs apply --theirs; agree v1 x/y; fails user rev-parse -q --verify side
        is "$(user for-each-ref --points-at HEAD | grep -c wardfs-)" 3"#,
    );
}

#[test]
fn a_branch_that_another_worktree_has_checked_out_does_not_move_unasked() {
    check(
        &repository(r#"git worktree add -q "$SANDBOX/other" -b side"#),
        r#"commit agent a; agent update-ref refs/heads/side HEAD
        says 1 'another worktree' wardfs apply; wardfs apply --ours
        other() { git -C "$SANDBOX/other" "$@"; }
        is "$(other status -s)" ''; commit other c; wardfs sync; agree side"#,
    );
}

const DIVERGED: &str = "git checkout -qb side; commit user a; git checkout -q main
    echo other >> a; git commit -qam other";

#[test]
fn the_agent_can_finish_the_users_merge_or_rebase() {
    for (start, finish) in [("merge", "commit -q --no-edit"), ("rebase", "rebase --continue")] {
        let script = format!(
            r#"fails user {start} side; wardfs sync; is "$(agent status -s)" 'UU a'
            echo both > "$MNT/a"; agent add a; wardfs apply; is "$(user status -s)" 'M  a'
            GIT_EDITOR=true agent {finish}; wardfs apply
            agree HEAD; is "$(user status)" $'On branch main\nnothing to commit, working tree clean'"#
        );
        check(&repository(DIVERGED), &script);
    }
}

#[test]
fn the_user_can_finish_the_agents_merge() {
    check(
        &repository(DIVERGED),
        r#"fails agent merge side; wardfs apply; is "$(user status -s)" 'UU a'
        user commit -qa --no-edit; wardfs sync; agree HEAD HEAD^2; [ ! -e "$MNT/.git/MERGE_HEAD" ]"#,
    );
}

#[test]
fn the_agents_rebase_reaches_the_root_only_when_named() {
    check(
        &repository(DIVERGED),
        r#"fails agent rebase side --exec 'echo planted'
        says 1 'git rebase' wardfs apply; [ ! -e .git/rebase-merge ]
        wardfs apply . .git/rebase-merge; user rebase --abort; is "$(user branch --show-current)" main"#,
    );
}

#[test]
fn nothing_moves_under_the_users_rebase() {
    check(
        &repository(DIVERGED),
        r#"commit agent b; fails user rebase side; says 1 'rebas' wardfs apply
        user rebase --abort; wardfs apply; agree HEAD"#,
    );
}
