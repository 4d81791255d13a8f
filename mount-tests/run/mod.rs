//! `wardfs run`, tasks and agent sockets.

mod confinement;
mod hints;
mod lifetime;
mod socket;
mod starting;
mod tasks;
mod terminal;
mod tools;

use crate::harness::Sandbox;
use crate::users::with_nobody;

/// Scripts have these, and start in `~/project`: a repository with an untracked `.env`.
const PRELUDE: &str = r#"set -Eeuo pipefail; umask 022
trap 'echo "$(id -un): failed: $BASH_COMMAND" >&2' ERR
fails() { if "$@"; then echo "should have failed: $*" >&2; return 1; fi; }
exits() { local status=0; "${@:2}" || status=$?; is "$1" echo $status; }
is() { local got; got=$("${@:2}"); [[ $got == "$1" ]] || { echo "${*:2}: $got" >&2; return 1; }; }
has() { local got; got=$(cat); [[ $got == *"$1"* ]] || { echo "no $1 in: $got" >&2; return 1; }; }
await() { for _ in {1..600}; do "$@" && return; sleep 0.05; done; return 1; }
inside() { wardfs run -- bash -Eeuo pipefail -c "$(declare -f fails exits is has await; trap -p ERR; cat)"; }
export GIT_{AUTHOR,COMMITTER}_NAME=test EMAIL=test@example.invalid WARDFS_HOME=~/store SHELL=/bin/bash
mkdir -p ~/project/src; cd ~/project; git init -q
echo one > src/a; echo two > b; git add .; git commit -qm first; echo KEY=hunter2 > .env
"#;

/// Runs a script as whoever runs the tests.
#[track_caller]
fn in_project(script: &str) {
    let ward = Sandbox::with_store("home/store");
    ward.sh(&format!("{PRELUDE}{script}"));
}

/// Runs a script as root and as an ordinary user, after root has run `setup` for each `$home`.
#[track_caller]
fn as_both_users(setup: &str, script: &str) {
    with_nobody(&format!(
        "cat > script <<'END_OF_SCRIPT'\n{PRELUDE}{script}\nEND_OF_SCRIPT
        mkdir admin; for home in ~/admin ~/nobody; do :; {setup}\n done
        env -i -C admin HOME=$HOME/admin PATH=$HOME/bin:/usr/bin:/bin bash ~/script
        nobody bash ~/script"
    ));
}
