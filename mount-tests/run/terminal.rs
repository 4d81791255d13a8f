//! A run in a real terminal.

use super::as_both_users;

/// `typed KEYS…` types into an interactive shell, and `shows LINE` waits for that on the screen.
const TERMINAL: &str = r#"tmux() { command tmux -S ~/tmux "$@"; }
    tmux new-session -d -x 200 -y 200 "PS1='$ ' bash --norc"; trap 'tmux kill-server' EXIT
    typed() { tmux send-keys "$@"; }
    on_screen() { tmux capture-pane -p > ~/screen; grep -qxE -- "$1" ~/screen; }
    shows() { await on_screen "$1" || { echo "no $1 in:"; grep . ~/screen; false; } >&2; }
    enter() { typed -l "$1"; typed Enter; }
"#;

#[test]
fn the_opening_example_leaves_the_root_alone_until_apply() {
    let script = r#"export PAGER=cat; before=$(tar c . | sha256sum)
        enter "wardfs run -- env PS1='agent> ' bash --norc"; shows 'agent>'; shows '.*Hidden: \.env\..*'
        enter 'cat .env; echo edited > src/a; git commit -qam second; echo new > c; exit'
        shows '.*2 files changed, 1 refusal.*'; shows '\$'
        enter 'wardfs run -- rm b; wardfs diff | cat; wardfs log --denied; wardfs undo; echo "undo $?"'
        shows 'undo 0'; shows '\+edited'; shows '-two'; shows '.* lookup +\.env denied.*'
        is "$before" eval 'tar c . | sha256sum'
        enter 'wardfs apply; echo "apply $?"'; shows 'apply 0'
        wardfs export ~/copy; diff -r -x .git . ~/copy
        is $'edited\ntwo\nnew' cat src/a b c; is second git log -1 --format=%s"#;
    as_both_users("", &format!("{TERMINAL}{script}"));
}

#[test]
fn keys_job_control_and_the_window_size_reach_the_command_and_nothing_comes_back() {
    let script = r#"cat > ~/agent.py <<'END'
import fcntl, os, signal, sys, termios
count = 0
def interrupted(*_):
    global count
    count += 1
    print(f"\ninterrupts {count}")
signal.signal(signal.SIGINT, interrupted)
signal.signal(signal.SIGWINCH, lambda *_: print("columns", os.get_terminal_size().columns))
try:
    fcntl.ioctl(0, termios.TIOCSTI, b"x")
except PermissionError:
    print("cannot type")
for line in sys.stdin:
    if line == "suspend\n":
        os.kill(0, signal.SIGTSTP)
    print("heard", line.strip(), count)
END
        stops() { on_screen '' && test "$(grep -c Stopped ~/screen)" = $1; }
        enter 'wardfs run -- python3 ~/agent.py'; shows 'cannot type'
        typed C-c; shows 'interrupts 1'
        tmux resize-window -x 150; shows 'columns 150'
        typed C-z; await stops 1
        enter 'echo outside $((1 + 1))'; shows 'outside 2'
        enter fg; shows 'wardfs run -- python3 ~/agent.py'; enter hello; shows 'heard hello 1'
        enter suspend; await stops 2
        enter 'fg; echo "status $?"'; shows 'heard suspend 1'; typed C-d; shows 'status 0'

        enter "for n in 1 2; do wardfs run -- sh -c \"stty -echo; echo round \$n; exec cat\"; done"
        shows 'round 1'; typed C-c; shows '.*Task t[0-9]+ failed.*'
        enter 'echo "status $?" $(stty -a | grep -o " -\?echo ")'; shows 'status 130 echo'
        fails on_screen 'round 2'"#;
    as_both_users("", &format!("{TERMINAL}{script}"));
}
