//! Random use of git on both sides, with exchanges in between.

use fastrand::Rng;

use super::{check, repository};

/// What a user or an agent might type. `$w` is who, `$b` a branch and `$f` a file. Any may fail.
const COMMANDS: [&str; 14] = [
    "commit $w $f",
    "commit $w $f",
    "commit $w $w",
    "$w checkout -q $b || $w checkout -qb $b",
    "$w branch -f $b",
    "$w branch -D $b",
    "$w tag -f -am note t$f",
    "$w merge -q --no-edit $b",
    "$w reset -q HEAD~",
    "$w add -A",
    "$w stash -qu",
    "$w stash pop -q",
    "$w pack-refs --all",
    "$w reflog expire --expire=now --all; $w gc -q --prune=now",
];

/// An exchange leaves both repositories sound, and loses no commit that was made on a branch of
/// the side that it writes since the two last agreed.
const EXCHANGE: &str = r#"
exchange() {
    local written=agent other=user; [ $1 = sync ] || { written=user; other=agent; }
    local tips; tips=$($written for-each-ref --format='%(objectname)' refs/heads)
    wardfs $1 || { [ $? = 1 ] && wardfs $1 $2; }
    $written fsck --no-dangling; $written status -s
    for tip in $tips; do
        [ -n "$($written for-each-ref --contains $tip)" ] || grep -q $tip "$SANDBOX/shared"
    done
    $other rev-list --branches >> "$SANDBOX/shared"
}
user rev-list --all > "$SANDBOX/shared"
"#;

#[test]
fn random_work_on_both_sides_stays_sound_and_converges() {
    for seed in [1, 22] {
        let (mut rng, mut script) = (Rng::with_seed(seed), format!("# seed {seed}{EXCHANGE}"));
        for _ in 0..40 {
            let mut any = |words: &[&'static str]| words[rng.usize(..words.len())];
            script += &match any(&["user", "agent", "user", "agent", ""]) {
                "" => format!(
                    "exchange {} {}\n",
                    any(&["sync", "apply"]),
                    any(&["--ours", "--theirs"])
                ),
                who => {
                    let (branch, file) = (any(&["main", "x", "x/y"]), any(&["a", "b", "c"]));
                    format!("w={who} b={branch} f={file}; {{ {}; }} || true\n", any(&COMMANDS))
                }
            };
        }
        script += r#"exchange sync --theirs; exchange apply --theirs; exchange sync --theirs
            is "$(agent for-each-ref; agent ls-files -s)" "$(user for-each-ref; user ls-files -s)""#;
        check(&repository(""), &script);
    }
}
