//! Repositories inside repositories, those that come and go, and those kept elsewhere.

use super::{check, repository, sh};

const SUBMODULE: &str = r#"git clone -q . "$SANDBOX/library"
    git submodule -q add "$SANDBOX/library" libs/one; git commit -qm submodule"#;

#[test]
fn a_submodule_is_a_repository_of_its_own() {
    check(
        &repository(SUBMODULE),
        r#"inner() { git -C "$MNT/libs/one" "$@"; }; outer() { git -C "$ROOT/libs/one" "$@"; }
        commit inner a; agent commit -qam bump; inner config core.pager planted
        outer status -s; outer gc -q
        says 0 'inner a' wardfs diff; says 0 .git/modules/libs/one/config wardfs apply
        agree HEAD; is "$(outer log -1 --format=%s)$(user status -s)" 'inner a'; fails outer config core.pager
        commit outer b; user submodule -q add "$SANDBOX/library" two; wardfs sync
        is "$(agent submodule status)" "$(user submodule status)"; outer fsck; inner fsck"#,
    );
}

#[test]
fn a_submodule_that_the_agent_adds_works_once_its_links_are_named() {
    check(
        &repository(r#"git clone -q . "$SANDBOX/library""#),
        r#"agent submodule -q add "$SANDBOX/library" one; agent commit -qm submodule
        says 0 one/.git wardfs apply; [ ! -e one/.git ]
        wardfs apply one/.git .git/config .git/modules/one/config
        is "$(user submodule status)$(user status -s)" "$(agent submodule status)"; git -C one fsck"#,
    );
}

#[test]
fn a_repository_that_the_agent_makes_arrives_without_its_configuration() {
    check(
        &repository("commit user a"),
        r#"git init -q "$MNT/plain"; git clone -q --depth 1 "file://$ROOT" "$MNT/clone"
        git -C "$MNT/clone" config core.pager planted
        says 0 clone/.git/config wardfs apply; [[ $said != *plain/.git/config* ]]
        is "$(git -C clone log --format=%s; git -C clone status -s; git -C plain status -s)" 'user a'
        fails git -C clone config core.pager; git -C clone fsck
        wardfs sync; wardfs apply clone/.git/config; git -C clone config core.pager"#,
    );
}

#[test]
fn the_roots_repository_goes_only_when_named_and_unchanged() {
    check(
        &repository("git clone -q . inner"),
        r#"rm -rf "$MNT/inner"; says 0 inner/.git wardfs apply; [ ! -e inner/a ]; git -C inner fsck
        git -C inner status -s; wardfs sync; [ ! -e "$MNT/inner/.git" ]
        git -C inner branch new; says 1 'changes this repository' wardfs apply inner/.git
        git -C inner branch -qD new; wardfs apply inner/.git; [ ! -e inner/.git ]"#,
    );
}

#[test]
fn the_users_repositories_come_and_go_unless_the_agent_has_committed() {
    check(
        &repository(""),
        r#"inner() { git -C "$MNT/one" "$@"; }
        git clone -q . one; git clone -q . two; wardfs sync; inner fsck; git -C "$MNT/two" status -s
        rm -rf two; wardfs sync; [ ! -e "$MNT/two" ]
        inner commit -q --allow-empty -m kept; rm -rf one/.git
        says 1 one/.git wardfs sync; says 1 one/.git wardfs apply
        wardfs apply --theirs; is "$(git -C one log -1 --format=%s)" kept; git -C one fsck"#,
    );
}

#[test]
fn a_checkout_whose_repository_is_elsewhere_is_imported_without_it_and_not_run() {
    let ward = repository(&format!(r#"{SUBMODULE}; git worktree add -q "$SANDBOX/linked""#));
    sh(
        &ward,
        r#"for case in "$SANDBOX/linked:a linked worktree" "$ROOT/libs/one:a submodule"; do
            dir=${case%:*}; name=$(basename "$dir"); mkdir "$SANDBOX/at-$name"
            says 0 "${case#*:}" wardfs create --from "$dir"; wardfs -w "$name" mount "$SANDBOX/at-$name"
            wardfs -w "$name" sync; [ ! -e "$SANDBOX/at-$name/.git" ]
            echo new > "$SANDBOX/at-$name/new"; wardfs -w "$name" apply
            is "$(git -C "$dir" status -s)" '?? new'
            (cd "$dir"; fails wardfs -w "$name" run -- touch ran 2> "$SANDBOX/said")
            grep "${case#*:}.*outside" "$SANDBOX/said"; grep -F "use $ROOT," "$SANDBOX/said"
        done"#,
    );
}
