//! `.git` directories in `sync`, `apply`, `merge`, `undo` and `diff`, with real git on both sides.

mod conflicts;
mod diff;
mod formats;
mod guards;
mod history;
mod nested;
mod random;
mod staging;

use crate::harness::Sandbox;

/// `user` and `agent` run git in the root and in the mount. `commit WHO FILE` adds a line to a file
/// and commits it. `is A B` compares. `says STATUS TEXT CMD…` checks a status and part of the output.
const HELPERS: &str = r#"
user() { git -C "$ROOT" "$@"; }
agent() { git -C "$MNT" "$@"; }
commit() { echo "by the $1" >> "$($1 rev-parse --show-toplevel)/$2"; $1 add "$2"; $1 commit -qm "$1 $2"; }
is() { [ "$1" = "$2" ] || { printf 'got:\n%s\nexpected:\n%s\n' "$1" "$2" >&2; return 1; }; }
said=
says() {
    local status=0; said=$("${@:3}" 2>&1) || status=$?
    [ $status = "$1" ] && [[ $said == *"$2"* ]] || { echo "status $status: $said" >&2; return 1; }
}
agree() { is "$(user rev-parse "$@")" "$(agent rev-parse "$@")"; }
git config --global init.defaultBranch main
git config --global gc.auto 0
git config --global maintenance.auto false
git config --global protocol.file.allow always
"#;
const FIRST_COMMIT: &str = "seq 20 | tee a > b; git add .; git commit -qm first";

/// A mounted workspace of a repository with one commit, to which `seed` has added.
#[track_caller]
fn repository(seed: &str) -> Sandbox {
    repository_made_with("", seed)
}

#[track_caller]
fn repository_made_with(flags: &str, seed: &str) -> Sandbox {
    Sandbox::mounted(&format!("{HELPERS} git init -q {flags}; {FIRST_COMMIT}; {seed}"))
}

/// Runs a script in the root.
#[track_caller]
fn sh(ward: &Sandbox, script: &str) {
    ward.sh_in(&ward.root, &format!("{HELPERS}{script}"));
}

/// Runs a script in the root. Afterwards both repositories are sound, and two exchanges later
/// nothing is left to travel.
#[track_caller]
fn check(ward: &Sandbox, script: &str) {
    let end = r#"
        user fsck --no-dangling; agent fsck --no-dangling
        wardfs sync; wardfs apply
        listing() { find "$ROOT/.git" "$MNT/.git" -type f -printf '%p %i %T@\n' | sort; }
        before=$(listing); wardfs sync; wardfs apply; is "$(listing)" "$before"
        user fsck --no-dangling; agent fsck --no-dangling
        is "$(find "$WARDFS_HOME" -path '*/scratch/*')" ''"#;
    sh(ward, &format!("{script}\n{end}"));
}
