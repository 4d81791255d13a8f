//! What an agent socket serves, and what it does not.

use super::{as_both_users, in_project};

#[test]
fn a_run_cannot_use_its_socket_to_get_around_its_view() {
    as_both_users(
        "",
        r#"mkdir docs; echo fixed > docs/rules; ln .env alias
        echo 'workspace: {view: {read_only: [docs]}}' > wardfs.yaml; echo 'workspace: {}' > ~/loose.yaml
        (cd; wardfs create other); wardfs create; echo KEY=hunter3 > .env; echo newer > docs/rules
        inside <<'END'
        refused() { exits 3 wardfs --json "$@" > /tmp/said; has not_allowed < /tmp/said; }
        echo edited > b; wardfs snapshot mine; wardfs snapshots | has mine; wardfs status | has project
        is two wardfs show base:b; wardfs diff | has +edited
        for path in .env alias; do exits 2 wardfs show mine:$path; exits 2 wardfs diff @1 -- $path; done
        { wardfs diff --ignored @1; wardfs show mine:; } | fails grep -E 'hunter|\.env|alias'
        wardfs explain .env --json | has '"exists":false'

        refused rollback @1; refused rollback @1 .env; refused rollback @1 docs; is newer cat docs/rules
        wardfs rollback @1 b; is two cat b

        refused apply; refused sync; refused approve a1; refused view set -c ~/loose.yaml
        refused fork mine; refused export /tmp/all; refused gc; refused list; refused mount /tmp
        refused -w other status; refused task start --agent someone; refused snapshot --pin
        env -i /run/wardfs/bin/wardfs snapshots | has mine
        WARDFS_HOME=/tmp/store WARDFS_SOCKET= refused create new; fails test -e /tmp/store
        exits 2 wardfs run -- true
END
        wardfs log --denied --type request | has Apply; wardfs log --denied --type lookup | has .env
        is two cat b"#,
    );
}

#[test]
fn a_mounts_socket_shows_the_record_as_far_as_its_view_does() {
    in_project(
        r#"echo 'workspace: {agents: {boss: {}, intern: {view: {hidden: [plans]}}}}' > wardfs.yaml
        wardfs create; mkdir ~/{boss,intern,frozen}; wardfs mount ~/boss --agent boss
        socket() { wardfs mount --json "$@" | grep -oP '"socket":"\K[^"]+'; }
        live=$(socket ~/intern --agent intern); frozen=$(socket ~/frozen --agent intern --at @1)
        sh -c 'echo layoffs > ~/boss/plans; echo shared > ~/boss/src/a'
        echo '{"type": "prompt", "actor": "boss", "payload": {"text": "layoffs"}}' | wardfs record
        cd ~/intern/src; export WARDFS_SOCKET=$live
        wardfs log --json > ~/said; has src/a < ~/said; fails grep -E 'layoffs|plans' ~/said
        wardfs log -n 1 --type write --path a | has boss
        wardfs task start own; echo mine > a; wardfs task end | has '1 file changed'
        wardfs log --task own --type write | has intern
        wardfs undo; is shared cat a

        export WARDFS_SOCKET=$frozen; wardfs status; exits 3 wardfs diff; exits 3 wardfs log
        unset WARDFS_SOCKET; cd ~/project; wardfs unmount ~/intern; fails test -e $live
        WARDFS_SOCKET=$live exits 3 wardfs status"#,
    );
}

#[test]
fn an_agents_undo_neither_removes_nor_names_a_hidden_file_that_came_later() {
    in_project(
        r#"wardfs run -- sh -c 'rm b; mkdir b; touch b/x'; wardfs apply; echo KEY=1 > b/.env
        inside <<'END'
        exits 3 wardfs undo --theirs &> /tmp/said; has 'may not write' < /tmp/said
        fails grep -F .env /tmp/said
END
        wardfs apply; is KEY=1 cat b/.env"#,
    );
}

#[test]
fn an_agent_records_into_no_task_of_another_even_once_it_has_ended() {
    in_project(
        r#"say() { wardfs run --agent $1 -- wardfs record <<< "{\"type\":\"plan\",\"task_id\":\"$2\"}"; }
        wardfs run --agent a --task first -- true; exits 2 say b first
        wardfs run --agent a --task second -- true; exits 2 say b second
        wardfs stop; exits 2 say b first; is '' wardfs log --json --type plan
        say a first; say b unheard-of
        wardfs run --agent b --task first -- true; say b first"#,
    );
}

#[test]
fn an_agents_log_shows_a_refusal_alike_whether_or_not_the_file_is_there() {
    in_project(
        r#"echo 'workspace: {view: {hidden: ["*.key"]}}' > wardfs.yaml; touch real.key; ln .env alias
        inside <<'END'
        for name in real.key none.key alias; do fails cat $name; done
        payload() { wardfs log --json --denied -n 1 --path $1 | grep -oP '"payload":\{.*?\}'; }
        is "$(payload real.key | sed s/real/none/)" payload none.key; payload real.key | has '*.key'
        payload alias > /tmp/said; fails grep -F .env /tmp/said
END"#,
    );
}
