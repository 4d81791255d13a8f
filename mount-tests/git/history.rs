//! Commits, branches, tags and stashes travel, whatever either side's git has tidied.

use super::{check, repository, sh};

#[test]
fn an_agents_commits_arrive_with_their_log_and_a_clean_status() {
    check(
        &repository(""),
        r#"commit agent a; commit agent new; user status -s; wardfs apply
        agree HEAD; is "$(user status -s)" ''; is "$(user reflog)" "$(agent reflog)"
        commit user b; wardfs sync; agree HEAD; is "$(agent status -s)" ''"#,
    );
}

#[test]
fn both_histories_survive_the_users_other_branch_and_gc() {
    check(
        &repository(""),
        r#"commit agent a; user status -s; user checkout -qb other; commit user b; user gc -q --prune=now
        wardfs apply
        agree main; is "$(user log -1 --format=%s other)" 'user b'
        is "$(user branch --show-current) $(user status -s)" 'other  M a'
        wardfs sync; agree main other HEAD; is "$(agent status -s)" ' M a'"#,
    );
}

#[test]
fn objects_that_the_user_has_pruned_come_back_with_the_commits_that_need_them() {
    check(
        &repository("git checkout -qb old; commit user c; git checkout -q main; git gc -q"),
        r#"agent checkout -qb revived old; commit agent c; pruned=$(user rev-parse old)
        user branch -qD old; user reflog expire --expire=now --all; user gc -q --prune=now
        fails user cat-file -e "$pruned"
        wardfs apply; agree revived; fails user rev-parse -q --verify old"#,
    );
}

#[test]
fn repacking_makes_no_object_travel_and_deletes_none() {
    check(
        &repository(""),
        r#"objects() { (cd "$1/.git/objects"; find . -type f | sort); }
        commit agent a; wardfs apply
        for round in 1 2; do
            commit user b; wardfs sync; user gc -q --prune=now; agent repack -qad --depth=$round
            before=$(objects "$ROOT"; objects "$MNT")
            wardfs sync; wardfs apply; wardfs sync
            is "$(objects "$ROOT"; objects "$MNT")" "$before"
        done"#,
    );
}

#[test]
fn many_objects_travel_as_one_pack() {
    check(
        &repository(""),
        r#"for n in $(seq 120); do echo $n > "$MNT/f$n"; done; agent add .; agent commit -qm many
        wardfs apply; agree HEAD; is "$(user count-objects -v | grep packs)" 'packs: 1'"#,
    );
}

#[test]
fn refs_are_merged_across_loose_and_packed_storage() {
    check(
        &repository(
            "for name in gone moved dir/leaf file; do git branch $name; done; git tag -am old old; git pack-refs --all",
        ),
        r#"agent branch -qD gone dir/leaf file; agent tag -d old; agent branch dir; agent branch file/leaf
        commit agent a; agent branch -f moved; agent tag -am note v1; agent pack-refs --all
        user branch mine; user pack-refs --all
        wardfs apply
        is "$(user for-each-ref --format='%(refname:short)' | xargs)" 'dir file/leaf main mine moved v1'
        agree moved v1
        user branch -qD dir file/leaf; user branch dir/again; user branch file; wardfs sync
        is "$(agent for-each-ref)" "$(user for-each-ref)""#,
    );
}

#[test]
fn a_loose_branch_takes_its_directory_along_or_gives_way() {
    check(
        &repository("git branch one/leaf; git branch two/deep/leaf; git branch three"),
        r#"agent branch -qD one/leaf two/deep/leaf three; agent branch two; agent branch three/leaf
        wardfs apply; is "$(user for-each-ref)" "$(agent for-each-ref)"
        wardfs apply --undo; user rev-parse one/leaf two/deep/leaf three; user fsck"#,
    );
}

#[test]
fn head_follows_the_side_that_switched_and_the_root_if_both_did() {
    check(
        &repository(""),
        r#"agent checkout -qb feature; commit agent a; wardfs apply
        is "$(user branch --show-current)$(user status -s)" feature
        agent checkout -qb theirs; user checkout -qb mine; wardfs apply
        is "$(user branch --show-current)" mine
        wardfs sync; agent checkout -q --detach; commit agent b; wardfs apply; agree HEAD"#,
    );
}

