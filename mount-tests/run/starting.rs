//! Which workspace a run takes, and what happens before its command starts.

use super::in_project;

#[test]
fn the_first_run_imports_the_repository_under_a_free_name() {
    in_project(
        r#"cd src; wardfs run -- true & is "project $PWD" wardfs run -- sh -c 'echo $WARDFS_WORKSPACE $PWD'; wait $!
        wardfs status | has "root       $HOME/project"
        mkdir -p ~/more/project; cd ~/more/project; is project-2 wardfs run -- printenv WARDFS_WORKSPACE
        cd ~; is ~/project wardfs -w project run -- pwd
        exits 2 wardfs run -- true; exits 2 wardfs -w projetc run -- true
        cd ~/project; git worktree add -q ~/linked; cd ~/linked; exits 2 wardfs run -- true
        is 2 eval 'wardfs list --json | wc -l'
        wardfs create empty; wardfs -w empty run -- touch made; is made wardfs -w empty run -- ls"#,
    );
}

#[test]
fn a_declared_workspace_is_made_and_follows_its_file() {
    in_project(
        r#"echo 'workspace: {name: team, agents: {coder: {}, reader: {view: {default: read_only}}}}' > wardfs.yaml
        exits 2 wardfs run --agent codr -- true; exits 2 wardfs run --agent coder --task '' -- true
        wardfs -w team run --agent coder -- touch made; fails wardfs run --agent reader -- rm made
        sed -i 's/coder: {}/coder: {view: {hidden: [b]}}/' wardfs.yaml
        fails wardfs run --agent coder -- cat b; is two wardfs run --agent reader -- cat b
        echo 'workspace: {veiw: {}}' > wardfs.yaml; exits 2 wardfs run --agent coder -- true

        mkdir ~/late; cd ~/late; echo text > file; wardfs run -- cat file
        echo 'workspace: {view: {hidden: [file]}}' > wardfs.yaml; fails wardfs run -- cat file"#,
    );
}

#[test]
fn the_users_edits_come_in_and_a_conflict_stops_the_run() {
    in_project(
        r#"wardfs run -- sh -c 'echo agent > b'
        echo user > src/a; is user wardfs run -- cat src/a
        echo user > b; exits 125 wardfs run --json -- echo started > ~/said
        has '"reason_code":"sync_conflict"' < ~/said; fails grep started ~/said
        wardfs sync --theirs
        coproc wardfs run --sync-every 100ms -- sh -c 'echo up; until test -e late; do sleep 0.05; done'
        read -ru ${COPROC[0]}; pid=$COPROC_PID; touch late; wait $pid"#,
    );
}

#[test]
fn a_fresh_run_works_in_a_fork_and_says_which() {
    in_project(
        r#"fork=$(wardfs run --fresh --task fix/12 -- sh -c 'touch made; echo $WARDFS_WORKSPACE' 2> ~/said)
        has project-agent-fix-12- <<< $fork; has "merge $fork" < ~/said
        fails wardfs run -- ls made; wardfs merge $fork; wardfs run -- ls made
        echo user > made; exits 125 wardfs run --fresh -- true 2> ~/said; has '-w project sync' < ~/said
        is 1 grep -c project-agent <(wardfs list)"#,
    );
}

#[test]
fn an_agent_cannot_change_the_file_that_declares_its_workspace() {
    in_project(
        r#"mkdir real; ln -s real conf; echo 'workspace: {view: {hidden: [b]}}' | tee ~/other.yaml > conf/w.yaml
        ln -s conf/w.yaml w.yaml; wardfs create --from . -c w.yaml; wardfs view set -c ~/other.yaml
        inside <<'END'
        fails tee real/w.yaml < /dev/null
        mkdir mine; echo 'workspace: {}' > mine/w.yaml; rm conf; fails ln -s mine conf
END
        wardfs diff 2>&1 | has 'conf could run'; wardfs apply 2>&1 | has 'conf was held back'
        fails wardfs run -- cat b"#,
    );
}

#[test]
fn in_a_linked_worktree_run_gives_commands_that_work() {
    in_project(
        r#"git worktree add -q ~/"my tree" -b topic; cd ~/"my tree"; git commit -qm own --allow-empty
        exits 2 wardfs run -- true 2> ~/said; has 'wardfs run --fresh' < ~/said
        advice() { eval "$(grep -oP "\`\Kgit $1 [^\`]+" ~/said)"; }
        advice clone; cd ~/"my tree-clone"
        wardfs run -- sh -c 'echo 3 > c; git add c; git commit -qm third'; wardfs apply
        cd ~/"my tree"; advice pull; is 3 cat c; is $'third\nown\nfirst' git log --format=%s topic"#,
    );
}
