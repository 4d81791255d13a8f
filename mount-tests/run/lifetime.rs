//! How a run ends, and that nothing outlives it.

use super::{as_both_users, in_project};

/// `holder` leaves an orphan in a session of its own, which holds `~/lock` for as long as it lives.
const HOLDER: &str = r#"touch ~/lock
    holder='exec 9< ~/lock; flock -s 9; (trap "" TERM; setsid sleep 300 &> /dev/null &); echo up'
    nothing_is_left() {
        await flock -n ~/lock true; await fails grep -q ~/store/runs /proc/self/mounts 2> /dev/null
    }
    last_end() { wardfs log --json --type task_end -n 1; }
"#;

#[test]
fn the_status_and_the_output_are_the_commands() {
    in_project(
        r#"is hello wardfs run -- cat <<< hello
        is hello wardfs run --json -- echo hello 2> ~/said; tail -n 1 ~/said | has '"changed":0'
        is "--json -w" wardfs run echo --json -w
        exits 7 wardfs run -- sh -c 'exit 7'; exits 137 wardfs run -- sh -c 'kill -9 $$'
        exits 127 wardfs run -- no-such-program; exits 126 wardfs run -- ./b
        is 141 eval '{ { wardfs run -- yes || echo $? >&3; } | head -n 1 > /dev/null; } 3>&1'
        coproc { exec wardfs run -- sh -c 'trap "exit 9" TERM; echo up; while :; do sleep 0.05; done'; }
        read -ru ${COPROC[0]}; pid=$COPROC_PID; kill $pid; exits 9 wait $pid"#,
    );
}

#[test]
fn nothing_stays_behind_when_the_command_run_or_the_daemon_ends() {
    let script = r#"for mode in workspace trusted; do
            start() { coproc { exec wardfs run --sandbox $mode -- bash -c "$holder; echo kept > c; echo; read"; }
                      read -ru ${COPROC[0]}; read -ru ${COPROC[0]}; pid=$COPROC_PID; fails flock -n ~/lock true; }
            start; echo >&${COPROC[1]}; wait $pid; flock -n ~/lock true; nothing_is_left

            start; kill -9 $pid; exits 137 wait $pid; nothing_is_left
            last_end | has 'was killed'

            for signal in KILL TERM; do
                start; kill -$signal "$(wardfs status --json | grep -oP '"daemon_pid":\K\d+')"
                exits 125 wait $pid; flock -n ~/lock true; nothing_is_left
                last_end | has '"reason":"the daemon'
            done
        done
        is kept wardfs run -- cat c; is "" find ~/store/{runs,sockets} -mindepth 1; wardfs verify"#;
    as_both_users("", &format!("{HOLDER}{script}"));
}

#[test]
fn the_time_limit_ends_the_whole_tree() {
    let script = r#"echo 'workspace: {limits: {time_limit: 1s}}' > wardfs.yaml
        exits 125 wardfs run -- bash -c "$holder; trap '' TERM; sleep 300" 2> ~/said
        has time_limit < ~/said; flock -n ~/lock true; last_end | has '"failed":true'
        exits 125 wardfs run --sandbox trusted -- bash -c "$holder; sleep 300"; flock -n ~/lock true"#;
    in_project(&format!("{HOLDER}{script}"));
}