#[test]
fn stashes_of_both_sides_are_kept_and_dropped_ones_go() {
    check(
        &repository("for name in kept dropped; do echo $name >> a; git stash -qm $name; done"),
        r#"list() { $1 stash list --format=%s | sed 's/.*: //' | xargs; }
        agent stash drop -q; echo 1 >> "$MNT/a"; agent stash -qm agents; echo 2 >> a; user stash -qm users
        wardfs apply; is "$(list user)" 'agents users kept'
        wardfs sync; is "$(list agent)" 'users agents kept'
        user stash clear; wardfs sync; is "$(list agent)" ''"#,
    );
}

#[test]
fn undo_redo_and_taking_back_an_apply_move_the_branch_and_the_index() {
    check(
        &repository(""),
        r#"first=$(user rev-parse HEAD)
        wardfs task start; commit agent a; wardfs task end; second=$(agent rev-parse HEAD)
        wardfs undo; is "$(agent rev-parse HEAD)$(agent status -s)" "$first"
        wardfs redo; is "$(agent rev-parse HEAD)$(agent status -s)" "$second"
        agent branch extra; user gc -q; wardfs apply; user status -s; user gc -q; wardfs apply --undo
        fails user rev-parse -q --verify extra
        is "$(user rev-parse HEAD)$(user status -s)" "$first"; user cat-file -e "$second"
        wardfs apply; agree HEAD"#,
    );
}

#[test]
fn forks_merge_their_branches_back() {
    check(
        &repository(""),
        r#"for name in one two; do
            wardfs fork $name; mkdir "$SANDBOX/$name"; wardfs -w $name mount "$SANDBOX/$name"
            MNT=$SANDBOX/$name commit agent $name
        done
        wardfs merge one; is "$(agent log -1 --format=%s)$(agent status -s)" 'agent one'
        says 1 'arrive as the branch wardfs-main-' wardfs merge two
        wardfs merge two --ours; is "$(agent log --branches --format=%s | sort | xargs)" 'agent one agent two first'"#,
    );
}

#[test]
fn a_sync_after_git_status_starts_no_git() {
    let ward = repository("");
    sh(
        &ward,
        r#"mkdir "$SANDBOX/bin"; real=$(command -v git)
        printf '#!/bin/sh\necho "$*" >> %s/calls\nexec %s "$@"\n' "$SANDBOX" "$real" > "$SANDBOX/bin/git"
        chmod +x "$SANDBOX/bin/git"; wardfs unmount "$MNT"; wardfs stop
        PATH=$SANDBOX/bin:$PATH wardfs mount "$MNT"
        before=$(cksum .git/index); touch -d yesterday a; user status -s; agent status -s
        fails is "$(cksum .git/index)" "$before"
        wardfs sync; user gc -q; wardfs sync; wardfs apply; [ ! -e "$SANDBOX/calls" ]
        commit user a; wardfs sync; [ -s "$SANDBOX/calls" ]"#,
    );
}

#[test]
fn a_confined_command_commits_from_a_subdirectory_and_only_apply_changes_the_root() {
    sh(
        &crate::harness::Sandbox::new(),
        r#"git init -q; mkdir sub; commit user sub/a; cd sub; before=$(find "$ROOT" -type f -exec cksum {} + | sort)
        wardfs run -- sh -c 'echo more >> a; git commit -qam confined'
        is "$(find "$ROOT" -type f -exec cksum {} + | sort)" "$before"
        user status -s; user checkout -qb other; commit user b; user gc -q; user checkout -q main
        wardfs run -- git merge -q --no-edit other; wardfs apply
        is "$(user log --format=%s | sort | head -3 | xargs -d '\n')" "Merge branch 'other' confined user b"
        is "$(user status -s)" ''; user fsck; wardfs run -- git fsck"#,
    );
}

#[test]
fn only_a_moved_ref_counts_as_unapplied_work() {
    sh(
        &repository(""),
        r#"commit user a; user gc -q; wardfs sync; agent status -s; agent pack-refs --all
        agent branch work; agent gc -q; wardfs unmount "$MNT"; fails wardfs destroy
        wardfs apply; user rev-parse work; commit user b; user gc -q; wardfs sync; wardfs destroy"#,
    );
}
